#include "output/outputs.h"

#include "base/thread.h"
#include "output/file.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    RECENT_BYTES = 2 * OUTPUT_TAIL_BYTES,
    UNSTORED_BYTES = 2 << 20,
    UNSTORED_TOTAL_BYTES = 32 << 20,
    RECENT_COST = 160,           /* of a chunk, beside its data */
    UNSTORED_WINDOW = 128 << 10, /* less than is held, even in chunks of a short line each */
};

struct recent {
    uint64_t end; /* the key */
    struct output_chunk chunk;
    GBytes *bytes;
};

struct entry {
    struct output output;
    struct outputs *owner;
    unsigned references;
    bool is_unwanted;

    struct output_source source; /* its task is NULL while there is no feed */
    bool has_ended, has_unstored;
    uint64_t printed, hold;
    usec_t held_at;
    GTree *recent;
    size_t recent_bytes;
};

struct pace {
    uint64_t run;
    struct entry *running; /* may be NULL */
    unsigned attempt;
    uint64_t position;
};

struct outputs {
    char *folder;
    struct event_bus *events;

    pthread_mutex_t listener_lock; /* held across each call to these, and taken before the other */
    output_listener *listener;
    output_visitor *visit_grown;
    void *context, *grown_context;

    pthread_mutex_t lock; /* guards the rest, and the entries */
    pthread_cond_t hold_moved;
    GHashTable *entries;
    GHashTable *paces; /* by run */
    size_t recent_bytes;
};

struct outputs *outputs_new(const char *state_dir, struct event_bus *events)
{
    /* A supervisor has another working directory. */
    g_autofree char *absolute = g_canonicalize_filename(state_dir, NULL);
    struct outputs *outputs = g_new(struct outputs, 1);
    *outputs = (struct outputs){
        .folder = g_build_filename(absolute, "output", NULL),
        .events = events,
        .listener_lock = PTHREAD_MUTEX_INITIALIZER,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .hold_moved = PTHREAD_COND_INITIALIZER,
        .entries = attempt_table_new(NULL),
        .paces = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, g_free),
    };
    return outputs;
}

void outputs_free(struct outputs *outputs)
{
    if (!outputs)
        return;
    g_hash_table_unref(outputs->entries);
    g_hash_table_unref(outputs->paces);
    g_free(outputs->folder);
    g_free(outputs);
}

struct event_bus *outputs_events(struct outputs *outputs)
{
    return outputs->events;
}

static struct entry *lock_entry(struct output *output)
{
    struct entry *entry = (struct entry *)output;
    pthread_mutex_lock(&entry->owner->lock);
    return entry;
}

static void unlock_entry(struct entry *entry)
{
    pthread_mutex_unlock(&entry->owner->lock);
}

/* Chunks in memory */

static int compare_positions(const void *a, const void *b, G_GNUC_UNUSED void *context)
{
    return compare_ids(a, b);
}

static void recent_free(void *recent)
{
    g_bytes_unref(((struct recent *)recent)->bytes);
    g_free(recent);
}

static void count_recent(struct entry *entry, ssize_t change)
{
    entry->recent_bytes += change;
    entry->owner->recent_bytes += change;
}

static void forget_recent(struct entry *entry)
{
    count_recent(entry, -(ssize_t)entry->recent_bytes);
    g_clear_pointer(&entry->recent, g_tree_unref);
}

static void remember(struct entry *entry, struct output_chunk chunk)
{
    bool has_room = entry->owner->recent_bytes - entry->recent_bytes < UNSTORED_TOTAL_BYTES;
    size_t budget = entry->has_unstored && has_room ? UNSTORED_BYTES : RECENT_BYTES;
    if (chunk.length > budget)
        chunk = output_chunk_from(chunk, output_chunk_end(&chunk) - budget);

    struct recent *recent = g_new(struct recent, 1);
    *recent =
        (struct recent){ output_chunk_end(&chunk), chunk, g_bytes_new(chunk.data, chunk.length) };
    recent->chunk.data = g_bytes_get_data(recent->bytes, NULL);
    if (!entry->recent)
        entry->recent = g_tree_new_full(compare_positions, NULL, NULL, recent_free);
    g_tree_insert(entry->recent, &recent->end, recent);
    count_recent(entry, chunk.length + RECENT_COST);

    for (;;) {
        struct recent *oldest = g_tree_node_value(g_tree_node_first(entry->recent));
        ssize_t cost = oldest->chunk.length + RECENT_COST;
        if (entry->recent_bytes - cost < budget)
            return;
        count_recent(entry, -cost);
        g_tree_remove(entry->recent, &oldest->end);
    }
}

