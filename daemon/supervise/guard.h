/* The daemon's side of tpoold-guard, which enforces job->kill_at. It starts on first use. */
#pragma once

#include "supervise/exec.h"
#include "supervise/system.h"

struct guard *guard_new(const struct system *system);
void guard_free(struct guard *guard);

/* Sets job->lease, if the job has a kill_at. Release the job whatever this returns. */
struct start_failure guard_hold(struct guard *guard, struct job *job);

void guard_extend(struct guard *guard, struct job *job, usec_t kill_at);

/* Call it before the leader is reaped, or its cgroup or host is used again. Returns true if the
 * lease had expired. Further calls do nothing. */
bool guard_release(struct guard *guard, struct job *job);
