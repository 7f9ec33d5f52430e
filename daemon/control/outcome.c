#include "control/outcome.h"

#include <stdlib.h>
#include <sysexits.h>

/* As a shell would give it, but never 0 for a run that was cut short and exited cleanly. */
static int exit_code(const struct event *last)
{
    if (last->kind == EVENT_REJECTED)
        return EX_TEMPFAIL;
    if (last->kind != EVENT_FINISHED)
        return EXIT_FAILURE;
    if (last->result == RESULT_OK)
        return EXIT_SUCCESS;
    if (last->signal)
        return 128 + last->signal;
    return last->exit_status > 0 ? last->exit_status : EXIT_FAILURE;
}

json_t *run_outcome(const struct call *call, const struct event *last)
{
    json_t *outcome = own_event_row(call->own, last);
    wire_set_number(outcome, "exit_code", exit_code(last));
    return outcome;
}

json_t *flow_outcome(const struct call *call, const struct event *first,
                     const struct event *failure)
{
    json_t *outcome = run_outcome(call, first);
    if (failure && !wire_number(outcome, "exit_code")) {
        bool is_shown = own_tasks_cover_event(call->own, failure);
        if (is_shown)
            json_object_set_new(outcome, "failed_step", own_event_row(call->own, failure));
        wire_set_number(outcome, "exit_code", is_shown ? exit_code(failure) : EXIT_FAILURE);
    }
    return outcome;
}

static json_t *past_flow_outcome(const struct call *call, const struct event *first, char **error)
{
    g_autoptr(GPtrArray) events = history_flow(call->daemon->database, first->run, error);
    const struct event *failure = NULL;
    for (unsigned i = 0; events && i < events->len; i++) {
        const struct event *event = events->pdata[i];
        if (event_fails_flow(event) && (!failure || event->time < failure->time))
            failure = event;
    }
    return events ? flow_outcome(call, first, failure) : NULL;
}

json_t *batch_outcome(uint64_t id, const struct history_totals *totals)
{
    json_t *counts = json_object();
    uint64_t runs = totals->dropped + totals->skipped;
    for (size_t i = 0; i < FINISHED_RESULT_COUNT; i++) {
        wire_set_number(counts, run_result_names[i], totals->finished[i]);
        runs += totals->finished[i];
    }
    wire_set_number(counts, "dropped", totals->dropped);
    wire_set_number(counts, "skipped", totals->skipped);
    return json_pack("{sI sI so si}", "batch", (json_int_t)id, "count", (json_int_t)runs, "counts",
                     counts, "exit_code", totals->finished[RESULT_OK] != runs);
}

json_t *past_outcome(const struct call *call, uint64_t id, char **error)
{
    struct database *database = call->daemon->database;
    struct history_query query = { .id = id, .limit = 1 };
    g_autoptr(GPtrArray) events = history_list(database, &query, error);
    if (!events || events->len == 0)
        return NULL;
    const struct event *last = g_ptr_array_index(events, 0);
    if (last->run == id)
        return last->flow || last->argv ? run_outcome(call, last)
                                        : past_flow_outcome(call, last, error);

    struct history_totals totals;
    return history_totals(database, id, &totals, error) ? batch_outcome(id, &totals) : NULL;
}
