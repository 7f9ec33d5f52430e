/* From libconfig's groups to confs, remembering where each key stood. */
#include "config/loader.h"
#include "config/words.h"

#include <string.h>

void *loader_scratch(struct loader *loader, void *memory)
{
    g_ptr_array_add(loader->scratch, memory);
    return memory;
}

bool loader_should_stop(const struct loader *loader)
{
    return loader->is_abandoned || findings_overflow(&loader->findings);
}

static struct position piece_position(const struct loader *loader, unsigned line)
{
    struct position at = loader->piece->start;
    at.line += line ? line - 1 : 0;
    return at;
}

static struct position setting_position(const struct loader *loader,
                                        const config_setting_t *setting)
{
    return piece_position(loader, config_setting_source_line(setting));
}

const config_setting_t *piece_parse(struct loader *loader, config_t *tree, const char *text)
{
    if (loader->piece->state != PIECE_UNREADABLE) {
        if (config_read_string(tree, text))
            return config_root_setting(tree);

        const char *cause = config_error_text(tree);
        findings_error(&loader->findings, piece_position(loader, config_error_line(tree)),
                       cause && strstr(cause, "duplicate")
                           ? "a key on this line is already set in the same group; keep one"
                           : "this line cannot be read; settings are written key = value;");
    }
    loader->is_partial = true;
    return NULL;
}

/* What other schedulers call our keys. */
static const char *synonym(const char *name)
{
    static const char *const pairs[][2] = {
        { "schedule", "cron" },       { "every", "fixed_rate" },  { "interval", "fixed_rate" },
        { "period", "fixed_rate" },   { "cmd", "command" },       { "run", "command" },
        { "script", "command" },      { "cwd", "directory" },     { "workdir", "directory" },
        { "tz", "timezone" },         { "email", "mail_to" },     { "jobs", "tasks" },
        { "size", "threads" },        { "workers", "threads" },   { "min", "core" },
        { "policy", "on_reject" },    { "retry", "retries" },     { "disabled", "enabled" },
        { "on_error", "on_failure" }, { "depends", "after" },     { "depends_on", "after" },
        { "needs", "after" },         { "condition", "only_if" }, { "parameters", "params" },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(pairs); i++)
        if (spells_keyword(name, strlen(name), pairs[i][0]))
            return pairs[i][1];
    return name;
}

static char *unknown_key_hint(enum config_section section, const char *name)
{
    static const char *const homes[SECTION_COUNT] = {
        [SECTION_TOP] = "at the top level",         [SECTION_POOL] = "in a pool",
        [SECTION_TASK] = "in a task or `defaults`", [SECTION_BUDGET] = "in a pool's `limits`",
        [SECTION_LIMITS] = "in a task's `limits`",  [SECTION_FLEET] = "in `fleet`",
        [SECTION_ALERTS] = "in `alerts`",
    };
    struct nearest nearest = { .typed = synonym(name) };
    for (const struct key *key = section_keys[section]; key->name; key++)
        nearest_offer(&nearest, key->name);

    for (int other = SECTION_COUNT - 1; other >= 0; other--)
        if ((!nearest.word || nearest.distance > 1) && key_find(other, name, strlen(name)))
            return g_strdup_printf("it belongs %s", homes[other]);
    if (nearest.word)
        return g_strdup_printf("did you mean \"%s\"?", nearest.word);
    return g_strdup("tpoold.conf(5) lists the keys");
}

static bool holds_placeholder(const config_setting_t *setting)
{
    if (config_setting_type(setting) == CONFIG_TYPE_STRING)
        return strstr(config_setting_get_string(setting), GUARD_PLACEHOLDER);
    for (int i = 0; config_setting_is_list(setting) && i < config_setting_length(setting); i++)
        if (holds_placeholder(config_setting_get_elem(setting, i)))
            return true;
    return false;
}