GBytes *output_find_recent(struct output *output, uint64_t position, struct output_chunk *chunk)
{
    struct entry *entry = lock_entry(output);
    GTreeNode *node = entry->recent ? g_tree_upper_bound(entry->recent, &position) : NULL;
    const struct recent *recent = node ? g_tree_node_value(node) : NULL;
    GBytes *bytes = recent ? g_bytes_ref(recent->bytes) : NULL;
    if (recent)
        *chunk = output_chunk_from(recent->chunk, MAX(position, recent->chunk.position));
    unlock_entry(entry);
    return bytes;
}

GBytes *output_true_end(GBytes *kept, bool *is_all)
{
    size_t size, start = 0;
    const char *text = g_bytes_get_data(kept, &size);
    for (const char *mark;
         start < size &&
         (mark = memmem(text + start, size - start, OUTPUT_HOLE_MARK, strlen(OUTPUT_HOLE_MARK)));) {
        const char *newline = memchr(mark, '\n', text + size - mark);
        start = newline ? (size_t)(newline + 1 - text) : size;
    }
    *is_all = start == 0 && size < OUTPUT_TAIL_BYTES / 2;
    return g_bytes_new_from_bytes(kept, start, size - start);
}

/* References and files */

static char *path_of(const struct outputs *outputs, uint64_t run, unsigned attempt)
{
    return g_strdup_printf("%s/%" PRIu64 ".%u", outputs->folder, run, attempt);
}

struct output *output_get(struct outputs *outputs, uint64_t run, unsigned attempt)
{
    struct attempt_key key = { .run = run, .attempt = attempt };
    pthread_mutex_lock(&outputs->lock);
    struct entry *entry = g_hash_table_lookup(outputs->entries, &key);
    if (!entry) {
        entry = g_new(struct entry, 1);
        *entry = (struct entry){ .output = { key, path_of(outputs, run, attempt) },
                                 .owner = outputs,
                                 .printed = OUTPUT_POSITION_NONE,
                                 .hold = OUTPUT_POSITION_NONE };
        g_hash_table_add(outputs->entries, entry);
    }
    entry->references++;
    pthread_mutex_unlock(&outputs->lock);
    return &entry->output;
}

struct output *output_ref(struct output *output)
{
    struct entry *entry = lock_entry(output);
    entry->references++;
    unlock_entry(entry);
    return output;
}

void output_unref(struct output *output)
{
    if (!output)
        return;
    struct entry *entry = lock_entry(output);
    bool is_last = --entry->references == 0;
    if (is_last) {
        forget_recent(entry);
        g_hash_table_remove(entry->owner->entries, entry);
    }
    unlock_entry(entry);
    if (!is_last)
        return;
    if (entry->is_unwanted)
        unlink(output->path);
    g_free(output->path);
    g_free(entry);
}

uint64_t outputs_size(struct outputs *outputs, uint64_t run, unsigned attempt)
{
    g_autofree char *path = path_of(outputs, run, attempt);
    struct stat file;
    return stat(path, &file) == 0 ? (uint64_t)MAX(file.st_size, file.st_blocks * S_BLKSIZE) : 0;
}

void outputs_remove(struct outputs *outputs, uint64_t run, unsigned attempt)
{
    struct entry *entry = lock_entry(output_get(outputs, run, attempt));
    entry->is_unwanted = true;
    unlock_entry(entry);
    output_unref(&entry->output);
}

