/* The requests that change something, other than by starting runs. */
#include "control/request.h"

#include "config/load.h"
#include "store/database.h"

#include <inttypes.h>

/* Consumes error. */
static void conclude(struct call *call, bool ok, char *error)
{
    if (ok)
        call_succeed(call, NULL);
    else
        call_fail_with(call, WIRE_REFUSED, error, NULL);
    g_free(error);
}

static void cancel_by_name(struct call *call)
{
    struct engine *engine = call->daemon->engine;
    const char *task = wire_text(call->request, "task"), *pool = wire_text(call->request, "pool");
    uint64_t count = 0;
    char *error = NULL;
    bool ok = task ? engine_cancel_task(engine, task, call->origin, &count, &error)
                   : engine_cancel_pool(engine, pool, call->origin, &count, &error);
    database_flush(call->daemon->database);
    if (ok)
        call_succeed(call, json_pack("{ss sI}", task ? "task" : "pool", task ? task : pool, "count",
                                     (json_int_t)count));
    else
        conclude(call, false, error);
}

void answer_cancel(struct call *call)
{
    uint64_t id = wire_number(call->request, "run");
    if (!id) {
        cancel_by_name(call);
        return;
    }
    uint64_t count = engine_cancel(call->daemon->engine, id, call->origin);
    database_flush(call->daemon->database);
    if (count)
        call_acknowledge(call,
                         json_pack("{sI sI}", "run", (json_int_t)id, "count", (json_int_t)count));
    else
        call_fail(call, WIRE_NOT_FOUND, "run %" PRIu64 " has already ended, or never existed", id);
}

void answer_pause(struct call *call)
{
    bool paused = g_str_equal(wire_text(call->request, "command"), "pause"); /* or "resume" */
    struct pause_order order = { wire_text(call->request, "task"), wire_text(call->request, "pool"),
                                 paused, wire_number(call->request, "until_usec"), call->origin };
    if (!order.task && !order.pool && !wire_flag(call->request, "all")) {
        call_fail(call, WIRE_BAD_REQUEST, "\"all\" must be true");
        return;
    }
    char *error = NULL;
    size_t count;
    bool ok = engine_pause(call->daemon->engine, &order, &count, &error);
    database_flush(call->daemon->database);
    if (ok)
        call_acknowledge(call, json_pack("{sI}", "count", (json_int_t)count));
    else
        conclude(call, false, error);
}

static int size_or_unchanged(const struct call *call, const char *key)
{
    return json_object_get(call->request, key) ? (int)wire_number(call->request, key) : -1;
}

void answer_resize(struct call *call)
{
    int core = size_or_unchanged(call, "core"), max = size_or_unchanged(call, "max");
    if (core < 0 && max < 0) {
        call_fail(call, WIRE_BAD_REQUEST, "resize needs a new core, a new max or both");
        return;
    }
    char *error = NULL;
    bool ok = engine_resize_pool(call->daemon->engine, wire_text(call->request, "pool"), core, max,
                                 call->origin, &error);
    database_flush(call->daemon->database);
    conclude(call, ok, error);
}

static void send_line(struct call *call, const char *kind, const char *text)
{
    json_t *row = json_pack("{ss}", "kind", kind);
    wire_set_text(row, "text", text);
    call_row(call, row);
}

/* Returns whether any was an error. */
static bool send_diagnostics(struct call *call, const GPtrArray *diagnostics, bool with_warnings)
{
    bool has_error = false;
    for (size_t i = 0; diagnostics && i < diagnostics->len; i++) {
        const struct diagnostic *diagnostic = g_ptr_array_index(diagnostics, i);
        has_error |= diagnostic->is_error;
        if (diagnostic->is_error || with_warnings)
            send_line(call, diagnostic->is_error ? "error" : "warning", diagnostic->text);
    }
    return has_error;
}

static void on_reloaded(void *request, const struct reload_outcome *outcome)
{
    struct call *call = request;
    send_diagnostics(call, outcome->diagnostics, true);
    for (size_t i = 0; outcome->changes && i < outcome->changes->len; i++)
        send_line(call, "change", g_ptr_array_index(outcome->changes, i));
    conclude(call, !outcome->error, g_strdup(outcome->error));
}

void answer_reload(struct call *call)
{
    call->daemon->reload(call->daemon->context, wire_flag(call->request, "dry_run"), on_reloaded,
                         call);
}

static void begin_restart(struct call *call)
{
    char *error = NULL;
    bool ok = call->daemon->restart(call->daemon->context, call->origin, &error);
    conclude(call, ok, error);
}

static void on_checked(void *request, const struct reload_outcome *outcome)
{
    struct call *call = request;
    if (send_diagnostics(call, outcome->diagnostics, false))
        call_fail(call, WIRE_REFUSED, "not restarting: the new daemon would refuse this config");
    else
        call_then(call, begin_restart);
}

void answer_restart(struct call *call)
{
    call->daemon->reload(call->daemon->context, true, on_checked, call);
}

void answer_test_alerts(struct call *call)
{
    g_autoptr(GArray) tests = engine_test_alerts(call->daemon->engine, call->origin);
    for (size_t i = 0; tests && i < tests->len; i++) {
        const struct route_test *test = &g_array_index(tests, struct route_test, i);
        json_t *row = json_object();
        wire_set_text(row, "route", test->route);
        wire_set_number(row, "run", (int64_t)test->run);
        call_row(call, row);
    }
    if (!tests)
        call_fail(call, WIRE_REFUSED, "the daemon is stopping or restarting");
    else if (!tests->len)
        call_fail(call, WIRE_REFUSED, "the config has no `alerts`, so nobody would be told");
    else
        call_succeed(call, NULL);
}

void answer_clear_alert(struct call *call)
{
    const char *name = wire_text(call->request, "task");
    g_autofree char *how = g_strconcat("it was cleared by ", call->origin, NULL);
    bool has_ended = engine_end_alert(call->daemon->engine, name, how);
    database_flush(call->daemon->database);
    if (has_ended)
        call_succeed(call, NULL);
    else
        call_fail(call, WIRE_NOT_FOUND, "there is no alert for \"%.200s\"", name);
}
