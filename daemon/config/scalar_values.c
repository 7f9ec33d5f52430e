/* Values that are one number in the model. */
#include "config/loader.h"
#include "config/size.h"
#include "config/words.h"
#include "schedule/duration.h"

#include <inttypes.h>
#include <signal.h>
#include <string.h>

bool setting_is_integer(const config_setting_t *setting)
{
    int type = config_setting_type(setting);
    return type == CONFIG_TYPE_INT || type == CONFIG_TYPE_INT64;
}

static json_t *take_json_string(char *text)
{
    json_t *string = json_string(text);
    g_free(text);
    return string;
}

/* A number below its key's range stands for "not set". */
static bool is_set(const struct key *key, const void *conf)
{
    if (key->flag_offset)
        return ((const bool *)conf)[key->flag_offset];
    return key_number(key, conf) >= key->min;
}

static char *parse_bool(G_GNUC_UNUSED struct loader *loader, const struct key *key,
                        const config_setting_t *setting, void *conf)
{
    if (config_setting_type(setting) != CONFIG_TYPE_BOOL)
        return g_strdup("must be true or false, without quotes");
    key_set_number(key, conf, config_setting_get_bool(setting));
    return NULL;
}

static json_t *describe_bool(const struct key *key, const void *conf)
{
    return json_boolean(key_number(key, conf));
}

const struct value_type bool_value = { .parse = parse_bool, .describe = describe_bool };

static char *parse_integer(G_GNUC_UNUSED struct loader *loader, const struct key *key,
                           const config_setting_t *setting, void *conf)
{
    int64_t number = config_setting_get_int64(setting);
    if (!setting_is_integer(setting) || number < key->min || number > key->max)
        return g_strdup_printf("must be a whole number from %" PRId64 " to %" PRId64 "%s", key->min,
                               key->max,
                               config_setting_get_string(setting) ? ", without quotes" : "");
    key_set_number(key, conf, number);
    if (key->flag_offset)
        ((bool *)conf)[key->flag_offset] = true;
    return NULL;
}

static json_t *describe_integer(const struct key *key, const void *conf)
{
    return is_set(key, conf) ? json_integer(key_number(key, conf)) : NULL;
}

const struct value_type integer_value = { .parse = parse_integer, .describe = describe_integer };

/* An empty keyword stands for "not set", and cannot be written. */
static char *parse_keyword(G_GNUC_UNUSED struct loader *loader, const struct key *key,
                           const config_setting_t *setting, void *conf)
{
    const char *text = config_setting_get_string(setting);
    const char *const *choices = key->keywords + (key->keywords[0][0] == '\0');
    for (const char *const *choice = choices; text && *choice; choice++) {
        if (spells_keyword(text, strlen(text), *choice)) {
            key_set_number(key, conf, choice - key->keywords);
            return NULL;
        }
    }
    g_autofree char *list = g_strjoinv("\", \"", (char **)choices);
    if (!text)
        return g_strdup_printf("must be one of \"%s\"", list);
    return g_strdup_printf("\"%.60s\" is not one of \"%s\"", text, list);
}

static json_t *describe_keyword(const struct key *key, const void *conf)
{
    const char *keyword = key->keywords[key_number(key, conf)];
    return *keyword ? json_string(keyword) : NULL;
}

const struct value_type keyword_value = { .parse = parse_keyword, .describe = describe_keyword };

static char *read_duration(const struct key *key, const config_setting_t *setting, usec_t *duration)
{
    const char *text = config_setting_get_string(setting);
    char *error = NULL;
    *duration = 0;
    if (text) {
        if (!duration_parse(text, duration, &error))
            return error;
    } else if (!setting_is_integer(setting)) {
        return g_strdup("must be a duration in double quotes, such as \"30s\" or \"1h 30min\"");
    } else if (config_setting_get_int64(setting) != 0) {
        long long number = config_setting_get_int64(setting);
        return g_strdup_printf("%lld needs a unit and double quotes: \"%llds\" for seconds, "
                               "\"%lldms\" for milliseconds",
                               number, number, number);
    }
    bool is_short = *duration < key->min;
    if (!is_short && (!key->max || *duration <= key->max))
        return NULL;
    g_autofree char *bound = duration_format(is_short ? key->min : key->max);
    return g_strdup_printf("must be at %s \"%s\"", is_short ? "least" : "most", bound);
}

static char *parse_duration(G_GNUC_UNUSED struct loader *loader, const struct key *key,
                            const config_setting_t *setting, void *conf)
{
    usec_t duration;
    char *fault = read_duration(key, setting, &duration);
    if (!fault)
        key_set_number(key, conf, duration);
    return fault;
}

static json_t *describe_duration(const struct key *key, const void *conf)
{
    return is_set(key, conf) ? take_json_string(duration_format(key_number(key, conf))) : NULL;
}

const struct value_type duration_value = { .parse = parse_duration, .describe = describe_duration };

/* The offset also depends on the name of the host or fleet. */
static bool jitter_equal(const void *a, const void *b)
{
    const struct task_conf *left = a, *right = b;
    return left->jitter == right->jitter && left->schedule.jitter == right->schedule.jitter;
}

