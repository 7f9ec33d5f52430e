#include "fixture.h"

#include <string.h>

static const struct load_options options = { .now = TEST_NOW };

char *requote(const char *text)
{
    char *copy = g_strdup(text);
    for (char *next = copy; (next = strchr(next, '`'));)
        *next = '"';
    return copy;
}

struct loaded *loaded_new(struct config *config, GPtrArray *diagnostics)
{
    struct loaded *loaded = g_new0(struct loaded, 1);
    GString *messages = g_string_new(NULL);
    for (unsigned i = 0; i < diagnostics->len; i++) {
        const struct diagnostic *diagnostic = diagnostics->pdata[i];
        g_string_append_printf(messages, "%s\n", diagnostic->text);
        ++*(diagnostic->is_error ? &loaded->errors : &loaded->warnings);
    }
    g_ptr_array_unref(diagnostics);
    loaded->config = config;
    loaded->messages = g_string_free(messages, false);
    ck_assert_msg(!config == (loaded->errors > 0), "%.2000s", loaded->messages);
    return loaded;
}

void loaded_free(struct loaded *loaded)
{
    config_unref(loaded->config);
    g_free(loaded->messages);
    g_free(loaded);
}

struct loaded *load_bytes(const char *bytes, size_t length)
{
    GPtrArray *diagnostics;
    struct config *config = config_load_text("t.conf", bytes, length, &options, &diagnostics);
    return loaded_new(config, diagnostics);
}

struct loaded *load(const char *text)
{
    g_autofree char *bytes = requote(text);
    return load_bytes(bytes, strlen(bytes));
}

struct loaded *load_valid(const char *text)
{
    struct loaded *loaded = load(text);
    ck_assert_msg(loaded->config, "%.2000s", loaded->messages);
    return loaded;
}

struct loaded *load_path(const char *path)
{
    GPtrArray *diagnostics;
    struct config *config = config_load(path, &options, &diagnostics);
    return loaded_new(config, diagnostics);
}

const struct task_conf *task_named(const struct loaded *loaded, const char *name)
{
    ck_assert_msg(loaded->config, "%.2000s", loaded->messages);
    for (size_t i = 0; i < loaded->config->task_count; i++)
        if (strcmp(loaded->config->tasks[i]->name, name) == 0)
            return loaded->config->tasks[i];
    ck_abort_msg("no task %s", name);
}

const struct pool_conf *pool_named(const struct loaded *loaded, const char *name)
{
    for (size_t i = 0; i < loaded->config->pool_count; i++)
        if (strcmp(loaded->config->pools[i].name, name) == 0)
            return &loaded->config->pools[i];
    ck_abort_msg("no pool %s", name);
}

void assert_says(const struct loaded *loaded, const char *part)
{
    g_autofree char *expected = requote(part);
    g_autofree char *messages = requote(loaded->messages);
    ck_assert_msg(strstr(messages, expected), "no [%s] in:\n%.2000s", expected, loaded->messages);
}

void assert_members(json_t *described, const char *members)
{
    g_autofree char *text = requote(members);
    g_autofree char *actual = json_dumps(described, 0);
    json_t *expected = json_loads(text, 0, NULL), *value;
    const char *key;
    ck_assert_msg(json_object_size(expected) > 0, "not an object: %s", text);
    json_object_foreach(expected, key, value)
    {
        json_t *found = json_object_get(described, key);
        ck_assert_msg(json_equal(value, found ? found : json_null()), "%s of %s differs in %s", key,
                      text, actual);
    }
    json_decref(expected);
    json_decref(described);
}
