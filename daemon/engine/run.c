#include "engine/run.h"

#include "engine/monitor.h"
#include "engine/tally.h"

static struct batch *batch_join(struct engine *engine, uint64_t id, uint64_t run)
{
    struct batch *batch = batch_find(engine, id);
    if (!batch) {
        batch = g_new0(struct batch, 1);
        batch->engine = engine;
        batch->id = id;
        g_hash_table_insert(engine->batches, &batch->id, batch);
    }
    batch->unfinished++;
    batch->last_run = MAX(batch->last_run, run);
    return batch;
}

static void batch_leave(struct batch *batch)
{
    if (--batch->unfinished)
        return;
    timer_clear(batch->engine, &batch->sweep_timer);
    g_hash_table_remove(batch->engine->batches, &batch->id);
    g_free(batch->cancelled_by);
    g_free(batch);
}

struct run *run_new(struct task *task, enum run_source source, const struct run_spec *spec)
{
    struct engine *engine = task->engine;
    struct run *run = g_new(struct run, 1);
    *run = (struct run){
        .spec = *spec,
        .task = task,
        .source = source,
        .state = RUN_IN_LINE,
        .stopped_as = RESULT_NONE,
        .link.data = run,
        .task_link.data = run,
        .engine_link.data = run,
        .due = engine->now,
        .output_lock = PTHREAD_MUTEX_INITIALIZER,
    };
    if (!run->spec.id)
        run->spec.id = engine->next_id++;
    run->spec.attempt = MAX(spec->attempt, 1);
    if (spec->submission && spec->submission->is_batch)
        run->batch = batch_join(engine, spec->submission->id, run->spec.id);

    g_hash_table_insert(engine->runs, &run->spec.id, run);
    g_queue_push_tail_link(&task->runs, &run->task_link);
    g_queue_push_tail_link(&engine->unfinished, &run->engine_link);
    task->unstarted += source == SOURCE_SCHEDULE;
    task->chained += source == SOURCE_CHAIN;
    if (source != SOURCE_SURVIVOR)
        tally_new_run(task);
    return run;
}

void run_free(struct run *run)
{
    struct engine *engine = run->task->engine;
    run_mark_begun(run);
    run_unlist(run);
    timer_clear(engine, &run->timer);
    g_queue_unlink(&run->task->runs, &run->task_link);
    g_queue_unlink(&engine->unfinished, &run->engine_link);
    g_hash_table_remove(engine->runs, &run->spec.id);
    if (run->batch)
        batch_leave(run->batch);
    if (run->job.survivor) {
        g_hash_table_remove(engine->survivors, &run->job.survivor->run);
        g_free(run->job.survivor->task);
        g_free((void *)run->job.survivor);
    }
    run_spec_clear(&run->spec);
    pthread_mutex_destroy(&run->output_lock);
    g_free(run);
}

struct run *run_find(struct engine *engine, uint64_t id)
{
    return g_hash_table_lookup(engine->runs, &id);
}

struct batch *batch_find(struct engine *engine, uint64_t id)
{
    return g_hash_table_lookup(engine->batches, &id);
}

GArray *run_ids(const GQueue *runs)
{
    GArray *ids = g_array_sized_new(FALSE, FALSE, sizeof(uint64_t), runs->length);
    for (const GList *link = runs->head; link; link = link->next)
        g_array_append_val(ids, ((struct run *)link->data)->spec.id);
    return ids;
}

void run_unlist(struct run *run)
{
    if (run->list)
        g_queue_unlink(run->list, &run->link);
    run->list = NULL;
}

void run_append(struct run *run, GQueue *list, enum run_state state)
{
    run_unlist(run);
    g_queue_push_tail_link(list, &run->link);
    run->list = list;
    run->state = state;
}

void run_prepend(struct run *run, GQueue *list, enum run_state state)
{
    run_unlist(run);
    g_queue_push_head_link(list, &run->link);
    run->list = list;
    run->state = state;
}

void run_make_ready(struct run *run)
{
    run_append(run, &run->task->engine->ready, RUN_BLOCKED);
}

void run_mark_begun(struct run *run)
{
    if (run->has_begun)
        return;
    run->has_begun = true;
    run->task->unstarted -= run->source == SOURCE_SCHEDULE;
    run->task->chained -= run->source == SOURCE_CHAIN;
}

void run_answer(struct run *run, const char *error)
{
    request_done *answer = g_steal_pointer(&run->answer);
    if (!answer)
        return;
    struct request_result result = {
        .status = error ? REQUEST_REJECTED : REQUEST_OK,
        .id = run->spec.id,
        .error = error,
        .holds_client = run->host && run->host != run->pool,
    };
    answer(run->answer_context, &result);
}