static bool is_in_use(struct outputs *outputs, const struct attempt_key *key)
{
    pthread_mutex_lock(&outputs->lock);
    bool is_found = g_hash_table_contains(outputs->entries, key);
    pthread_mutex_unlock(&outputs->lock);
    return is_found;
}

void outputs_visit_unused(struct outputs *outputs, output_visitor *visit, void *context)
{
    g_autoptr(GDir) folder = g_dir_open(outputs->folder, 0, NULL);
    for (const char *name; folder && (name = g_dir_read_name(folder));) {
        char *rest;
        struct attempt_key key = { .run = g_ascii_strtoull(name, &rest, 10) };
        key.attempt = *rest == '.' ? g_ascii_strtoull(rest + 1, NULL, 10) : 0;
        if (key.run && !is_in_use(outputs, &key))
            visit(context, key);
    }
}

void outputs_visit_grown(struct outputs *outputs, output_visitor *visit, void *context)
{
    pthread_mutex_lock(&outputs->listener_lock);
    outputs->visit_grown = visit;
    outputs->grown_context = context;
    pthread_mutex_unlock(&outputs->listener_lock);
}

void output_tell_grown(struct output *output)
{
    struct outputs *outputs = ((struct entry *)output)->owner;
    pthread_mutex_lock(&outputs->listener_lock);
    if (outputs->visit_grown)
        outputs->visit_grown(outputs->grown_context, output->key);
    pthread_mutex_unlock(&outputs->listener_lock);
}

/* A run's own attempt counts while it has a feed, since history learns of its end a moment late. */
static bool is_running(const struct entry *entry, uint64_t id, const char *task)
{
    if (!entry->source.task)
        return false;
    return entry->output.key.run == id ||
           (!entry->has_ended &&
            (id ? entry->source.batch == id : g_str_equal(entry->source.task, task)));
}

static int compare_items(const void *a, const void *b)
{
    return attempt_key_compare(*(void *const *)a, *(void *const *)b);
}

GPtrArray *outputs_running(struct outputs *outputs, uint64_t id, const char *task)
{
    GPtrArray *running = g_ptr_array_new_with_free_func((GDestroyNotify)output_unref);
    pthread_mutex_lock(&outputs->lock);
    GHashTableIter entries;
    g_hash_table_iter_init(&entries, outputs->entries);
    for (void *entry; g_hash_table_iter_next(&entries, &entry, NULL);) {
        if (is_running(entry, id, task)) {
            ((struct entry *)entry)->references++;
            g_ptr_array_add(running, entry);
        }
    }
    pthread_mutex_unlock(&outputs->lock);
    g_ptr_array_sort(running, compare_items);
    return running;
}

/* Pacing */

static struct pace *pace_of(const struct entry *entry)
{
    return g_hash_table_lookup(entry->owner->paces, &entry->output.key.run);
}

/* A file has at least these parts of `keep`, even if each of its records is one byte. */
static uint64_t hold_for(const struct pace *pace)
{
    const struct entry *entry = pace->running;
    uint64_t position = pace->attempt == entry->output.key.attempt ? pace->position : 0;
    if (entry->has_unstored)
        return position + UNSTORED_WINDOW;
    return MAX(entry->source.keep / 5, position + entry->source.keep / 40);
}

static void set_hold(struct entry *entry, uint64_t position)
{
    entry->hold = position;
    entry->held_at = g_get_monotonic_time();
    if (entry->source.hold)
        entry->source.hold(entry->source.context, position);
    pthread_cond_broadcast(&entry->owner->hold_moved);
}

bool outputs_begin_pacing(struct outputs *outputs, uint64_t run)
{
    pthread_mutex_lock(&outputs->lock);
    bool is_free = !g_hash_table_contains(outputs->paces, &run);
    if (is_free) {
        struct pace *pace = g_memdup2(&(struct pace){ .run = run }, sizeof *pace);
        g_hash_table_insert(outputs->paces, &pace->run, pace);
    }
    pthread_mutex_unlock(&outputs->lock);
    return is_free;
}

