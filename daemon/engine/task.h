/* A task as an object: making it, giving it a config, and removing it. */
#pragma once

#include "engine/state.h"

/* Takes a reference to conf. Nothing is armed. */
struct task *task_new(struct engine *engine, struct task_conf *conf);

/* For the table that owns tasks. */
void task_free(void *arg);

/* Makes the task, or gives it its new config and changes what that requires. */
struct task *task_reload(struct engine *engine, struct task_conf *conf);

/* Lets the runs that are in a pool finish, and skips the rest. May free the task. */
void task_remove(struct task *task);
void task_free_if_done(struct task *task);

/* For a task that has no past under its name. */
void task_begin_tenure(struct task *task, bool follows_other_owner);

/* For a run of the last daemon's. A task that has left the config is there, as removed, until its
 * runs have ended. */
struct task *task_for_found_run(struct engine *engine, const char *name, uint64_t id);
