#include "model/run_spec.h"

const char *const run_result_names[] = {
    [RESULT_OK] = "ok",
    [RESULT_FAILED] = "failed",
    [RESULT_TIMEOUT] = "timeout",
    [RESULT_CANCELLED] = "cancelled",
    [RESULT_INTERRUPTED] = "interrupted",
    [RESULT_LOST] = "lost",
    [RESULT_REJECTED] = "rejected",
    [RESULT_OVERDUE] = "overdue",
    [RESULT_NONE] = NULL,
};

const char *const limit_met_names[] = {
    "none",           "memory", "pool_memory", "host_memory", "processes",
    "pool_processes", "cpu",    "cpu_time",    NULL,
};

const char *const run_cause_names[] = {
    [CAUSE_SCHEDULE] = "schedule", [CAUSE_CATCH_UP] = "catch_up",
    [CAUSE_REQUEST] = "request",   [CAUSE_RERUN] = "rerun",
    [CAUSE_CHAIN] = "chain",       [CAUSE_SUBMISSION] = "submission",
    [CAUSE_FILE] = "file",         NULL,
};

void run_spec_copy(struct run_spec *to, const struct run_spec *from)
{
    *to = *from;
    to->origin = g_strdup(from->origin);
    to->submission = from->submission ? submission_ref(from->submission) : NULL;
    to->argv = g_strdupv(from->argv);
    to->after = g_strdupv(from->after);
    to->params = g_strdupv(from->params);
    to->parent_task = g_strdup(from->parent_task);
    to->input = from->input ? g_bytes_ref(from->input) : NULL;
}

void run_spec_clear(struct run_spec *spec)
{
    g_free(spec->origin);
    submission_unref(spec->submission);
    g_strfreev(spec->argv);
    g_strfreev(spec->after);
    g_strfreev(spec->params);
    g_free(spec->parent_task);
    if (spec->input)
        g_bytes_unref(spec->input);
    *spec = (struct run_spec){ 0 };
}
