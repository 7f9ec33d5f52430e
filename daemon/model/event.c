#include "model/event.h"

#include "base/numbers.h"
#include "base/text.h"

#include <pthread.h>
#include <string.h>

static size_t string_size(const char *text)
{
    return text ? strlen(text) + 1 : 0;
}

/* With its NULL. */
#define SLOTS(list) (string_count(list) + ((list) != NULL))

static size_t list_size(const char *const *list)
{
    size_t size = 0;
    for (size_t i = SLOTS(list); i-- > 0;)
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
    for (size_t i = 0, count = SLOTS(list); i < count; i++)
        *(*slots)++ = place_string(space, list[i]);
    return list ? start : NULL;
}

/* One allocation: the event, then the arrays, then the strings. */
struct event *event_copy(const struct event *event)
{
    struct event *copy = g_malloc(event_size(event));
    *copy = *event;

    const char **slots = (const char **)(copy + 1);
    char *space = (char *)(slots + SLOTS(event->argv) + SLOTS(event->after) + SLOTS(event->params));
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

static uint64_t mix_text(uint64_t hash, const char *text)
{
    for (; text && *text; text++)
        hash = hash_mix(hash, (unsigned char)*text);
    return hash_mix(hash, 0);
}

uint64_t event_likeness(const struct event *event)
{
    uint64_t hash = hash_mix(1, event->kind);
    if (event->kind == EVENT_FINISHED)
        hash = hash_mix(
            hash_mix(hash_mix(hash, event->result << 1 | event->ends_run), event->exit_status),
            event->limit << 8 | event->signal);
    else if (event->kind == EVENT_REJECTED)
        hash = hash_mix(hash, event->policy << 1 | event->dropped);
    else if (event->kind == EVENT_OUTPUT)
        hash = hash_mix(hash, event->stream);
    return mix_text(mix_text(hash, event->reason), event->pool);
}

/* The bus */

struct listener {
    event_sink *sink;
    void *context;
};

struct event_bus {
    pthread_mutex_t lock; /* guards listeners, and is held across each call to a sink */
    GArray *listeners;
};

struct event_bus *event_bus_new(void)
{
    struct event_bus *bus = g_new(struct event_bus, 1);
    pthread_mutex_init(&bus->lock, NULL);
    bus->listeners = g_array_new(FALSE, FALSE, sizeof(struct listener));
    return bus;
}

void event_bus_free(struct event_bus *bus)
{
    if (!bus)
        return;
    g_array_unref(bus->listeners);
    pthread_mutex_destroy(&bus->lock);
    g_free(bus);
}

void event_bus_add(struct event_bus *bus, event_sink *sink, void *context)
{
    struct listener listener = { sink, context };
    pthread_mutex_lock(&bus->lock);
    g_array_append_val(bus->listeners, listener);
    pthread_mutex_unlock(&bus->lock);
}

void event_bus_remove(struct event_bus *bus, event_sink *sink, void *context)
{
    pthread_mutex_lock(&bus->lock);
    for (guint i = 0; i < bus->listeners->len; i++) {
        const struct listener *listener = &g_array_index(bus->listeners, struct listener, i);
        if (listener->sink == sink && listener->context == context) {
            g_array_remove_index(bus->listeners, i);
            break;
        }
    }
    pthread_mutex_unlock(&bus->lock);
}

void event_bus_emit(struct event_bus *bus, const struct event *event)
{
    pthread_mutex_lock(&bus->lock);
    for (guint i = 0; i < bus->listeners->len; i++) {
        const struct listener *listener = &g_array_index(bus->listeners, struct listener, i);
        listener->sink(listener->context, event);
    }
    pthread_mutex_unlock(&bus->lock);
}

G_GNUC_PRINTF(4, 0)
static void say(struct event_bus *bus, enum event_kind kind, const char *topic, const char *format,
                va_list arguments)
{
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    event_bus_emit(
        bus,
        &(struct event){ .kind = kind, .time = g_get_real_time(), .reason = topic, .text = text });
}

void event_bus_say(struct event_bus *bus, enum event_kind kind, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    say(bus, kind, NULL, format, arguments);
    va_end(arguments);
}

void event_bus_trouble(struct event_bus *bus, const char *topic, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    say(bus, EVENT_TROUBLE, topic, format, arguments);
    va_end(arguments);
}

void event_bus_recovery(struct event_bus *bus, const char *topic, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    say(bus, EVENT_NOTICE, topic, format, arguments);
    va_end(arguments);
}
