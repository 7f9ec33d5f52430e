/* What passes between a supervisor and a daemon, either of which may be of another release: the
 * same bytes are read as a record, as a message, and as a request. */
#include "supervise/assignment.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void try_record(const uint8_t *data, size_t size)
{
    g_autofree struct record *record = g_new0(struct record, 1);
    memcpy((char *)record, data, MIN(size, sizeof *record));

    struct found_attempt found = record_found(record);
    g_assert(found.cause <= CAUSE_FILE && found.deadlines.level <= STOP_KILL);
    g_assert(strlen(found.task) + strlen(found.pool) <= 2 * RECORD_TEXT_SIZE);
    g_assert(record_orders(record).reason < FINISHED_RESULT_COUNT);
    struct job_outcome outcome = record_outcome(record);
    g_assert(outcome.stopped_as == RESULT_NONE || outcome.stopped_as < FINISHED_RESULT_COUNT);
    g_free(outcome.error);

    record_give_up(record);
    outcome = record_outcome(record);
    g_assert(record_state(record) == RECORD_DONE);
    g_assert(found.has_ended || outcome.stopped_as == RESULT_LOST);
    g_free(outcome.error);
    g_free(found.task);
    g_free(found.pool);
}

/* A text that is cut must still be the start of what was set, and whole characters. */
static void try_error_text(const uint8_t *data, size_t size)
{
    g_autofree char *text = g_strndup((const char *)data, size);
    g_autofree struct record *record = g_new0(struct record, 1);
    record_set_text(record, RECORD_TASK, "task");
    record_set_text(record, RECORD_POOL, "pool");
    record_set_text(record, RECORD_ERROR, text);
    g_autofree char *error = record_outcome(record).error;
    g_assert(!error || g_str_has_prefix(text, error));
    g_assert(!*text || !g_utf8_validate(text, -1, NULL) || g_utf8_validate(error, -1, NULL));
}

static void try_message(const uint8_t *data, size_t size)
{
    struct envelope envelope = { 0 };
    if (message_parse(&envelope, (const char *)data, size) && envelope.data)
        g_assert(envelope.data + envelope.data_length == (const char *)data + size);
}

static void try_request(const uint8_t *data, size_t size)
{
    struct start_request request;
    if (request_take(&request,
                     &(struct envelope){ .data = (const char *)data, .data_length = size })) {
        g_assert(g_strv_length(request.strings) == REQUEST_STRING_COUNT);
        g_assert(g_strv_length(request.argv) == request.header->argument_count);
        g_assert(g_strv_length(request.envp) == request.header->variable_count);
        g_assert(request.input + request.header->input_length == request.bytes + size);
    }
    request_clear(&request);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    try_record(data, size);
    try_error_text(data, size);
    try_message(data, size);
    try_request(data, size);
    return 0;
}
