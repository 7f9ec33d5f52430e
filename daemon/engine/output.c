#include "engine/output.h"

#include <string.h>

enum {
    TAIL_BYTES = 8 * 1024,
    MAIL_BYTES = 2 * 1024 * 1024, /* above the default output_limit, so that mail has it all */
};

/* Where the last `keep` bytes start, moved on to a line's start if one is near. */
static size_t start_of_last(const char *text, size_t length, size_t keep)
{
    if (length <= keep)
        return 0;
    size_t start = length - keep;
    const char *newline = memchr(text + start - 1, '\n', keep / 2);
    return newline ? (size_t)(newline + 1 - text) : start;
}

size_t output_tail_start(const char *text, size_t length)
{
    return start_of_last(text, length, TAIL_BYTES);
}

static void keep_line(struct run *run, const char *line, size_t length, bool is_partial)
{
    if (!run->output)
        run->output = g_string_new(NULL);
    GString *kept = g_string_append_len(run->output, line, (gssize)length);
    if (!is_partial)
        g_string_append_c(kept, '\n');

    size_t keep = run->conf->mail_to ? MAIL_BYTES : TAIL_BYTES;
    if (kept->len > 2 * keep)
        g_string_erase(kept, 0, (gssize)start_of_last(kept->str, kept->len, keep));
}

void output_line(struct job *job, enum output_stream stream, const char *line, size_t length,
                 bool is_partial)
{
    struct run *run = run_of_job(job);
    const struct engine_options *options = &run->task->engine->options;
    const struct submission *submission = run->spec.submission;
    struct event event = {
        .kind = EVENT_OUTPUT,
        .time = options->clock->wall(options->clock),
        .task = job->task->name,
        .pool = job->pool,
        .run = run->spec.id,
        .batch = submission && submission->is_batch ? submission->id : 0,
        .stream = stream,
        .line = line,
        .line_length = length,
        .is_partial = is_partial,
    };
    pthread_mutex_lock(&run->output_lock);
    keep_line(run, line, length, is_partial);
    event_bus_emit(options->events, &event);
    pthread_mutex_unlock(&run->output_lock);
}

void output_to_tap(struct job *job, enum output_stream stream, const char *data, size_t length)
{
    struct engine *engine = run_of_job(job)->task->engine;
    pthread_rwlock_rdlock(&engine->tap_lock);
    if (engine->tap)
        engine->tap(engine->tap_context, job->spec->id, stream, data, length);
    pthread_rwlock_unlock(&engine->tap_lock);
}

void engine_set_tap(struct engine *engine, output_tap *tap, void *context)
{
    pthread_rwlock_wrlock(&engine->tap_lock);
    engine->tap = tap;
    engine->tap_context = context;
    pthread_rwlock_unlock(&engine->tap_lock);
}

GBytes *output_take(struct run *run)
{
    return run->output ? g_string_free_to_bytes(g_steal_pointer(&run->output)) : NULL;
}

GBytes *output_tail(GBytes *output)
{
    if (!output)
        return NULL;
    size_t length;
    const char *text = g_bytes_get_data(output, &length);
    size_t start = output_tail_start(text, length);

    /* A copy, so that a waiting chained run does not hold on to megabytes. */
    return start ? g_bytes_new(text + start, length - start) : g_bytes_ref(output);
}
