#include "control/subscription.h"

#include "control/news.h"

#include <stdatomic.h>

enum { TAKE_BYTES = 32 << 10 };

struct subscription {
    struct subscriptions *subscriptions;
    struct call *call;
    uint64_t id;
    char *task;
    enum subscription_output output;
    struct news news;

    /* Guarded by the lock. */
    GList link; /* among the subscriptions of its id or task; its data is set while it listens */
    struct backlog backlog;
    struct subscription_tally tally;
    bool is_parked;
    uint64_t wake_at_ended;
};

struct subscriptions {
    atomic_size_t count;
    pthread_mutex_t lock;
    size_t backlog_bytes;
    GHashTable *by_id, *by_task; /* to a GQueue of subscriptions */
};

struct subscriptions *subscriptions_new(void)
{
    struct subscriptions *subscriptions = g_new0(struct subscriptions, 1);
    pthread_mutex_init(&subscriptions->lock, NULL);
    subscriptions->by_id = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, g_free);
    subscriptions->by_task = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    return subscriptions;
}

void subscriptions_free(struct subscriptions *subscriptions)
{
    g_hash_table_unref(subscriptions->by_id);
    g_hash_table_unref(subscriptions->by_task);
    pthread_mutex_destroy(&subscriptions->lock);
    g_free(subscriptions);
}

static bool is_later_step(const struct subscription *subscription, const struct event *event)
{
    return subscription->id && event->flow == subscription->id;
}

static void count_end(struct subscription *subscription, const struct event *event)
{
    struct subscription_tally *tally = &subscription->tally;
    uint64_t count = event_count(event);
    tally->ended += count;
    if (event->kind == EVENT_FINISHED)
        tally->totals.finished[event->result] += count;
    else if (event->kind == EVENT_REJECTED)
        tally->totals.dropped += count;
    else
        tally->totals.skipped += count;
    if (subscription->id && event->run == subscription->id && !tally->last)
        tally->last = event_copy_without_output(event);
    if (is_later_step(subscription, event) && event_fails_flow(event) && !tally->failed_step)
        tally->failed_step = event_copy_without_output(event);
}

/* Of a batch's runs only the failures are told, and the ends of those whose output is, so that one
 * that succeeds costs next to nothing. */
static bool is_worth_telling(const struct subscription *subscription, const struct event *event)
{
    if (!own_tasks_cover_event(subscription->call->own, event))
        return false;
    if (is_later_step(subscription, event))
        return event_is_failure(event);
    if (subscription->id && event->run != subscription->id)
        return event_is_failure(event) || (subscription->output && event->last_output);
    return true;
}

static struct output *output_before(const struct subscription *subscription,
                                    const struct event *event)
{
    return subscription->output && event->kind == EVENT_FINISHED &&
                   !is_later_step(subscription, event)
               ? output_get(subscription->call->daemon->outputs, event->run, event->attempt)
               : NULL;
}

static void wake(struct subscription *subscription)
{
    if (subscription->is_parked)
        call_wake(subscription->call);
    subscription->is_parked = false;
}

static void wake_if_due(struct subscription *subscription)
{
    if (subscription->backlog.notes.length > 0 ||
        subscription->tally.ended >= subscription->wake_at_ended)
        wake(subscription);
}

static void hear_event(struct subscription *subscription, const void *subject)
{
    const struct event *event = subject;
    if (event->ends_run)
        count_end(subscription, event);
    if (is_worth_telling(subscription, event))
        backlog_add_event(&subscription->backlog, event,
                          event->last_output ? output_before(subscription, event) : NULL);
    wake_if_due(subscription);
}

static void hear_output(struct subscription *subscription, const void *subject)
{
    const struct output_news *news = subject;
    if (subscription->output &&
        own_tasks_cover(subscription->call->own, news->task, news->output->key.run, 0))
        backlog_add_news(&subscription->backlog, news);
    wake_if_due(subscription);
}

typedef void hearing(struct subscription *subscription, const void *subject);

static void tell_some(GHashTable *table, const void *key, hearing *hear, const void *subject)
{
    const GQueue *listeners = g_hash_table_size(table) ? g_hash_table_lookup(table, key) : NULL;
    for (GList *link = listeners ? listeners->head : NULL; link; link = link->next)
        hear(link->data, subject);
}

/* A subscription is added before its holder next asks the engine or the outputs, so whatever this
 * load lets pass is something whose effect the holder then finds there. */
static void tell(struct subscriptions *subscriptions, uint64_t run, uint64_t batch_or_flow,
                 const char *task, hearing *hear, const void *subject)
{
    if (atomic_load(&subscriptions->count) == 0)
        return;

    pthread_mutex_lock(&subscriptions->lock);
    tell_some(subscriptions->by_id, &run, hear, subject);
    if (batch_or_flow)
        tell_some(subscriptions->by_id, &batch_or_flow, hear, subject);
    if (task)
        tell_some(subscriptions->by_task, task, hear, subject);
    pthread_mutex_unlock(&subscriptions->lock);
}

