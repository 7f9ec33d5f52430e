/* An event is queued if its task, the rate of the whole log and the queue's memory all allow it.
 * Otherwise it opens a fold: a copy that counts every later event like it until it is taken.
 * Folds are bounded by the number of tasks, so nothing here grows while the reader is away.
 *
 * The rate is a leaky bucket. Each entry adds one to `level`, which drains at the sustained rate,
 * and each rank is admitted up to a level of its own. Output has a second, deeper bucket, since
 * one run may print a great deal at once; that one drains only while the first is empty. */
#include "report/log_queue.h"

#include <string.h>

#define FOLD_AGE USEC_SEC
#define QUIET_LINES 100 /* a task with fewer lines a second may use the last fifth of the room */
#define LINES_BYTES 32000
#define TAKE_COUNT 128
#define TAKE_BYTES 65536

enum rank { RANK_IMPORTANT, RANK_NOT_RUN, RANK_ROUTINE, RANK_OUTPUT, RANK_COUNT };

static const size_t byte_limits[RANK_COUNT] = {
    [RANK_IMPORTANT] = 8 << 20,
    [RANK_NOT_RUN] = 4 << 20,
    [RANK_ROUTINE] = 4 << 20,
    [RANK_OUTPUT] = 8 << 20,
};

static const struct rate {
    usec_t drain_per_entry;
    int64_t levels[RANK_COUNT];
    int64_t fold_headroom; /* above their rank, so that new events cannot starve old folds */
} rates[] = {
    [LOG_RATE_FULL] = { USEC_SEC / LOG_EVENTS_PER_SECOND, { 20000, 15000, 10000, 300000 }, 2000 },

    /* At most 3,000 + 1,500 + 200 + 4,000 in 30 seconds, where journald allows all of a user's
     * units 10,000 together. */
    [LOG_RATE_USER_UNIT] = { USEC_SEC / 100, { 1500, 1000, 700, 4000 }, 200 },
};

struct entry {
    /* While a fold. Joining one touches only the first three. */
    uint64_t likeness, count;
    struct entry *next_fold;
    struct source *source;
    usec_t opened;

    GList link; /* in `entries` or `folds` */
    struct event *event;
    enum rank rank;

    /* While queued */
    size_t bytes;
    GString *lines; /* more output of the same run and stream: struct line and text, repeated */
};

struct line {
    usec_t time;
    uint64_t receipt;
    uint32_t length, is_partial;
};

/* A task that has had events lately. The daemon's own events share the one named "". */
struct source {
    GList link;
    struct entry *folds;
    usec_t second_began;
    uint8_t seen[EVENT_KIND_COUNT + 1]; /* in this second, by kind; the last counts failures */
    char name[];
};

struct log_queue {
    const struct rate *rate;
    GQueue entries;
    GQueue folds[RANK_COUNT]; /* oldest first */
    size_t bytes[RANK_COUNT];
    GHashTable *sources; /* by name */
    GQueue source_ring;
    int64_t level, output_level;
    usec_t drained_until;
};

static enum rank rank_of(const struct event *event)
{
    if (event->kind == EVENT_OUTPUT)
        return RANK_OUTPUT;
    if (event_is_routine(event))
        return RANK_ROUTINE;
    return event->kind == EVENT_SKIPPED || event->kind == EVENT_MISSED ? RANK_NOT_RUN
                                                                       : RANK_IMPORTANT;
}

static struct entry *entry_new(const struct event *event)
{
    struct event logged = *event;
    logged.last_output = NULL;
    if (event->kind == EVENT_OUTPUT)
        logged.argv = NULL;

    struct entry *entry = g_new(struct entry, 1);
    *entry = (struct entry){
        .link.data = entry,
        .event = event_copy(&logged),
        .rank = rank_of(event),
        .bytes = sizeof *entry + event_size(&logged),
    };
    return entry;
}

static void entry_consume(struct entry *entry, event_sink *sink, void *context)
{
    struct event *event = entry->event;
    sink(context, event);
    for (size_t at = 0; entry->lines && at < entry->lines->len;) {
        struct line line;
        memcpy(&line, entry->lines->str + at, sizeof line);
        event->time = line.time;
        event->receipt.value = line.receipt;
        event->line = entry->lines->str + at + sizeof line;
        event->line_length = line.length;
        event->is_partial = line.is_partial;
        sink(context, event);
        at += sizeof line + line.length;
    }
    if (entry->lines)
        g_string_free(entry->lines, TRUE);
    event_free(event);
    g_free(entry);
}

void log_entries_consume(GQueue *entries, event_sink *sink, void *context)
{
    while (entries->head)
        entry_consume(g_queue_pop_head_link(entries)->data, sink, context);
}

struct log_queue *log_queue_new(enum log_rate rate)
{
    struct log_queue *queue = g_new0(struct log_queue, 1);
    queue->rate = &rates[rate];
    queue->sources = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free);
    return queue;
}

