/* The values of `limits.cpu` and `kill_signal`. */
#include "config/loader.h"
#include "config/values.h"

#include <signal.h>
#include <string.h>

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
