#include "engine/pause.h"

#include "engine/health.h"
#include "engine/pool.h"
#include "engine/records.h"
#include "engine/tally.h"
#include "engine/timers.h"

#define AT_ITS_END "the end of its pause"

static char *describe_end(const struct engine *engine, usec_t until)
{
    g_autofree char *time =
        until ? zone_format_time(engine->submitted->conf->schedule.zone, until) : NULL;
    return time ? g_strconcat("until ", time, NULL) : NULL;
}

void pause_task(struct task *task, enum pause_reason reason, usec_t until, const char *origin)
{
    const struct task_health *health = &task->record.health;
    g_autofree char *text = describe_end(task->engine, until);
    if (reason != health->paused || until != health->paused_until)
        health_set_pause(task, reason, until, origin, text);
}

void pause_pool(struct pool *pool, bool paused, usec_t until, const char *origin)
{
    if (paused == pool->paused && until == pool->paused_until)
        return;
    g_autofree char *text = describe_end(pool->engine, until);
    struct event event = {
        .kind = paused ? EVENT_PAUSED : EVENT_RESUMED,
        .pool = pool->name,
        .origin = origin,
        .reason = "request",
        .text = text,
    };
    tally(pool->engine, NULL, &event);
    pool_set_paused(pool, paused, until);
    records_require(pool->engine, COMMIT_SYNCED);
}

static void on_pause_timer(void *arg)
{
    struct engine *engine = arg;
    engine->pause_timer = 0;
    if (engine->phase == PHASE_RUNNING)
        pauses_end_due(engine);
}

/* If not, it lowers *next. */
static bool has_come(const struct engine *engine, usec_t until, usec_t *next)
{
    if (until > engine->now_wall)
        *next = MIN(*next, until);
    return until && until <= engine->now_wall;
}

void pauses_end_due(struct engine *engine)
{
    usec_t next = USEC_NEVER;
    for (unsigned i = 0; i < engine->tasks->len; i++) {
        struct task *task = engine->tasks->pdata[i];
        if (!has_come(engine, task->record.health.paused_until, &next))
            continue;
        /* Or a host that was away would end a later pause for the whole fleet. */
        task->duty.is_mirroring = true;
        pause_task(task, PAUSE_NONE, 0, AT_ITS_END);
        task->duty.is_mirroring = false;
    }
    for (unsigned i = 0; i < engine->pools->len; i++) {
        struct pool *pool = engine->pools->pdata[i];
        if (has_come(engine, pool->paused_until, &next))
            pause_pool(pool, false, 0, AT_ITS_END);
    }
    timer_set(engine, &engine->pause_timer, to_elapsed(engine, next), on_pause_timer, engine);
}
