/* A wait cannot miss its end: it first listens, and only then asks the engine what is unfinished.
 * If nothing is, the end was either heard or is in history. */
#include "control/waiting.h"

#include "control/outcome.h"
#include "control/request.h"
#include "control/watch.h"

#define PROGRESS_INTERVAL (100 * USEC_MS)
enum { REPLAY_MAX_RUNS = 1000 };

struct waiter {
    struct watch *watch;
    uint64_t id; /* 0 when it follows a task, which has no end */
    uint64_t total;
    uint64_t told_ended;
    bool has_told;
    sd_event_source *pause; /* on while progress was told a moment ago */
};

static void waiter_free(void *state)
{
    struct waiter *waiter = state;
    sd_event_source_disable_unref(waiter->pause);
    watch_free(waiter->watch);
    g_free(waiter);
}

static struct waiter *start_listening(struct call *call, uint64_t id, enum watch_output output)
{
    struct waiter *waiter = g_new(struct waiter, 1);
    const char *task = id ? NULL : wire_text(call->request, "task");
    *waiter = (struct waiter){ .watch = watch_new(call, id, task, output), .id = id };
    call_set_state(call, waiter, waiter_free);
    return waiter;
}

static void end_from_history(struct call *call)
{
    const struct waiter *waiter = call->state;
    g_autofree char *error = NULL;
    json_t *outcome = past_outcome(call->daemon->database, waiter->id, &error);
    if (outcome)
        call_succeed(call, outcome);
    else if (error)
        call_fail(call, WIRE_REFUSED, "%s", error);
    else
        request_fail_unknown_run(call, waiter->id);
}

/* Nothing is unfinished, so the watch has heard all that it will. */
static void end_wait(struct call *call)
{
    const struct waiter *waiter = call->state;
    struct watch_tally tally;
    if (!watch_send(waiter->watch, &tally))
        call_then(call, end_wait);
    else if (tally.last)
        call_succeed(call, run_outcome(tally.last));
    else if (waiter->total && tally.ended == waiter->total)
        call_succeed(call, batch_outcome(waiter->id, &tally.totals));
    else
        call_offload(call, end_from_history);
}

static int on_pause_over(sd_event_source *source, uint64_t now, void *context)
{
    (void)source;
    (void)now;
    struct waiter *waiter = context;
    waiter->pause = sd_event_source_disable_unref(waiter->pause);
    watch_rouse(waiter->watch);
    return 0;
}

static void tell_progress(struct call *call, const struct watch_tally *tally, uint64_t unfinished)
{
    struct waiter *waiter = call->state;
    if (waiter->pause || (waiter->has_told && tally->ended == waiter->told_ended))
        return;
    waiter->has_told = true;
    waiter->told_ended = tally->ended;
    call_row(call, json_pack("{ss sI sI sI}", "event", "progress", "unfinished",
                             (json_int_t)unfinished, "ended", (json_int_t)tally->ended, "succeeded",
                             (json_int_t)tally->totals.finished[RESULT_OK]));
    sd_event_add_time_relative(call->daemon->loop, &waiter->pause, CLOCK_MONOTONIC,
                               PROGRESS_INTERVAL, USEC_MS, on_pause_over, waiter);
}

static void relay(struct call *call)
{
    const struct waiter *waiter = call->state;
    struct watch_tally tally;
    watch_send(waiter->watch, &tally);

    uint64_t wake_at = UINT64_MAX;
    if (waiter->id) {
        /* Read after the tally, so the sum below can only be too low, and the wake too early. */
        uint64_t unfinished = tally.last ? 0 : engine_unfinished(call->daemon->engine, waiter->id);
        if (unfinished == 0) {
            end_wait(call);
            return;
        }
        tell_progress(call, &tally, unfinished);
        wake_at = tally.ended + (waiter->pause ? unfinished : 1);
    }
    if (call->out->len > 0)
        call_then(call, relay);
    else
        watch_park(waiter->watch, wake_at, relay);
}

void wait_for_new_runs(struct call *call, uint64_t id, uint64_t total, bool is_batch)
{
    /* A batch's runs print side by side, so theirs has to come in whole lines. */
    enum watch_output output = is_batch ? WATCH_LOGGED_OUTPUT : WATCH_TAPPED_OUTPUT;
    start_listening(call, id, wire_flag(call->request, "output") ? output : WATCH_NO_OUTPUT)
        ->total = total;
    call_then(call, relay);
}

static bool replay_id(struct call *call, size_t *count, char **error)
{
    const struct waiter *waiter = call->state;
    struct history_query query = { .id = waiter->id,
                                   .limit = REPLAY_MAX_RUNS,
                                   .with_output = true };
    g_autoptr(GPtrArray) events = history_list(call->daemon->database, &query, error);
    *count = events ? events->len : 0;
    for (size_t i = *count; i-- > 0;)
        watch_replay(waiter->watch, g_ptr_array_index(events, i));
    return events != NULL;
}

static bool replay_task(struct call *call, const char *task, size_t *count, char **error)
{
    const struct waiter *waiter = call->state;
    struct event *event = NULL;
    if (watch_saw_running(waiter->watch))
        return true;
    if (!history_last_output(call->daemon->database, 0, task, &event, error))
        return false;
    if (event) {
        watch_replay(waiter->watch, event);
        event_free(event);
        *count = 1;
    }
    return true;
}

/* Listens, and sends what was printed before. Passes the call if it returns false. */
static bool catch_up(struct call *call)
{
    uint64_t id = wire_number(call->request, "run");
    const char *task = wire_text(call->request, "task");
    struct waiter *waiter = start_listening(call, id, WATCH_LOGGED_OUTPUT);
    engine_peek_output(call->daemon->engine, id, task, watch_catch_up, waiter->watch);
    bool is_unfinished = id && engine_unfinished(call->daemon->engine, id);

    g_autofree char *error = NULL;
    size_t count = 0;
    if (!(id ? replay_id(call, &count, &error) : replay_task(call, task, &count, &error))) {
        call_fail(call, WIRE_REFUSED, "%s", error);
        return false;
    }
    if (count > 0 || is_unfinished)
        return true;
    if (id) {
        request_fail_unknown_run(call, id);
        return false;
    }
    g_autoptr(GArray) views = request_task(call);
    return views != NULL;
}

void answer_wait(struct call *call)
{
    if (!wire_flag(call->request, "output"))
        wait_for_new_runs(call, wire_number(call->request, "run"), 0, false);
    else if (catch_up(call))
        call_then(call, relay);
}

void answer_logs(struct call *call)
{
    if (!catch_up(call))
        return;
    if (wire_flag(call->request, "follow")) {
        call_then(call, relay);
        return;
    }
    watch_send_all(((struct waiter *)call->state)->watch);
    call_succeed(call, NULL);
}
