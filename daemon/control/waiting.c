/* A wait cannot miss its end: it first listens, and only then asks the engine what is unfinished.
 * If nothing is, the end was either heard or is in history. */
#include "control/outcome.h"
#include "control/request.h"
#include "control/subscription.h"
#include "report/format.h"

#define PROGRESS_INTERVAL (100 * USEC_MS)
enum { PAST_MAX_RUNS = 1000, MISSED_MAX_RUNS = 100000 };

struct waiter {
    struct subscription *subscription;
    uint64_t id; /* 0 when it follows a task, which has no end */
    uint64_t total;
    bool is_batch;
    call_step *after_sending;
    uint64_t told_ended;
    bool has_told;
    bool follows;           /* else it tells only of the past */
    bool has_more;          /* of the past than it tells */
    sd_event_source *pause; /* on while progress was told a moment ago */
};

static void waiter_free(void *state)
{
    struct waiter *waiter = state;
    sd_event_source_disable_unref(waiter->pause);
    subscription_free(waiter->subscription);
    g_free(waiter);
}

static struct waiter *start_listening(struct call *call, uint64_t id,
                                      enum subscription_output output)
{
    struct waiter *waiter = g_new(struct waiter, 1);
    const char *task = id ? NULL : wire_text(call->request, "task");
    *waiter = (struct waiter){ .subscription = subscription_new(call, id, task, output),
                               .id = id,
                               .follows = true };
    call_set_state(call, waiter, waiter_free);
    return waiter;
}

static void end_from_history(struct call *call)
{
    const struct waiter *waiter = call->state;
    g_autofree char *error = NULL;
    json_t *outcome = past_outcome(call, waiter->id, &error);
    if (outcome)
        call_succeed(call, outcome);
    else if (error)
        call_fail(call, WIRE_REFUSED, "%s", error);
    else
        request_fail_unknown_run(call, waiter->id);
}

static void send_some(struct call *call)
{
    const struct waiter *waiter = call->state;
    if (subscription_send(waiter->subscription))
        call_then(call, waiter->after_sending);
    else
        request_fail_unknown_task(call, wire_text(call->request, "task"));
}

/* Passes: step comes after some rows. */
static void send_then(struct call *call, call_step *step)
{
    ((struct waiter *)call->state)->after_sending = step;
    if (call->calls->is_restarting)
        call_fail(call, WIRE_RESTARTING, RESTARTING);
    else
        call_offload(call, send_some);
}

static void end_wait(struct call *call)
{
    const struct waiter *waiter = call->state;
    struct subscription_tally tally;
    subscription_stop_listening(waiter->subscription);
    if (subscription_look(waiter->subscription, &tally))
        send_then(call, end_wait);
    else if (!waiter->follows)
        call_succeed(call, json_pack("{sb}", "more", waiter->has_more));
    else if (tally.last)
        call_succeed(call, flow_outcome(call, tally.last, tally.failed_step));
    else if (waiter->total && waiter->is_batch && tally.ended == waiter->total)
        call_succeed(call, batch_outcome(waiter->id, &tally.totals));
    else
        call_offload(call, end_from_history);
}

static int on_pause_over(G_GNUC_UNUSED sd_event_source *source, G_GNUC_UNUSED uint64_t now,
                         void *context)
{
    struct waiter *waiter = context;
    waiter->pause = sd_event_source_disable_unref(waiter->pause);
    subscription_wake(waiter->subscription);
    return 0;
}

/* told_until is 0, or a time before which the client has been sent everything. */
static void tell_progress(struct call *call, const struct subscription_tally *tally,
                          uint64_t unfinished, usec_t told_until)
{
    struct waiter *waiter = call->state;
    if (waiter->pause || (waiter->has_told && tally->ended == waiter->told_ended))
        return;
    waiter->has_told = true;
    waiter->told_ended = tally->ended;
    json_t *row = json_pack("{ss}", "event", "progress");
    if (!call->own) { /* a flow may have steps of others */
        wire_set_number(row, "unfinished", unfinished);
        wire_set_number(row, "ended", tally->ended);
        wire_set_number(row, "succeeded", tally->totals.finished[RESULT_OK]);
    }
    wire_set_nonzero(row, "time_usec", told_until);
    call_row(call, row);
    sd_event_add_time_relative(call->daemon->loop, &waiter->pause, CLOCK_MONOTONIC,
                               PROGRESS_INTERVAL, USEC_MS, on_pause_over, waiter);
}

