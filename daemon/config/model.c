#include "config/loader.h"

#include "schedule/shared.h"

#include <limits.h>
#include <stdatomic.h>
#include <string.h>

struct config_box {
    struct config config;
    atomic_uint references;
    GPtrArray *memory;
    struct config *base; /* whose settings and pools it shares; may be NULL */
};

struct task_box {
    struct task_conf task;
    atomic_uint references;
    struct task_conf *defaults;
    char memory[];
};

struct config *config_new(void)
{
    struct config_box *box = g_new0(struct config_box, 1);
    atomic_init(&box->references, 1);
    box->memory = g_ptr_array_new_with_free_func(g_free);
    section_reset(SECTION_TOP, &box->config);
    return &box->config;
}

struct config *config_new_over(struct config *base)
{
    struct config *config = config_new();
    *config = *base;
    config->task_count = 0;
    ((struct config_box *)config)->base = config_ref(base);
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
    atomic_fetch_add(&((struct config_box *)config)->references, 1);
    return config;
}

void config_unref(struct config *config)
{
    struct config_box *box = (struct config_box *)config;
    if (!box || atomic_fetch_sub(&box->references, 1) > 1)
        return;
    for (size_t i = 0; i < config->task_count; i++)
        task_conf_unref(config->tasks[i]);
    g_ptr_array_unref(box->memory);
    config_unref(box->base);
    g_free(box);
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

    struct task_box *box = g_malloc(size);
    struct task_conf *task = &box->task;
    *task = *draft;
    atomic_init(&box->references, 1);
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

struct task_conf *task_conf_new(const char *name, const char *pool, const char *const *argv)
{
    struct task_conf draft = { .origin = "built in", .action = ACTION_EXEC };
    section_reset(SECTION_TASK, &draft);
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
    atomic_fetch_add_explicit(&((struct task_box *)task)->references, 1, memory_order_relaxed);
    return task;
}

void task_conf_unref(struct task_conf *task)
{
    struct task_box *box = (struct task_box *)task;
    if (!box || atomic_fetch_sub(&box->references, 1) > 1)
        return;
    if (task->release_prepared)
        task->release_prepared(task->prepared);
    g_strfreev(task->followers);
    cron_unref(task->schedule.cron);
    quiet_unref(task->schedule.quiet);
    zone_unref(task->schedule.zone);
    task_conf_unref(box->defaults);
    g_free(box);
}

struct pool_conf *pool_conf_copy(const struct pool_conf *pool)
{
    struct pool_conf *copy = shared_new(sizeof *copy);
    *copy = *pool;
    copy->name = g_strdup(pool->name);
    copy->origin = g_strdup(pool->origin);
    copy->user = g_strdup(pool->user);
    copy->thread_name = g_strdup(pool->thread_name);
    copy->cpus = pool->cpus ? g_memdup2(pool->cpus, sizeof *pool->cpus) : NULL;
    return copy;
}

static void clear_pool_copy(void *memory)
{
    struct pool_conf *pool = memory;
    g_free((char *)pool->name);
    g_free((char *)pool->origin);
    g_free((char *)pool->user);
    g_free((char *)pool->thread_name);
    g_free(pool->cpus);
}

void pool_conf_unref(const struct pool_conf *pool)
{
    shared_unref((void *)pool, clear_pool_copy);
}
