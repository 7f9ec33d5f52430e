/* Carries a stop request from any thread to the worker that waits for a job's process. */
#pragma once

#include "model/job.h"

#include <sys/types.h>

struct stop_line {
    int fd; /* readable after a request, perhaps one for an earlier job */

    /* A child that has yet to execute its program. Its worker is suspended meanwhile, for good if
     * a file server hangs, so a kill is sent to it directly. */
    _Atomic pid_t starting;
};

/* Connects the calling thread's line to job. Returns NULL, with errno set, if it has none. */
struct stop_line *stop_connect(struct job *job);
void stop_disconnect(struct job *job);

/* Makes the line quiet again. Read job->stop afterwards. */
void stop_acknowledge(const struct stop_line *line);

void stop_request(struct job *job, enum stop_level level);
