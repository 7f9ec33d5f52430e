#include "model/event.h"

#include <pthread.h>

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
