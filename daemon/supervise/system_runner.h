/* The runner that starts real processes and plugins. */
#pragma once

#include "config/load.h"
#include "model/event.h"
#include "model/job.h"

struct runner_options {
    const char *socket_path; /* for TPOOLD_SOCKET */
    const char *state_dir;   /* NULL for a runner that only checks a config and runs nothing */

    /* Gets the output of processes that outlive their run, and the runner's own troubles.
     * May be NULL. */
    struct event_bus *events;

    /* Holds the helper programs and plugins/. NULL: beside this program, or else as installed. */
    const char *helper_dir;
};

/* Call before any thread starts: it sets up SIGCHLD, the descriptor limit and cgroups. */
struct runner *system_runner_new(const struct runner_options *options, char **error);

/* Call when no job is executing and every config that it prepared is gone. It ends the plugin
 * hosts and restores the descriptor limit. Accepts NULL. */
void system_runner_free(struct runner *runner);

/* Fits load_options.prepare, with the runner as its context. */
void system_runner_prepare(void *runner, struct config *config,
                           void (*complain)(void *loader, const struct task_conf *task,
                                            const char *key, const char *message),
                           void *loader);

/* A new array of struct survivor: the runs of an earlier daemon that are still going.
 * Call it once state_dir exists and is locked, and before any run: it is the first to use it. */
GArray *system_runner_survivors(struct runner *runner);

/* Where the helper programs and plugins/ are. */
const char *system_runner_helper_dir(const struct runner *runner);
