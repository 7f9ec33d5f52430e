#include "control/reruns.h"

#include "base/numbers.h"
#include "control/rows.h"
#include "model/event.h"

#include <stdlib.h>
#include <string.h>

enum { BACKFILL_MAX = 10000 };

static bool read_span(const json_t *request, const struct zone *zone, usec_t *from, usec_t *to,
                      char **error)
{
    const char *start = wire_text(request, "from"), *end = wire_text(request, "to");
    *to = USEC_NEVER;
    if (!start)
        *error = g_strdup("backfill needs \"from\"");
    return start && zone_parse_time(zone, start, from, error) &&
           (!end || zone_parse_end_time(zone, end, to, error));
}

char *backfill_times(const json_t *request, struct task_view task, GArray *times)
{
    const struct schedule *schedule = &task.conf->schedule;
    usec_t time, to;
    char *error = NULL;
    if (!schedule_follows_wall_clock(schedule) && schedule->kind != SCHEDULE_FIXED_RATE)
        return g_strdup_printf("%s has no due times to fill in; it needs cron, at or fixed_rate",
                               task.conf->name);
    if (!read_span(request, schedule->zone, &time, &to, &error))
        return error;

    if (schedule->kind == SCHEDULE_FIXED_RATE) {
        usec_t phase = task.next_due ? task.next_due : time;
        task.next_due = phase - ((phase - time) / schedule->period + 1) * schedule->period;
    }
    to = MIN(usec_add(to, schedule->jitter), g_get_real_time());
    time += schedule->jitter - 1;
    while (times->len <= BACKFILL_MAX && (time = task_due_after(&task, time)) <= to)
        g_array_append_val(times, time);
    if (times->len > BACKFILL_MAX)
        return g_strdup_printf("that span has more than the limit of %d due times", BACKFILL_MAX);
    return times->len ? NULL : g_strdup_printf("%s was not due in that span", task.conf->name);
}

static bool has_succeeded(const struct event *event)
{
    return event->kind == EVENT_FINISHED && event->result == RESULT_OK;
}

/* Naming a later step leaves the flow's other failures as they are. What followed a failure goes
 * again only by name: it follows again by itself if the retry fails. */
static bool goes_again(const struct event *event, uint64_t id)
{
    if (has_succeeded(event) || event->run == id)
        return !has_succeeded(event);
    if (event->kind == EVENT_SKIPPED && event->after)
        return event->flow == id || event->blocked_by;
    return event->flow == id && event->parent_result == RESULT_OK;
}

static int compare_with_event(const void *id, const void *event)
{
    return compare_ids(id, &(*(struct event *const *)event)->run);
}

static const struct event *event_of(const GPtrArray *events, uint64_t id)
{
    struct event **found =
        bsearch(&id, events->pdata, events->len, sizeof(void *), compare_with_event);
    return found ? *found : NULL;
}

static struct saved_run run_from(const struct event *event, const struct event *parent)
{
    bool has_input = parent && event->parent_result != RESULT_OK && parent->last_output;
    return (struct saved_run){
        .task = g_strdup(event->task),
        .state = SAVED_ENDED,
        .has_succeeded = has_succeeded(event),
        .fails_flow = event_fails_flow(event),
        .printed = event->printed,
        .spec = { .id = event->run,
                  .cause = event->flow ? CAUSE_CHAIN : CAUSE_RERUN,
                  .scheduled = event->scheduled,
                  .attempt = event->attempt,
                  .flow = event->flow,
                  .after = g_strdupv((char **)event->after),
                  .params = g_strdupv((char **)event->params),
                  .parent_task = parent ? g_strdup(parent->task) : NULL,
                  .parent_run = event->parent_run,
                  .parent_result = event->parent_result,
                  .input = has_input ? g_bytes_ref(parent->last_output) : NULL },
    };
}

GArray *flow_runs_to_retry(const GPtrArray *events, uint64_t id, const char *origin)
{
    g_autoptr(GArray) runs = g_array_new(FALSE, FALSE, sizeof(struct saved_run));
    g_array_set_clear_func(runs, saved_run_clear);
    bool has_work = false;
    for (unsigned i = 0; i < events->len; i++) {
        const struct event *event = events->pdata[i];
        struct saved_run run = run_from(event, event_of(events, event->parent_run));
        if (goes_again(event, id)) {
            run.state = SAVED_OWED;
            run.spec.origin = g_strdup(origin);
            run.spec.attempt += event->kind == EVENT_FINISHED;
            run.spec.first_attempt = run.spec.attempt;
            has_work |= event->run == id || event->flow == id;
        }
        g_array_append_val(runs, run);
    }
    return has_work ? g_steal_pointer(&runs) : NULL;
}
