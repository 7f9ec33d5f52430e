/* Listing, testing and clearing alerts. */
#include "control/request.h"

#include "control/rows.h"
#include "store/database.h"

enum { PAGE_ROWS = 256 };

static void write_alert(struct call *call, void *views, size_t index)
{
    call_row(call, alert_row(&g_array_index((GArray *)views, struct alert_record, index),
                             call->access == ACCESS_FULL));
}

void answer_alerts(struct call *call)
{
    size_t limit = wire_number(call->request, "limit");
    GArray *views = engine_alerts(call->daemon->engine, limit ? limit : SIZE_MAX);
    call_list(call, &(struct listing){ views, (GDestroyNotify)g_array_unref, views->len, PAGE_ROWS,
                                       write_alert, NULL });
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
