/* Submitting to the fleet's queues, cancelling and retrying. */
#include "base/text.h"
#include "control/fleet_call.h"
#include "control/fleet_requests.h"
#include "fleet/encoding.h"
#include "fleet/link.h"

#include <inttypes.h>
#include <string.h>

enum { PAGE_COMMANDS = 5000, PAGE_BYTES = 1 << 20 };

struct sending {
    struct fleet_call fleet;
    json_t *description; /* until it is sent */
    struct command_list *commands;
    bool is_batch;
    usec_t not_before;
    uint64_t id;
    size_t sent;
};

static void sending_free(void *state)
{
    struct sending *sending = state;
    fleet_call_clear(&sending->fleet);
    json_decref(sending->description);
    command_list_unref(sending->commands);
    g_free(sending);
}

/* A pool that this host's config does not have may be one of the other hosts'. */
static bool find_pool(const struct call *call, const char *name, bool *is_shared)
{
    struct config *config = engine_config(call->daemon->engine);
    const struct pool_conf *pool = config_find_pool(config, name);
    *is_shared = pool ? pool->scope == SCOPE_FLEET : config->fleet.name != NULL;
    config_unref(config);
    return pool != NULL;
}

bool is_for_fleet_pool(const struct call *call)
{
    const char *pool = wire_text(call->request, "pool");
    bool is_shared = false;
    if (pool)
        find_pool(call, pool, &is_shared);
    return is_shared;
}

static void tell_queued(struct call *call, uint64_t id, bool is_batch, uint64_t count,
                        int64_t serial)
{
    json_t *fields = json_pack("{sI sI}", is_batch ? "batch" : "run", (json_int_t)id, "count",
                               (json_int_t)count);
    if (!wire_flag(call->request, "wait")) {
        call_succeed(call, fields);
        return;
    }
    wire_set_text(fields, "event", "accepted");
    call_row(call, fields);
    fleet_wait_from(call, id, serial);
}

static void on_accepted(struct call *call)
{
    const struct sending *sending = call->state;
    if (sending->fleet.answer)
        tell_queued(call, sending->id, sending->is_batch, sending->sent, 0);
    else
        call_fail(call, WIRE_REFUSED, "%s; if it was submitted, its id is %" PRIu64,
                  sending->fleet.error, sending->id);
}

static json_t *next_page(struct sending *sending)
{
    uint64_t first = sending->id + sending->is_batch + sending->sent;
    json_t *page = json_array();
    for (size_t bytes = 0; sending->sent < sending->commands->items->len &&
                           json_array_size(page) < PAGE_COMMANDS && bytes < PAGE_BYTES;) {
        const struct queued_command *command = command_list_at(sending->commands, sending->sent++);
        json_array_append_new(page, json_from_bytes(command->text, command->size));
        bytes += command->size;
    }
    return json_pack("{sI so}", "first", (json_int_t)first, "commands", page);
}

static void send_more(struct call *call)
{
    struct sending *sending = call->state;
    const json_t *answer = fleet_call_answer(call);
    if (!answer)
        return;
    if (!sending->id)
        sending->id = wire_number(answer, "id");
    if (sending->sent < sending->commands->items->len) {
        fleet_call_ask(call, (struct asking){ "add_commands", .arguments = next_page(sending) },
                       send_more);
        return;
    }
    json_t *arguments = json_pack("{sI sI}", "run", (json_int_t)sending->id, "not_before",
                                  (json_int_t)sending->not_before);
    fleet_call_ask(call, (struct asking){ "accept_submission", arguments, .insists = true },
                   on_accepted);
}

static void begin_submission(struct call *call)
{
    json_t *description = g_steal_pointer(&((struct sending *)call->state)->description);
    fleet_call_ask(call, (struct asking){ "begin_submission", .arguments = description },
                   send_more);
}

/* Everyone who can read the database would see the rest. */
static void keep_exported_variables(const struct call *call, struct submission *submission)
{
    const json_t *names = json_object_get(call->request, "export");
    char **kept = NULL;
    for (size_t i = 0; i < json_array_size(names); i++) {
        g_autofree char *name = wire_to_bytes(json_array_get(names, i), NULL);
        const char *value = g_environ_getenv(submission->env, name);
        if (value && !strchr(name, '='))
            kept = g_environ_setenv(kept, name, value, TRUE);
    }
    g_strfreev(submission->env);
    submission->env = kept;
}

