#include "engine/sending.h"

#include "engine/conditions.h"
#include "engine/run.h"
#include "engine/tally.h"
#include "engine/turn.h"

void sending_start(struct task *sender, const struct event *about, GBytes *message)
{
    if (sender->chained >= BACKLOG_LIMIT) {
        struct event event = task_event(sender, EVENT_SKIPPED);
        event.reason = "backlog";
        event.origin = about->origin;
        tally(sender->engine, sender, &event);
        return;
    }
    run_trigger(run_new(sender, &(struct run_spec){
                                    .cause = CAUSE_CHAIN,
                                    .scheduled = sender->engine->now_wall,
                                    .origin = g_strdup(about->origin),
                                    .parent_task = g_strdup(about->task),
                                    .parent_run = about->run,
                                    .parent_result = about->result,
                                    .input = g_bytes_ref(message),
                                }));
}

uint64_t sending_test(struct task *sender, const char *origin, GBytes *message)
{
    struct run *run = run_new(sender, &(struct run_spec){
                                          .cause = CAUSE_REQUEST,
                                          .scheduled = sender->engine->now_wall,
                                          .origin = g_strdup(origin),
                                          .input = g_bytes_ref(message),
                                      });
    turn_take(run); /* beside a message that waits for a retry */
    run_trigger(run);
    return run->spec.id;
}
