#include "supervise/background.h"

#include "base/fd.h"
#include "supervise/keeper.h"

#include <pthread.h>

struct background {
    struct event_bus *events;
    struct keeper *keeper;
    pthread_mutex_t lock; /* guards runs, and is held while one is being adopted */
    GQueue runs;
};

struct ended_run {
    struct background *background;
    GList link;
    char *task, *pool;
    uint64_t id;
    struct output output;
    struct open_pipe {
        struct ended_run *run;
        int fd;
        struct errand errand;
    } pipes[STREAM_COUNT];
};

static void emit(void *context, enum output_stream stream, const char *line, size_t length,
                 bool is_partial)
{
    const struct ended_run *run = context;
    struct event event = {
        .kind = EVENT_OUTPUT,
        .time = g_get_real_time(),
        .task = run->task,
        .pool = run->pool,
        .run = run->id,
        .stream = stream,
        .line = line,
        .line_length = length,
        .is_partial = is_partial,
    };
    if (run->background->events)
        event_bus_emit(run->background->events, &event);
}

static bool is_silent(const struct ended_run *run)
{
    return run->pipes[STREAM_STDOUT].fd < 0 && run->pipes[STREAM_STDERR].fd < 0;
}

static void forget(struct ended_run *run)
{
    g_queue_unlink(&run->background->runs, &run->link);
    output_flush(&run->output);
    g_free(run->task);
    g_free(run->pool);
    g_free(run);
}

static void read_pipe(void *context)
{
    struct open_pipe *pipe = context;
    struct ended_run *run = pipe->run;
    struct background *background = run->background;
    if (output_read(&run->output, pipe - run->pipes, pipe->fd) > 0)
        return;

    pthread_mutex_lock(&background->lock);
    keeper_unwatch(background->keeper, pipe->fd);
    fd_close(&pipe->fd);
    if (is_silent(run))
        forget(run);
    pthread_mutex_unlock(&background->lock);
}

void background_adopt(struct background *background, const struct job *job,
                      const struct output *output, int pipes[STREAM_COUNT])
{
    if (pipes[STREAM_STDOUT] < 0 && pipes[STREAM_STDERR] < 0)
        return;

    struct ended_run *run = g_new(struct ended_run, 1);
    *run = (struct ended_run){
        .background = background,
        .link.data = run,
        .task = g_strdup(job->task->name),
        .pool = g_strdup(job->pool),
        .id = job->spec->id,
        .output = *output,
    };
    run->output.sink = emit;
    run->output.context = run;
    run->output.tapped = NULL;

    pthread_mutex_lock(&background->lock);
    g_queue_push_tail_link(&background->runs, &run->link);
    for (int stream = 0; stream < STREAM_COUNT; stream++) {
        struct open_pipe *pipe = &run->pipes[stream];
        *pipe = (struct open_pipe){ run, pipes[stream], { .run = read_pipe, .context = pipe } };
        pipes[stream] = -1;
        if (pipe->fd >= 0 && !keeper_watch(background->keeper, pipe->fd, &pipe->errand))
            fd_close(&pipe->fd);
    }
    if (is_silent(run))
        forget(run);
    pthread_mutex_unlock(&background->lock);
}

struct background *background_new(struct event_bus *events)
{
    struct keeper *keeper = keeper_new();
    if (!keeper)
        return NULL;
    struct background *background = g_new(struct background, 1);
    *background = (struct background){ .events = events, .keeper = keeper };
    pthread_mutex_init(&background->lock, NULL);
    return background;
}

void background_free(struct background *background)
{
    if (!background)
        return;
    keeper_free(background->keeper);
    for (struct ended_run *run; (run = g_queue_peek_head(&background->runs)); forget(run)) {
        for (int stream = 0; stream < STREAM_COUNT; stream++) {
            output_drain(&run->output, stream, run->pipes[stream].fd);
            fd_close(&run->pipes[stream].fd);
        }
    }
    pthread_mutex_destroy(&background->lock);
    g_free(background);
}
