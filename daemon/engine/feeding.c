#include "engine/feeding.h"

#include "engine/batch.h"
#include "engine/cancel.h"
#include "engine/conditions.h"
#include "engine/records.h"
#include "engine/run.h"
#include "engine/timers.h"

#define REST (2 * USEC_MS)

/* In a queue with no limit, a run takes twenty times the memory of its command. */
enum { QUEUED_MOST = 100000 };

void batches_wake(struct engine *engine)
{
    timer_clear(engine, &engine->rest_timer);
    for (struct batch *batch; (batch = g_queue_peek_head(&engine->resting_batches));) {
        batch->page_used = 0;
        batch_list(batch, &engine->changed_batches);
    }
}

/* Runs that end in their thousands must not get ahead of the disk. */
static void on_rest_over(void *arg)
{
    struct engine *engine = arg;
    if (records_are_written(engine, engine->rest_commit))
        batches_wake(engine);
    else
        timer_set(engine, &engine->rest_timer, engine->now + REST, on_rest_over, engine);
}

static void rest(struct batch *batch)
{
    struct engine *engine = batch->engine;
    batch_list(batch, &engine->resting_batches);
    if (engine->rest_timer)
        return;
    engine->rest_commit = records_await(engine, COMMIT_WRITTEN);
    timer_set(engine, &engine->rest_timer, engine->now + REST, on_rest_over, engine);
}

static bool wants_run(struct batch *batch)
{
    const unsigned *runs = batch->runs;
    struct command_place next = batch_next_command(batch);
    if (!next.batch || batch->client.done)
        return next.batch != NULL;
    bool is_retry = command_list_at(next.portion->commands, next.index)->attempt > 1;
    return batch->engine->phase == PHASE_RUNNING && (is_retry || !batch_is_held(batch)) &&
           !runs[RUN_AFTER] && !runs[RUN_READY] && !runs[RUN_BLOCKED] &&
           runs[RUN_QUEUED] < QUEUED_MOST;
}

/* A queue keeps the order of submission, though a large batch takes a while to get in. */
static bool earlier_batch_rests(struct batch *batch)
{
    struct engine *engine = batch->engine;
    const struct submission *own = batch->saved.submission;
    for (GList *link = engine->resting_batches.head; link; link = link->next) {
        struct batch *other = link->data;
        const struct submission *submission = other->saved.submission;
        if (other->id < batch->id && other->runs[RUN_QUEUED] && !other->sweep_from &&
            submission->priority >= own->priority && g_str_equal(submission->pool, own->pool))
            return engine->phase == PHASE_RUNNING;
    }
    return false;
}

static void make_run(struct batch *batch)
{
    struct run_spec spec = command_take(batch_next_command(batch));
    struct run *run = run_new_submitted(batch, &spec);
    run->client = batch->client;
    batch->client.done = NULL;
    run_trigger(run);
}

void batch_step(struct batch *batch)
{
    if (!batch->sweep_from && !wants_run(batch)) {
        batch_list(batch, NULL);
    } else if (batch->page_used++ >= PAGE || (!batch->sweep_from && earlier_batch_rests(batch))) {
        rest(batch);
    } else if (batch->sweep_from) {
        batch_cancel_next(batch);
    } else {
        make_run(batch);
    }
}
