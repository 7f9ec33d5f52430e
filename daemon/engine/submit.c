/* What clients submit, and ask to have retried. */
#include "engine/advance.h"
#include "engine/answers.h"
#include "engine/batch.h"
#include "engine/conditions.h"
#include "engine/pool.h"
#include "engine/run.h"
#include "engine/storing.h"
#include "engine/timers.h"

#include <inttypes.h>

/* Far above real use; it keeps a runaway script from taking all the memory. */
enum { SUBMITTED_LIMIT = 2000000 };

static uint64_t submitted_count(const struct engine *engine)
{
    uint64_t count = engine->submitted->counts.unfinished;
    for (const GList *link = engine->storing_batches.head; link; link = link->next)
        count += ((const struct batch *)link->data)->storing->left;
    return count;
}

static bool may_submit(struct engine *engine, const struct submission *submission, size_t count,
                       struct client *client)
{
    const struct pool *pool = pool_find(engine, submission->pool);
    if (engine->restart == RESTART_ORDERED &&
        (engine->phase != PHASE_RUNNING || !engine->unsupervised))
        client_answer(client, &(struct request_result){ .status = REQUEST_RESTARTING });
    else if (engine->phase != PHASE_RUNNING)
        client_refuse(client, "the daemon is stopping");
    else if (!pool || pool->draining)
        client_refuse(client, "there is no pool named \"%s\"", submission->pool);
    else if (count == 0)
        client_refuse(client, "there is nothing to run");
    else if (submitted_count(engine) + count > SUBMITTED_LIMIT)
        client_refuse(client, "at most %d submitted runs may be unfinished", SUBMITTED_LIMIT);
    return client->done != NULL;
}

static bool may_wait_for(struct engine *engine, uint64_t after, struct client *client)
{
    if (!after || may_yet_succeed(engine, after))
        return true;
    if (unfinished_count(engine, after))
        client_refuse(client, "batch %" PRIu64 " has already failed", after);
    else
        client_answer(client, &(struct request_result){ .status = REQUEST_AFTER_ENDED,
                                                        .error = "the run to wait for has ended" });
    return false;
}

static void give_ids(struct engine *engine, struct submission *submission,
                     struct command_list *commands)
{
    submission->id = engine->next_id;
    engine->next_id += submission->is_batch;
    for (size_t i = 0; i < commands->items->len; i++) {
        command_list_at(commands, i)->id = engine->next_id++;
        command_list_at(commands, i)->attempt = 1;
    }
}

void engine_submit(struct engine *engine, struct submission *submission,
                   struct command_list *commands, usec_t not_before, uint64_t after,
                   request_done *done, void *context)
{
    struct client client = { done, context };
    if (!submission->pool)
        submission->pool = g_strdup(POOL_SUBMITTED);

    engine_lock(engine);
    if (may_submit(engine, submission, commands->items->len, &client) &&
        may_wait_for(engine, after, &client)) {
        give_ids(engine, submission, commands);
        struct saved_batch saved = {
            .submission = submission,
            .last_run = engine->next_id - 1,
            .scheduled = MAX(not_before, engine->now_wall),
            .not_before = not_before,
            .after = after,
        };
        if (after)
            dependency_add(engine, after, submission->id);
        storing_begin(batch_new(engine, &saved), commands, client);
    }
    engine_advance(engine);
    engine_unlock(engine);

    command_list_unref(commands);
    submission_unref(submission);
}

static void begin_retry(struct engine *engine, const struct saved_batch *failed,
                        struct client client)
{
    struct batch *batch = batch_find(engine, failed->submission->id);
    if (batch && batch->sweep_from) {
        client_refuse(&client, "the batch is still being cancelled");
    } else if (batch && (batch->storing || batch->client.done)) {
        client_refuse(&client, "it is being retried already");
    } else if (may_submit(engine, failed->submission, failed->commands->items->len, &client)) {
        struct saved_batch saved = { failed->submission, failed->last_run, .accepted = true };
        storing_begin(batch ? batch : batch_new(engine, &saved), failed->commands, client);
    }
}

void engine_retry(struct engine *engine, const struct saved_batch *failed, request_done *done,
                  void *context)
{
    struct client client = { done, context };
    size_t count = failed->commands ? failed->commands->items->len : 0;
    for (size_t i = 0; i < count; i++)
        command_list_at(failed->commands, i)->attempt++;

    engine_lock(engine);
    if (count)
        begin_retry(engine, failed, client);
    else
        client_refuse(&client, "there is no failed run to retry");
    engine_advance(engine);
    engine_unlock(engine);
}
