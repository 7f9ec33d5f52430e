#include "engine/stuck.h"

#include "engine/alerts.h"
#include "engine/run.h"
#include "engine/timers.h"
#include "schedule/duration.h"

#include <inttypes.h>

enum { TIMES_USUAL = 5 };
#define NEVER_STUCK_UNDER (30 * USEC_SEC)
#define FIRST_RUN_ALLOWANCE USEC_HOUR

/* Long, since the run that it waits for has an alert of its own, if that has a schedule. */
#define WAITING_ALLOWANCE (6 * USEC_HOUR)

/* A long run counts at once, and is forgotten slowly: a weekly full backup is usual too. */
void stuck_note_duration(struct task *task, usec_t duration)
{
    usec_t *usual = &task->record.usual_duration;
    *usual = MAX(MAX(duration, 1), *usual - *usual / 8);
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
    char *text =
        g_strdup_printf("%s is stuck: run %" PRIu64 " has %s for %s, and holds up a schedule%s%s",
                        task->name, run->spec.id,
                        run->attempt                ? "run"
                        : run->state == RUN_LOCKING ? "waited for a lock"
                                                    : "waited for its pool",
                        spent_text, usual ? "; it usually takes " : "", usual ? usual_text : "");
    alert_raise(task->engine, task->name, task->conf, ALERT_STUCK, text,
                &(struct event){ .run = run->spec.id });
}

/* A wait that someone has asked for, by a pause or a retry's delay, does not count. */
static void check_run(const struct run *run, usec_t gap)
{
    bool awaits_pool =
        (run->state == RUN_BLOCKED || run->state == RUN_QUEUED) && !run->pool->record.paused;
    usec_t limit = allowance(run->task, gap);
    if (awaits_pool || run->state == RUN_LOCKING)
        limit = MAX(limit, WAITING_ALLOWANCE);
    else if (run->state != RUN_RUNNING)
        return;
    if (time_spent(run) > limit && !run->task->removed)
        declare_stuck(run);
}

void stuck_check(struct task *task, usec_t gap)
{
    const struct run *oldest = g_queue_peek_head(&task->runs);
    enum overlap_policy overlap = task->conf->overlap;
    if ((overlap == OVERLAP_ALLOW && !task->held_back) ||
        (overlap == OVERLAP_REPLACE && !(oldest && oldest->cancelled)))
        return;
    if (oldest)
        check_run(oldest, gap);

    /* The steps of its flows hold it up too, each judged by its own task. */
    for (const GList *link = task->flows.head; link && task->covered_flows; link = link->next) {
        const struct flow *flow = link->data;
        for (const GList *step = flow->runs.head; step && flow_keeps_turn(flow); step = step->next)
            if (step->data != oldest)
                check_run(step->data, gap);
    }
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
