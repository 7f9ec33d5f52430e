/* A task's process or a plugin host, from its start until it is reaped. */
#pragma once

#include "output/lines.h"
#include "supervise/setting.h"
#include "supervise/spawn.h"
#include "supervise/stop.h"
#include "supervise/tree.h"

struct process {
    struct tree tree;
    int pidfd;
    int pipes[STREAM_COUNT]; /* each is closed at its end */
    int report_fd;           /* from the launcher */
    enum stop_level sent;
};

#define PROCESS_NONE ((struct process){ .pidfd = -1, .pipes = { -1, -1 }, .report_fd = -1 })

/* The plan for a task's process, all but argv. */
struct spawn_plan process_plan(const struct system *system, const struct task_conf *task,
                               const struct setting *setting);

/* Gives the process its output pipes and a cgroup, and starts it. Close the process whatever this
 * returns. */
struct start_failure process_start(struct process *process, const struct system *system,
                                   struct spawn_plan *plan);

/* What a worker attends to while it waits for a process. */
struct watch {
    struct job *job;
    struct stop_line *line; /* may be NULL */
    struct output *output;
    usec_t deadline; /* monotonic; 0: none */
};

enum wait_result { WAIT_ENDED, WAIT_READY, WAIT_EXPIRED };

/* Logs output and passes on stop requests until the main process ends, or else until fd (which may
 * be -1) has one of the poll() events. All that was written before then is logged. */
enum wait_result process_wait(struct process *process, const struct watch *watch, int fd,
                              short events);

/* Goes on likewise until the whole tree has ended. */
void process_wait_for_tree(struct process *process, const struct watch *watch);

/* Kills the whole tree, and waits for it. */
void process_kill(struct process *process, const struct watch *watch);

/* Releases the job's lease, if it has one. If it had expired, kills the tree and returns true. */
bool process_end_lease(struct process *process, const struct system *system,
                       const struct watch *watch);

/* Collects a process that has ended. Returns what the launcher failed at, if anything. */
struct start_failure process_reap(struct process *process, struct job_outcome *outcome);

void process_close(struct process *process, const struct system *system);

/* Fails the outcome, in words and with a shell's exit status where one fits. */
void process_explain(struct job_outcome *outcome, struct start_failure failure, const char *program,
                     const struct setting *setting);

/* Says why a run whose lease expired has failed, unless it had succeeded by then. */
void process_explain_overdue(struct job_outcome *outcome);
