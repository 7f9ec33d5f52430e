/* Values with a structure of their own. */
#include "base/text.h"
#include "config/loader.h"

#include <stdlib.h>
#include <string.h>

static bool add_cpu_range(cpu_set_t *cpus, char *range)
{
    char *dash = strchr(range, '-');
    if (dash)
        *dash = '\0';
    guint64 first, last;
    if (!g_ascii_string_to_unsigned(g_strstrip(range), 10, 0, CPU_SETSIZE - 1, &first, NULL) ||
        !g_ascii_string_to_unsigned(dash ? g_strstrip(dash + 1) : range, 10, first, CPU_SETSIZE - 1,
                                    &last, NULL))
        return false;
    for (; first <= last; first++)
        CPU_SET(first, cpus);
    return true;
}

static bool add_cpus(cpu_set_t *cpus, const config_setting_t *setting)
{
    if (setting_is_integer(setting)) {
        long long cpu = config_setting_get_int64(setting);
        if (cpu < 0 || cpu >= CPU_SETSIZE)
            return false;
        CPU_SET(cpu, cpus);
        return true;
    }
    bool ok = config_setting_is_list(setting) || config_setting_get_string(setting);
    for (int i = 0; ok && i < config_setting_length(setting); i++)
        ok = add_cpus(cpus, config_setting_get_elem(setting, i));
    if (config_setting_get_string(setting)) {
        g_auto(GStrv) ranges = g_strsplit(config_setting_get_string(setting), ",", CPU_SETSIZE);
        for (char **range = ranges; ok && *range; range++)
            ok = add_cpu_range(cpus, *range);
    }
    return ok;
}

static char *parse_cpus(struct loader *loader, const struct key *key,
                        const config_setting_t *setting, void *conf)
{
    cpu_set_t *cpus = loader_scratch(loader, g_new0(cpu_set_t, 1));
    if (!add_cpus(cpus, setting) || CPU_COUNT(cpus) == 0)
        return g_strdup_printf("must name CPUs from 0 to %d, as in [0, 1] or \"0-3,8\"",
                               CPU_SETSIZE - 1);
    key_set_pointer(key, conf, cpus);
    return NULL;
}

static json_t *describe_cpus(const struct key *key, const void *conf)
{
    const cpu_set_t *cpus = key_pointer(key, conf);
    json_t *array = cpus ? json_array() : NULL;
    for (int cpu = 0; cpus && cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, cpus))
            json_array_append_new(array, json_integer(cpu));
    return array;
}

const struct value_type cpus_value = {
    .storage = STORED_CPUS,
    .parse = parse_cpus,
    .describe = describe_cpus,
};

/* NULL if it holds text that is not UTF-8, or a number that is not finite. */
static json_t *setting_to_json(const config_setting_t *setting)
{
    if (setting_is_integer(setting))
        return json_integer(config_setting_get_int64(setting));
    switch (config_setting_type(setting)) {
    case CONFIG_TYPE_FLOAT:
        return json_real(config_setting_get_float(setting));
    case CONFIG_TYPE_BOOL:
        return json_boolean(config_setting_get_bool(setting));
    case CONFIG_TYPE_STRING:
        return json_string(config_setting_get_string(setting));
    }

    json_t *container = config_setting_is_group(setting) ? json_object() : json_array();
    for (int i = 0; i < config_setting_length(setting); i++) {
        const config_setting_t *member = config_setting_get_elem(setting, i);
        json_t *value = setting_to_json(member);
        if (json_is_object(container)
                ? json_object_set_new(container, config_setting_name(member), value)
                : json_array_append_new(container, value)) {
            json_decref(container);
            return NULL;
        }
    }
    return container;
}

static char *parse_args(struct loader *loader, const struct key *key,
                        const config_setting_t *setting, void *conf)
{
    if (!config_setting_is_group(setting))
        return g_strdup("takes a group for the plugin, such as { path = \"/\"; }; "
                        "a program's arguments go in `exec`");
    json_t *args = setting_to_json(setting);
    if (!args)
        return g_strdup("holds text that is not UTF-8, or a number that is too large");

    /* Sorted, so that a reload sees no change in another order. */
    key_set_pointer(key, conf,
                    loader_scratch(loader, json_dumps(args, JSON_COMPACT | JSON_SORT_KEYS)));
    json_decref(args);
    return NULL;
}

static json_t *describe_args(const struct key *key, const void *conf)
{
    json_t *args = json_loads(key_pointer(key, conf), 0, NULL);
    if (g_str_equal(((const struct task_conf *)conf)->plugin, HTTP_PLUGIN)) {
        json_auto_t *secrets = json_pack("{ss ss}", "url", HIDDEN, "headers", HIDDEN);
        json_object_update_existing(args, secrets);
    }
    return args;
}

const struct value_type args_value = {
    .storage = STORED_STRING,
    .parse = parse_args,
    .describe = describe_args,
};

static char *parse_group(struct loader *loader, const struct key *key,
                         const config_setting_t *setting, void *conf)
{
    if (!config_setting_is_group(setting))
        return g_strdup_printf("takes a group, such as { %s = \"...\"; }",
                               section_keys[key->members][0].name);
    key_reset(key, conf);
    group_read(loader, key->members, setting, conf);
    return NULL;
}

static json_t *describe_group(const struct key *key, const void *conf)
{
    json_t *members = section_describe(key->members, conf);
    if (json_object_size(members) > 0)
        return members;
    json_decref(members);
    return NULL;
}

const struct value_type group_value = {
    .storage = STORED_MEMBERS,
    .parse = parse_group,
    .describe = describe_group,
};

static char *parse_defaults(struct loader *loader, G_GNUC_UNUSED const struct key *key,
                            const config_setting_t *setting, G_GNUC_UNUSED void *conf)
{
    if (!config_setting_is_group(setting))
        return g_strdup("takes a group of task keys, such as { timeout = \"1h\"; }");
    defaults_read(loader, setting);
    return NULL;
}

const struct value_type defaults_value = { .parse = parse_defaults };

/* Only the list's shape: the guard has set its groups apart. */
static char *parse_entries(struct loader *loader, G_GNUC_UNUSED const struct key *key,
                           const config_setting_t *setting, G_GNUC_UNUSED void *conf)
{
    bool ok = config_setting_is_list(setting);
    for (int i = 0, count = config_setting_length(setting); ok && i < count; i++)
        ok = config_setting_is_group(config_setting_get_elem(setting, i));
    if (ok)
        return NULL;
    loader->is_partial = true;
    return g_strdup("takes a list of groups: ( { name = \"a\"; ... }, { name = \"b\"; ... } )");
}

const struct value_type entries_value = { .parse = parse_entries };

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
    qsort(entries, count, sizeof *entries, compare_strings);
    key_set_pointer(key, conf, count ? entries : NULL);
    return NULL;
}

static json_t *describe_params(const struct key *key, const void *conf)
{
    json_t *object = key_pointer(key, conf) ? json_object() : NULL;
    FOR_EACH_STRING (entry, key_pointer(key, conf)) {
        size_t length = strcspn(*entry, "=");
        g_autofree char *name = g_strndup(*entry, length);
        json_object_set_new(object, name, json_string(*entry + length + 1));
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
