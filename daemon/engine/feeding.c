#include "engine/feeding.h"

#include "engine/answers.h"
#include "engine/batch.h"
#include "engine/cancel.h"
#include "engine/conditions.h"
#include "engine/records.h"
#include "engine/run.h"
#include "engine/timers.h"

/* A start waits behind one such page at most. */
enum { PAGE_COMMANDS = 2000, PAGE_BYTES = 256 << 10 };

/* A retry leaves alone the runs that an earlier one has set going. */
static void save_page(struct batch *batch, size_t end)
{
    size_t first = batch->stored;
    for (size_t i = first; batch->saved.accepted && i < end; i++) {
        if (!unfinished_count(batch->engine, command_list_at(batch->storing->commands, i)->id))
            continue;
        portion_take(batch->storing, i);
        records_save_commands(batch, first, i - first);
        first = i + 1;
    }
    records_save_commands(batch, first, end - first);
    batch->stored = end;
}

static void store_page(struct batch *batch)
{
    const struct command_list *commands = batch->storing->commands;
    size_t end = batch->stored, count = commands->items->len;
    for (size_t bytes = 0; end < MIN(count, batch->stored + PAGE_COMMANDS) && bytes < PAGE_BYTES;)
        bytes += command_list_at(commands, end++)->size;

    save_page(batch, end);
    batch->saved.accepted |= end == count;
    records_save_batch(batch);
    batch->storing_commit =
        records_await(batch->engine, end == count ? COMMIT_SYNCED : COMMIT_WRITTEN);
}

static void refuse(struct batch *batch, const char *error)
{
    size_t first = 0;
    for (size_t i = 0; i <= batch->stored; i++) {
        if (i == batch->stored || batch->storing->taken[i]) {
            records_forget_commands(batch, first, i - first);
            first = i + 1;
        }
    }
    client_refuse(&batch->client, "%s", error);
    g_clear_pointer(&batch->storing, portion_free);
    batch_free_if_done(batch);
}

static void accept(struct batch *batch)
{
    if (!batch->storing->left) {
        refuse(batch, "there is no failed run to retry");
        return;
    }
    batch_add_portion(batch, g_steal_pointer(&batch->storing));

    /* A single run answers for itself, since it may yet be rejected. */
    if (batch->saved.submission->is_batch)
        client_answer(&batch->client,
                      &(struct request_result){ .status = REQUEST_OK, .id = batch->id });
}

/* Returns false if it has more to wait for. */
static bool go_on(struct batch *batch, const char *error)
{
    while (records_are_written(batch->engine, batch->storing_commit)) {
        if (batch->engine->phase == PHASE_STOPPED)
            error = "the daemon has stopped";
        if (error) {
            g_autofree char *message = g_strconcat("cannot store the run: ", error, NULL);
            refuse(batch, message);
            return true;
        }
        if (batch->stored == batch->storing->commands->items->len) {
            accept(batch);
            return true;
        }
        store_page(batch);
    }
    return false;
}

void storing_begin(struct batch *batch, struct command_list *commands, struct client client)
{
    batch->storing = portion_new(commands);
    batch->stored = 0;
    batch->client = client;
    store_page(batch);
    if (!go_on(batch, NULL))
        g_queue_push_tail(&batch->engine->storing_batches, batch);
}

/* They are in the order of their commits. */
void storing_continue(struct engine *engine, const char *error)
{
    GQueue *batches = &engine->storing_batches;
    for (struct batch *batch; (batch = g_queue_peek_head(batches)) &&
                              records_are_written(engine, batch->storing_commit);) {
        g_queue_pop_head(batches);
        if (!go_on(batch, error))
            g_queue_push_tail(batches, batch);
    }
}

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
        if (other->id < batch->id && other->runs[RUN_QUEUED] && !other->cancel_from &&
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
    if (batch->awaits_commands || (!batch->cancel_from && !wants_run(batch))) {
        batch_list(batch, NULL);
    } else if (batch->page_used++ >= PAGE || (!batch->cancel_from && earlier_batch_rests(batch))) {
        rest(batch);
    } else if (batch->cancel_from) {
        batch_cancel_next(batch);
    } else {
        make_run(batch);
    }
}
