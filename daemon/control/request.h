/* From a line to the step that answers it. */
#pragma once

#include "control/call.h"
#include "store/history.h"

/* A call's first step. */
void request_begin(struct call *call);

/* The name of a request, or NULL from the end of them on. */
const char *request_name(size_t index);

/* The steps. Each finds its request checked against the table in request.c. */

/* queries.c */
call_step answer_status, answer_pools, answer_metrics, answer_alerts, answer_runs, answer_history;

/* task_queries.c */
call_step answer_tasks, answer_show, answer_next;

/* crontab_request.c */
call_step answer_crontab;

/* flow_query.c: `show` with a run */
call_step answer_show_run;

/* fleet_query.c */
call_step answer_fleet, answer_drain;

/* actions.c */
call_step answer_cancel, answer_pause, answer_resize, answer_reload, answer_restart,
    answer_test_alerts, answer_clear_alert;

/* starting.c */
call_step answer_run, answer_backfill, answer_submit, answer_retry;

/* waiting.c */
call_step answer_wait, answer_logs;

/* Passes: keeps the client informed until the runs have ended. For a request_done call-back, so
 * that nothing of them is missed. total is how many runs id has in all, or 0 if that is not known.
 */
void wait_for_new_runs(struct call *call, uint64_t id, uint64_t total, bool is_batch);

/* own_requests.c, for a user without full access. The second sets call->own, on a worker, and
 * passes the call if it returns false. */
bool own_request_exists(const char *command);
bool own_request_admit(struct call *call);

/* A field that is not 0, or else the fallback. */
int64_t request_number_or(const struct call *call, const char *key, int64_t fallback);

/* What a `history` request asks for, and one more. */
struct history_query history_query_of(const struct call *call);

/* The views of the task that the request names: one. If there is none it passes the call. */
GArray *request_task(struct call *call);

/* Passes. */
void request_fail_unknown_task(struct call *call, const char *name);
void request_fail_unknown_run(struct call *call, uint64_t id);
