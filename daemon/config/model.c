#include "config/loader.h"

#include "schedule/shared.h"

#include <limits.h>
#include <string.h>

struct config_box {
    struct config config;
    GPtrArray *memory;
    struct config *base; /* whose settings and pools it shares; may be NULL */
};

struct task_box {
    struct task_conf task;
    struct task_conf *defaults;
    char memory[];
};

struct config *config_new(void)
{
    struct config_box *box = shared_new(sizeof *box);
    box->memory = g_ptr_array_new_with_free_func(g_free);
    section_reset(SECTION_TOP, &box->config);
    return &box->config;
}

struct config *config_extend(struct config *base, const GPtrArray *tasks)
{
    struct config *config = config_new();
    *config = *base;
    ((struct config_box *)config)->base = config_ref(base);
    config->task_count = base->task_count + tasks->len;
    config->tasks = config_keep(config, g_new(struct task_conf *, config->task_count));

    /* The daemon's own stay last. */
    size_t written = config_written_tasks(base), end = written + tasks->len;
    for (size_t i = 0; i < config->task_count; i++)
        config->tasks[i] = task_conf_ref(i < written ? base->tasks[i]
                                         : i < end   ? tasks->pdata[i - written]
                                                     : base->tasks[i - tasks->len]);
    return config;
}

void *config_keep(struct config *config, void *memory)
{
    g_ptr_array_add(((struct config_box *)config)->memory, memory);
    return memory;
}

void config_pack(struct config *config, enum config_section section, key_set keys, void *conf)
{
    size_t size = section_pack(section, keys, conf, NULL);
    section_pack(section, keys, conf, config_keep(config, g_malloc(size)));
}

struct config *config_ref(struct config *config)
{
    return shared_ref(config);
}

static void clear_config(void *memory)
{
    struct config_box *box = memory;
    for (size_t i = 0; i < box->config.task_count; i++)
        task_conf_unref(box->config.tasks[i]);
    g_ptr_array_unref(box->memory);
    config_unref(box->base);
}

void config_unref(struct config *config)
{
    shared_unref(config, clear_config);
}

const struct pool_conf *config_find_pool(const struct config *config, const char *name)
{
    for (size_t i = 0; i < config->pool_count; i++)
        if (g_str_equal(config->pools[i].name, name))
            return &config->pools[i];
    return NULL;
}

struct task_conf *task_conf_seal(const struct task_conf *draft, key_set keys,
                                 struct task_conf *defaults, size_t *bytes)
{
    size_t packed = section_pack(SECTION_TASK, keys, (struct task_conf *)draft, NULL);
    size_t origin = strlen(draft->origin) + 1;
    size_t size = sizeof(struct task_box) + packed + origin;
    *bytes += size;

    struct task_box *box = shared_new(size);
    struct task_conf *task = &box->task;
    *task = *draft;
    box->defaults = defaults ? task_conf_ref(defaults) : NULL;
    section_pack(SECTION_TASK, keys, task, box->memory);
    task->origin = memcpy(box->memory + packed, draft->origin, origin);
    if (task->schedule.cron)
        cron_ref(task->schedule.cron);
    quiet_ref(task->schedule.quiet);
    if (task->schedule.zone)
        zone_ref(task->schedule.zone);
    return task;
}

struct task_conf task_draft(enum action_kind action, const char *origin)
{
    struct task_conf draft = { .origin = origin, .action = action };
    section_reset(SECTION_TASK, &draft);
    return draft;
}

struct task_conf *task_conf_new(const char *name, const char *pool, const char *const *argv)
{
    struct task_conf draft = task_draft(ACTION_EXEC, "built in");
    draft.name = name;
    draft.pool = pool;
    draft.argv = argv;

    size_t bytes = 0;
    key_set keys = KEY_BIT(KEY_NAME) | KEY_BIT(KEY_POOL) | KEY_BIT(KEY_EXEC);
    struct task_conf *task = task_conf_seal(&draft, keys, NULL, &bytes);
    task->schedule.zone = zone_open_host_or_utc();
    return task;
}

void task_conf_make_sender(struct task_conf *task)
{
    task->sends_messages = true;
    task->timeout = USEC_MIN;
    task->retries = INT_MAX; /* the message's age is the limit */
    task->retry_delay = USEC_SEC;
    task->retry_max_delay = 5 * USEC_MIN;
}

struct task_conf *task_conf_defaults(const struct task_conf *task)
{
    return ((const struct task_box *)task)->defaults;
}

const char **shell_argv(const char *const *shell, const char *command)
{
    size_t count = g_strv_length((char **)shell);
    const char **argv = g_new(const char *, count + 3);
    memcpy(argv, shell, count * sizeof *argv);
    if (strcmp(argv[count - 1], "-c") != 0)
        argv[count++] = "-c";
    argv[count++] = command;
    argv[count] = NULL;
    return argv;
}

struct task_conf *task_conf_for_condition(struct task_conf *task)
{
    g_autofree const char **argv = shell_argv(task->shell, task->only_if);
    struct task_conf draft = *task;
    draft.action = ACTION_COMMAND;
    draft.command = task->only_if;
    draft.argv = argv;
    draft.stdin_text = draft.stdin_from = draft.success_status = NULL;
    draft.unit = NULL;
    draft.followers = NULL;
    draft.prepared = NULL;
    draft.release_prepared = NULL;

    size_t bytes = 0;
    return task_conf_seal(&draft, KEY_BIT(KEY_EXEC), task, &bytes);
}

struct task_conf *task_conf_ref(struct task_conf *task)
{
    return shared_ref(task);
}

static void clear_task(void *memory)
{
    struct task_conf *task = memory;
    if (task->release_prepared)
        task->release_prepared(task->prepared);
    g_strfreev(task->followers);
    cron_unref(task->schedule.cron);
    quiet_unref(task->schedule.quiet);
    zone_unref(task->schedule.zone);
    task_conf_unref(task_conf_defaults(task));
}

void task_conf_unref(struct task_conf *task)
{
    shared_unref(task, clear_task);
}

struct pool_conf *pool_conf_copy(const struct pool_conf *pool)
{
    const key_set keys = KEY_BIT(POOL_KEY_COUNT) - 1;
    struct pool_conf *copy =
        shared_new(sizeof *copy + section_pack(SECTION_POOL, keys, (struct pool_conf *)pool, NULL));
    *copy = *pool;
    section_pack(SECTION_POOL, keys, copy, (char *)(copy + 1));
    return copy;
}

void pool_conf_unref(const struct pool_conf *pool)
{
    shared_unref((void *)pool, NULL);
}
