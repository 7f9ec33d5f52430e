/* The runner that starts real processes and plugins. */
#pragma once

#include "config/load.h"
#include "runner/runner.h"

struct runner_options {
    const char *socket_path; /* for TPOOLD_SOCKET */
    const char *state_dir;   /* NULL for a runner that only checks a config and runs nothing */
};

/* Call before any thread starts: it sets up SIGCHLD, the descriptor limit and cgroups. */
struct runner *system_runner_new(const struct runner_options *options, char **error);
void system_runner_free(struct runner *runner);

/* Fits load_options.prepare, with the runner as its context. */
void system_runner_prepare(void *runner, struct config *config,
                           void (*complain)(void *loader, const struct task_conf *task,
                                            const char *key, const char *message),
                           void *loader);

/* A new array of struct survivor: the runs of an earlier daemon that are still going. */
GArray *system_runner_survivors(struct runner *runner);
