#include "engine/health.h"

#include "base/text.h"
#include "engine/alerts.h"
#include "engine/chain.h"
#include "engine/duty.h"
#include "engine/pool.h"
#include "engine/records.h"
#include "engine/run.h"
#include "engine/stuck.h"
#include "engine/tally.h"
#include "engine/timers.h"
#include "engine/turn.h"
#include "schedule/duration.h"

static void declare_overdue(struct task *task)
{
    struct task_health health = task->record.health;
    health.overdue = true;
    tally_health(task, health);
    records_save_task(task);
    records_require(task->engine, COMMIT_WRITTEN);

    g_autofree char *span = duration_format(task->conf->expect_success);
    g_autofree char *text = g_strconcat("no success for ", span, NULL);
    struct event event = task_event(task, EVENT_OVERDUE);
    event.reason = "no_success";
    event.text = text;
    tally(task->engine, task, &event);
    chain_follow(task, &event, RESULT_OVERDUE, NULL);
}

/* A success only moves overdue_at, so the timer may be early. */
static void on_overdue_timer(void *arg)
{
    struct task *task = arg;
    struct engine *engine = task->engine;
    task->overdue_timer = 0;
    if (engine->phase != PHASE_RUNNING)
        return;
    if (duty_is_elsewhere(task))
        task->overdue_at = MAX(task->overdue_at, engine->now + engine->config->fleet.lease);
    if (task->overdue_at > engine->now)
        timer_set(engine, &task->overdue_timer, task->overdue_at, on_overdue_timer, task);
    else
        declare_overdue(task);
}

static void expect_success_by(struct task *task, usec_t deadline)
{
    /* Word of another host's success takes a while to come. */
    if (is_fleet_task(task))
        deadline = MAX(deadline, task->engine->now) + task->engine->config->fleet.lease;
    task->overdue_at = deadline;
    if (!task->overdue_timer)
        timer_set(task->engine, &task->overdue_timer, deadline, on_overdue_timer, task);
}

void health_watch(struct task *task)
{
    struct engine *engine = task->engine;
    struct task_record *record = &task->record;
    usec_t span = task->conf->expect_success;
    timer_clear(engine, &task->overdue_timer);

    if ((span != 0) != (record->watched_since != 0)) {
        record->watched_since = span ? engine->now_wall : 0;
        records_save_task(task);
    }
    usec_t since = MAX(record->watched_since, record->health.last_success);
    usec_t left = span - MAX(engine->now_wall - since, 0);

    if (record->health.overdue && (!span || left > 0)) {
        struct task_health health = record->health;
        health.overdue = false;
        tally_health(task, health);
        records_save_task(task);
    }
    if (span && !record->health.overdue)
        expect_success_by(task, engine->now + left);
}

void health_note_success(struct task *task, usec_t time)
{
    struct task_health health = task->record.health;
    if (time <= health.last_success)
        return;
    health.last_success = time;
    if (time > health.last_finished)
        health.failures_in_a_row = 0;
    tally_health(task, health);
    records_save_task(task);
    health_watch(task);
    alert_end(task->engine, task->name, time, "a run has succeeded on another host");
}

/* Pauses the task, or with PAUSE_NONE resumes it. text may be NULL. */
static void set_pause(struct task *task, enum pause_reason reason, usec_t until, const char *origin,
                      const char *text)
{
    struct task_health health = task->record.health;
    if (health.paused == PAUSE_FAILURES)
        health.failures_in_a_row = 0;
    health.paused = reason;
    health.paused_until = until;
    tally_health(task, health);
    records_save_task(task);
    records_require(task->engine, COMMIT_SYNCED);
    duty_share_pause(task, origin);

    struct event event = task_event(task, reason == PAUSE_NONE ? EVENT_RESUMED : EVENT_PAUSED);
    event.reason = reason == PAUSE_FAILURES ? "failures" : "request";
    event.origin = origin;
    event.text = text;
    tally(task->engine, task, &event);

    if (reason == PAUSE_NONE)
        line_advance(task);
    else
        line_skip_scheduled(task, "paused");
}

void health_note_result(struct task *task, enum run_result result, usec_t duration)
{
    struct engine *engine = task->engine;
    const struct task_conf *conf = task->conf;
    struct task_health health = task->record.health;
    health.last_result = result;
    health.last_finished = engine->now_wall;
    health.last_duration = duration;
    if (result == RESULT_OK) {
        health.last_success = engine->now_wall;
        health.failures_in_a_row = 0;
        health.overdue = false;
        stuck_note_duration(task, duration);
    }
    health.failures_in_a_row += is_failure(result);
    tally_health(task, health);
    records_save_task(task);
    if (task->removed)
        return;

    if (result == RESULT_OK && conf->expect_success)
        expect_success_by(task, engine->now + conf->expect_success);

    /* It may be old news. The fleet has one host act on it. */
    bool is_fleets_loss = result == RESULT_LOST && is_fleet_task(task);
    if (is_failure(result) && !is_fleets_loss)
        health_stop_if_failing(task);
}

void health_set_failures(struct task *task, unsigned failures)
{
    struct task_health health = task->record.health;
    if (failures == health.failures_in_a_row)
        return;
    health.failures_in_a_row = failures;
    tally_health(task, health);
    records_save_task(task);
}

void health_stop_if_failing(struct task *task)
{
    const struct task_conf *conf = task->conf;
    unsigned failures = task->record.health.failures_in_a_row;
    if (conf->stop_after_failures && failures >= conf->stop_after_failures &&
        task->record.health.paused == PAUSE_NONE) {
        g_autofree char *text =
            g_strdup_printf("%u failure%s in a row; `tpoolctl resume %s` restarts it", failures,
                            plural(failures), conf->name);
        set_pause(task, PAUSE_FAILURES, 0, conf->origin, text);
    }
}

/* Pauses that were asked for */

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
        set_pause(task, reason, until, origin, text);
}

void pause_pool(struct pool *pool, bool paused, usec_t until, const char *origin)
{
    if (paused == pool->record.paused && until == pool->record.until)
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
        /* Otherwise a host that was away would end a later pause for the whole fleet. */
        task->duty.is_mirroring = true;
        pause_task(task, PAUSE_NONE, 0, AT_ITS_END);
        task->duty.is_mirroring = false;
    }
    for (unsigned i = 0; i < engine->pools->len; i++) {
        struct pool *pool = engine->pools->pdata[i];
        if (has_come(engine, pool->record.until, &next))
            pause_pool(pool, false, 0, AT_ITS_END);
    }
    timer_set(engine, &engine->pause_timer, to_elapsed(engine, next), on_pause_timer, engine);
}
