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
call_step answer_status, answer_pools, answer_tasks, answer_metrics, answer_runs, answer_show,
    answer_next, answer_history;

/* alert_requests.c */
call_step answer_alerts, answer_test_alerts, answer_clear_alert;

json_t *daemon_row(const struct call *call, const struct status_view *status);
void list_metrics(struct call *call, char *text); /* passes, and consumes text */

/* crontab_request.c */
call_step answer_crontab;

/* flow_query.c: `show` with a run */
call_step answer_show_run;

/* fleet_query.c */
call_step answer_fleet, answer_drain;

/* actions.c */
call_step answer_cancel, answer_pause, answer_resume, answer_resize, answer_reload, answer_restart;

/* starting.c */
call_step answer_run, answer_backfill, answer_submit, answer_retry;

/* waiting.c */
call_step answer_wait, answer_logs;

/* What a `history` request asks for, and one more. */
struct history_query history_query_of(const struct call *call);
json_t *history_row(const struct call *call, const struct event *event);

/* The views of the task that the request names: one. If there is none it passes the call. */
GArray *request_task(struct call *call);

/* Passes. */
void request_fail_unknown_task(struct call *call, const char *name);
void request_fail_unknown_run(struct call *call, uint64_t id);
