/* The tasks of a config that have taken the place of crontab jobs. To run both a task and its job
 * would run the job twice. */
#pragma once

#include "config/model.h"

/* It borrows the config's tasks. */
struct imported {
    GHashTable *by_job_name; /* by each name in `replaces` */
    GHashTable *by_command;  /* arrays of the others, since the imports of 0.1.0 name no job */
};

void imported_index(struct imported *imported, const struct config *config);
void imported_clear(struct imported *imported);

/* The task that names this job; else one with its user, times, command, input and variables. */
const struct task_conf *imported_find(const struct imported *imported, const struct task_conf *job);

/* For the config that a daemon starts with, before the engine has it. Marks the @reboot tasks that
 * were written after a cron had run their jobs in this boot. */
void imported_note_boot(struct config *config);
