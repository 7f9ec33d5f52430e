/* What the fleet tells the engine. */
#include "engine/advance.h"
#include "engine/due.h"
#include "engine/ending.h"
#include "engine/health.h"
#include "engine/lease.h"
#include "engine/run.h"
#include "engine/tally.h"
#include "engine/timers.h"

/* Each takes the lock, and returns NULL once it is too late for the news. */

static struct run *lock_run(struct engine *engine, uint64_t id)
{
    engine_lock(engine);
    return engine->phase == PHASE_STOPPED ? NULL : run_find(engine, id);
}

static struct task *lock_task(struct engine *engine, const char *name)
{
    engine_lock(engine);
    return engine->phase == PHASE_RUNNING ? task_find(engine, name) : NULL;
}

void engine_fleet_answered(struct engine *engine, uint64_t id, const struct claim_answer *answer)
{
    struct run *run = lock_run(engine, id);
    if (run && run->state == RUN_CLAIMING)
        lease_answered(run, answer);
    engine_advance(engine);
    engine_unlock(engine);
}

void engine_fleet_renewed(struct engine *engine, uint64_t id, const struct fleet_lease *lease,
                          bool replaced)
{
    struct run *run = lock_run(engine, id);
    if (run)
        lease_renewed(run, lease, replaced);
    engine_advance(engine);
    engine_unlock(engine);
}

void engine_fleet_mark(struct engine *engine, const char *name, usec_t mark)
{
    struct task *task = lock_task(engine, name);
    if (task && task->conf->enabled && follows_wall(task))
        fleet_follow_mark(task, is_fleet_task(task) ? mark : 0);
    engine_advance(engine);
    engine_unlock(engine);
}

void engine_fleet_lost(struct engine *engine, const char *name, usec_t due, const char *host)
{
    /* Also during a stop: no other host is told, so the alert is left for the next start. */
    engine_lock(engine);
    struct task *task = engine->phase == PHASE_STOPPED ? NULL : task_find(engine, name);
    g_autofree char *text = g_strconcat("its lease ran out on ", host, NULL);
    if (task) {
        struct run_spec spec = { .cause = CAUSE_REQUEST,
                                 .scheduled = due,
                                 .origin = g_strdup(host) };
        run_finish_unstarted(run_new(task, &spec), RESULT_LOST, text);
    } else if (engine->phase != PHASE_STOPPED) {
        tally_say(engine, EVENT_TROUBLE, NULL, host, "a run of %s is lost: %s", name, text);
    }
    engine_advance(engine);
    engine_unlock(engine);
}

void engine_fleet_succeeded(struct engine *engine, const char *name, usec_t age)
{
    struct task *task = lock_task(engine, name);
    if (task && is_fleet_task(task))
        health_note_success(task, engine->now_wall - age);
    engine_advance(engine);
    engine_unlock(engine);
}
