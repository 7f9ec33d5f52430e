/* What the runner attaches to a plugin task while its config loads. */
#pragma once

#include "plugin/plugin_file.h"
#include "supervise/process.h"

/* The tasks of one config that share a plugin file and its hosts. */
struct plugin_group;

/* Takes the reference to file. */
struct plugin_group *plugin_group_new(const struct system *system, struct plugin_file *file);
void plugin_group_unref(struct plugin_group *group);

void plugin_task_attach(struct task_conf *conf, struct plugin_group *group);

void plugin_execute_hosted(const struct watch *watch, const struct setting *setting);
void plugin_execute_in_process(struct job *job, struct output *output);
