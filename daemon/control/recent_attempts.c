#include "control/recent_attempts.h"

#include "store/history.h"

enum { ENTRIES_READ = 1000, ATTEMPTS_COUNTED = 100, TREND_LENGTH = 30 };

static int compare_durations(const void *a, const void *b)
{
    return (*(const usec_t *)a > *(const usec_t *)b) - (*(const usec_t *)a < *(const usec_t *)b);
}

/* A cancel says nothing about the task. */
static bool counts(const struct event *event)
{
    return event->kind == EVENT_FINISHED && event->result != RESULT_CANCELLED;
}

json_t *recent_attempts(struct database *database, const char *task)
{
    g_autofree char *error = NULL;
    struct history_query query = { .task = task, .limit = ENTRIES_READ };
    g_autoptr(GPtrArray) events = history_list(database, &query, &error);
    if (!events)
        return NULL;

    g_autoptr(GArray) durations = g_array_new(FALSE, FALSE, sizeof(usec_t));
    json_t *trend = json_array();
    uint64_t attempts = 0, ok = 0;
    for (size_t i = 0, entries = 0; i < events->len && entries < ATTEMPTS_COUNTED; i++) {
        const struct event *event = events->pdata[i];
        if (!counts(event))
            continue;
        attempts += event_count(event);
        if (event->result == RESULT_OK) {
            ok += event_count(event);
            g_array_append_val(durations, event->duration);
        }
        if (entries++ < TREND_LENGTH)
            json_array_insert_new(trend, 0,
                                  json_pack("{ss sI}", "result", run_result_names[event->result],
                                            "duration_usec", (json_int_t)event->duration));
    }

    json_t *recent = json_pack("{sI sI so}", "attempts", (json_int_t)attempts, "ok", (json_int_t)ok,
                               "trend", trend);
    g_array_sort(durations, compare_durations);
    if (durations->len)
        wire_set_number(recent, "usual_usec", g_array_index(durations, usec_t, durations->len / 2));
    return recent;
}
