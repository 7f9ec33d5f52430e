#include "store/changes.h"

#include <string.h>

#define OUTPUT_BYTES_HELD (16 << 20) /* and as much again for failures */

/* Each takes a few milliseconds to write. */
#define LARGE_RUNS 1000
#define LARGE_OUTPUT_BYTES (1 << 20)

void saved_run_clear(void *run)
{
    struct saved_run *saved = run;
    g_clear_pointer(&saved->task, g_free);
    g_clear_pointer(&saved->locks, g_strfreev);
    g_clear_pointer(&saved->shared_locks, g_strfreev);
    run_spec_clear(&saved->spec);
}

struct saved_run saved_run_copy(const struct saved_run *run)
{
    struct saved_run copy = *run;
    copy.task = g_strdup(run->task);
    copy.locks = g_strdupv(run->locks);
    copy.shared_locks = g_strdupv(run->shared_locks);
    run_spec_copy(&copy.spec, &run->spec);
    return copy;
}

void saved_batch_clear(void *batch)
{
    struct saved_batch *saved = batch;
    submission_unref(saved->submission);
    command_list_unref(saved->commands);
    g_free(saved->cancelled_by);
    *saved = (struct saved_batch){ 0 };
}

static void saved_batch_free(void *batch)
{
    saved_batch_clear(batch);
    g_free(batch);
}

static void command_change_clear(void *change)
{
    command_list_unref(((struct command_change *)change)->list);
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

static guint file_change_hash(const void *change)
{
    return g_str_hash(((const struct file_change *)change)->path);
}

static gboolean are_of_one_file(const void *a, const void *b)
{
    const struct file_change *x = a, *y = b;
    return g_str_equal(x->path, y->path) && g_str_equal(x->task, y->task);
}

static void file_change_free(void *item)
{
    struct file_change *change = item;
    g_free(change->task);
    g_free(change->path);
    g_free(change);
}

struct changes *changes_new(uint64_t first_new_id)
{
    struct changes *changes = g_new(struct changes, 1);
    *changes = (struct changes){
        .first_new_id = first_new_id,
        .batches = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, saved_batch_free),
        .commands = g_array_new(FALSE, FALSE, sizeof(struct command_change)),
        .tasks = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free),
        .runs = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, run_change_free),
        .pools = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free),
        .alerts = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, alert_record_free),
        .files = g_hash_table_new_full(file_change_hash, are_of_one_file, file_change_free, NULL),
        .events = g_ptr_array_new_with_free_func(event_change_free),
        .folded_outputs = g_array_new(FALSE, FALSE, sizeof(struct attempt_key)),
        .uncounted_outputs = g_array_new(FALSE, FALSE, sizeof(struct attempt_key)),
    };
    g_array_set_clear_func(changes->commands, command_change_clear);
    return changes;
}

void changes_free(struct changes *changes)
{
    if (!changes)
        return;
    g_hash_table_unref(changes->batches);
    g_array_unref(changes->commands);
    g_hash_table_unref(changes->tasks);
    g_hash_table_unref(changes->runs);
    g_hash_table_unref(changes->pools);
    g_hash_table_unref(changes->alerts);
    g_hash_table_unref(changes->files);
    g_ptr_array_unref(changes->events);
    g_array_unref(changes->folded_outputs);
    g_array_unref(changes->uncounted_outputs);
    g_free(changes);
}

bool changes_are_empty(const struct changes *changes)
{
    return !g_hash_table_size(changes->tasks) && !g_hash_table_size(changes->runs) &&
           !g_hash_table_size(changes->pools) && !changes->events->len && !changes->id_limit &&
           !g_hash_table_size(changes->batches) && !changes->commands->len && !changes->has_marks &&
           !g_hash_table_size(changes->alerts) && !g_hash_table_size(changes->files) &&
           !changes->uncounted_outputs->len;
}

