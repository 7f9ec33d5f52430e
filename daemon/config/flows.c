/* Whether the tasks' links make flows that can run. */
#include "base/text.h"
#include "config/loader.h"

static void check_keys(struct loader *loader, const struct place *place,
                       const struct task_conf *task)
{
    if (place->seems_empty && !task->followers && !(place->given & KEY_BIT(KEY_ON_SUCCESS)) &&
        !loader->is_partial)
        findings_error(&loader->findings, place->start,
                       "this task has nothing to run; add `command`, `exec` or `plugin`");
    if (task->stdin_from && task->stdin_text)
        key_error(loader, place, KEY_STDIN_FROM, "does not go with `stdin`; keep one");
    FOR_EACH_STRING (name, task->shared_locks)
        if (has_string(task->locks, *name))
            key_error(loader, place, KEY_SHARED_LOCKS, "\"%s\" is in `locks` too; keep one", *name);
}

void flows_find_followers(struct loader *loader)
{
    size_t count = loader->tasks->len, index;
    GPtrArray **followers = loader_scratch(loader, g_new0(GPtrArray *, count));
    for (size_t i = 0; i < count; i++) {
        const struct task_conf *task = task_at(loader, i);
        FOR_EACH_STRING (name, task->name ? task->after : NULL) {
            if (!find_index(loader->task_indexes, *name, &index))
                continue;
            GPtrArray *list = followers[index];
            if (list && g_str_equal(list->pdata[list->len - 1], task->name))
                key_error(loader, place_at(loader, i), KEY_AFTER, "names \"%s\" twice", *name);
            followers[index] = list ? list : g_ptr_array_new();
            g_ptr_array_add(followers[index], g_strdup(task->name));
        }
    }
    for (size_t i = 0; i < count; i++) {
        if (followers[i]) {
            g_ptr_array_add(followers[i], NULL);
            task_at(loader, i)->followers = (char **)g_ptr_array_free(followers[i], false);
        }
        check_keys(loader, place_at(loader, i), task_at(loader, i));
    }
}

/* How a task is reached. */
struct arrival {
    GHashTable *starts; /* the starting points whose flows can run it; NULL until it is reached */
    bool owns_starts;   /* else they are shared with a parent */
    const char *first_parent, *success_parent;
    bool has_input, is_reported;
};

static bool share_a_start(GHashTable *few, GHashTable *many, GHashTable *shared)
{
    if (g_hash_table_size(few) > g_hash_table_size(many))
        return share_a_start(many, few, shared);
    bool found = false;
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, few);
    for (void *start; g_hash_table_iter_next(&iterator, &start, NULL);) {
        if (!g_hash_table_contains(many, start))
            continue;
        found = true;
        if (shared)
            g_hash_table_add(shared, start);
    }
    return found;
}

static void join(struct loader *loader, size_t index, struct arrival *arrival, const char *parent,
                 GHashTable *starts)
{
    GHashTable *shared = g_hash_table_new(NULL, NULL);
    if (!share_a_start(arrival->starts, starts, shared) && g_hash_table_size(starts) &&
        g_hash_table_size(arrival->starts))
        key_error(loader, place_at(loader, index), KEY_AFTER,
                  "\"%s\" and \"%s\" share no starting point, so they are never in one flow; add a "
                  "task that has only the schedule, and name it in the `after` of both",
                  parent, arrival->first_parent);
    g_hash_table_unref(arrival->starts);
    arrival->starts = shared;
}

static void add_start(void *start, G_GNUC_UNUSED void *value, void *starts)
{
    g_hash_table_add(starts, start);
}

static void add_starts(struct arrival *arrival, GHashTable *starts)
{
    if (!arrival->owns_starts) {
        g_autoptr(GHashTable) parents = arrival->starts;
        arrival->starts = g_hash_table_new(NULL, NULL);
        arrival->owns_starts = true;
        g_hash_table_foreach(parents, add_start, arrival->starts);
    }
    g_hash_table_foreach(starts, add_start, arrival->starts);
}

static void warn_of_repeat(struct loader *loader, size_t from, const char *child,
                           struct arrival *arrival, GHashTable *starts)
{
    const char *parent = task_at(loader, from)->name;
    if (arrival->success_parent && !arrival->is_reported &&
        share_a_start(arrival->starts, starts, NULL)) {
        key_warning(loader, place_at(loader, from), KEY_ON_SUCCESS,
                    "\"%s\" will run after this task, and again after \"%s\"; to run it once, give "
                    "it after = [\"%s\", \"%s\"] instead",
                    child, arrival->success_parent, parent, arrival->success_parent);
        arrival->is_reported = true;
    }
    arrival->success_parent = parent;
}

static void arrive(struct loader *loader, struct arrival *arrivals, size_t from, unsigned key,
                   const char *name)
{
    size_t index;
    if (!find_index(loader->task_indexes, name, &index))
        return;
    const struct task_conf *parent = task_at(loader, from), *child = task_at(loader, index);
    struct arrival *arrival = &arrivals[index];
    bool is_given = place_at(loader, from)->given & KEY_BIT(key);
    arrival->has_input |= g_strcmp0(child->stdin_from, parent->name) == 0;
    if (key != KEY_AFTER && child->after) {
        key_error(loader, place_at(loader, from), key,
                  "\"%s\" has `after`, which alone says when it runs in a flow; remove one", name);
        return;
    }

    /* Every task of a large config may name one alert. */
    bool leads_on = child->followers || child->on_success || child->on_failure;
    if (key != KEY_AFTER && !leads_on && !(key == KEY_ON_SUCCESS && is_given))
        return;

    if (!arrivals[from].starts) {
        arrivals[from].starts = g_hash_table_new(NULL, NULL);
        g_hash_table_add(arrivals[from].starts, (void *)parent);
    }
    GHashTable *starts = arrivals[from].starts;
    if (key == KEY_ON_SUCCESS && is_given)
        warn_of_repeat(loader, from, name, arrival, starts);
    if (!arrival->starts) {
        arrival->starts = g_hash_table_ref(starts);
        arrival->first_parent = parent->name;
    } else if (arrival->starts != starts && key == KEY_AFTER) {
        join(loader, index, arrival, parent->name, starts);
    } else if (arrival->starts != starts) {
        add_starts(arrival, starts);
    }
}

void flows_check(struct loader *loader, const unsigned *order)
{
    struct arrival *arrivals = loader_scratch(loader, g_new0(struct arrival, loader->tasks->len));
    for (size_t i = loader->tasks->len; i-- > 0;) {
        size_t index = order[i];
        const struct task_conf *task = task_at(loader, index);
        if (task->stdin_from && !arrivals[index].has_input)
            key_error(loader, place_at(loader, index), KEY_STDIN_FROM,
                      "this task does not follow \"%s\"; name that in `after`", task->stdin_from);
        FOR_EACH_STRING (name, task->followers)
            arrive(loader, arrivals, index, KEY_AFTER, *name);
        FOR_EACH_STRING (name, task->on_success)
            arrive(loader, arrivals, index, KEY_ON_SUCCESS, *name);
        FOR_EACH_STRING (name, task->on_failure)
            arrive(loader, arrivals, index, KEY_ON_FAILURE, *name);
        g_clear_pointer(&arrivals[index].starts, g_hash_table_unref);
    }
}
