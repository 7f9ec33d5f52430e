/* Values that are a string, or several. No message here quotes one: it may be a secret. */
#include "config/bounds.h"
#include "config/loader.h"

#include <string.h>

char *read_text(const struct key *key, const config_setting_t *setting, const char **text)
{
    const char *string = config_setting_get_string(setting);
    if (!string)
        return g_strdup("takes text in double quotes");

    size_t length = strlen(string), longest = key->max ? key->max : ARGUMENT_BYTES_MAX;
    if (length > longest)
        return g_strdup_printf("is longer than the limit of %zu bytes", longest);
    if (!g_utf8_validate_len(string, length, NULL))
        return g_strdup("is not UTF-8; save the file as UTF-8, and write \\\\x for a plain \\x");
    char *fault = key->check ? key->check(string) : NULL;
    if (!fault)
        *text = string;
    return fault;
}

static char *parse_text(G_GNUC_UNUSED struct loader *loader, const struct key *key,
                        const config_setting_t *setting, void *conf)
{
    const char *text = NULL;
    char *fault = read_text(key, setting, &text);
    key_set_pointer(key, conf, text);
    return fault;
}

json_t *describe_text(const struct key *key, const void *conf)
{
    const char *text = key_pointer(key, conf);
    return text ? json_string(text) : NULL;
}

const struct value_type text_value = {
    .storage = STORED_STRING,
    .parse = parse_text,
    .describe = describe_text,
};

static json_t *describe_secret(const struct key *key, const void *conf)
{
    return key_pointer(key, conf) ? json_string(HIDDEN) : NULL;
}

const struct value_type secret_value = {
    .storage = STORED_STRING,
    .parse = parse_text,
    .describe = describe_secret,
};

/* One string counts as a list of one, and an empty list is stored as NULL. */
static char *parse_list(struct loader *loader, const struct key *key,
                        const config_setting_t *setting, void *conf)
{
    key_set_pointer(key, conf, NULL);
    bool is_single = config_setting_type(setting) == CONFIG_TYPE_STRING;
    if (!is_single && !config_setting_is_list(setting))
        return g_strdup_printf("takes a list of strings, such as %s",
                               key->type == &env_value ? "[\"NAME=value\"]" : "[\"a\", \"b\"]");
    int count = is_single ? 1 : config_setting_length(setting);
    if (count > LIST_MAX)
        return g_strdup("has more than the limit of " G_STRINGIFY(LIST_MAX) " items");

    const char **items = loader_scratch(loader, g_new0(const char *, count + 1));
    for (int i = 0; i < count; i++) {
        const config_setting_t *item = is_single ? setting : config_setting_get_elem(setting, i);
        g_autofree char *fault = read_text(key, item, &items[i]);
        if (fault)
            return count > 1 ? g_strdup_printf("item %d: %s", i + 1, fault) : g_strdup(fault);
    }
    key_set_pointer(key, conf, count ? items : NULL);
    return NULL;
}

static json_t *describe_items(const struct key *key, const void *conf, const char *cut_at)
{
    const char *const *items = key_pointer(key, conf);
    json_t *array = items ? json_array() : NULL;
    for (; items && *items; items++)
        json_array_append_new(array, json_stringn(*items, strcspn(*items, cut_at)));
    return array;
}

json_t *describe_list(const struct key *key, const void *conf)
{
    return describe_items(key, conf, "");
}

static json_t *describe_env(const struct key *key, const void *conf)
{
    return describe_items(key, conf, "=");
}

const struct value_type list_value = {
    .storage = STORED_STRINGS,
    .parse = parse_list,
    .describe = describe_list,
};

const struct value_type env_value = {
    .storage = STORED_STRINGS,
    .parse = parse_list,
    .describe = describe_env,
};

static char *parse_program(struct loader *loader, const struct key *key,
                           const config_setting_t *setting, void *conf)
{
    const char *line = config_setting_get_string(setting);
    if (line && (key->type == &arguments_value || strchr(line, ' ')))
        return g_strdup(key->type == &arguments_value
                            ? "takes a list, such as [\"/bin/ls\", \"-l\"]; "
                              "a line for the shell goes in `command`"
                            : "takes options as a list, such as [\"/bin/bash\", \"-e\"]");

    char *fault = parse_list(loader, key, setting, conf);
    const char *const *argv = key_pointer(key, conf);
    if (!fault && (!argv || !*argv[0]))
        return g_strdup("must start with the program to run");
    return fault;
}

const struct value_type arguments_value = {
    .storage = STORED_STRINGS,
    .parse = parse_program,
    .describe = describe_list,
};

const struct value_type shell_value = {
    .storage = STORED_STRINGS,
    .parse = parse_program,
    .describe = describe_list,
};

static char *parse_inherit(struct loader *loader, const struct key *key,
                           const config_setting_t *setting, void *conf)
{
    key_reset(key, conf);
    if (config_setting_type(setting) == CONFIG_TYPE_BOOL) {
        ((bool *)conf)[key->flag_offset] = config_setting_get_bool(setting);
        return NULL;
    }
    if (!config_setting_is_list(setting))
        return g_strdup("must be true, false, or a list of names such as [\"http_proxy\"]");
    return parse_list(loader, key, setting, conf);
}

static json_t *describe_inherit(const struct key *key, const void *conf)
{
    json_t *names = describe_list(key, conf);
    return names ? names : json_boolean(((const bool *)conf)[key->flag_offset]);
}

const struct value_type inherit_value = {
    .storage = STORED_STRINGS,
    .parse = parse_inherit,
    .describe = describe_inherit,
};
