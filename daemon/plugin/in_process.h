/* Runs in-process plugins, on a pool of threads for each of the config's pools. The engine has
 * admitted each job, so these pools never queue or reject. */
#pragma once

#include "model/job.h"
#include "output/outputs.h"

struct in_process;

struct in_process *in_process_new(struct outputs *outputs, struct event_bus *events);

/* Calls back and logs no more. Returns false if a plugin still holds a thread. */
bool in_process_close(struct in_process *runner);
void in_process_free(struct in_process *runner);

/* As in struct runner. Returns 0, or an errno if there is no thread; the job is then the caller's.
 * job->handle points to a bool that is true. */
int in_process_start(struct in_process *runner, struct job *job);
void in_process_stop(struct job *job, enum run_result reason, enum stop_level level);
void in_process_renew(struct job *job, const struct fleet_lease *lease);
