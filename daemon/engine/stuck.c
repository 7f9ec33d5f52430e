#include "engine/stuck.h"

#include "engine/alerts.h"
#include "engine/timers.h"
#include "schedule/duration.h"

#include <inttypes.h>

enum { TIMES_USUAL = 5 };
#define NEVER_STUCK_UNDER (30 * USEC_SEC)
#define FIRST_RUN_ALLOWANCE USEC_HOUR

/* A long run counts at once, and is forgotten slowly: a weekly full backup is usual too. */
void stuck_note_duration(struct task *task, usec_t duration)
{
    usec_t *usual = &task->record.usual_duration;
    *usual = MAX(MAX(duration, 1), *usual - *usual / 8);
}

/* The run that keeps this due time from starting, unless someone has asked for the wait. */
static const struct run *run_in_the_way(const struct task *task)
{
    const struct run *run = task->runs.head ? task->runs.head->data : NULL;
    enum overlap_policy overlap = task->conf->overlap;
    if (!run || (overlap == OVERLAP_ALLOW && !task->held_back) ||
        (overlap == OVERLAP_REPLACE && !run->cancelled))
        return NULL;
    bool awaits_pool = run->state == RUN_BLOCKED || run->state == RUN_QUEUED;
    return run->state == RUN_RUNNING || (awaits_pool && !run->pool->paused) ? run : NULL;
}

static usec_t allowance(const struct task *task, usec_t gap)
{
    usec_t usual = task->record.usual_duration;
    usec_t limit = TIMES_USUAL * (usual ? usual : MIN(gap, FIRST_RUN_ALLOWANCE / TIMES_USUAL));
    return MAX(limit, NEVER_STUCK_UNDER);
}

static usec_t time_spent(const struct run *run)
{
    return run->task->engine->now - (run->attempt ? run->attempt->job.start.time : run->due);
}

static void declare_stuck(const struct run *run)
{
    struct task *task = run->task;
    usec_t usual = task->record.usual_duration, spent = time_spent(run);
    g_autofree char *spent_text = duration_format_rough(spent);
    g_autofree char *usual_text = usual ? duration_format_rough(usual) : NULL;
    char *text = g_strdup_printf(
        "%s is stuck: run %" PRIu64 " has %s for %s, and holds up its schedule%s%s", task->name,
        run->spec.id, run->attempt ? "run" : "waited for room in its pool", spent_text,
        usual ? "; it usually takes " : "", usual ? usual_text : "");
    alert_raise(task->engine, task->name, task->conf, ALERT_STUCK, text,
                &(struct event){ .run = run->spec.id });
}

void stuck_check(struct task *task, usec_t gap)
{
    const struct run *run = run_in_the_way(task);
    if (run && time_spent(run) > allowance(task, gap))
        declare_stuck(run);
}

static void on_stuck_timer(void *arg)
{
    struct run *run = arg;
    run->timer = 0;
    if (!run->task->removed && run->task->record.health.paused == PAUSE_NONE)
        declare_stuck(run);
}

void stuck_watch(struct run *run)
{
    const struct task *task = run->task;
    usec_t delay = task->conf->schedule.period;
    if (task->conf->schedule.kind == SCHEDULE_FIXED_DELAY && task->conf->enabled)
        timer_set(task->engine, &run->timer,
                  run->attempt->job.start.time + MAX(allowance(task, delay), delay), on_stuck_timer,
                  run);
}
