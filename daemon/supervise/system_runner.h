/* The runner that starts real processes and plugins.
 *
 * A daemon calls, in this order: _new, _prepare (through the config's loader), _open, the engine's
 * start, _serve; and then _leave or _end, the engine's free, the log's close, _free. */
#pragma once

#include "cgroup/pool_cgroups.h"
#include "config/load.h"
#include "model/event.h"
#include "model/job.h"
#include "output/outputs.h"

#include <sys/types.h>

struct runner_options {
    /* All NULL for a runner that only checks a config and runs nothing. */
    const char *socket_path; /* for TPOOLD_SOCKET; the records are in the folder SOCKET_PATH.runs */
    struct outputs *outputs;
    struct event_bus *events; /* gets all output, and the runner's own troubles */

    struct pool_cgroups *cgroups; /* NULL: limits hold for each process only */

    /* Holds the helper programs and plugins/. NULL: beside this program, or else as installed. */
    const char *helper_dir;

    /* May be NULL. Gets each new parent of supervisors before that has forked anything, to move it
     * to another cgroup. It is called from _open, and from the runner's thread if the parent must
     * be replaced. No run starts until it returns. */
    void (*place)(void *context, pid_t pid);
    void *context;
};

/* Call before any thread starts: it sets up SIGCHLD and the descriptor limit. */
struct runner *system_runner_new(const struct runner_options *options, char **error);

/* Fits load_options.prepare, with the runner as its context. */
void system_runner_prepare(void *runner, struct config *config,
                           void (*complain)(void *loader, const struct task_conf *task,
                                            const char *key, const char *message),
                           void *loader);

/* Opens the records and starts the parent of supervisors. Call it once the socket and the state
 * folder are locked, with the store's marks. Sets *identity for engine_options.records. Returns a
 * new array of struct found_attempt for engine_start(); it frees the strings. */
GArray *system_runner_open(struct runner *runner, uint64_t saved_identity, uint64_t last_end,
                           uint64_t *identity);

/* Starts the runner's thread, once every found attempt has been adopted. Jobs wait until then. */
bool system_runner_serve(struct runner *runner, char **error);

/* Two ways out. After either, nothing is called back or emitted; `forget` may still be called, and
 * the rest of struct runner does nothing. Both return false if an in-process plugin or a look-up
 * still holds a thread. The runner must not be freed until a later call returns true.
 *
 * _leave is for a restart, or a start that failed. It hands over the jobs that it has been given,
 * and leaves runs and background processes to their supervisors.
 * _end is for a stop. It kills what is left, lets hosts tear down, and waits for the processes. */
bool system_runner_leave(struct runner *runner);
bool system_runner_end(struct runner *runner);

/* Call after the store and the log have closed (they forget ends and sign receipts), and when every
 * config that it prepared is gone. After _end it removes the records, unless an end was not
 * forgotten. It restores the descriptor limit. Accepts NULL. */
void system_runner_free(struct runner *runner);

bool system_runner_only_checks(const struct runner *runner);

/* Where the helper programs and plugins/ are. */
const char *system_runner_helper_dir(const struct runner *runner);
