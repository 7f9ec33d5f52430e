/* Runs for the files that a task watches. */
#include "base/text.h"
#include "engine/advance.h"
#include "engine/conditions.h"
#include "engine/records.h"
#include "engine/run.h"
#include "engine/timers.h"

/* A reload reaches the watcher a moment after the engine. */
static struct task *watching_task(struct engine *engine, const struct task_conf *conf)
{
    struct task *task = engine->phase == PHASE_RUNNING ? task_find(engine, conf->name) : NULL;
    return task && task->conf->enabled && g_strcmp0(task->conf->watch, conf->watch) == 0 ? task
                                                                                         : NULL;
}

/* Flows count too, or a slow later step would gather a backlog and have its runs skipped. */
size_t engine_room_for_files(struct engine *engine, const struct task_conf *conf)
{
    engine_lock(engine);
    const struct task *task = watching_task(engine, conf);
    size_t used = task ? task->runs.length + task->flows.length : BACKLOG_LIMIT;
    engine_unlock(engine);
    return BACKLOG_LIMIT - MIN(used, BACKLOG_LIMIT);
}

static void run_for_file(struct task *task, const char *path)
{
    g_autoptr(GStrvBuilder) params = g_strv_builder_new();
    g_autofree char *file = g_strconcat("TPOOLD_FILE=", path, NULL);
    add_strings(params, (const char *const *)task->conf->params);
    g_strv_builder_add(params, file);
    run_trigger(run_new(task, &(struct run_spec){ .cause = CAUSE_FILE,
                                                  .scheduled = task->engine->now_wall,
                                                  .params = g_strv_builder_end(params) }));
}

bool engine_take_files(struct engine *engine, const struct task_conf *conf,
                       const struct seen_file *files, size_t count)
{
    engine_lock(engine);
    struct task *task = watching_task(engine, conf);
    for (size_t i = 0; task && i < count; i++) {
        records_save_file(task, &files[i]);
        if (files[i].stamp)
            run_for_file(task, files[i].path);
    }
    engine_advance(engine);
    engine_unlock(engine);
    return task != NULL;
}
