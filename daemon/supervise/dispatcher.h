/* The runner's thread. It takes each supervised job from its start or adoption to the report of its
 * end. Other threads only leave work in its inbox, so they may call under any lock. */
#pragma once

#include "plugin/plugin_task.h"
#include "supervise/parent.h"
#include "supervise/setting.h"
#include "supervise/system_runner.h"

struct dispatcher;

/* All three must outlive it. Returns NULL, with errno set, for lack of descriptors. */
struct dispatcher *dispatcher_new(const struct runner_options *options,
                                  const struct helpers *helpers,
                                  const struct daemon_setting *daemon);

/* These are as in system_runner.h. */
GArray *dispatcher_open(struct dispatcher *dispatcher, uint64_t saved_identity, uint64_t last_end,
                        uint64_t *identity);
bool dispatcher_serve(struct dispatcher *dispatcher, char **error);
bool dispatcher_close(struct dispatcher *dispatcher, bool ends_runs);
void dispatcher_free(struct dispatcher *dispatcher);

/* And these as in struct runner. A start with an error, which it takes, only reports that. */
void dispatcher_start(struct dispatcher *dispatcher, struct job *job, char *error);
void dispatcher_adopt(struct job *job);
void dispatcher_stop(struct job *job, enum run_result reason, enum stop_level level);
void dispatcher_renew(struct job *job, const struct fleet_lease *lease);
void dispatcher_forget(struct dispatcher *dispatcher, uint64_t serial);

plugin_defer dispatcher_defer;
