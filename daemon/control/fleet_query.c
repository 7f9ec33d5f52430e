/* The requests about the fleet itself, and the choice of those that concern its queues. */
#include "control/fleet_call.h"
#include "control/fleet_requests.h"
#include "control/request.h"
#include "fleet/link.h"

enum { DEFAULT_RUNS = 25, MOST_RUNS = 10000 };

static void pass_answer_on(struct call *call)
{
    json_t *answer = fleet_call_answer(call);
    if (answer)
        call_succeed(call, json_incref(answer));
}

void answer_fleet(struct call *call)
{
    int64_t limit = wire_number(call->request, "limit");
    json_t *arguments = json_pack("{ss* sI}", "task", wire_text(call->request, "task"), "limit",
                                  (json_int_t)(limit ? MIN(limit, MOST_RUNS) : DEFAULT_RUNS));
    fleet_call_begin(call, sizeof(struct fleet_call));
    fleet_call_ask(call, (struct asking){ "report", .arguments = arguments }, pass_answer_on);
}

void answer_drain(struct call *call)
{
    json_t *arguments = json_pack("{ss* sb}", "name", wire_text(call->request, "host"), "drained",
                                  !wire_flag(call->request, "undo"));
    fleet_call_begin(call, sizeof(struct fleet_call));
    fleet_call_ask(call, (struct asking){ "drain", .arguments = arguments }, pass_answer_on);
}

call_step *fleet_step_for(const struct call *call)
{
    static const struct {
        const char *command;
        call_step *for_its_run, *for_all;
    } steps[] = {
        { "wait", fleet_wait, NULL },     { "logs", fleet_logs, NULL },
        { "cancel", fleet_cancel, NULL }, { "retry", fleet_retry, NULL },
        { "runs", NULL, fleet_runs },     { "history", fleet_history, fleet_history },
        { "pools", NULL, fleet_pools },
    };
    uint64_t id = wire_number(call->request, "run");
    const char *task = wire_text(call->request, "task");
    const char *command = wire_text(call->request, "command");
    if (g_str_equal(command, "cancel") && is_for_fleet_pool(call))
        return fleet_cancel;
    bool is_local = (id && !is_fleet_id(id)) || (task && !g_str_equal(task, TASK_SUBMITTED));
    for (size_t i = 0; !is_local && i < G_N_ELEMENTS(steps); i++)
        if (g_str_equal(steps[i].command, command) && fleet_link_host(call->daemon->fleet))
            return id ? steps[i].for_its_run : steps[i].for_all;
    return NULL;
}
