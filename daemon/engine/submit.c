/* What clients submit, and ask to have retried. */
#include "engine/advance.h"
#include "engine/answers.h"
#include "engine/batch.h"
#include "engine/conditions.h"
#include "engine/feeding.h"
#include "engine/pool.h"
#include "engine/run.h"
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

/* The client has seen the rest of the submission's `after` succeed. */
static bool may_wait_for(struct engine *engine, const GArray *unfinished, struct client *client)
{
    for (unsigned i = 0; unfinished && i < unfinished->len && client->done; i++) {
        uint64_t id = g_array_index(unfinished, uint64_t, i);
        if (!unfinished_count(engine, id))
            client_answer(client,
                          &(struct request_result){ .status = REQUEST_AFTER_ENDED,
                                                    .error = "the run to wait for has ended" });
        else if (!may_yet_succeed(engine, id))
            client_refuse(client, "%s %" PRIu64 " has already failed",
                          batch_find(engine, id) ? "batch" : "flow", id);
    }
    return client->done != NULL;
}

static struct batch *open_batch(struct engine *engine, const struct saved_batch *saved)
{
    struct batch *batch = batch_new(engine, saved);
    dependencies_add(batch);
    return batch;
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
                   struct command_list *commands, usec_t not_before, const GArray *unfinished,
                   request_done *done, void *context)
{
    struct client client = { done, context };
    if (!submission->pool)
        submission->pool = g_strdup(POOL_SUBMITTED);

    engine_lock(engine);
    if (may_submit(engine, submission, commands->items->len, &client) &&
        may_wait_for(engine, unfinished, &client)) {
        give_ids(engine, submission, commands);
        struct saved_batch saved = {
            .submission = submission,
            .last_run = engine->next_id - 1,
            .scheduled = MAX(not_before, engine->now_wall),
            .not_before = not_before,
        };
        storing_begin(open_batch(engine, &saved), commands, client);
    }
    engine_leave(engine);

    command_list_unref(commands);
    submission_unref(submission);
}

static void begin_retry(struct engine *engine, const struct saved_batch *failed,
                        const GArray *unfinished, struct client client)
{
    struct batch *batch = batch_find(engine, failed->submission->id);
    if (batch && (batch->cancel_from || batch->saved.failed_parent)) {
        client_refuse(&client, "the batch is still being %s",
                      batch->cancel_from ? "cancelled" : "skipped");
    } else if (batch && (batch->storing || batch->client.done)) {
        client_refuse(&client, "it is being retried already");
    } else if (may_submit(engine, failed->submission, failed->commands->items->len, &client) &&
               may_wait_for(engine, unfinished, &client)) {
        struct saved_batch saved = { failed->submission, failed->last_run, .accepted = true };
        storing_begin(batch ? batch : open_batch(engine, &saved), failed->commands, client);
    }
}

void engine_retry(struct engine *engine, const struct saved_batch *failed, const GArray *unfinished,
                  request_done *done, void *context)
{
    struct client client = { done, context };
    size_t count = failed->commands ? failed->commands->items->len : 0;
    for (size_t i = 0; i < count; i++)
        command_list_at(failed->commands, i)->attempt++;

    engine_lock(engine);
    if (count)
        begin_retry(engine, failed, unfinished, client);
    else
        client_refuse(&client, "there is no failed run to retry");
    engine_leave(engine);
}
