/* How one attempt of a run executes. The engine decides when to start and stop it. */
#pragma once

#include "config/model.h"
#include "model/run_spec.h"

#include <stdatomic.h>

enum stop_level { STOP_NONE, STOP_TERM, STOP_KILL };

/* A process that a crashed daemon left running. */
struct survivor {
    uint64_t run;
    char *task;
    usec_t started; /* wall time */
    int pid;
    uint64_t identity; /* tells it from a later process with the same id */
};

struct job_outcome {
    bool ok;
    int exit_status; /* -1 if there is none */
    int signal;      /* 0 if there is none */
    usec_t cpu;
    uint64_t max_rss_kb;
    char *error; /* why it could not start, or a plugin's failure message; the engine frees it */
};

struct job {
    const struct task_conf *task;
    const struct run_spec *spec;
    const char *pool;
    const struct survivor *survivor; /* if set, start nothing: only see this process to its end */

    /* Called during execute, for each line that is to be logged, without its newline and under
     * 4,000 bytes. is_partial says that no newline followed it. */
    void (*output)(struct job *job, enum output_stream stream, const char *line, size_t length,
                   bool is_partial);

    /* May be NULL. Gets every byte as it comes, whatever the output_limit. It may wait a while. */
    void (*tap)(struct job *job, enum output_stream stream, const char *data, size_t length);

    /* On CLOCK_BOOTTIME; 0: none. The whole process tree is killed then even if the daemon is
     * frozen, and at once if the daemon dies. Nothing begins after it. It does not bind an
     * in-process plugin. Set it before execute, and move it only with extend. */
    _Atomic(usec_t) kill_at;

    struct job_outcome outcome; /* set by execute */

    /* The runner's own; all are zero before each attempt. */
    _Atomic(enum stop_level) stop;
    _Atomic(void *) handle;
    struct lease *lease;
};

struct runner {
    /* Runs the job on the calling worker and returns when it has ended. A job that was told to
     * stop has ended only when its whole process tree is gone. */
    void (*execute)(struct runner *runner, struct job *job);

    /* Never blocks, and calls nothing back. It may come from any thread just before, during or
     * just after execute, always while the job is still valid. */
    void (*stop)(struct runner *runner, struct job *job, enum stop_level level);

    /* Puts off a kill_at that is set, unless the kill has been made. Called as stop is. */
    void (*extend)(struct runner *runner, struct job *job, usec_t kill_at);
};
