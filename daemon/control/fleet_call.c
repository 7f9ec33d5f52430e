#include "control/fleet_call.h"

#include "control/outcome.h"
#include "control/request.h"
#include "fleet/encoding.h"
#include "fleet/link.h"
#include "report/format.h"
#include "schedule/shared.h"

/* Counted: the call has a reference, and so has the question. */
struct reply {
    pthread_mutex_t lock; /* guards the rest; that of struct calls is taken under it */
    struct call *call;    /* NULL once it has been woken, or has gone */
    json_t *answer;
    char *error;
};

static void reply_clear(void *memory)
{
    struct reply *reply = memory;
    json_decref(reply->answer);
    g_free(reply->error);
}

/* Consumes answer. Only the first counts. */
static void reply_with(struct reply *reply, json_t *answer, const char *error)
{
    pthread_mutex_lock(&reply->lock);
    if (reply->call) {
        reply->answer = g_steal_pointer(&answer);
        reply->error = g_strdup(error);
        call_wake(g_steal_pointer(&reply->call));
    }
    pthread_mutex_unlock(&reply->lock);
    json_decref(answer);
}

static void on_answer(void *reply, json_t *answer, const char *error)
{
    reply_with(reply, answer, error);
    shared_unref(reply, reply_clear);
}

static int on_timer(sd_event_source *source, uint64_t now, void *reply)
{
    (void)source;
    (void)now;
    reply_with(reply, NULL, DATABASE_IS_AWAY "it did not answer in time");
    return 0;
}

void fleet_call_clear(struct fleet_call *state)
{
    if (state->reply) {
        pthread_mutex_lock(&state->reply->lock);
        state->reply->call = NULL;
        pthread_mutex_unlock(&state->reply->lock);
    }
    sd_event_source_disable_unref(state->timer);
    shared_unref(state->reply, reply_clear);
    json_decref(state->answer);
    g_free(state->error);
    *state = (struct fleet_call){ 0 };
}

static void free_state(void *state)
{
    fleet_call_clear(state);
    g_free(state);
}

void *fleet_call_begin(struct call *call, size_t size)
{
    call_set_state(call, g_malloc0(size), free_state);
    return call->state;
}

static void take_reply(struct call *call)
{
    struct fleet_call *state = call->state;
    struct fleet_call taken = { g_steal_pointer(&state->reply->answer),
                                g_steal_pointer(&state->reply->error), .error_kind = WIRE_REFUSED };
    call_step *then = state->then;
    const char *refusal = wire_text(taken.answer, "error");
    if (refusal) {
        taken.error_kind = g_str_equal(refusal, "not_found") ? WIRE_NOT_FOUND : WIRE_REFUSED;
        taken.error = g_strdup(wire_text(taken.answer, "message"));
        json_decref(g_steal_pointer(&taken.answer));
    }
    fleet_call_clear(state);
    *state = taken;
    then(call);
}

static struct reply *await_reply(struct call *call, usec_t timeout, call_step *then)
{
    struct fleet_call *state = call->state;
    fleet_call_clear(state);
    state->then = then;
    state->reply = shared_new(sizeof *state->reply);
    *state->reply = (struct reply){ PTHREAD_MUTEX_INITIALIZER, .call = call };
    call_park(call, take_reply);
    if (timeout && sd_event_add_time_relative(call->daemon->loop, &state->timer, CLOCK_MONOTONIC,
                                              timeout, USEC_MS, on_timer, state->reply) < 0)
        on_timer(NULL, 0, state->reply);
    return state->reply;
}

void fleet_call_ask(struct call *call, struct asking asking, call_step *then)
{
    struct reply *reply = await_reply(call, asking.timeout, then);
    fleet_link_ask(call->daemon->fleet,
                   &(struct question){ asking.function, asking.arguments, asking.insists, on_answer,
                                       shared_ref(reply) });
}

void fleet_call_pause(struct call *call, usec_t time, call_step *step)
{
    await_reply(call, time, step);
}

json_t *fleet_call_answer(struct call *call)
{
    struct fleet_call *state = call->state;
    json_t *answer = state->answer;
    if (!answer)
        call_fail_with(call, state->error_kind, state->error, NULL);
    return answer;
}

json_t *fleet_end_row(const struct call *call, const json_t *end, bool is_outcome)
{
    struct event *event = event_from_end(end);
    json_t *row = is_outcome ? run_outcome(call, event) : own_event_row(call->own, event);
    event_free(event);

    const char *host = wire_text(end, "host");
    if (host) {
        g_autofree char *shown = text_printable(host, -1);
        g_autofree char *message = g_strdup_printf("%s (on %s)", wire_text(row, "message"), shown);
        wire_set_text(row, "message", message);
        wire_set_text(row, "host", host);
    }
    return row;
}
