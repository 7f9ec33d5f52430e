/* Waiting for the fleet's runs, and their output. The database is asked again and again for as long
 * as a client waits, since a notification for each end would wake every host. */
#include "control/fleet_call.h"
#include "control/fleet_output.h"
#include "control/fleet_requests.h"
#include "control/outcome.h"
#include "control/request.h"
#include "fleet/link.h"

#define SHORTEST_PAUSE (10 * USEC_MS)
#define LONGEST_PAUSE (500 * USEC_MS)

/* The pause grows with the wait, so it adds no more than this part to it. */
enum { WAIT_PER_PAUSE = 50 };

struct fleet_waiter {
    struct fleet_call fleet;
    uint64_t id;
    int64_t serial; /* of the last end that was dealt with */
    usec_t began;
    bool is_logs, follows;
    int64_t told_unfinished;

    json_t *progress; /* while its ends are being told */
    size_t told_ends;
    struct fleet_output output;
};

static void waiter_free(void *state)
{
    struct fleet_waiter *waiter = state;
    fleet_call_clear(&waiter->fleet);
    json_decref(waiter->progress);
    g_free(waiter);
}

static bool was_seen(const json_t *request, const json_t *end)
{
    return wire_flag(fleet_output_seen(request, end), "ended") ||
           wire_number(end, "ended") < wire_number(request, "since_usec");
}

static json_t *outcome_of_batch(uint64_t id, const json_t *progress)
{
    const json_t *failures = json_object_get(progress, "failures");
    struct history_totals totals = { .skipped = wire_number(failures, "skipped") };
    for (size_t i = 0; i < FINISHED_RESULT_COUNT; i++)
        totals.finished[i] = wire_number(failures, run_result_names[i]);
    totals.finished[RESULT_OK] = wire_number(progress, "runs") - wire_number(progress, "failed");
    return batch_outcome(id, &totals);
}

static void tell_progress(struct call *call, const json_t *progress)
{
    struct fleet_waiter *waiter = call->state;
    int64_t unfinished = wire_number(progress, "unfinished");
    int64_t ended = MAX(wire_number(progress, "runs") - unfinished, 0);
    if (unfinished != waiter->told_unfinished)
        call_row(call, json_pack("{ss sI sI sI}", "event", "progress", "unfinished",
                                 (json_int_t)unfinished, "ended", (json_int_t)ended, "succeeded",
                                 (json_int_t)(ended - wire_number(progress, "failed"))));
    waiter->told_unfinished = unfinished;
}

static bool ran_only_here(const struct call *call, const json_t *progress)
{
    const json_t *ends = json_object_get(progress, "ends");
    for (size_t i = 0; i < json_array_size(ends); i++)
        if (g_strcmp0(wire_text(json_array_get(ends, i), "host"),
                      fleet_link_host(call->daemon->fleet)) != 0)
            return false;
    return json_is_object(json_object_get(progress, "last"));
}

static void ask(struct call *call);

static void ask_later(struct call *call)
{
    usec_t waited = g_get_monotonic_time() - ((struct fleet_waiter *)call->state)->began;
    fleet_call_pause(call, CLAMP(waited / WAIT_PER_PAUSE, SHORTEST_PAUSE, LONGEST_PAUSE), ask);
}

/* Returns false if it needs a page of output first. page is the one that it needed last. */
static bool tell_ends(struct call *call, const json_t *page)
{
    struct fleet_waiter *waiter = call->state;
    const json_t *ends = json_object_get(waiter->progress, "ends");
    for (const json_t *end; (end = json_array_get(ends, waiter->told_ends)); waiter->told_ends++) {
        if (was_seen(call->request, end))
            continue;
        if (!fleet_output_send(&waiter->output, call, end, g_steal_pointer(&page)))
            return false;
        waiter->output = (struct fleet_output){ 0 };
        call_row(call, fleet_end_row(call, end, false));
    }
    waiter->told_ends = 0;
    return true;
}

static void relay(struct call *call, json_t *answer)
{
    struct fleet_waiter *waiter = call->state;
    const json_t *page = waiter->progress ? answer : NULL;
    if (!page)
        waiter->progress = json_incref(answer);
    if (!tell_ends(call, page)) {
        call_then(call, ask);
        return;
    }
    g_autoptr(json_t) progress = g_steal_pointer(&waiter->progress);
    const json_t *last = json_object_get(progress, "last");
    waiter->serial = wire_number(progress, "until");

    if (wire_flag(progress, "more")) {
        call_then(call, ask);
    } else if (!waiter->follows) {
        call_succeed(call, json_pack("{sb}", "more", false));
    } else if (wire_number(progress, "unfinished")) {
        tell_progress(call, progress);
        call_then(call, ask_later);
    } else {
        call_succeed(call, json_is_object(last) ? fleet_end_row(call, last, true)
                                                : outcome_of_batch(waiter->id, progress));
    }
}

/* A wait outlasts an outage, as its runs do. */
static void on_answer(struct call *call)
{
    struct fleet_waiter *waiter = call->state;
    json_t *answer = waiter->fleet.answer;
    bool is_away = !answer && waiter->fleet.error_kind != WIRE_NOT_FOUND;
    if (waiter->is_logs && !waiter->serial && ran_only_here(call, answer)) {
        call_set_state(call, NULL, NULL);
        call_offload(call, answer_logs);
    } else if (is_away && waiter->follows && fleet_link_host(call->daemon->fleet)) {
        fleet_call_pause(call, LONGEST_PAUSE, ask);
    } else if (fleet_call_answer(call)) {
        relay(call, answer);
    }
}

static void ask(struct call *call)
{
    const struct fleet_waiter *waiter = call->state;
    const json_t *end =
        json_array_get(json_object_get(waiter->progress, "ends"), waiter->told_ends);
    json_t *arguments = end ? json_pack("{sO sO sI}", "run", json_object_get(end, "run"), "attempt",
                                        json_object_get(end, "attempt"), "position",
                                        (json_int_t)waiter->output.asked)
                            : json_pack("{sI sI sb}", "run", (json_int_t)waiter->id, "from",
                                        (json_int_t)waiter->serial, "output",
                                        waiter->is_logs || wire_flag(call->request, "output"));
    fleet_call_ask(call,
                   (struct asking){ end ? "output_page" : "progress", .arguments = arguments },
                   on_answer);
}

static void begin_waiting(struct call *call, struct fleet_waiter waiter)
{
    waiter.began = g_get_monotonic_time();
    call_set_state(call, g_memdup2(&waiter, sizeof waiter), waiter_free);
    call_then(call, ask);
}

void fleet_wait_from(struct call *call, uint64_t id, int64_t serial)
{
    begin_waiting(call, (struct fleet_waiter){ .id = id, .serial = serial, .follows = true });
}

void fleet_wait(struct call *call)
{
    fleet_wait_from(call, wire_number(call->request, "run"), 0);
}

void fleet_logs(struct call *call)
{
    uint64_t id = wire_number(call->request, "run");
    if (engine_unfinished(call->daemon->engine, id))
        call_offload(call, answer_logs);
    else
        begin_waiting(call, (struct fleet_waiter){ .id = id,
                                                   .is_logs = true,
                                                   .follows = wire_flag(call->request, "follow") });
}