const struct value_type jitter_value = {
    .parse = parse_duration,
    .describe = describe_duration,
    .equal = jitter_equal,
};

/* A schedule keeps its text. The duration waits in period, even that of a `delay`. */
static char *parse_interval(G_GNUC_UNUSED struct loader *loader, const struct key *key,
                            const config_setting_t *setting, void *conf)
{
    struct schedule *schedule = &((struct task_conf *)conf)->schedule;
    const char *text = config_setting_get_string(setting);
    schedule->text = text ? text : "0";
    return read_duration(key, setting, &schedule->period);
}

static bool interval_equal(const void *a, const void *b)
{
    const struct schedule *left = &((const struct task_conf *)a)->schedule;
    const struct schedule *right = &((const struct task_conf *)b)->schedule;
    if (left->kind == SCHEDULE_DELAY)
        return left->initial_delay == right->initial_delay;
    return left->period == right->period;
}

const struct value_type interval_value = {
    .storage = STORED_STRING,
    .parse = parse_interval,
    .describe = describe_text,
    .equal = interval_equal,
};

static char *parse_size(G_GNUC_UNUSED struct loader *loader, const struct key *key,
                        const config_setting_t *setting, void *conf)
{
    const char *text = config_setting_get_string(setting);
    bool is_count = setting_is_integer(setting) && config_setting_get_int64(setting) >= 0;
    uint64_t size = config_setting_get_int64(setting);
    char *error;
    if (!is_count && !size_parse(text ? text : "", &size, &error))
        return error;
    int64_t bytes = size;
    if (bytes < key->min || (key->max && bytes > key->max)) {
        g_autofree char *bound = size_format(bytes < key->min ? key->min : key->max);
        return g_strdup_printf("must be at %s \"%s\"", bytes < key->min ? "least" : "most", bound);
    }
    key_set_number(key, conf, bytes);
    return NULL;
}

static json_t *describe_size(const struct key *key, const void *conf)
{
    return is_set(key, conf) ? take_json_string(size_format(key_number(key, conf))) : NULL;
}

const struct value_type size_value = { .parse = parse_size, .describe = describe_size };

static char *parse_umask(G_GNUC_UNUSED struct loader *loader, const struct key *key,
                         const config_setting_t *setting, void *conf)
{
    const char *text = config_setting_get_string(setting);
    guint64 mask;
    if (!text || !g_ascii_string_to_unsigned(text, 8, 0, 0777, &mask, NULL))
        return g_strdup("must be octal digits in double quotes, from \"000\" to \"777\"");
    key_set_number(key, conf, mask);
    return NULL;
}

static json_t *describe_umask(const struct key *key, const void *conf)
{
    return json_sprintf("%03o", (unsigned)key_number(key, conf));
}

const struct value_type umask_value = { .parse = parse_umask, .describe = describe_umask };

static char *parse_percent(G_GNUC_UNUSED struct loader *loader, const struct key *key,
                           const config_setting_t *setting, void *conf)
{
    const char *text = config_setting_get_string(setting);
    g_autofree char *digits =
        text && g_str_has_suffix(text, "%") ? g_strndup(text, strlen(text) - 1) : g_strdup("");
    guint64 percent;
    if (!g_ascii_string_to_unsigned(g_strstrip(digits), 10, key->min, key->max, &percent, NULL))
        return g_strdup("must be a whole percentage of one CPU in double quotes, such as \"50%\" "
                        "or \"200%\"");
    key_set_number(key, conf, (int64_t)percent);
    return NULL;
}

static json_t *describe_percent(const struct key *key, const void *conf)
{
    int percent = (int)key_number(key, conf);
    return percent ? json_sprintf("%d%%", percent) : NULL;
}

const struct value_type percent_value = { .parse = parse_percent, .describe = describe_percent };

static char *parse_signal(G_GNUC_UNUSED struct loader *loader, const struct key *key,
                          const config_setting_t *setting, void *conf)
{
    static const int signals[] = { SIGHUP,  SIGINT,  SIGQUIT, SIGABRT, SIGKILL,
                                   SIGUSR1, SIGUSR2, SIGALRM, SIGTERM, SIGWINCH };
    const char *name = config_setting_get_string(setting);
    if (name && g_ascii_strncasecmp(name, "SIG", strlen("SIG")) == 0)
        name += strlen("SIG");
    g_autoptr(GString) names = g_string_new(NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(signals); i++) {
        if (name && g_ascii_strcasecmp(name, sigabbrev_np(signals[i])) == 0) {
            key_set_number(key, conf, signals[i]);
            return NULL;
        }
        g_string_append_printf(names, "%s\"SIG%s\"", i ? ", " : "", sigabbrev_np(signals[i]));
    }
    return g_strconcat("must be one of ", names->str, NULL);
}

static json_t *describe_signal(const struct key *key, const void *conf)
{
    return json_sprintf("SIG%s", sigabbrev_np((int)key_number(key, conf)));
}

const struct value_type signal_value = { .parse = parse_signal, .describe = describe_signal };
