#include "store/changes.h"

#include <string.h>

#define OUTPUT_BYTES_HELD (16 << 20) /* and as much again for failures */

void saved_run_clear(void *run)
{
    struct saved_run *saved = run;
    g_clear_pointer(&saved->task, g_free);
    run_spec_clear(&saved->spec);
}

static void run_change_free(void *change)
{
    saved_run_clear(&((struct run_change *)change)->run);
    g_free(change);
}

static void event_change_free(void *change)
{
    event_free(((struct event_change *)change)->event);
    g_free(change);
}

struct changes *changes_new(uint64_t first_new_id)
{
    struct changes *changes = g_new(struct changes, 1);
    *changes = (struct changes){
        .first_new_id = first_new_id,
        .tasks = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free),
        .runs = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, run_change_free),
        .pools = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
        .events = g_ptr_array_new_with_free_func(event_change_free),
    };
    return changes;
}

void changes_free(struct changes *changes)
{
    if (!changes)
        return;
    g_hash_table_unref(changes->tasks);
    g_hash_table_unref(changes->runs);
    g_hash_table_unref(changes->pools);
    g_ptr_array_unref(changes->events);
    g_free(changes);
}

bool changes_are_empty(const struct changes *changes)
{
    return !g_hash_table_size(changes->tasks) && !g_hash_table_size(changes->runs) &&
           !g_hash_table_size(changes->pools) && !changes->events->len && !changes->id_limit;
}

static struct task_change *task_change_for(struct changes *changes, const char *name)
{
    struct task_change *change = changes->last_task;
    if (!change || strcmp(change->name, name) != 0)
        change = g_hash_table_lookup(changes->tasks, name);
    if (!change) {
        size_t size = strlen(name) + 1;
        change = g_malloc0(sizeof *change + size);
        memcpy(change->name, name, size);
        g_hash_table_insert(changes->tasks, change->name, change);
    }
    return changes->last_task = change;
}

void changes_set_task(struct changes *changes, const char *name, const struct task_record *record)
{
    struct task_change *change = task_change_for(changes, name);
    change->kind = record ? CHANGE_SAVE : CHANGE_FORGET;
    if (record)
        change->record = *record;
}

void changes_set_pool(struct changes *changes, const char *name, bool paused)
{
    g_hash_table_insert(changes->pools, g_strdup(name), paused ? changes : NULL);
}

static struct run_change *replace_run(struct changes *changes, uint64_t id, enum change_kind kind)
{
    struct run_change *change = g_new(struct run_change, 1);
    *change = (struct run_change){ .id = id, .kind = kind };
    g_hash_table_replace(changes->runs, &change->id, change);
    return change;
}

void changes_save_run(struct changes *changes, const struct saved_run *run)
{
    struct saved_run *copy = &replace_run(changes, run->spec.id, CHANGE_SAVE)->run;
    copy->task = g_strdup(run->task);
    copy->state = run->state;
    copy->started = run->started;
    run_spec_copy(&copy->spec, &run->spec);
}

void changes_forget_run(struct changes *changes, uint64_t id)
{
    if (id >= changes->first_new_id)
        g_hash_table_remove(changes->runs, &id);
    else
        replace_run(changes, id, CHANGE_FORGET);
}

static size_t output_size(const struct event *event)
{
    return event && event->last_output ? g_bytes_get_size(event->last_output) : 0;
}

static void set_event(struct changes *changes, struct event_change *change,
                      const struct event *event, size_t allowance)
{
    struct event *copy = event_copy(event);
    copy->count = change->count += event_count(event);
    changes->output_bytes -= output_size(change->event);
    if (changes->output_bytes >= OUTPUT_BYTES_HELD * allowance)
        g_clear_pointer(&copy->last_output, g_bytes_unref);
    changes->output_bytes += output_size(copy);

    event_free(change->event);
    change->event = copy;
    change->order = changes->next_order++;
}

void changes_add_event(struct changes *changes, const struct event *event)
{
    struct event_change **place = &task_change_for(changes, event->task)->latest_events;
    uint64_t likeness = event_likeness(event);
    while (*place && (*place)->likeness != likeness)
        place = &(*place)->older_unlike;

    size_t allowance = event_is_failure(event) ? 2 : 1;
    if (!*place || changes->events->len < CHANGES_EVENTS_UNFOLDED * allowance ||
        strcmp(event->task, TASK_SUBMITTED) == 0) {
        struct event_change *change = g_new0(struct event_change, 1);
        change->likeness = likeness;
        change->older_unlike = *place ? (*place)->older_unlike : NULL;
        g_ptr_array_add(changes->events, change);
        *place = change;
    }
    set_event(changes, *place, event, allowance);
}

static int compare_order(const void *a, const void *b)
{
    uint64_t first = (*(struct event_change *const *)a)->order;
    uint64_t second = (*(struct event_change *const *)b)->order;
    return (first > second) - (first < second);
}

void changes_sort_events(struct changes *changes)
{
    g_ptr_array_sort(changes->events, compare_order);
}

static void merge_task(void *name, void *value, void *changes)
{
    const struct task_change *change = value;
    if (change->kind != CHANGE_NONE)
        changes_set_task(changes, name, change->kind == CHANGE_SAVE ? &change->record : NULL);
}

static void merge_pool(void *name, void *paused, void *changes)
{
    changes_set_pool(changes, name, paused != NULL);
}

static void merge_run(void *id, void *value, void *changes)
{
    struct run_change *change = value;
    if (change->kind == CHANGE_FORGET) {
        changes_forget_run(changes, *(uint64_t *)id);
    } else {
        replace_run(changes, change->id, CHANGE_SAVE)->run = change->run;
        change->run = (struct saved_run){ 0 };
    }
}

void changes_merge(struct changes *changes, struct changes *later)
{
    if (later->id_limit)
        changes->id_limit = later->id_limit;
    changes->needs_sync |= later->needs_sync;
    g_hash_table_foreach(later->tasks, merge_task, changes);
    g_hash_table_foreach(later->pools, merge_pool, changes);
    g_hash_table_foreach(later->runs, merge_run, changes);
    changes_sort_events(later);
    for (guint i = 0; i < later->events->len; i++)
        changes_add_event(changes, ((struct event_change *)later->events->pdata[i])->event);
    changes_free(later);
}
