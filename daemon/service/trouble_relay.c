#include "service/trouble_relay.h"

#include <pthread.h>

struct trouble_relay {
    struct event_bus *events;
    void (*wake)(void *context);
    void *context;
    pthread_mutex_t lock;
    GQueue waiting; /* struct event; under lock */
};

static void on_event(void *context, const struct event *event)
{
    struct trouble_relay *relay = context;
    if (event->kind != EVENT_TROUBLE && !event_is_recovery(event))
        return;
    pthread_mutex_lock(&relay->lock);
    g_queue_push_tail(&relay->waiting, event_copy(event));
    pthread_mutex_unlock(&relay->lock);
    relay->wake(relay->context);
}

struct trouble_relay *trouble_relay_new(struct event_bus *events, void (*wake)(void *context),
                                        void *context)
{
    struct trouble_relay *relay = g_new(struct trouble_relay, 1);
    *relay = (struct trouble_relay){ events, wake, context, .lock = PTHREAD_MUTEX_INITIALIZER };
    event_bus_add(events, on_event, relay);
    return relay;
}

static struct event *take(struct trouble_relay *relay)
{
    pthread_mutex_lock(&relay->lock);
    struct event *event = g_queue_pop_head(&relay->waiting);
    pthread_mutex_unlock(&relay->lock);
    return event;
}

void trouble_relay_pass_on(struct trouble_relay *relay, struct engine *engine)
{
    for (struct event *event; (event = take(relay)); event_free(event)) {
        g_autofree char *name =
            event->reason ? g_strconcat("@", event->reason, NULL) : g_strdup(ALERT_OF_DAEMON);
        if (event->kind == EVENT_TROUBLE)
            engine_alert(engine, name, ALERT_TROUBLE, event->text);
        else
            engine_end_alert(engine, name, event->text);
    }
}

void trouble_relay_free(struct trouble_relay *relay)
{
    if (!relay)
        return;
    event_bus_remove(relay->events, on_event, relay);
    g_queue_clear_full(&relay->waiting, (GDestroyNotify)event_free);
    g_free(relay);
}
