#include "report/event.h"

#include <string.h>

static size_t string_size(const char *text)
{
    return text ? strlen(text) + 1 : 0;
}

static size_t argv_slots(const char *const *argv)
{
    return argv ? g_strv_length((char **)argv) + 1 : 0;
}

size_t event_size(const struct event *event)
{
    size_t size = sizeof *event + string_size(event->task) + string_size(event->pool) +
                  string_size(event->origin) + string_size(event->text) +
                  string_size(event->reason) + string_size(event->thread) +
                  (event->line ? event->line_length + 1 : 0);
    for (size_t i = argv_slots(event->argv); i-- > 0;)
        size += sizeof(char *) + string_size(event->argv[i]);
    return size;
}

static const char *place_string(char **space, const char *text)
{
    if (!text)
        return NULL;
    char *start = *space;
    *space = stpcpy(start, text) + 1;
    return start;
}

/* One allocation: the event, then the argv array, then the strings. */
struct event *event_copy(const struct event *event)
{
    struct event *copy = g_malloc(event_size(event));
    *copy = *event;

    size_t slots = argv_slots(event->argv);
    const char **argv = (const char **)(copy + 1);
    char *space = (char *)(argv + slots);
    for (size_t i = 0; i < slots; i++)
        argv[i] = place_string(&space, event->argv[i]);
    copy->argv = slots ? argv : NULL;

    copy->task = place_string(&space, event->task);
    copy->pool = place_string(&space, event->pool);
    copy->origin = place_string(&space, event->origin);
    copy->text = place_string(&space, event->text);
    copy->reason = place_string(&space, event->reason);
    copy->thread = place_string(&space, event->thread);
    if (event->line) {
        copy->line = memcpy(space, event->line, event->line_length);
        space[event->line_length] = '\0';
    }
    if (event->last_output)
        g_bytes_ref(event->last_output);
    return copy;
}

void event_free(struct event *event)
{
    if (event && event->last_output)
        g_bytes_unref(event->last_output);
    g_free(event);
}

bool event_is_failure(const struct event *event)
{
    if (event->kind == EVENT_REJECTED)
        return event->dropped;
    return event->kind == EVENT_FINISHED && event->result != RESULT_OK &&
           event->result != RESULT_CANCELLED;
}

bool event_folds_with(const struct event *a, const struct event *b)
{
    if (a->kind != b->kind)
        return false;
    if (a->kind == EVENT_FINISHED && (a->result != b->result || a->exit_status != b->exit_status ||
                                      a->signal != b->signal || a->ends_run != b->ends_run))
        return false;
    if (a->kind == EVENT_REJECTED && (a->policy != b->policy || a->dropped != b->dropped))
        return false;
    if (a->kind == EVENT_OUTPUT && a->stream != b->stream)
        return false;
    return g_strcmp0(a->reason, b->reason) == 0 && g_strcmp0(a->pool, b->pool) == 0;
}