static void discard(G_GNUC_UNUSED void *context, G_GNUC_UNUSED const struct event *event)
{
}

void log_queue_free(struct log_queue *queue)
{
    log_entries_consume(&queue->entries, discard, NULL);
    for (enum rank rank = 0; rank < RANK_COUNT; rank++)
        log_entries_consume(&queue->folds[rank], discard, NULL);
    g_hash_table_unref(queue->sources);
    g_free(queue);
}

/* Looks at two old sources for each new one, which bounds them without a timer. */
static void forget_idle_sources(struct log_queue *queue, usec_t now)
{
    for (int i = 0; i < 2 && queue->source_ring.head; i++) {
        struct source *source = g_queue_pop_head_link(&queue->source_ring)->data;
        if (source->folds || now - source->second_began < USEC_SEC)
            g_queue_push_tail_link(&queue->source_ring, &source->link);
        else
            g_hash_table_remove(queue->sources, source->name);
    }
}

static struct source *source_of(struct log_queue *queue, const struct event *event, usec_t now)
{
    const char *name = event->task ? event->task : "";
    struct source *source = g_hash_table_lookup(queue->sources, name);
    if (source)
        return source;

    forget_idle_sources(queue, now);
    size_t size = strlen(name) + 1;
    source = g_malloc(sizeof *source + size);
    *source = (struct source){ .link.data = source, .second_began = now };
    memcpy(source->name, name, size);
    g_hash_table_insert(queue->sources, source->name, source);
    g_queue_push_tail_link(&queue->source_ring, &source->link);
    return source;
}

static void drain(struct log_queue *queue, usec_t now)
{
    int64_t drained = MAX(0, now - queue->drained_until) / queue->rate->drain_per_entry;
    queue->drained_until += drained * queue->rate->drain_per_entry;
    int64_t spare = MAX(0, drained - queue->level);
    queue->level -= drained - spare;
    queue->output_level = MAX(0, queue->output_level - spare);
}

/* Returns how many like it the task has had in this second, before this one. */
static unsigned note_seen(struct source *source, const struct event *event, usec_t now)
{
    if (now - source->second_began >= USEC_SEC) {
        source->second_began = now;
        memset(source->seen, 0, sizeof source->seen);
    }
    bool is_failed_run = event->kind == EVENT_FINISHED && event_is_failure(event);
    uint8_t *seen = &source->seen[is_failed_run ? EVENT_KIND_COUNT : event->kind];
    return *seen < UINT8_MAX ? (*seen)++ : UINT8_MAX;
}

static bool admit(struct log_queue *queue, struct source *source, const struct event *event,
                  usec_t now)
{
    enum rank rank = rank_of(event);
    unsigned seen = note_seen(source, event, now);
    if (rank != RANK_OUTPUT && event->task && seen >= LOG_EVENTS_PER_TASK)
        return false;

    drain(queue, now);
    int64_t *level = rank == RANK_OUTPUT ? &queue->output_level : &queue->level;
    int fifths = rank == RANK_OUTPUT && seen >= QUIET_LINES ? 4 : 5;
    if (*level >= queue->rate->levels[rank] / 5 * fifths ||
        queue->bytes[rank] >= byte_limits[rank] / 5 * fifths)
        return false;
    ++*level;
    return true;
}

/* A line that follows another of its run costs only its text. */
static bool append_line(struct log_queue *queue, const struct event *event)
{
    struct entry *last = g_queue_peek_tail(&queue->entries);
    if (event->kind != EVENT_OUTPUT || !last || last->rank != RANK_OUTPUT ||
        last->bytes >= LINES_BYTES || last->event->run != event->run ||
        last->event->receipt.word != event->receipt.word || last->event->stream != event->stream ||
        g_strcmp0(last->event->task, event->task) != 0)
        return false;

    struct line line = { event->time, event->receipt.value, event->line_length, event->is_partial };
    if (!last->lines)
        last->lines = g_string_new(NULL);
    g_string_append_len(last->lines, (const char *)&line, sizeof line);
    g_string_append_len(last->lines, event->line, line.length);
    last->bytes += sizeof line + line.length;
    queue->bytes[RANK_OUTPUT] += sizeof line + line.length;
    return true;
}

static void enqueue(struct log_queue *queue, const struct event *event)
{
    if (append_line(queue, event))
        return;
    struct entry *entry = entry_new(event);
    queue->bytes[entry->rank] += entry->bytes;
    g_queue_push_tail_link(&queue->entries, &entry->link);
}

static bool join_fold(struct source *source, const struct event *event)
{
    uint64_t likeness = event_likeness(event);
    for (struct entry *fold = source->folds; fold; fold = fold->next_fold) {
        if (fold->likeness == likeness) {
            fold->count += event_count(event);
            return true;
        }
    }
    return false;
}

