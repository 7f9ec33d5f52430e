#include "control/watch.h"

#include "base/thread.h"
#include "control/backlog.h"
#include "report/format.h"

#include <stdatomic.h>

/* How long a run waits for a tapping client that reads nothing. */
#define TAP_PATIENCE (2 * USEC_SEC)

enum {
    TAP_BACKLOG_BYTES = 1 << 20,
    SEND_BYTES = 128 << 10, /* turned into rows at one go */
};

struct watch {
    struct watches *watches;
    struct call *call;
    uint64_t id;
    char *task;
    enum watch_output output;
    bool saw_running;

    /* Guarded by the lock. */
    GList link; /* among the watches of its id or task */
    struct backlog backlog;
    struct watch_tally tally;
    usec_t last_read; /* monotonic; or when it last had nothing to read */
    bool is_parked;
    uint64_t wake_at_ended;
};

struct watches {
    atomic_size_t count;
    pthread_mutex_t lock;
    pthread_cond_t drained;      /* a watch has been read from, or freed */
    GHashTable *by_id, *by_task; /* to a GQueue of watches */
};

struct watches *watches_new(void)
{
    struct watches *watches = g_new0(struct watches, 1);
    pthread_mutex_init(&watches->lock, NULL);
    pthread_cond_init(&watches->drained, NULL);
    watches->by_id = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, g_free);
    watches->by_task = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    return watches;
}

void watches_free(struct watches *watches)
{
    g_hash_table_unref(watches->by_id);
    g_hash_table_unref(watches->by_task);
    pthread_cond_destroy(&watches->drained);
    pthread_mutex_destroy(&watches->lock);
    g_free(watches);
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
}

/* Of a batch's runs only the failures are told, so that one that succeeds costs next to nothing. */
static bool is_worth_telling(const struct watch *watch, const struct event *event)
{
    if (event->kind == EVENT_OUTPUT)
        return watch->output == WATCH_LOGGED_OUTPUT;
    if (watch->id && event->run != watch->id)
        return event_is_failure(event);
    return true;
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

static void hear(struct watch *watch, const struct event *event)
{
    if (event->ends_run)
        count_end(watch, event);
    if (is_worth_telling(watch, event))
        backlog_add(&watch->backlog, event);
    wake_if_due(watch);
}

static void tell(GHashTable *table, const void *key, const struct event *event)
{
    const GQueue *listeners = g_hash_table_size(table) ? g_hash_table_lookup(table, key) : NULL;
    for (GList *link = listeners ? listeners->head : NULL; link; link = link->next)
        hear(link->data, event);
}

/* A watch is added before its holder next takes the engine's lock, so an event that this load lets
 * pass is one whose effect the holder then finds in the engine. */
void watches_sink(void *context, const struct event *event)
{
    struct watches *watches = context;
    if (atomic_load(&watches->count) == 0)
        return;

    pthread_mutex_lock(&watches->lock);
    tell(watches->by_id, &event->run, event);
    if (event->batch)
        tell(watches->by_id, &event->batch, event);
    if (event->task)
        tell(watches->by_task, event->task, event);
    pthread_mutex_unlock(&watches->lock);
}

static struct watch *find_tapping(struct watches *watches, uint64_t run)
{
    const GQueue *listeners = g_hash_table_lookup(watches->by_id, &run);
    for (GList *link = listeners ? listeners->head : NULL; link; link = link->next)
        if (((struct watch *)link->data)->output == WATCH_TAPPED_OUTPUT)
            return link->data;
    return NULL;
}

/* Returns false if there is no need to wait, or no use in it. */
static bool await_reader(struct watch *watch)
{
    usec_t until = watch->last_read + TAP_PATIENCE;
    if (watch->backlog.bytes < TAP_BACKLOG_BYTES || g_get_monotonic_time() >= until)
        return false;
    cond_wait_until(&watch->watches->drained, &watch->watches->lock, until);
    return true;
}

void watches_tap(void *context, uint64_t run, enum output_stream stream, const char *data,
                 size_t length)
{
    struct watches *watches = context;
    if (atomic_load(&watches->count) == 0)
        return;

    pthread_mutex_lock(&watches->lock);
    struct watch *watch;
    while ((watch = find_tapping(watches, run)) && await_reader(watch))
        continue;
    if (watch) {
        if (watch->backlog.bytes == 0)
            watch->last_read = g_get_monotonic_time();
        struct event piece = { .kind = EVENT_OUTPUT,
                               .run = run,
                               .stream = stream,
                               .line = data,
                               .line_length = length,
                               .is_partial = true };
        backlog_add(&watch->backlog, &piece);
        wake(watch);
    }
    pthread_mutex_unlock(&watches->lock);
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
                             .link.data = watch };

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

void watch_free(struct watch *watch)
{
    pthread_mutex_lock(&watch->watches->lock);
    GQueue *listeners = g_hash_table_lookup(table_of(watch), key_of(watch));
    g_queue_unlink(listeners, &watch->link);
    if (g_queue_is_empty(listeners))
        g_hash_table_remove(table_of(watch), key_of(watch));
    atomic_fetch_sub(&watch->watches->count, 1);
    pthread_cond_broadcast(&watch->watches->drained);
    pthread_mutex_unlock(&watch->watches->lock);

    backlog_clear(&watch->backlog);
    event_free((struct event *)watch->tally.last);
    g_free(watch->task);
    g_free(watch);
}

void watch_catch_up(void *context, uint64_t run, const char *text, size_t length)
{
    struct watch *watch = context;
    watch->saw_running = true;
    pthread_mutex_lock(&watch->watches->lock);
    backlog_replace_run(&watch->backlog, run, text, length);
    pthread_mutex_unlock(&watch->watches->lock);
}

bool watch_saw_running(const struct watch *watch)
{
    return watch->saw_running;
}

void watch_replay(struct watch *watch, const struct event *past)
{
    pthread_mutex_lock(&watch->watches->lock);
    backlog_forget_until(&watch->backlog, past);
    pthread_mutex_unlock(&watch->watches->lock);

    size_t length = 0;
    const char *text = past->last_output ? g_bytes_get_data(past->last_output, &length) : NULL;
    if (length > 0)
        call_row(watch->call, output_row(past->run, NULL, text, length));
    call_row(watch->call, event_json(past));
}

static bool send_notes(struct watch *watch, size_t bytes, struct watch_tally *tally)
{
    pthread_mutex_lock(&watch->watches->lock);
    struct backlog taken = backlog_take(&watch->backlog, bytes);
    bool is_all = watch->backlog.notes.length == 0;
    *tally = watch->tally;
    watch->last_read = g_get_monotonic_time();
    pthread_cond_broadcast(&watch->watches->drained);
    pthread_mutex_unlock(&watch->watches->lock);

    backlog_send(&taken, watch->call);
    return is_all;
}

bool watch_send(struct watch *watch, struct watch_tally *tally)
{
    return send_notes(watch, SEND_BYTES, tally);
}

void watch_send_all(struct watch *watch)
{
    struct watch_tally tally;
    send_notes(watch, SIZE_MAX, &tally);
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
