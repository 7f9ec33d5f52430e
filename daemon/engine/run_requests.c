/* Runs of configured tasks that are asked for: now, for past due times, again, or for a file. */
#include "base/text.h"
#include "engine/advance.h"
#include "engine/answers.h"
#include "engine/conditions.h"
#include "engine/ending.h"
#include "engine/flow.h"
#include "engine/records.h"
#include "engine/run.h"
#include "engine/timers.h"
#include "engine/turn.h"

#include <inttypes.h>
#include <string.h>

/* Each function here that fails has answered the client. */

static struct task *task_to_run(struct engine *engine, const char *name, struct client *client)
{
    struct task *task = name[0] == '@' ? NULL : task_find(engine, name);
    if (engine->phase != PHASE_RUNNING && engine->restart)
        client_answer(client, &(struct request_result){ .status = REQUEST_RESTARTING });
    else if (engine->phase != PHASE_RUNNING)
        client_refuse(client, "the daemon is stopping");
    else if (!task)
        client_refuse(client, "there is no task named \"%s\"", name);
    return client->done ? task : NULL;
}

static void refuse_parameter(const struct task *task, const char *given, struct client *client)
{
    g_autoptr(GString) names = g_string_new(NULL);
    FOR_EACH_STRING (entry, task->conf->params)
        g_string_append_printf(names, "%s%.*s", names->len ? ", " : "", (int)strcspn(*entry, "="),
                               *entry);
    client_refuse(client, "%s has no parameter \"%.*s\"; its `params` declare %s", task->name,
                  (int)strcspn(given, "="), given, names->len ? names->str : "none");
}

/* *params becomes the task's own, with the values that are given. */
static bool settle_params(const struct task *task, const char *const *given, char ***params,
                          struct client *client)
{
    *params = g_strdupv((char **)task->conf->params);
    FOR_EACH_STRING (entry, given) {
        char **slot = *params;
        while (slot && *slot && strncmp(*slot, *entry, strcspn(*entry, "=") + 1) != 0)
            slot++;
        if (!slot || !*slot) {
            refuse_parameter(task, *entry, client);
            return false;
        }
        g_free(*slot);
        *slot = g_strdup(*entry);
    }
    return true;
}

static struct run *run_asked_for(struct task *task, enum run_cause cause, usec_t scheduled,
                                 char **params, const char *origin)
{
    return run_new(task, &(struct run_spec){ .cause = cause,
                                             .scheduled = scheduled,
                                             .origin = g_strdup(origin),
                                             .params = g_strdupv(params) });
}

void engine_run_task(struct engine *engine, const char *name, const char *const *params,
                     const char *origin, request_done *done, void *context)
{
    struct client client = { done, context };
    g_auto(GStrv) values = NULL;
    engine_lock(engine);
    struct task *task = task_to_run(engine, name, &client);
    if (task && settle_params(task, params, &values, &client)) {
        uint64_t blocked_by = overlap_clear_way(task);
        struct run *run = run_asked_for(task, CAUSE_REQUEST, engine->now_wall, values, origin);
        run->client = client;
        if (blocked_by)
            run_skip(run, "overlap", NULL, blocked_by);
        else
            run_trigger(run);
    }
    engine_leave(engine);
}

void engine_backfill(struct engine *engine, const char *name, const char *const *params,
                     const GArray *times, const char *origin, request_done *done, void *context)
{
    struct client client = { done, context };
    g_auto(GStrv) values = NULL;
    engine_lock(engine);
    struct task *task = task_to_run(engine, name, &client);
    if (task && settle_params(task, params, &values, &client)) {
        client_accept_when_stored(engine, &client,
                                  (struct request_result){ .id = engine->next_id });
        for (unsigned i = 0; i < times->len; i++)
            run_trigger(
                run_asked_for(task, CAUSE_RERUN, g_array_index(times, usec_t, i), values, origin));
    }
    engine_leave(engine);
}

static bool may_retry(struct engine *engine, uint64_t id, const GArray *runs, struct client *client)
{
    const struct saved_run *entries = (void *)runs->data;
    bool has_after = false;
    for (unsigned i = 0; i < runs->len; i++) {
        has_after |= entries[i].spec.after != NULL;
        if (entries[i].state != SAVED_OWED)
            continue;
        if (!task_to_run(engine, entries[i].task, client))
            return false;
        if (!task_find_for_run(engine, entries[i].task, entries[i].spec.id)) {
            client_refuse(client, "run %" PRIu64 " was of an earlier task named \"%s\"",
                          entries[i].spec.id, entries[i].task);
            return false;
        }
    }

    /* A first run that goes again waits for its turn. Later steps have no such wait. */
    const struct task *first = entries->spec.flow ? NULL : task_find(engine, entries->task);
    if (unfinished_count(engine, id))
        client_refuse(client, "nothing to retry: %" PRIu64 " has not ended", id);
    else if (has_after && entries->state == SAVED_ENDED && first && task_is_busy(first) &&
             first->conf->overlap != OVERLAP_ALLOW)
        client_refuse(client, "%s is busy with run %" PRIu64 "; retry when that has ended",
                      first->name, turn_holder(first));
    return client->done != NULL;
}

static void take_up_again(struct engine *engine, const GArray *runs)
{
    g_autoptr(GPtrArray) again = g_ptr_array_new();
    for (unsigned i = 0; i < runs->len; i++) {
        const struct saved_run *entry = &g_array_index(runs, struct saved_run, i);
        struct task *task = task_find_for_run(engine, entry->task, entry->spec.id);
        if (entry->state == SAVED_ENDED) {
            flow_add_ended(engine, task, entry);
            records_save_ended(engine, entry);
            continue;
        }
        struct run_spec spec;
        run_spec_copy(&spec, &entry->spec);
        struct run *run = run_new(task, &spec);
        if (runs->len > 1 || spec.flow)
            flow_enter(run);
        g_ptr_array_add(again, run);
    }
    for (unsigned i = 0; i < again->len; i++)
        run_trigger(again->pdata[i]);
    struct flow *flow = ((struct run *)again->pdata[0])->flow;
    if (flow)
        flow_skip_if_stuck(flow);
}

void engine_retry_flow(struct engine *engine, uint64_t id, const GArray *runs, request_done *done,
                       void *context)
{
    struct client client = { done, context };
    engine_lock(engine);
    if (may_retry(engine, id, runs, &client)) {
        client_accept_when_stored(engine, &client, (struct request_result){ .id = id });
        take_up_again(engine, runs);
    }
    engine_leave(engine);
}

/* Watched files */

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
    engine_leave(engine);
    return task != NULL;
}
