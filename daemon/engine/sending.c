#include "engine/sending.h"

#include "engine/conditions.h"
#include "engine/run.h"
#include "engine/tally.h"
#include "engine/turn.h"

/* Once the backlog is half full, a user with this many messages in it gets no more. */
enum { USER_SHARE = BACKLOG_LIMIT / 10 };

static uid_t owner_of(struct engine *engine, const char *name)
{
    const struct task *task = name ? task_find(engine, name) : NULL;
    return task ? task->conf->owner : 0;
}

/* So that one user's crontab cannot crowd out everybody's mail, and the alerts. */
static bool is_over_share(const struct task *sender, const struct event *about)
{
    uid_t owner = sender->chained >= BACKLOG_LIMIT / 2 ? owner_of(sender->engine, about->task) : 0;
    unsigned count = 0;
    for (const GList *link = sender->runs.head; owner && link; link = link->next)
        count += owner_of(sender->engine, ((struct run *)link->data)->spec.parent_task) == owner;
    return count >= USER_SHARE;
}

void sending_start(struct task *sender, const struct event *about, GBytes *message)
{
    if (sender->chained >= BACKLOG_LIMIT || is_over_share(sender, about)) {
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
