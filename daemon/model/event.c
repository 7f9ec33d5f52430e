#include "model/event.h"

#include <string.h>

static size_t string_size(const char *text)
{
    return text ? strlen(text) + 1 : 0;
}

static size_t list_slots(const char *const *list)
{
    return list ? g_strv_length((char **)list) + 1 : 0;
}

static size_t list_size(const char *const *list)
{
    size_t size = 0;
    for (size_t i = list_slots(list); i-- > 0;)
        size += sizeof(char *) + string_size(list[i]);
    return size;
}

size_t event_size(const struct event *event)
{
    size_t size = sizeof *event + string_size(event->task) + string_size(event->pool) +
                  string_size(event->origin) + string_size(event->text) +
                  string_size(event->reason) + string_size(event->thread) +
                  (event->line ? event->line_length + 1 : 0);
    return size + string_size(event->name) + list_size(event->argv) + list_size(event->after) +
           list_size(event->params);
}

static const char *place_string(char **space, const char *text)
{
    if (!text)
        return NULL;
    char *start = *space;
    *space = stpcpy(start, text) + 1;
    return start;
}

static const char *const *place_list(const char ***slots, char **space, const char *const *list)
{
    const char **start = *slots;
    for (size_t i = 0, count = list_slots(list); i < count; i++)
        *(*slots)++ = place_string(space, list[i]);
    return list ? start : NULL;
}

/* One allocation: the event, then the arrays, then the strings. */
struct event *event_copy(const struct event *event)
{
    struct event *copy = g_malloc(event_size(event));
    *copy = *event;

    const char **slots = (const char **)(copy + 1);
    char *space = (char *)(slots + list_slots(event->argv) + list_slots(event->after) +
                           list_slots(event->params));
    copy->argv = place_list(&slots, &space, event->argv);
    copy->after = place_list(&slots, &space, event->after);
    copy->params = place_list(&slots, &space, event->params);

    copy->name = place_string(&space, event->name);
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

struct event *event_copy_without_output(const struct event *event)
{
    struct event bare = *event;
    bare.last_output = NULL;
    return event_copy(&bare);
}

void event_free(struct event *event)
{
    if (event && event->last_output)
        g_bytes_unref(event->last_output);
    g_free(event);
}

GBytes *output_tail(GBytes *output)
{
    if (!output)
        return NULL;
    size_t length;
    const char *text = g_bytes_get_data(output, &length);
    if (length <= OUTPUT_TAIL_BYTES)
        return g_bytes_ref(output);
    const char *start = text + length - OUTPUT_TAIL_BYTES;
    const char *newline = memchr(start - 1, '\n', OUTPUT_TAIL_BYTES / 2);
    if (newline)
        start = newline + 1;

    /* A copy, so that whoever keeps it does not hold on to megabytes. */
    return g_bytes_new(start, text + length - start);
}

bool event_is_failure(const struct event *event)
{
    if (event->kind == EVENT_REJECTED)
        return event->dropped;
    return event->kind == EVENT_FINISHED && event->result != RESULT_OK &&
           event->result != RESULT_CANCELLED;
}

bool event_fails_flow(const struct event *event)
{
    if (!event->ends_run || (event->flow && event->parent_result != RESULT_OK))
        return false;
    if (event->kind == EVENT_SKIPPED)
        return !event->flow;
    return event->kind != EVENT_FINISHED || event->result != RESULT_OK;
}

bool event_is_routine(const struct event *event)
{
    if (event->kind == EVENT_SKIPPED)
        return g_strcmp0(event->reason, "elsewhere") == 0;
    return event->kind == EVENT_STARTED ||
           (event->kind == EVENT_FINISHED && !event_is_failure(event));
}

static uint64_t mix(uint64_t hash, uint32_t value)
{
    hash = (hash ^ value) * UINT64_C(0x9e3779b97f4a7c15);
    return hash ^ hash >> 32;
}

static uint64_t mix_text(uint64_t hash, const char *text)
{
    for (; text && *text; text++)
        hash = mix(hash, (unsigned char)*text);
    return mix(hash, 0);
}

uint64_t event_likeness(const struct event *event)
{
    uint64_t hash = mix(1, event->kind);
    if (event->kind == EVENT_FINISHED)
        hash = mix(mix(mix(hash, event->result << 1 | event->ends_run), event->exit_status),
                   event->limit << 8 | event->signal);
    else if (event->kind == EVENT_REJECTED)
        hash = mix(hash, event->policy << 1 | event->dropped);
    else if (event->kind == EVENT_OUTPUT)
        hash = mix(hash, event->stream);
    return mix_text(mix_text(hash, event->reason), event->pool);
}
