/* The values of `params` and `success_status`. */
#include "base/text.h"
#include "config/loader.h"
#include "config/values.h"

#include <stdlib.h>
#include <string.h>

static char *check_parameter_name(const char *name)
{
    if (name[strspn(name, G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "_")])
        return g_strdup("a shell cannot read this name; use letters, digits and _");
    return g_str_has_prefix(name, "TPOOLD_") ? g_strdup("names like this are the daemon's") : NULL;
}

static char *read_parameter(struct loader *loader, const struct key *key,
                            const config_setting_t *setting, const char **entry)
{
    const char *name = config_setting_name(setting), *text = NULL;
    char *fault = check_parameter_name(name);
    if (!fault)
        fault = read_text(key, setting, &text);
    if (!fault)
        *entry = loader_scratch(loader, g_strconcat(name, "=", text, NULL));
    return fault;
}

static int compare_entries(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static char *parse_params(struct loader *loader, const struct key *key,
                          const config_setting_t *setting, void *conf)
{
    key_set_pointer(key, conf, NULL);
    if (!config_setting_is_group(setting))
        return g_strdup("takes names and their defaults, such as { target = \"s3\"; }");

    int count = config_setting_length(setting);
    const char **entries = loader_scratch(loader, g_new0(const char *, count + 1));
    for (int i = 0; i < count; i++) {
        const config_setting_t *member = config_setting_get_elem(setting, i);
        g_autofree char *fault = read_parameter(loader, key, member, &entries[i]);
        if (fault)
            return g_strdup_printf("%s: %s", config_setting_name(member), fault);
    }
    qsort(entries, count, sizeof *entries, compare_entries);
    key_set_pointer(key, conf, count ? entries : NULL);
    return NULL;
}

static json_t *describe_params(const struct key *key, const void *conf)
{
    json_t *object = key_pointer(key, conf) ? json_object() : NULL;
    FOR_EACH_STRING (entry, key_pointer(key, conf)) {
        size_t length = strcspn(*entry, "=");
        json_object_setn_new(object, *entry, length, json_string(*entry + length + 1));
    }
    return object;
}

const struct value_type params_value = {
    .storage = STORED_STRINGS,
    .parse = parse_params,
    .describe = describe_params,
};

static bool read_status(const config_setting_t *setting, guint64 *status)
{
    const char *text = config_setting_get_string(setting);
    if (text)
        return g_ascii_string_to_unsigned(text, 10, 0, UINT8_MAX, status, NULL);
    *status = config_setting_get_int64(setting);
    return setting_is_integer(setting) && *status <= UINT8_MAX;
}

static char *parse_statuses(struct loader *loader, const struct key *key,
                            const config_setting_t *setting, void *conf)
{
    key_set_pointer(key, conf, NULL);
    bool is_list = config_setting_is_list(setting);
    int count = is_list ? config_setting_length(setting) : 1;
    char *statuses = loader_scratch(loader, g_malloc0(count + 1)), *end = statuses;
    for (int i = 0; i < count; i++) {
        guint64 status;
        if (!read_status(is_list ? config_setting_get_elem(setting, i) : setting, &status))
            return g_strdup("takes exit statuses up to 255, such as [1, 24]");
        if (status)
            *end++ = (char)status;
    }
    key_set_pointer(key, conf, *statuses ? statuses : NULL);
    return NULL;
}

static json_t *describe_statuses(const struct key *key, const void *conf)
{
    const unsigned char *statuses = key_pointer(key, conf);
    json_t *array = statuses ? json_array() : NULL;
    for (; statuses && *statuses; statuses++)
        json_array_append_new(array, json_integer(*statuses));
    return array;
}

const struct value_type statuses_value = {
    .storage = STORED_STRING,
    .parse = parse_statuses,
    .describe = describe_statuses,
};
