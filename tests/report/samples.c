#include "report/samples.h"

#include <string.h>

static struct event sample(enum event_kind kind, const char *task)
{
    return (
        struct event){ .kind = kind, .time = SAMPLE_TIME, .task = task, .pool = "io", .run = 812 };
}

struct event sample_started(const char *task)
{
    struct event event = sample(EVENT_STARTED, task);
    event.thread = "io-1";
    event.attempt = 1;
    return event;
}

struct event sample_finished(const char *task, enum run_result result)
{
    struct event event = sample(EVENT_FINISHED, task);
    event.result = result;
    event.exit_status = result == RESULT_OK ? 0 : result == RESULT_FAILED ? 3 : -1;
    event.started = SAMPLE_TIME - 3 * USEC_MIN;
    event.duration = 3 * USEC_MIN;
    event.ends_run = true;
    return event;
}

struct event sample_rejected(const char *task)
{
    struct event event = sample(EVENT_REJECTED, task);
    event.reason = "full";
    event.dropped = event.ends_run = true;
    event.pool_size = event.active = 5;
    event.queued = 3;
    event.origin = "/etc/tpoold.conf:7";
    return event;
}

struct event sample_output(const char *task, const char *line)
{
    struct event event = sample(EVENT_OUTPUT, task);
    event.line = line;
    event.line_length = strlen(line);
    return event;
}
