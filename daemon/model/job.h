/* One attempt of a run, between the engine, which decides, and the runner, which sees to it. */
#pragma once

#include "config/model.h"
#include "model/deadlines.h"
#include "model/receipt.h"
#include "model/run_spec.h"

/* On the boot clock. Both times lie before the lease's end. */
struct fleet_lease {
    uint64_t id; /* 0: none */
    usec_t term_at, kill_at;
};

/* What the next daemon needs to know of an attempt's start. The runner keeps it in the record. */
struct job_start {
    usec_t time; /* on the boot clock */
    usec_t wall_time, late;
    uint64_t lease;       /* the fleet's, or 0 */
    bool is_outside_pool; /* under `caller_runs` */
};

struct job_outcome {
    bool ok;
    bool is_skipped;            /* a condition of its unit was not met, so nothing ran */
    enum run_result stopped_as; /* NONE unless it was stopped; LOST too if its supervisor died */
    int exit_status;            /* -1 if there is none */
    int signal;                 /* 0 if there is none */
    usec_t ended;               /* on the boot clock */
    usec_t cpu;
    uint64_t max_rss_kb, max_processes, read_bytes, written_bytes;
    enum limit_met limit;
    char *error;      /* why it could not start, failed or is lost; the engine frees it */
    uint64_t printed; /* bytes, on both streams */
    GBytes *output;   /* its end, and more for a task with mail_to; the engine releases it */

    uint64_t serial;        /* rises with each end that has a record, as reported; else 0 */
    struct receipt receipt; /* for the `finished` event */
};

/* An attempt that has ended, and how much it printed. */
struct output_origin {
    uint64_t run;
    unsigned attempt;
    uint64_t printed;
};

/* The engine's fields do not change while the runner has the job. */
struct job {
    const struct task_conf *task;
    const struct run_spec *spec;
    const struct pool_conf *pool; /* shared_ref() keeps it; see pool_conf_unref() */
    struct job_start start;
    struct deadlines deadlines;      /* as at the start */
    struct output_origin stdin_from; /* all 0 unless the task has that key */

    /* The runner calls this once, with the outcome set, from a thread of its own and with no lock
     * held. It frees the job, and may call the runner. */
    void (*ended)(struct job *job);

    struct job_outcome outcome;
    void *handle; /* the runner's own */
};

static inline bool runs_in_process(const struct task_conf *task)
{
    return task->action == ACTION_PLUGIN && task->in_process;
}

/* An attempt that an earlier daemon started, and whose end is not in the store. */
struct found_attempt {
    uint64_t run;
    unsigned attempt;
    enum run_cause cause;
    char *task, *pool;
    usec_t scheduled;
    struct job_start start;
    struct deadlines deadlines;
    bool has_ended;
    void *handle; /* the runner's own */
};

/* These are called under the engine's lock. None waits, or calls back before it returns. */
struct runner {
    void (*start)(struct runner *runner, struct job *job);

    /* Takes the place of start. job->handle is the found attempt's. Each must be adopted. */
    void (*adopt)(struct runner *runner, struct job *job);

    /* These two may come at any time until `ended` has the engine's lock. A job that was stopped
     * has ended only when its whole process tree is gone. */
    void (*stop)(struct runner *runner, struct job *job, enum run_result reason,
                 enum stop_level level);
    void (*renew)(struct runner *runner, struct job *job, const struct fleet_lease *lease);

    /* The store has the ends up to this serial number, so their records may be used again. */
    void (*forget)(struct runner *runner, uint64_t serial);
};
