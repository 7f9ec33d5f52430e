#include "control/task_order.h"

#include <string.h>

struct choice {
    int64_t (*rank)(const struct task_view *task);
    const char *match;
    const struct own_tasks *own;
};

static int64_t as_configured(G_GNUC_UNUSED const struct task_view *task)
{
    return 0;
}

static int64_t soonest_due(const struct task_view *task)
{
    return task->next_due ? task->next_due : TASK_UNRANKED - 1;
}

static int64_t running_then_waiting(const struct task_view *task)
{
    return task->running || task->waiting ? !task->running : TASK_UNRANKED;
}

static int64_t latest_to_fail(const struct task_view *task)
{
    return task->health.failures_in_a_row ? -task->health.last_finished : TASK_UNRANKED;
}

static int64_t rank_if_matching(const void *context, const struct task_view *task)
{
    const struct choice *choice = context;
    bool matches = !choice->match || strstr(task->conf->name, choice->match);
    bool is_shown = !choice->own || own_tasks_have(choice->own, task->conf->name);
    return matches && is_shown ? choice->rank(task) : TASK_UNRANKED;
}

GArray *tasks_in_order(const struct call *call)
{
    static const struct {
        const char *name;
        int64_t (*rank)(const struct task_view *task);
    } orders[] = {
        { NULL, as_configured },
        { "next", soonest_due },
        { "busy", running_then_waiting },
        { "failing", latest_to_fail },
    };
    const char *order = wire_text(call->request, "order");
    const char *match = wire_text(call->request, "match");
    int64_t limit = wire_number(call->request, "limit");
    if (!order && !match && !limit && !call->own)
        return engine_tasks(call->daemon->engine, NULL);

    for (size_t i = 0; i < G_N_ELEMENTS(orders); i++)
        if (g_strcmp0(order, orders[i].name) == 0)
            return engine_first_tasks(call->daemon->engine, limit ? limit : LIST_MAX_ROWS,
                                      rank_if_matching,
                                      &(struct choice){ orders[i].rank, match, call->own });
    return NULL;
}
