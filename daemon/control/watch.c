#include "control/watch.h"

#include "control/news.h"

#include <stdatomic.h>

enum { TAKE_BYTES = 32 << 10 };

struct watch {
    struct watches *watches;
    struct call *call;
    uint64_t id;
    char *task;
    enum watch_output output;
    struct news news;

    /* Guarded by the lock. */
    GList link; /* among the watches of its id or task; its data is set while it listens */
    struct backlog backlog;
    struct watch_tally tally;
    bool is_parked;
    uint64_t wake_at_ended;
};

struct watches {
    atomic_size_t count;
    pthread_mutex_t lock;
    size_t backlog_bytes;
    GHashTable *by_id, *by_task; /* to a GQueue of watches */
};

struct watches *watches_new(void)
{
    struct watches *watches = g_new0(struct watches, 1);
    pthread_mutex_init(&watches->lock, NULL);
    watches->by_id = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, g_free);
    watches->by_task = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    return watches;
}

void watches_free(struct watches *watches)
{
    g_hash_table_unref(watches->by_id);
    g_hash_table_unref(watches->by_task);
    pthread_mutex_destroy(&watches->lock);
    g_free(watches);
}

static bool is_later_step(const struct watch *watch, const struct event *event)
{
    return watch->id && event->flow == watch->id;
}

static void count_end(struct watch *watch, const struct event *event)
{
    struct watch_tally *tally = &watch->tally;
    uint64_t count = event_count(event);
    tally->ended += count;
    if (event->kind == EVENT_FINISHED)
        tally->totals.finished[event->result] += count;
    else if (event->kind == EVENT_REJECTED)
        tally->totals.dropped += count;
    else
        tally->totals.skipped += count;
    if (watch->id && event->run == watch->id && !tally->last)
        tally->last = event_copy_without_output(event);
    if (is_later_step(watch, event) && event_fails_flow(event) && !tally->failed_step)
        tally->failed_step = event_copy_without_output(event);
}

/* Of a batch's runs only the failures are told, and the ends of those whose output is, so that one
 * that succeeds costs next to nothing. */
static bool is_worth_telling(const struct watch *watch, const struct event *event)
{
    if (!own_tasks_cover_event(watch->call->own, event))
        return false;
    if (is_later_step(watch, event))
        return event_is_failure(event);
    if (watch->id && event->run != watch->id)
        return event_is_failure(event) || (watch->output && event->last_output);
    return true;
}

static struct output *output_before(const struct watch *watch, const struct event *event)
{
    return watch->output && event->kind == EVENT_FINISHED && !is_later_step(watch, event)
               ? output_get(watch->call->daemon->outputs, event->run, event->attempt)
               : NULL;
}

static void wake(struct watch *watch)
{
    if (watch->is_parked)
        call_wake(watch->call);
    watch->is_parked = false;
}

static void wake_if_due(struct watch *watch)
{
    if (watch->backlog.notes.length > 0 || watch->tally.ended >= watch->wake_at_ended)
        wake(watch);
}

static void hear_event(struct watch *watch, const void *subject)
{
    const struct event *event = subject;
    if (event->ends_run)
        count_end(watch, event);
    if (is_worth_telling(watch, event))
        backlog_add_event(&watch->backlog, event,
                          event->last_output ? output_before(watch, event) : NULL);
    wake_if_due(watch);
}

static void hear_output(struct watch *watch, const void *subject)
{
    const struct output_news *news = subject;
    if (watch->output && own_tasks_cover(watch->call->own, news->task, news->output->key.run, 0))
        backlog_add_news(&watch->backlog, news);
    wake_if_due(watch);
}

typedef void hearing(struct watch *watch, const void *subject);

static void tell_some(GHashTable *table, const void *key, hearing *hear, const void *subject)
{
    const GQueue *listeners = g_hash_table_size(table) ? g_hash_table_lookup(table, key) : NULL;
    for (GList *link = listeners ? listeners->head : NULL; link; link = link->next)
        hear(link->data, subject);
}

/* A watch is added before its holder next asks the engine or the outputs, so whatever this load
 * lets pass is something whose effect the holder then finds there. */
static void tell(struct watches *watches, uint64_t run, uint64_t batch_or_flow, const char *task,
                 hearing *hear, const void *subject)
{
    if (atomic_load(&watches->count) == 0)
        return;

    pthread_mutex_lock(&watches->lock);
    tell_some(watches->by_id, &run, hear, subject);
    if (batch_or_flow)
        tell_some(watches->by_id, &batch_or_flow, hear, subject);
    if (task)
        tell_some(watches->by_task, task, hear, subject);
    pthread_mutex_unlock(&watches->lock);
}

