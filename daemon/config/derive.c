
#include "config/loader.h"

#include <string.h>

struct task_conf *task_draft_seal(struct task_conf *draft, size_t *bytes)
{
    const key_set keys = KEY_BIT(KEY_NAME) | KEY_BIT(KEY_POOL) | KEY_BIT(KEY_EXEC) |
                         KEY_BIT(KEY_SHELL) | KEY_BIT(KEY_CRON) | KEY_BIT(KEY_MAIL_TO) |
                         KEY_BIT(KEY_USER) | KEY_BIT(KEY_DIRECTORY) | KEY_BIT(KEY_STDIN) |
                         KEY_BIT(KEY_ENV) | KEY_BIT(KEY_SHARED_LOCKS);
    const char *argv[] = { draft->shell[0], "-c", draft->command, NULL };
    draft->argv = argv;
    struct task_conf *task = task_conf_seal(draft, keys, NULL, bytes);
    draft->argv = NULL;
    task->command = task->argv[2];
    task_spread_jitter(task, NULL);
    return task;
}

static void check_allowed(struct loader *loader, const config_setting_t *group,
                          const struct amendment *amendment)
{
    for (int i = 0; i < config_setting_length(group); i++) {
        const char *name = config_setting_name(config_setting_get_elem(group, i));
        const struct key *key = key_find(SECTION_TASK, name, strlen(name));
        if (key && !g_strv_contains(amendment->allowed, key->name))
            findings_error(&loader->findings, loader->piece->start,
                           "`%s` cannot be set in this crontab", key->name);
    }
}

static void prefix_name(const config_setting_t *group, const char *owner)
{
    for (int i = 0; owner && i < config_setting_length(group); i++) {
        config_setting_t *setting = config_setting_get_elem(group, i);
        const char *key = config_setting_name(setting), *name = config_setting_get_string(setting);
        if (!name ||
            key_find(SECTION_TASK, key, strlen(key)) != &section_keys[SECTION_TASK][KEY_NAME])
            continue;
        g_autofree char *whole = g_strconcat(owner, "/", name, NULL);
        config_setting_set_string(setting, whole);
    }
}

static void check_chain(struct loader *loader, const struct config *config,
                        const char *const *names)
{
    for (; names && *names; names++) {
        size_t i = 0;
        while (i < config_written_tasks(config) && !g_str_equal(config->tasks[i]->name, *names))
            i++;
        if (i == config_written_tasks(config))
            findings_error(&loader->findings, loader->piece->start, "the config has no task \"%s\"",
                           *names);
    }
}

/* The config's tasks cannot name these, so there is no cycle to look for. */
static void check_links(struct loader *loader, const struct config *config,
                        const struct task_conf *task)
{
    if (!config_find_pool(config, task->pool))
        findings_error(&loader->findings, loader->piece->start, "the config has no pool \"%s\"",
                       task->pool);
    check_chain(loader, config, task->on_success);
    check_chain(loader, config, task->on_failure);
}

static void read_amendment(struct loader *loader, const struct amendment *amendment)
{
    struct guarded guarded;
    guard_text(&guarded, amendment->text, findings_add_file(&loader->findings, ""),
               &loader->findings);
    config_t tree;
    config_init(&tree);
    loader->piece = &guarded.outline;
    const config_setting_t *group = piece_parse(loader, &tree, guarded.outline_text->str);
    if (group)
        check_allowed(loader, group, amendment);
    if (!loader->findings.errors && group) {
        prefix_name(group, amendment->owner);
        task_read(loader, group);
    }
    if (!loader->findings.errors && amendment->config)
        check_links(loader, amendment->config, loader->tasks->pdata[0]);
    loader->piece = NULL;
    config_destroy(&tree);
    guarded_clear(&guarded);
}

static void describe_given(const struct task_conf *task, key_set given, json_t *described)
{
    for (; given; given &= given - 1) {
        const struct key *key = &section_keys[SECTION_TASK][first_key(given)];
        json_t *value = key->type->describe(key, task);
        json_object_set_new(described, key->name, value ? value : json_array());
    }
}

static char *first_error(const GPtrArray *diagnostics)
{
    for (unsigned i = 0; i < diagnostics->len; i++) {
        const struct diagnostic *diagnostic = diagnostics->pdata[i];
        if (diagnostic->is_error)
            return g_strdup(strchr(diagnostic->text, ' ') + 1); /* after its position */
    }
    return NULL;
}

struct task_conf *task_amend(struct task_conf *task, const struct amendment *amendment,
                             char **fault)
{
    struct loader loader;
    loader_init(&loader, NULL);
    loader.skips_lint = true;

    /* The task stands in for a file's `defaults`. */
    key_set schedule = task->schedule.text ? KEY_BIT(KEY_CRON) | KEY_BIT(KEY_MISSED) : 0;
    const struct place own = { .section = SECTION_TASK, .given = KEY_BIT(KEY_COMMAND) | schedule };
    g_array_append_vals(loader.key_lines, (unsigned[]){ 1, 1, 1 }, 3);
    loader.defaults = task_conf_ref(task);
    loader.defaults_place = &own;
    read_amendment(&loader, amendment);

    struct task_conf *amended = loader.tasks->len ? loader.tasks->pdata[0] : NULL;
    g_autoptr(GPtrArray) diagnostics = findings_finish(&loader.findings);
    *fault = first_error(diagnostics);
    if (*fault || !amended) {
        task_conf_unref(g_steal_pointer(&amended));
    } else {
        amended->origin = task->origin;
        task_spread_jitter(amended, NULL);
        if (amendment->described)
            describe_given(amended, g_array_index(loader.task_places, struct place, 0).given,
                           amendment->described);
    }
    g_array_unref(loader.pools);
    g_ptr_array_unref(loader.tasks);
    config_unref(loader.config);
    loader_clear(&loader);
    return amended;
}
