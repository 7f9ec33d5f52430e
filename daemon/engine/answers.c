#include "engine/answers.h"

#include "engine/records.h"

struct waiting_answer {
    uint64_t commit;
    struct client client;
    struct request_result result;
};

void client_answer(struct client *client, const struct request_result *result)
{
    request_done *done = client->done;
    client->done = NULL;
    done(client->context, result);
}

void client_refuse(struct client *client, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *error = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    client_answer(client, &(struct request_result){ .status = REQUEST_REFUSED, .error = error });
}

void client_accept_when_stored(struct engine *engine, struct client *client,
                               struct request_result result)
{
    if (!engine->options.store) {
        client_answer(client, &result);
        return;
    }
    struct waiting_answer answer = { records_await(engine, COMMIT_SYNCED), *client, result };
    g_queue_push_tail(&engine->answers, g_memdup2(&answer, sizeof answer));
    client->done = NULL;
}

void run_answer(struct run *run, const char *error)
{
    struct engine *engine = run->task->engine;
    if (!run->client.done)
        return;
    struct request_result result = {
        .status = error ? REQUEST_REJECTED : REQUEST_OK,
        .id = run->spec.id,
        .error = error,
        .holds_client = run->placed_in && run->placed_in != run->pool,
    };

    /* A submitted run was stored before it was made. */
    if (error || run->batch)
        client_answer(&run->client, &result);
    else
        client_accept_when_stored(engine, &run->client, result);
}

void answers_send_written(struct engine *engine)
{
    for (struct waiting_answer *answer; (answer = g_queue_peek_head(&engine->answers)) &&
                                        records_are_written(engine, answer->commit);) {
        client_answer(&answer->client, &answer->result);
        g_free(g_queue_pop_head(&engine->answers));
    }
}
