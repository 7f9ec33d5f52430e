/* Waiting for the fleet's runs, and their output. The database is asked again and again for as long
 * as a client waits, since a notification for each end would wake every host. */
#include "control/fleet_call.h"
#include "control/fleet_requests.h"
#include "control/outcome.h"
#include "control/request.h"
#include "fleet/encoding.h"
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
};

static bool was_seen(const json_t *request, const json_t *end)
{
    const json_t *seen = json_object_get(request, "seen");
    for (size_t i = 0; i < json_array_size(seen); i++) {
        const json_t *item = json_array_get(seen, i);
        if (wire_flag(item, "ended") && wire_number(item, "run") == wire_number(end, "run") &&
            wire_number(item, "attempt") == wire_number(end, "attempt"))
            return true;
    }
    return wire_number(end, "ended") < wire_number(request, "since_usec");
}

static json_t *row_about(const char *kind, const json_t *end, uint64_t position)
{
    return json_pack("{ss sO sO sI sO*}", "event", kind, "run", json_object_get(end, "run"),
                     "attempt", json_object_get(end, "attempt"), "position", (json_int_t)position,
                     "host", json_object_get(end, "host"));
}

/* The database has the end of it. The host that ran it has the rest. */
static void send_output(struct call *call, const json_t *end)
{
    const char *encoded = wire_text(end, "output");
    gsize size = 0;
    g_autofree char *text = encoded ? (char *)g_base64_decode(encoded, &size) : NULL;
    if (!size)
        return;
    uint64_t printed = wire_number(json_object_get(end, "detail"), "printed");
    uint64_t position = MAX(printed, size) - size;
    if (position) {
        json_t *gap = row_about("gap", end, 0);
        wire_set_text(gap, "reason", "elsewhere");
        wire_set_number(gap, "bytes", position);
        wire_set_number(gap, "events", 0);
        call_row(call, gap);
    }
    g_autoptr(json_t) row = row_about("output", end, position);
    wire_append_with_text(call->out, row, text, size, wire_flag(call->request, "binary"));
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

static void ask_progress(struct call *call);

static void ask_later(struct call *call)
{
    usec_t waited = g_get_monotonic_time() - ((struct fleet_waiter *)call->state)->began;
    fleet_call_pause(call, CLAMP(waited / WAIT_PER_PAUSE, SHORTEST_PAUSE, LONGEST_PAUSE),
                     ask_progress);
}

static void relay_progress(struct call *call, const json_t *progress)
{
    struct fleet_waiter *waiter = call->state;
    const json_t *ends = json_object_get(progress, "ends");
    const json_t *last = json_object_get(progress, "last");
    for (size_t i = 0; i < json_array_size(ends); i++) {
        const json_t *end = json_array_get(ends, i);
        if (was_seen(call->request, end))
            continue;
        send_output(call, end);
        call_row(call, fleet_end_row(call, end, false));
    }
    waiter->serial = wire_number(progress, "until");

    if (wire_flag(progress, "more")) {
        call_then(call, ask_progress);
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
static void on_progress(struct call *call)
{
    struct fleet_waiter *waiter = call->state;
    const json_t *progress = waiter->fleet.answer;
    bool is_away = !progress && waiter->fleet.error_kind != WIRE_NOT_FOUND;
    if (waiter->is_logs && !waiter->serial && ran_only_here(call, progress)) {
        call_set_state(call, NULL, NULL);
        call_offload(call, answer_logs);
    } else if (is_away && waiter->follows && fleet_link_host(call->daemon->fleet)) {
        fleet_call_pause(call, LONGEST_PAUSE, ask_progress);
    } else if (fleet_call_answer(call)) {
        relay_progress(call, progress);
    }
}

static void ask_progress(struct call *call)
{
    const struct fleet_waiter *waiter = call->state;
    json_t *arguments =
        json_pack("{sI sI sb}", "run", (json_int_t)waiter->id, "from", (json_int_t)waiter->serial,
                  "output", waiter->is_logs || wire_flag(call->request, "output"));
    fleet_call_ask(call, (struct asking){ "progress", .arguments = arguments }, on_progress);
}

static void begin_waiting(struct call *call, struct fleet_waiter waiter)
{
    waiter.began = g_get_monotonic_time();
    *(struct fleet_waiter *)fleet_call_begin(call, sizeof waiter) = waiter;
    call_then(call, ask_progress);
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