bool changes_save_any_command(const struct changes *changes)
{
    for (guint i = 0; i < changes->commands->len; i++)
        if (g_array_index(changes->commands, struct command_change, i).list)
            return true;
    return false;
}

bool changes_are_large(const struct changes *changes)
{
    return g_hash_table_size(changes->runs) >= LARGE_RUNS ||
           changes->output_bytes >= LARGE_OUTPUT_BYTES;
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

void changes_set_pool(struct changes *changes, const char *name, const struct pool_record *record)
{
    g_hash_table_insert(changes->pools, g_strdup(name), g_memdup2(record, sizeof *record));
}

void changes_set_alert(struct changes *changes, const char *name, const struct alert_record *record)
{
    g_hash_table_insert(changes->alerts, g_strdup(name), alert_record_new(record));
}

void changes_set_file(struct changes *changes, const char *task, const struct seen_file *file)
{
    struct file_change change = { g_strdup(task), g_strdup(file->path), file->stamp };
    g_hash_table_add(changes->files, g_memdup2(&change, sizeof change));
}

void changes_set_marks(struct changes *changes, const struct saved_marks *marks)
{
    changes->marks = *marks;
    changes->has_marks = true;
}

void changes_save_batch(struct changes *changes, const struct saved_batch *batch)
{
    struct saved_batch *copy = g_memdup2(batch, sizeof *batch);
    copy->submission = submission_ref(batch->submission);
    copy->cancelled_by = g_strdup(batch->cancelled_by);
    copy->commands = NULL;
    g_hash_table_replace(changes->batches, &copy->submission->id, copy);
}

void changes_save_commands(struct changes *changes, uint64_t submission, struct command_list *list,
                           size_t first, size_t count)
{
    if (!count)
        return;
    struct command_change change = { submission, command_list_ref(list), first, count };
    g_array_append_val(changes->commands, change);
    for (size_t i = first; i < first + count; i++) {
        struct run_change *run = g_hash_table_lookup(changes->runs, &command_list_at(list, i)->id);
        if (run)
            run->keeps_command = true;
    }
}

static bool saves_only_within(const struct command_change *change,
                              const struct command_change *forgotten)
{
    return change->list && command_list_at(change->list, change->first)->id >= forgotten->first &&
           command_list_at(change->list, change->first + change->count - 1)->id <
               forgotten->first + forgotten->count;
}

/* What was refused before it reached the disk takes up no room there, or here. Returns true if
 * nothing of the submission is left. */
static bool withdraw(struct changes *changes, const struct command_change *forgotten)
{
    bool is_gone = forgotten->submission >= changes->first_new_id;
    for (guint i = changes->commands->len; i-- > 0;) {
        const struct command_change *change =
            &g_array_index(changes->commands, struct command_change, i);
        if (change->submission == forgotten->submission && saves_only_within(change, forgotten))
            g_array_remove_index(changes->commands, i);
        else if (change->submission == forgotten->submission)
            is_gone = false;
    }
    for (uint64_t i = 0; is_gone && i < forgotten->count; i++)
        is_gone = !g_hash_table_contains(changes->runs, &(uint64_t){ forgotten->first + i });
    return is_gone && g_hash_table_remove(changes->batches, &forgotten->submission);
}

static void forget_ids(struct changes *changes, const struct command_change *forgotten)
{
    if (!withdraw(changes, forgotten))
        g_array_append_vals(changes->commands, forgotten, 1);
}

void changes_forget_commands(struct changes *changes, uint64_t submission,
                             const struct command_list *list, size_t first, size_t count)
{
    for (size_t i = first; i < first + count;) {
        struct command_change ids = { submission, NULL, command_list_at(list, i)->id, 0 };
        for (; i < first + count && command_list_at(list, i)->id == ids.first + ids.count; i++)
            ids.count++;
        forget_ids(changes, &ids);
    }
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
    replace_run(changes, run->spec.id, CHANGE_SAVE)->run = saved_run_copy(run);
}

void changes_forget_run(struct changes *changes, uint64_t id)
{
    if (id >= changes->first_new_id && !changes->commands->len)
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

    if (change->has_output)
        g_array_append_vals(changes->folded_outputs,
                            &((struct attempt_key){ change->event->run, change->event->attempt }),
                            1);
    event_free(change->event);
    change->event = copy;
    change->order = changes->next_order++;
}

static void add_event(struct changes *changes, const struct event *event, bool has_output)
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
    (*place)->has_output = has_output;
}