static bool open_fold(struct log_queue *queue, struct source *source, const struct event *event,
                      usec_t now)
{
    struct entry *fold = entry_new(event);
    fold->event->receipt = (struct receipt){ 0 }; /* it may overtake lines of its run */
    fold->likeness = event_likeness(event);
    fold->count = event_count(event);
    fold->source = source;
    fold->opened = now;
    fold->next_fold = source->folds;
    source->folds = fold;
    g_queue_push_tail_link(&queue->folds[fold->rank], &fold->link);
    return queue->folds[fold->rank].length == 1;
}

bool log_queue_push(struct log_queue *queue, const struct event *event, usec_t now)
{
    struct source *source = source_of(queue, event, now);

    /* An open fold takes all that is like it, but a line is worth having whenever it fits. */
    bool is_output = event->kind == EVENT_OUTPUT;
    if (!is_output && join_fold(source, event))
        return false;
    if (admit(queue, source, event, now)) {
        enqueue(queue, event);
        return true;
    }
    if (is_output && join_fold(source, event))
        return false;
    return open_fold(queue, source, event, now);
}

static void fold_line(void *context, const struct event *event)
{
    struct log_queue *queue = context;
    struct source *source = source_of(queue, event, queue->drained_until);
    if (!join_fold(source, event))
        open_fold(queue, source, event, queue->drained_until);
}

void log_queue_shed_output(struct log_queue *queue, usec_t now)
{
    drain(queue, now);
    for (GList *link = queue->entries.head, *next; link; link = next) {
        next = link->next;
        struct entry *entry = link->data;
        if (entry->rank == RANK_OUTPUT) {
            g_queue_unlink(&queue->entries, link);
            entry_consume(entry, fold_line, queue);
        }
    }
    queue->bytes[RANK_OUTPUT] = 0;
}

void log_queue_drop_replayable(struct log_queue *queue)
{
    /* An end's receipt covers the lines before it, so those stay. */
    g_autoptr(GHashTable) ended = g_hash_table_new(NULL, NULL);
    for (GList *link = queue->entries.tail, *earlier; link; link = earlier) {
        earlier = link->prev;
        struct entry *entry = link->data;
        void *word = (void *)entry->event->receipt.word;
        if (entry->rank != RANK_OUTPUT) {
            g_hash_table_add(ended, word);
        } else if (word && !g_hash_table_contains(ended, word)) {
            g_queue_unlink(&queue->entries, link);
            queue->bytes[RANK_OUTPUT] -= entry->bytes;
            entry_consume(entry, discard, NULL);
        }
    }
}

size_t log_queue_length(const struct log_queue *queue)
{
    size_t length = queue->entries.length;
    for (enum rank rank = 0; rank < RANK_COUNT; rank++)
        length += queue->folds[rank].length;
    return length;
}

/* When the oldest fold of a rank is old enough, and the rate allows one more entry. */
static usec_t fold_due(const struct log_queue *queue, enum rank rank)
{
    if (!queue->folds[rank].head)
        return USEC_NEVER;
    const struct entry *fold = queue->folds[rank].head->data;
    int64_t allowed = queue->rate->levels[MIN(rank, RANK_ROUTINE)] + queue->rate->fold_headroom;
    return MAX(fold->opened + FOLD_AGE,
               queue->drained_until + (queue->level + 1 - allowed) * queue->rate->drain_per_entry);
}

usec_t log_queue_next_due(const struct log_queue *queue)
{
    usec_t due = queue->entries.head ? 0 : USEC_NEVER;
    for (enum rank rank = 0; rank < RANK_COUNT; rank++)
        due = MIN(due, fold_due(queue, rank));
    return due;
}

static struct entry *take_fold(struct log_queue *queue, enum rank rank)
{
    struct entry *fold = g_queue_pop_head_link(&queue->folds[rank])->data;
    struct entry **place = &fold->source->folds;
    while (*place != fold)
        place = &(*place)->next_fold;
    *place = fold->next_fold;
    fold->event->count = fold->count;
    queue->level++;
    return fold;
}

/* A due fold goes before queued entries that are younger, so a busy queue cannot starve it. */
static struct entry *take_one(struct log_queue *queue, usec_t now, bool flush)
{
    struct entry *head = g_queue_peek_head(&queue->entries);
    for (enum rank rank = 0; rank < RANK_COUNT; rank++) {
        struct entry *fold = g_queue_peek_head(&queue->folds[rank]);
        if (fold && (flush || fold_due(queue, rank) <= now) &&
            (!head || fold->event->time < head->event->time))
            return take_fold(queue, rank);
    }
    if (head) {
        g_queue_pop_head_link(&queue->entries);
        queue->bytes[head->rank] -= head->bytes;
    }
    return head;
}

bool log_queue_take(struct log_queue *queue, usec_t now, bool flush, GQueue *entries)
{
    drain(queue, now);
    for (size_t bytes = 0; entries->length < TAKE_COUNT && bytes < TAKE_BYTES;) {
        struct entry *entry = take_one(queue, now, flush);
        if (!entry)
            return false;
        g_queue_push_tail_link(entries, &entry->link);
        bytes += entry->bytes;
    }
    return true;
}
