/* The tasks that a user without full access may see and steer: the jobs of their crontab, and the
 * tasks that name them among their `operators`. Where `own` is NULL, everything may be seen. */
#pragma once

#include "control/peer.h"
#include "control/wire.h"
#include "engine/engine.h"
#include "store/history.h"

/* It never changes, so any thread may read it. */
struct own_tasks {
    GArray *views;       /* struct task_view, as they were when the request came */
    GHashTable *by_name; /* the same */
    char *user;          /* NULL if the host has no name for them */
};

/* It may wait for a directory service. */
struct own_tasks *own_tasks_new(struct engine *engine, const struct peer *peer);
void own_tasks_free(struct own_tasks *own); /* accepts NULL */

bool own_tasks_have(const struct own_tasks *own, const char *task);

/* The same, but not for what an earlier task of that name did. time counts if run is 0. */
bool own_tasks_cover(const struct own_tasks *own, const char *task, uint64_t run, usec_t time);
bool own_tasks_cover_event(const struct own_tasks *own, const struct event *event);

/* False once a reload has taken the task from the user. It may wait for a directory service. */
bool own_task_is_still_own(const struct own_tasks *own, struct engine *engine,
                           const struct peer *peer, const char *task);

/* As history_list(), engine_runs() and engine_alerts(). */
GPtrArray *own_history(const struct own_tasks *own, struct database *database,
                       struct history_query query, char **error);
GArray *own_runs(const struct own_tasks *own, struct engine *engine, size_t limit);
GArray *own_alerts(const struct own_tasks *own, struct engine *engine, size_t limit);

/* These make rows, without what those would tell of other tasks. */
json_t *own_event_row(const struct own_tasks *own, const struct event *event);
json_t *own_run_row(const struct own_tasks *own, const struct run_view *run);
json_t *own_config_row(const struct own_tasks *own, const struct task_conf *task);

/* Whether any user has some, or could install a crontab. */
bool config_has_users(const struct config *config);