void outputs_end_pacing(struct outputs *outputs, uint64_t run, bool will_resume)
{
    pthread_mutex_lock(&outputs->lock);
    const struct pace *pace = g_hash_table_lookup(outputs->paces, &run);
    if (pace->running && !will_resume)
        set_hold(pace->running, OUTPUT_POSITION_NONE);
    g_hash_table_remove(outputs->paces, &run);
    pthread_mutex_unlock(&outputs->lock);
}

void output_pace(struct output *output, uint64_t position)
{
    struct entry *entry = lock_entry(output);
    struct pace *pace = pace_of(entry);
    pace->attempt = output->key.attempt;
    pace->position = position;
    if (entry->source.task && !entry->has_ended)
        pace->running = entry;
    if (pace->running)
        set_hold(pace->running, hold_for(pace));
    unlock_entry(entry);
}

void output_await_client(struct output *output)
{
    struct entry *entry = lock_entry(output);
    usec_t reached = g_get_monotonic_time();
    while (entry->printed >= entry->hold) {
        usec_t deadline = MAX(reached, entry->held_at) + OUTPUT_HOLD_TIME;
        if (g_get_monotonic_time() >= deadline)
            entry->hold = OUTPUT_POSITION_NONE;
        else
            cond_wait_until(&entry->owner->hold_moved, &entry->owner->lock, deadline);
    }
    unlock_entry(entry);
}

/* The feed's side */

void outputs_listen(struct outputs *outputs, output_listener *listener, void *context)
{
    pthread_mutex_lock(&outputs->listener_lock);
    outputs->listener = listener;
    outputs->context = context;
    pthread_mutex_unlock(&outputs->listener_lock);
}

void output_attach(struct output *output, const struct output_source *source)
{
    struct entry *entry = lock_entry(output);
    entry->source = *source;
    entry->printed = 0;
    entry->has_unstored = source->keep < OUTPUT_DEPENDABLE_KEEP;
    struct pace *pace = pace_of(entry);
    if (pace) {
        pace->running = entry;
        set_hold(entry, hold_for(pace));
    }
    unlock_entry(entry);
}

static void stop_running(struct entry *entry)
{
    entry->has_ended = true;
    struct pace *pace = pace_of(entry);
    if (pace && pace->running == entry) {
        pace->running = NULL;
        set_hold(entry, OUTPUT_POSITION_NONE);
    }
}

void output_mark_ended(struct output *output)
{
    struct entry *entry = lock_entry(output);
    stop_running(entry);
    unlock_entry(entry);
}

void output_detach(struct output *output)
{
    struct entry *entry = lock_entry(output);
    entry->source = (struct output_source){ 0 };
    stop_running(entry);
    if (!entry->has_unstored)
        forget_recent(entry);
    unlock_entry(entry);
}

static void do_without_file(struct entry *entry)
{
    entry->has_unstored = true;
    const struct pace *pace = pace_of(entry);
    if (pace && pace->running == entry)
        set_hold(entry, hold_for(pace));
}

void output_add(struct output *output, const struct output_chunk *chunk, bool is_stored)
{
    struct entry *entry = lock_entry(output);
    struct output_news news = { output,         entry->source.batch,     entry->source.task,
                                entry->printed, output_chunk_end(chunk), entry->has_ended };
    if (news.to > news.from) {
        entry->printed = news.to;
        if (!is_stored && chunk->data && !entry->has_unstored)
            do_without_file(entry);
        if (chunk->data && chunk->length)
            remember(entry, output_chunk_from(*chunk, MAX(news.from, chunk->position)));
    }
    unlock_entry(entry);

    struct outputs *outputs = entry->owner;
    pthread_mutex_lock(&outputs->listener_lock);
    if (outputs->listener && news.to > news.from)
        outputs->listener(outputs->context, &news);
    pthread_mutex_unlock(&outputs->listener_lock);
}

uint64_t output_told(struct output *output)
{
    struct entry *entry = lock_entry(output);
    uint64_t printed = entry->printed;
    unlock_entry(entry);
    return printed;
}
