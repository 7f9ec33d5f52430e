/* What the runner attaches to a plugin task while its config loads. */
#pragma once

#include "model/job.h"
#include "plugin/plugin_instance.h"

/* The tasks of one config that share a plugin file and its hosts. */
struct plugin_group;

/* The last reference may go under the engine's lock, and ending a plugin runs its code. So that is
 * left to another thread. */
struct plugin_disposal {
    void (*run)(struct plugin_disposal *disposal);
    const struct plugin_group *group; /* set if the whole group goes, and so its hosts */
};
typedef void plugin_defer(void *context, struct plugin_disposal *disposal);

/* Copies the open file. Returns NULL, with an error, if it cannot. */
struct plugin_group *plugin_group_new(int fd, plugin_defer *defer, void *context, char **error);
void plugin_group_unref(struct plugin_group *group);
int plugin_group_fd(const struct plugin_group *group);

void plugin_task_attach(struct task_conf *conf, struct plugin_group *group);
const struct plugin_group *plugin_task_group(const struct task_conf *conf);

/* Runs the task's plugin on the calling thread. */
bool plugin_task_run(const struct task_conf *conf, struct plugin_port *port, char **error);

/* The job's standard input, or NULL. */
const char *job_input(const struct job *job, size_t *length);