void changes_add_event(struct changes *changes, const struct event *event)
{
    add_event(changes, event, event->last_output != NULL);
}

static int compare_order(const void *a, const void *b)
{
    return COMPARE((*(struct event_change *const *)a)->order,
                   (*(struct event_change *const *)b)->order);
}

void changes_sort_events(struct changes *changes)
{
    g_ptr_array_sort(changes->events, compare_order);
}

GPtrArray *changes_in_order(GHashTable *table, GCompareFunc compare)
{
    GPtrArray *values = g_ptr_array_sized_new(g_hash_table_size(table));
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, table);
    for (void *value; g_hash_table_iter_next(&iterator, NULL, &value);)
        g_ptr_array_add(values, value);
    g_ptr_array_sort(values, compare);
    return values;
}

static void merge_task(void *name, void *value, void *changes)
{
    const struct task_change *change = value;
    if (change->kind != CHANGE_NONE)
        changes_set_task(changes, name, change->kind == CHANGE_SAVE ? &change->record : NULL);
}

static void merge_pool(void *name, void *record, void *changes)
{
    changes_set_pool(changes, name, record);
}

static void merge_alert(void *name, void *record, void *changes)
{
    changes_set_alert(changes, name, record);
}

static void merge_file(G_GNUC_UNUSED void *key, void *value, void *changes)
{
    const struct file_change *change = value;
    changes_set_file(changes, change->task, &(struct seen_file){ change->path, change->stamp });
}

static void merge_batch(G_GNUC_UNUSED void *id, void *batch, void *changes)
{
    changes_save_batch(changes, batch);
}

static void merge_commands(struct changes *changes, const struct command_change *change)
{
    if (change->list)
        changes_save_commands(changes, change->submission, change->list, change->first,
                              change->count);
    else
        forget_ids(changes, change);
}

static void merge_run(G_GNUC_UNUSED void *id, void *value, void *changes)
{
    struct run_change *change = value;
    if (change->kind == CHANGE_FORGET && !change->keeps_command) {
        changes_forget_run(changes, change->id);
    } else {
        *replace_run(changes, change->id, change->kind) = *change;
        change->run = (struct saved_run){ 0 };
    }
}

void changes_merge(struct changes *changes, struct changes *later)
{
    if (later->id_limit)
        changes->id_limit = later->id_limit;
    changes->needs_sync |= later->needs_sync;
    if (later->has_marks)
        changes_set_marks(changes, &later->marks);
    g_hash_table_foreach(later->batches, merge_batch, changes);
    for (guint i = 0; i < later->commands->len; i++)
        merge_commands(changes, &g_array_index(later->commands, struct command_change, i));
    g_hash_table_foreach(later->tasks, merge_task, changes);
    g_hash_table_foreach(later->pools, merge_pool, changes);
    g_hash_table_foreach(later->alerts, merge_alert, changes);
    g_hash_table_foreach(later->files, merge_file, changes);
    g_hash_table_foreach(later->runs, merge_run, changes);
    changes_sort_events(later);
    for (guint i = 0; i < later->events->len; i++) {
        const struct event_change *change = later->events->pdata[i];
        add_event(changes, change->event, change->has_output);
    }
    g_array_append_vals(changes->folded_outputs, later->folded_outputs->data,
                        later->folded_outputs->len);
    g_array_append_vals(changes->uncounted_outputs, later->uncounted_outputs->data,
                        later->uncounted_outputs->len);
    changes_free(later);
}