static bool read_value(struct loader *loader, const struct key *key,
                       const config_setting_t *setting, void *conf)
{
    if (loader->piece->state == PIECE_PATCHED && holds_placeholder(setting))
        return false;

    size_t errors = loader->findings.errors;
    g_autofree char *fault = key->type->parse(loader, key, setting, conf);
    if (fault)
        findings_error(&loader->findings, setting_position(loader, setting), "%s: %s", key->name,
                       fault);
    return loader->findings.errors == errors;
}

struct place group_read(struct loader *loader, enum config_section section,
                        const config_setting_t *group, void *conf)
{
    struct place place = { .section = section, .start = setting_position(loader, group) };
    unsigned lines[KEYS_MAX];

    for (int i = 0, count = config_setting_length(group); i < count; i++) {
        const config_setting_t *setting = config_setting_get_elem(group, i);
        const char *name = config_setting_name(setting);
        struct position at = setting_position(loader, setting);
        const struct key *key = key_find(section, name, strlen(name));
        if (!key) {
            g_autofree char *hint = unknown_key_hint(section, name);
            findings_error(&loader->findings, at, "unknown key \"%s\"; %s", name, hint);
            place.has_unknown_key = true;
            continue;
        }
        unsigned index = key - section_keys[section];
        if (place.given & KEY_BIT(index)) {
            findings_error(&loader->findings, at, "%s: is already set on line %u; keep one",
                           key->name, lines[index]);
            continue;
        }
        place.given |= KEY_BIT(index);
        lines[index] = at.line;
        if (!read_value(loader, key, setting, conf))
            place.bad |= KEY_BIT(index);
    }

    unsigned count = 0;
    for (key_set keys = place.given; keys; keys &= keys - 1)
        lines[count++] = lines[first_key(keys)];
    place.lines = loader->key_lines->len;
    g_array_append_vals(loader->key_lines, lines, count);
    return place;
}

struct position key_position(const struct loader *loader, const struct place *place, unsigned key)
{
    if (place->inherited & KEY_BIT(key))
        place = place->defaults;
    struct position at = place->start;
    if (place->given & KEY_BIT(key)) {
        unsigned rank = __builtin_popcountll(place->given & (KEY_BIT(key) - 1));
        at.line = g_array_index(loader->key_lines, unsigned, place->lines + rank);
    }
    return at;
}

void key_report(bool is_error, struct loader *loader, const struct place *place, unsigned key,
                const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *message = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    findings_add(is_error, &loader->findings, key_position(loader, place, key), "%s: %s",
                 section_keys[place->section][key].name, message);
}

key_set group_find_meaningless_keys(struct loader *loader, const struct place *place,
                                    const void *conf)
{
    key_set meaningless = 0;
    for (key_set keys = place->given | place->inherited; keys; keys &= keys - 1) {
        unsigned index = first_key(keys);
        const struct key *key = &section_keys[place->section][index];
        if (key_applies(key, conf) || !key->needs->otherwise)
            continue;
        meaningless |= KEY_BIT(index);
        /* The key that would give it a meaning may be the one that could not be read. */
        if ((place->given & KEY_BIT(index)) && !place->bad && !place->has_unknown_key)
            key_report(!key->needs->is_harmless, loader, place, index, "%s", key->needs->otherwise);
    }
    return meaningless;
}

bool name_register(struct loader *loader, GHashTable *indexes, const GArray *places,
                   const struct place *place, const char *name)
{
    const char *noun = place->section == SECTION_POOL ? "pool" : "task";
    if (!name) {
        if (!(place->given & KEY_BIT(KEY_NAME)) && loader->piece->state == PIECE_SOUND)
            findings_error(&loader->findings, place->start,
                           "this %s has no name; add name = \"...\";", noun);
        loader->is_partial = true;
        return false;
    }
    size_t taken = GPOINTER_TO_SIZE(g_hash_table_lookup(indexes, name));
    if (taken) {
        struct position first = g_array_index(places, struct place, taken - 1).start;
        key_error(loader, place, KEY_NAME, "there is already a %s \"%s\", at %s:%u; rename one",
                  noun, name, findings_file(&loader->findings, first), first.line);
        return false;
    }
    g_hash_table_insert(indexes, (char *)name, GSIZE_TO_POINTER(places->len + 1));
    return true;
}