void subscriptions_sink(void *context, const struct event *event)
{
    if (event->kind != EVENT_OUTPUT)
        tell(context, event->run, event->flow ? event->flow : event->batch, event->task, hear_event,
             event);
}

void subscriptions_hear_output(void *context, const struct output_news *news)
{
    tell(context, news->output->key.run, news->batch, news->task, hear_output, news);
}

static GHashTable *table_of(const struct subscription *subscription)
{
    return subscription->id ? subscription->subscriptions->by_id
                            : subscription->subscriptions->by_task;
}

static const void *key_of(const struct subscription *subscription)
{
    return subscription->id ? (const void *)&subscription->id : subscription->task;
}

struct subscription *subscription_new(struct call *call, uint64_t id, const char *task,
                                      enum subscription_output output)
{
    struct subscription *subscription = g_new(struct subscription, 1);
    *subscription =
        (struct subscription){ .subscriptions = call->calls->subscriptions,
                               .call = call,
                               .id = id,
                               .task = g_strdup(task),
                               .output = output,
                               .backlog.total_bytes = &call->calls->subscriptions->backlog_bytes,
                               .backlog.is_small = call->load,
                               .link.data = subscription };
    news_init(&subscription->news, call->request);
    subscription->news.is_pacing =
        output == OUTPUT_PACED && outputs_begin_pacing(call->daemon->outputs, id);

    pthread_mutex_lock(&subscription->subscriptions->lock);
    GQueue *listeners = g_hash_table_lookup(table_of(subscription), key_of(subscription));
    if (!listeners) {
        listeners = g_new0(GQueue, 1);
        void *key = id ? g_memdup2(&id, sizeof id) : g_strdup(task);
        g_hash_table_insert(table_of(subscription), key, listeners);
    }
    g_queue_push_tail_link(listeners, &subscription->link);
    atomic_fetch_add(&subscription->subscriptions->count, 1);
    pthread_mutex_unlock(&subscription->subscriptions->lock);
    return subscription;
}

void subscription_stop_listening(struct subscription *subscription)
{
    pthread_mutex_lock(&subscription->subscriptions->lock);
    if (g_steal_pointer(&subscription->link.data)) {
        GQueue *listeners = g_hash_table_lookup(table_of(subscription), key_of(subscription));
        g_queue_unlink(listeners, &subscription->link);
        if (g_queue_is_empty(listeners))
            g_hash_table_remove(table_of(subscription), key_of(subscription));
        atomic_fetch_sub(&subscription->subscriptions->count, 1);
    }
    pthread_mutex_unlock(&subscription->subscriptions->lock);
}

static void take_notes(struct subscription *subscription, size_t bytes)
{
    pthread_mutex_lock(&subscription->subscriptions->lock);
    backlog_take(&subscription->backlog, bytes, &subscription->news.notes);
    pthread_mutex_unlock(&subscription->subscriptions->lock);
}

void subscription_free(struct subscription *subscription)
{
    subscription_stop_listening(subscription);
    take_notes(subscription, SIZE_MAX);
    if (subscription->news.is_pacing)
        outputs_end_pacing(subscription->call->daemon->outputs, subscription->id,
                           subscription->call->calls->is_restarting);
    news_clear(&subscription->news);
    event_free((struct event *)subscription->tally.last);
    event_free((struct event *)subscription->tally.failed_step);
    g_free(subscription->task);
    g_free(subscription);
}

void subscription_add_past(struct subscription *subscription, const struct event *past)
{
    news_add_past(&subscription->news, subscription->call, output_before(subscription, past), past);
}

void subscription_add_running(struct subscription *subscription, struct output *output)
{
    news_add_past(&subscription->news, subscription->call, output_ref(output), NULL);
}

bool subscription_look(struct subscription *subscription, struct subscription_tally *tally)
{
    pthread_mutex_lock(&subscription->subscriptions->lock);
    *tally = subscription->tally;
    bool has_notes = subscription->backlog.notes.head || subscription->news.notes.head;
    pthread_mutex_unlock(&subscription->subscriptions->lock);
    return has_notes;
}

bool subscription_send(struct subscription *subscription)
{
    struct call *call = subscription->call;
    if (!subscription->news.notes.head)
        take_notes(subscription, TAKE_BYTES);
    if (subscription->task &&
        !own_task_is_still_own(call->own, call->daemon->engine, &call->peer, subscription->task))
        return false;
    news_send(&subscription->news, call);
    return true;
}

void subscription_park(struct subscription *subscription, uint64_t ended, call_step *step)
{
    call_park(subscription->call, step);
    pthread_mutex_lock(&subscription->subscriptions->lock);
    subscription->is_parked = true;
    subscription->wake_at_ended = ended;
    wake_if_due(subscription);
    pthread_mutex_unlock(&subscription->subscriptions->lock);
}

void subscription_wake(struct subscription *subscription)
{
    pthread_mutex_lock(&subscription->subscriptions->lock);
    wake(subscription);
    pthread_mutex_unlock(&subscription->subscriptions->lock);
}