void watches_sink(void *context, const struct event *event)
{
    if (event->kind != EVENT_OUTPUT)
        tell(context, event->run, event->flow ? event->flow : event->batch, event->task, hear_event,
             event);
}

void watches_hear_output(void *context, const struct output_news *news)
{
    tell(context, news->output->key.run, news->batch, news->task, hear_output, news);
}

static GHashTable *table_of(const struct watch *watch)
{
    return watch->id ? watch->watches->by_id : watch->watches->by_task;
}

static const void *key_of(const struct watch *watch)
{
    return watch->id ? (const void *)&watch->id : watch->task;
}

struct watch *watch_new(struct call *call, uint64_t id, const char *task, enum watch_output output)
{
    struct watch *watch = g_new(struct watch, 1);
    *watch = (struct watch){ .watches = call->board->watches,
                             .call = call,
                             .id = id,
                             .task = g_strdup(task),
                             .output = output,
                             .backlog.total_bytes = &call->board->watches->backlog_bytes,
                             .backlog.is_small = call->load,
                             .link.data = watch };
    news_init(&watch->news, call->request);
    watch->news.is_pacing =
        output == WATCH_PACED_OUTPUT && outputs_begin_pacing(call->daemon->outputs, id);

    pthread_mutex_lock(&watch->watches->lock);
    GQueue *listeners = g_hash_table_lookup(table_of(watch), key_of(watch));
    if (!listeners) {
        listeners = g_new0(GQueue, 1);
        void *key = id ? g_memdup2(&id, sizeof id) : g_strdup(task);
        g_hash_table_insert(table_of(watch), key, listeners);
    }
    g_queue_push_tail_link(listeners, &watch->link);
    atomic_fetch_add(&watch->watches->count, 1);
    pthread_mutex_unlock(&watch->watches->lock);
    return watch;
}

void watch_stop_listening(struct watch *watch)
{
    pthread_mutex_lock(&watch->watches->lock);
    if (g_steal_pointer(&watch->link.data)) {
        GQueue *listeners = g_hash_table_lookup(table_of(watch), key_of(watch));
        g_queue_unlink(listeners, &watch->link);
        if (g_queue_is_empty(listeners))
            g_hash_table_remove(table_of(watch), key_of(watch));
        atomic_fetch_sub(&watch->watches->count, 1);
    }
    pthread_mutex_unlock(&watch->watches->lock);
}

static void take_notes(struct watch *watch, size_t bytes)
{
    pthread_mutex_lock(&watch->watches->lock);
    backlog_take(&watch->backlog, bytes, &watch->news.notes);
    pthread_mutex_unlock(&watch->watches->lock);
}

void watch_free(struct watch *watch)
{
    watch_stop_listening(watch);
    take_notes(watch, SIZE_MAX);
    if (watch->news.is_pacing)
        outputs_end_pacing(watch->call->daemon->outputs, watch->id,
                           watch->call->board->is_restarting);
    news_clear(&watch->news);
    event_free((struct event *)watch->tally.last);
    event_free((struct event *)watch->tally.failed_step);
    g_free(watch->task);
    g_free(watch);
}

void watch_add_past(struct watch *watch, const struct event *past)
{
    news_add_past(&watch->news, watch->call, output_before(watch, past), past);
}

void watch_add_running(struct watch *watch, struct output *output)
{
    news_add_past(&watch->news, watch->call, output_ref(output), NULL);
}

bool watch_look(struct watch *watch, struct watch_tally *tally)
{
    pthread_mutex_lock(&watch->watches->lock);
    *tally = watch->tally;
    bool has_notes = watch->backlog.notes.head || watch->news.notes.head;
    pthread_mutex_unlock(&watch->watches->lock);
    return has_notes;
}

bool watch_send(struct watch *watch)
{
    struct call *call = watch->call;
    if (!watch->news.notes.head)
        take_notes(watch, TAKE_BYTES);
    if (watch->task &&
        !own_task_is_still_own(call->own, call->daemon->engine, &call->peer, watch->task))
        return false;
    news_send(&watch->news, call);
    return true;
}

void watch_park(struct watch *watch, uint64_t ended, call_step *step)
{
    call_park(watch->call, step);
    pthread_mutex_lock(&watch->watches->lock);
    watch->is_parked = true;
    watch->wake_at_ended = ended;
    wake_if_due(watch);
    pthread_mutex_unlock(&watch->watches->lock);
}

void watch_rouse(struct watch *watch)
{
    pthread_mutex_lock(&watch->watches->lock);
    wake(watch);
    pthread_mutex_unlock(&watch->watches->lock);
}