static void relay(struct call *call)
{
    const struct waiter *waiter = call->state;
    struct subscription_tally tally;
    usec_t now = g_get_real_time();
    bool has_news = subscription_look(waiter->subscription, &tally);

    uint64_t wake_at = UINT64_MAX;
    if (waiter->id) {
        /* Read after the tally, so the sum below can only be too low, and the wake too early. */
        bool is_over = tally.last && tally.last->argv; /* a submitted run begins no flow */
        uint64_t unfinished = is_over ? 0 : engine_unfinished(call->daemon->engine, waiter->id);
        if (unfinished == 0) {
            end_wait(call);
            return;
        }
        tell_progress(call, &tally, unfinished, has_news ? 0 : now);
        wake_at = tally.ended + (waiter->pause ? unfinished : 1);
    }
    if (has_news)
        send_then(call, relay);
    else if (call->out->len > 0)
        call_then(call, relay);
    else
        subscription_park(waiter->subscription, wake_at, relay);
}

void wait_for_new_runs(struct call *call, uint64_t id, uint64_t total, bool is_batch)
{
    enum subscription_output output = is_batch ? OUTPUT_WANTED : OUTPUT_PACED;
    struct waiter *waiter =
        start_listening(call, id, wire_flag(call->request, "output") ? output : OUTPUT_UNWANTED);
    waiter->total = total;
    waiter->is_batch = is_batch;
    call_then(call, relay);
}

static GPtrArray *last_end_of(const struct call *call, const char *task, char **error)
{
    struct event *event = NULL;
    if (!history_last_output(call->daemon->database, 0, task, &event, error))
        return NULL;
    GPtrArray *events = g_ptr_array_new_with_free_func((GDestroyNotify)event_free);
    if (event && own_tasks_cover_event(call->own, event))
        g_ptr_array_add(events, event);
    else
        event_free(event);
    return events;
}

/* What history has for the request, newest first. */
static GPtrArray *past_events(struct call *call, bool with_output, bool has_running, char **error)
{
    struct waiter *waiter = call->state;
    struct history_query query = { .task = wire_text(call->request, "task"),
                                   .id = waiter->id,
                                   .failed = !with_output,
                                   .since = wire_number(call->request, "since_usec") };
    if (query.task && !query.since)
        return has_running ? g_ptr_array_new() : last_end_of(call, query.task, error);

    size_t limit = query.since ? MISSED_MAX_RUNS : PAST_MAX_RUNS;
    query.limit = limit + 1;
    query.with_output = with_output && (!query.since || wire_flag(call->request, "pace"));
    GPtrArray *events = own_history(call->own, call->daemon->database, query, error);
    waiter->has_more = events && events->len > limit;
    if (waiter->has_more)
        g_ptr_array_set_size(events, limit);
    return events;
}

/* Listens, and notes what came before. Passes the call if it returns false. */
static bool catch_up(struct call *call, enum subscription_output output)
{
    uint64_t id = wire_number(call->request, "run");
    const char *task = wire_text(call->request, "task");
    bool resumes = wire_number(call->request, "since_usec");
    struct subscription *subscription = start_listening(call, id, output)->subscription;
    g_autoptr(GPtrArray) running = outputs_running(call->daemon->outputs, id, task);
    for (unsigned i = task ? running->len : 0; i-- > 0;)
        if (!own_tasks_cover(call->own, task, ((struct output *)running->pdata[i])->key.run, 0))
            g_ptr_array_remove_index(running, i);
    bool is_unfinished = id && engine_unfinished(call->daemon->engine, id);

    g_autofree char *error = NULL;
    g_autoptr(GPtrArray) events = past_events(call, output, running->len, &error);
    if (!events) {
        call_fail(call, WIRE_REFUSED, "%s", error);
        return false;
    }
    for (size_t i = events->len; i-- > 0;)
        if (!resumes || ((struct event *)events->pdata[i])->kind == EVENT_FINISHED)
            subscription_add_past(subscription, events->pdata[i]);
    for (size_t i = 0; output && i < running->len; i++)
        subscription_add_running(subscription, running->pdata[i]);

    if (events->len || running->len || is_unfinished || resumes)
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
    enum subscription_output output =
        wire_flag(call->request, "pace") ? OUTPUT_PACED : OUTPUT_WANTED;
    if (!wire_flag(call->request, "output"))
        output = OUTPUT_UNWANTED;
    if (!output && !wire_number(call->request, "since_usec"))
        wait_for_new_runs(call, wire_number(call->request, "run"), 0, false);
    else if (catch_up(call, output))
        call_then(call, relay);
}

void answer_logs(struct call *call)
{
    const char *stream = wire_text(call->request, "stream");
    if (stream && !g_strv_contains(output_stream_names, stream)) {
        call_fail(call, WIRE_BAD_REQUEST, "\"stream\" must be stdout or stderr");
        return;
    }
    if (!catch_up(call, OUTPUT_WANTED))
        return;
    struct waiter *waiter = call->state;
    waiter->follows = wire_flag(call->request, "follow");
    call_then(call, waiter->follows ? relay : end_wait);
}
