/* What can be done to any conf by its section's rows. */
#include "config/keys.h"
#include "config/words.h"

#include <string.h>

const struct key *key_find(enum config_section section, const char *name, size_t length)
{
    for (const struct key *key = section_keys[section]; key->name; key++)
        if ((name[0] | ' ') == key->name[0] && spells_keyword(name, length, key->name))
            return key;
    return NULL;
}

bool key_applies(const struct key *key, const void *conf)
{
    return !key->needs || key->needs->holds(key, conf);
}

/* No unsigned field of 32 bits is allowed a value that an int could not hold. */
int64_t key_number(const struct key *key, const void *conf)
{
    const void *field = (const char *)conf + key->offset;
    if (key->size == sizeof(bool))
        return *(const bool *)field;
    return key->size == sizeof(int) ? *(const int *)field : *(const int64_t *)field;
}

void key_set_number(const struct key *key, void *conf, int64_t number)
{
    void *field = (char *)conf + key->offset;
    if (key->size == sizeof(bool))
        *(bool *)field = number;
    else if (key->size == sizeof(int))
        *(int *)field = number;
    else
        memcpy(field, &number, sizeof number);
}

const void *key_pointer(const struct key *key, const void *conf)
{
    const void *pointer;
    memcpy(&pointer, (const char *)conf + key->offset, sizeof pointer);
    return pointer;
}

void key_set_pointer(const struct key *key, void *conf, const void *pointer)
{
    memcpy((char *)conf + key->offset, &pointer, sizeof pointer);
}

void key_reset(const struct key *key, void *conf)
{
    if (key->type->storage == STORED_MEMBERS) {
        for (const struct key *member = section_keys[key->members]; member->name; member++)
            key_reset(member, conf);
    } else if (key->type->storage != STORED_INLINE) {
        key_set_pointer(key, conf, key->fallback_text);
    } else if (key->size) {
        key_set_number(key, conf, key->fallback);
    }
    if (key->flag_offset)
        ((bool *)conf)[key->flag_offset] = false;
}

void section_reset(enum config_section section, void *conf)
{
    for (const struct key *key = section_keys[section]; key->name; key++)
        key_reset(key, conf);
}

struct packer {
    char *memory; /* NULL while measuring */
    size_t used;
};

static void *pack_bytes(struct packer *packer, const void *bytes, size_t size, size_t alignment)
{
    size_t start = (packer->used + alignment - 1) & ~(alignment - 1);
    packer->used = start + size;
    return packer->memory ? memcpy(packer->memory + start, bytes, size) : NULL;
}

static const void *pack_string(struct packer *packer, const char *string)
{
    return pack_bytes(packer, string, strlen(string) + 1, 1);
}

static const void *pack_strings(struct packer *packer, const char *const *strings)
{
    size_t count = g_strv_length((char **)strings);
    const char **copy = pack_bytes(packer, strings, (count + 1) * sizeof *copy, sizeof *copy);
    for (size_t i = 0; i < count; i++) {
        const char *string = pack_string(packer, strings[i]);
        if (copy)
            copy[i] = string;
    }
    return copy;
}

static void pack_key(struct packer *packer, const struct key *key, void *conf)
{
    enum value_storage storage = key->type->storage;
    if (storage == STORED_MEMBERS) {
        for (const struct key *member = section_keys[key->members]; member->name; member++)
            pack_key(packer, member, conf);
        return;
    }
    const void *value = storage == STORED_INLINE ? NULL : key_pointer(key, conf);
    if (!value)
        return;

    if (storage == STORED_STRING)
        value = pack_string(packer, value);
    else if (storage == STORED_STRINGS)
        value = pack_strings(packer, value);
    else
        value = pack_bytes(packer, value, sizeof(cpu_set_t), _Alignof(cpu_set_t));
    if (value)
        key_set_pointer(key, conf, value);
}

size_t section_pack(enum config_section section, key_set keys, void *conf, char *memory)
{
    struct packer packer = { .memory = memory };
    for (; keys; keys &= keys - 1)
        pack_key(&packer, &section_keys[section][first_key(keys)], conf);
    return packer.used;
}

static bool key_equal(const struct key *key, const void *a, const void *b)
{
    if (key->type->equal)
        return key->type->equal(a, b);
    if (key->flag_offset &&
        ((const bool *)a)[key->flag_offset] != ((const bool *)b)[key->flag_offset])
        return false;

    enum value_storage storage = key->type->storage;
    if (storage == STORED_INLINE)
        return key_number(key, a) == key_number(key, b);
    if (storage == STORED_MEMBERS) {
        for (const struct key *member = section_keys[key->members]; member->name; member++)
            if (!key_equal(member, a, b))
                return false;
        return true;
    }
    const void *left = key_pointer(key, a), *right = key_pointer(key, b);
    if (left == right || !left || !right)
        return left == right;
    if (storage == STORED_STRING)
        return strcmp(left, right) == 0;
    if (storage == STORED_STRINGS)
        return g_strv_equal(left, right);
    return memcmp(left, right, sizeof(cpu_set_t)) == 0;
}

static char *section_diff(enum config_section section, key_set ignored, const void *a,
                          const void *b)
{
    GString *names = NULL;
    for (const struct key *key = section_keys[section]; key->name; key++, ignored >>= 1) {
        if (ignored & 1)
            continue;
        /* Keys that select a variant share their fields, so only the one in use can differ. */
        bool in_a = key_applies(key, a), in_b = key_applies(key, b);
        bool is_selector = key->needs && !key->needs->otherwise;
        if ((!in_a && !in_b) || ((in_a == in_b || !is_selector) && key_equal(key, a, b)))
            continue;
        names = names ? g_string_append(names, ", ") : g_string_new(NULL);
        g_string_append(names, key->name);
    }
    return names ? g_string_free(names, false) : NULL;
}

char *config_settings_diff(const struct config *a, const struct config *b)
{
    key_set entries = KEY_BIT(TOP_DEFAULTS) | KEY_BIT(TOP_POOLS) | KEY_BIT(TOP_TASKS);
    return section_diff(SECTION_TOP, entries, a, b);
}

char *pool_conf_diff(const struct pool_conf *a, const struct pool_conf *b)
{
    /* A preset shows in the keys that it sets. */
    key_set presets = KEY_BIT(POOL_KEY_TYPE) | KEY_BIT(POOL_KEY_THREADS);
    return section_diff(SECTION_POOL, presets, a, b);
}

char *task_conf_diff(const struct task_conf *a, const struct task_conf *b)
{
    return section_diff(SECTION_TASK, 0, a, b);
}

json_t *section_describe(enum config_section section, const void *conf)
{
    json_t *object = json_object();
    for (const struct key *key = section_keys[section]; key->name; key++) {
        json_t *value = key_applies(key, conf) ? key->type->describe(key, conf) : NULL;
        if (value)
            json_object_set_new(object, key->name, value);
    }
    return object;
}

json_t *task_conf_describe(const struct task_conf *task)
{
    json_t *object = section_describe(SECTION_TASK, task);
    json_object_set_new(object, "origin", json_string(task->origin));
    return object;
}