void fleet_submit(struct call *call, struct submission *submission, struct command_list *commands,
                  usec_t not_before)
{
    keep_exported_variables(call, submission);
    struct sending *sending = g_new(struct sending, 1);
    *sending = (struct sending){ .description = submission_json(submission),
                                 .commands = commands,
                                 .is_batch = submission->is_batch,
                                 .not_before = not_before };
    call_set_state(call, sending, sending_free);

    bool is_shared, is_declared = find_pool(call, submission->pool, &is_shared);
    json_object_update_new(sending->description,
                           json_pack("{sb sI sI}", "is_declared", is_declared, "batch_size",
                                     (json_int_t)(sending->is_batch ? commands->items->len : 0),
                                     "scheduled", (json_int_t)MAX(not_before, g_get_real_time())));
    uint64_t local_parent = 0;
    FOR_EACH_STRING (item, submission->after)
        if (!is_fleet_id(submission_parent(*item)))
            local_parent = submission_parent(*item);
    submission_unref(submission);

    if (local_parent && is_declared)
        call_fail(call, WIRE_REFUSED,
                  "a run in a fleet pool cannot wait for %" PRIu64 ", which only this host knows",
                  local_parent);
    else
        call_then(call, begin_submission);
}

/* For a request that the database works through a page at a time. */
struct counting {
    struct fleet_call fleet;
    uint64_t count;
};

static void ask_to_cancel(struct call *call, json_t *before, call_step *then)
{
    json_t *arguments = json_pack("{sO* sO* sO* so}", "run", json_object_get(call->request, "run"),
                                  "pool", json_object_get(call->request, "pool"), "before", before,
                                  "origin", json_from_text(call->origin));
    fleet_call_ask(call, (struct asking){ "cancel", .arguments = arguments }, then);
}

static void on_pool_cancelled(struct call *call)
{
    const json_t *answer = fleet_call_answer(call);
    if (!answer)
        return;
    uint64_t count = ((struct counting *)call->state)->count += wire_number(answer, "count");
    if (wire_flag(answer, "more")) {
        ask_to_cancel(call, json_object_get(answer, "before"), on_pool_cancelled);
        return;
    }

    /* This host's runs of configured tasks are in it too, if it has the pool. */
    const char *pool = wire_text(call->request, "pool");
    uint64_t own = 0;
    g_autofree char *error = NULL;
    if (engine_cancel_pool(call->daemon->engine, pool, call->origin, &own, &error) || count ||
        wire_flag(answer, "has_pool"))
        call_succeed(
            call, json_pack("{ss sI}", "pool", pool, "count", (json_int_t)count + (json_int_t)own));
    else
        call_fail_with(call, WIRE_REFUSED, error, NULL);
}

static void on_cancelled(struct call *call)
{
    const struct fleet_call *state = call->state;
    uint64_t id = wire_number(call->request, "run");

    /* What runs here can be stopped even while the database is away. */
    uint64_t count = state->answer ? (uint64_t)wire_number(state->answer, "count")
                                   : engine_cancel(call->daemon->engine, id, call->origin);
    if (count)
        call_succeed(call, json_pack("{sI sI}", "run", (json_int_t)id, "count", (json_int_t)count));
    else if (fleet_call_answer(call))
        call_fail(call, WIRE_NOT_FOUND, "run %" PRIu64 " has already ended, or never existed", id);
}

void fleet_cancel(struct call *call)
{
    fleet_call_begin(call, sizeof(struct counting));
    ask_to_cancel(call, NULL, wire_number(call->request, "run") ? on_cancelled : on_pool_cancelled);
}

static void on_retried(struct call *call)
{
    struct counting *retrying = call->state;
    const json_t *answer = fleet_call_answer(call);
    if (!answer)
        return;
    uint64_t id = wire_number(call->request, "run");
    int64_t until = wire_number(answer, "until");
    retrying->count += wire_number(answer, "count");
    if (wire_flag(answer, "more")) {
        json_t *rest = json_pack("{sI sI sI}", "run", (json_int_t)id, "until", (json_int_t)until,
                                 "from", (json_int_t)wire_number(answer, "from"));
        fleet_call_ask(call, (struct asking){ "retry", .arguments = rest }, on_retried);
    } else if (retrying->count) {
        tell_queued(call, id, wire_flag(answer, "is_batch"), retrying->count, until);
    } else {
        call_fail(call, WIRE_REFUSED, "nothing to retry: %" PRIu64 " %s", id,
                  wire_flag(answer, "has_succeeded") ? "succeeded" : "has not ended");
    }
}

void fleet_retry(struct call *call)
{
    json_t *arguments = json_pack("{sO}", "run", json_object_get(call->request, "run"));
    fleet_call_begin(call, sizeof(struct counting));
    fleet_call_ask(call, (struct asking){ "retry", .arguments = arguments }, on_retried);
}
