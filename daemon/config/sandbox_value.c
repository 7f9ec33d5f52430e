/* The value of `systemd`: the properties of a transient unit, each kept as NAME=value. */
#include "base/text.h"
#include "config/loader.h"
#include "config/words.h"

#include <string.h>

#define SYSTEMD_PROGRAM "/lib/systemd/systemd"

/* What the daemon sets, or a task has a key for. */
static const char *replacement_for(const char *property)
{
    static const char *const pairs[][2] = {
        { "ExecStart", "use `exec` or `command`, and ExecStartPre for what comes first" },
        { "User", "use `user`" },
        { "Group", "use `group`" },
        { "Environment", "use `env`" },
        { "Restart", "use `retries`" },
        { "RuntimeMaxSec", "use `timeout`" },
        { "StandardInput", "use `stdin`" },
        { "StandardOutput", "tpoold keeps the output" },
        { "StandardError", "tpoold keeps the output" },
        { "Type", "the unit is always oneshot" },
        { "RemainAfterExit", "the unit ends with its run" },
        { "CollectMode", "the unit ends with its run" },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(pairs); i++)
        if (g_str_equal(property, pairs[i][0]))
            return pairs[i][1];
    return NULL;
}

/* The names in [Unit] and [Service], by this host's own systemd. With none it is empty. */
static GHashTable *known_properties(struct loader *loader)
{
    if (loader->unit_properties)
        return loader->unit_properties;
    loader->unit_properties = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autofree char *text = NULL;
    g_spawn_sync(NULL, (char **)STRING_LIST(SYSTEMD_PROGRAM, "--dump-configuration-items"),
                 (char *[]){ NULL }, G_SPAWN_LEAVE_DESCRIPTORS_OPEN | G_SPAWN_STDERR_TO_DEV_NULL,
                 NULL, NULL, &text, NULL, NULL, NULL);
    g_auto(GStrv) lines = g_strsplit(text ? text : "", "\n", -1);
    bool is_of_a_service = false;
    FOR_EACH_STRING (line, lines) {
        if (**line == '[')
            is_of_a_service = g_strv_contains(STRING_LIST("[Unit]", "[Service]"), *line);
        else if (is_of_a_service && **line)
            g_hash_table_add(loader->unit_properties, g_strndup(*line, strcspn(*line, "=")));
    }
    return loader->unit_properties;
}

static char *check_property(struct loader *loader, const char *name)
{
    if (replacement_for(name))
        return g_strconcat("cannot be set here; ", replacement_for(name), NULL);
    GHashTable *known = known_properties(loader);
    if (!g_hash_table_size(known) || g_hash_table_contains(known, name))
        return NULL;

    struct nearest nearest = { .typed = name };
    GHashTableIter each;
    g_hash_table_iter_init(&each, known);
    for (void *property; g_hash_table_iter_next(&each, &property, NULL);)
        nearest_offer(&nearest, property);
    if (nearest.word)
        return g_strdup_printf("this host's systemd has no such property; did you mean \"%s\"?",
                               nearest.word);
    return g_strdup("this host's systemd has no such property; see systemd.exec(5)");
}

static char *add_assignment(struct loader *loader, const struct key *key, const char *name,
                            const config_setting_t *setting, GPtrArray *assignments)
{
    char number[24];
    const char *value = number;
    char *fault = NULL;
    if (config_setting_type(setting) == CONFIG_TYPE_BOOL)
        value = config_setting_get_bool(setting) ? "yes" : "no";
    else if (setting_is_integer(setting))
        g_snprintf(number, sizeof number, "%lld", config_setting_get_int64(setting));
    else
        fault = read_text(key, setting, &value);
    if (!fault && strpbrk(value, "\r\n"))
        fault = g_strdup("must be one line; give several values as a list");
    if (!fault)
        g_ptr_array_add(assignments, loader_scratch(loader, g_strconcat(name, "=", value, NULL)));
    return fault;
}

/* Each item of a list is one assignment, as each line of a unit file is. */
static char *add_property(struct loader *loader, const struct key *key,
                          const config_setting_t *setting, GPtrArray *assignments)
{
    const char *name = config_setting_name(setting);
    char *fault = check_property(loader, name);
    bool is_list = config_setting_is_list(setting);
    for (int i = 0; !fault && i < (is_list ? config_setting_length(setting) : 1); i++)
        fault =
            add_assignment(loader, key, name,
                           is_list ? config_setting_get_elem(setting, i) : setting, assignments);
    return fault;
}

static char *parse_sandbox(struct loader *loader, const struct key *key,
                           const config_setting_t *setting, void *conf)
{
    key_set_pointer(key, conf, NULL);
    if (config_setting_type(setting) == CONFIG_TYPE_BOOL && !config_setting_get_bool(setting))
        return NULL;
    if (!config_setting_is_group(setting))
        return g_strdup("takes a group of properties, such as { PrivateTmp = true; }, or false");

    g_autoptr(GPtrArray) assignments = g_ptr_array_new();
    for (int i = 0; i < config_setting_length(setting); i++) {
        const config_setting_t *member = config_setting_get_elem(setting, i);
        g_autofree char *fault = add_property(loader, key, member, assignments);
        if (fault)
            return g_strdup_printf("%s: %s", config_setting_name(member), fault);
    }
    g_ptr_array_add(assignments, NULL);
    key_set_pointer(key, conf, loader_scratch(loader, g_ptr_array_steal(assignments, NULL)));
    return NULL;
}

/* As in a unit file, but a credential's content is a secret. */
static json_t *describe_sandbox(const struct key *key, const void *conf)
{
    json_t *list = key_pointer(key, conf) ? json_array() : NULL;
    FOR_EACH_STRING (assignment, key_pointer(key, conf))
        json_array_append_new(
            list, g_str_has_prefix(*assignment, "SetCredential")
                      ? json_sprintf("%.*s:" HIDDEN, (int)strcspn(*assignment, ":"), *assignment)
                      : json_string(*assignment));
    return list;
}

const struct value_type sandbox_value = {
    .storage = STORED_STRINGS,
    .parse = parse_sandbox,
    .describe = describe_sandbox,
};
