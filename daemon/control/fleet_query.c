#include "control/request.h"

#include "fleet/link.h"

enum { DEFAULT_RUNS = 25, MOST_RUNS = 10000 };

void answer_fleet(struct call *call)
{
    int64_t limit = wire_number(call->request, "limit");
    g_autofree char *error = NULL;
    json_t *report = fleet_link_report(call->daemon->fleet, wire_text(call->request, "task"),
                                       limit ? MIN(limit, MOST_RUNS) : DEFAULT_RUNS, &error);
    if (report)
        call_succeed(call, report);
    else
        call_fail(call, WIRE_REFUSED, "%s", error);
}
