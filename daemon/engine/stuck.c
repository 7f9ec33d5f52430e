#include "engine/stuck.h"

#include "engine/alerts.h"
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

void stuck_check(struct task *task, usec_t gap)
{
    const struct run *run = run_in_the_way(task);
    if (!run)
        return;
    usec_t usual = task->record.usual_duration;
    usec_t limit = TIMES_USUAL * (usual ? usual : MIN(gap, FIRST_RUN_ALLOWANCE / TIMES_USUAL));
    usec_t spent = task->engine->now - (run->attempt ? run->attempt->job.start.time : run->due);
    if (spent <= MAX(limit, NEVER_STUCK_UNDER))
        return;

    g_autofree char *spent_text = duration_format_rough(spent);
    g_autofree char *usual_text = usual ? duration_format_rough(usual) : NULL;
    char *text = g_strdup_printf(
        "%s is stuck: run %" PRIu64 " has %s for %s, and holds up its schedule%s%s", task->name,
        run->spec.id, run->attempt ? "run" : "waited for room in its pool", spent_text,
        usual ? "; it usually takes " : "", usual ? usual_text : "");
    alert_raise(task->engine, task->name, task->conf, ALERT_STUCK, text,
                &(struct event){ .run = run->spec.id });
}
