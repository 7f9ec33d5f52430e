#include "engine/memory_store.h"

/* Sets a key of a table, or with no value removes it. */
struct change {
    GTree *table;
    char *key;
    void *value;
    GDestroyNotify free_value;
};

struct waiter {
    store_done *done;
    void *context;
};

struct memory_store {
    struct store interface;
    GTree *tasks, *runs, *paused_pools;
    GArray *changes, *waiters;
    uint64_t next_id;
    bool frozen;
};

static void free_run(void *arg)
{
    struct saved_run *run = arg;
    g_free(run->task);
    run_spec_clear(&run->spec);
    g_free(run);
}

static void clear_change(void *arg)
{
    struct change *change = arg;
    g_free(change->key);
    if (change->value)
        change->free_value(change->value);
}

static struct memory_store *self(struct store *store)
{
    return (struct memory_store *)store;
}

static void stage(struct store *store, struct change change)
{
    g_array_append_val(self(store)->changes, change);
}

static char *run_key(uint64_t id)
{
    return g_strdup_printf("%020" G_GUINT64_FORMAT, id);
}

static void save_task(struct store *store, const char *name, const struct task_record *record)
{
    void *copy = record ? g_memdup2(record, sizeof *record) : NULL;
    stage(store, (struct change){ self(store)->tasks, g_strdup(name), copy, g_free });
}

static void forget_task(struct store *store, const char *name)
{
    save_task(store, name, NULL);
}

static void save_pool(struct store *store, const char *name, bool paused)
{
    char *value = paused ? g_strdup(name) : NULL;
    stage(store, (struct change){ self(store)->paused_pools, g_strdup(name), value, g_free });
}

static void save_run(struct store *store, const char *task, const struct run_spec *spec,
                     enum saved_state state, usec_t started)
{
    struct saved_run *run = g_new(struct saved_run, 1);
    *run = (struct saved_run){ .task = g_strdup(task), .state = state, .started = started };
    run_spec_copy(&run->spec, spec);
    stage(store, (struct change){ self(store)->runs, run_key(spec->id), run, free_run });
}

static void forget_run(struct store *store, uint64_t id)
{
    stage(store, (struct change){ self(store)->runs, run_key(id), NULL, NULL });
}

static void commit(struct store *store, uint64_t next_id, enum durability durability,
                   store_done *done, void *context)
{
    self(store)->next_id = next_id;
    if (durability != COMMIT_BEHIND)
        memory_store_flush(self(store));
    if (done)
        g_array_append_val(self(store)->waiters, ((struct waiter){ done, context }));
}

static int by_key(const void *a, const void *b, G_GNUC_UNUSED void *context)
{
    return g_strcmp0(a, b);
}

struct memory_store *memory_store_new(void)
{
    struct memory_store *store = g_new(struct memory_store, 1);
    *store = (struct memory_store){
        .interface = { save_task, forget_task, save_pool, save_run, forget_run, .commit = commit },
        .tasks = g_tree_new_full(by_key, NULL, g_free, g_free),
        .runs = g_tree_new_full(by_key, NULL, g_free, free_run),
        .paused_pools = g_tree_new_full(by_key, NULL, g_free, g_free),
        .changes = g_array_new(FALSE, FALSE, sizeof(struct change)),
        .waiters = g_array_new(FALSE, FALSE, sizeof(struct waiter)),
    };
    g_array_set_clear_func(store->changes, clear_change);
    return store;
}

void memory_store_free(struct memory_store *store)
{
    g_array_unref(store->waiters);
    g_array_unref(store->changes);
    g_tree_unref(store->paused_pools);
    g_tree_unref(store->runs);
    g_tree_unref(store->tasks);
    g_free(store);
}

struct store *memory_store_interface(struct memory_store *store)
{
    return &store->interface;
}

bool memory_store_answer(struct memory_store *store, const char *error)
{
    size_t count;
    g_autofree struct waiter *waiters = g_array_steal(store->waiters, &count);
    for (size_t i = 0; i < count; i++)
        waiters[i].done(waiters[i].context, error);
    return count > 0;
}

void memory_store_flush(struct memory_store *store)
{
    for (unsigned i = 0; !store->frozen && i < store->changes->len; i++) {
        struct change *change = &g_array_index(store->changes, struct change, i);
        if (change->value)
            g_tree_replace(change->table, g_steal_pointer(&change->key),
                           g_steal_pointer(&change->value));
        else
            g_tree_remove(change->table, change->key);
    }
    g_array_set_size(store->changes, 0);
}

void memory_store_freeze(struct memory_store *store, bool frozen)
{
    store->frozen = frozen;
    g_array_set_size(store->changes, 0);
}

GArray *memory_store_runs(struct memory_store *store, bool failed)
{
    GArray *runs = g_array_new(FALSE, FALSE, sizeof(struct saved_run));
    for (GTreeNode *node = g_tree_node_first(store->runs); node; node = g_tree_node_next(node)) {
        const struct saved_run *run = g_tree_node_value(node);
        if ((run->state == SAVED_FAILED) == failed)
            g_array_append_vals(runs, run, 1);
    }
    return runs;
}

struct saved memory_store_load(struct memory_store *store)
{
    struct saved saved = {
        .next_id = store->next_id,
        .tasks = g_array_new(FALSE, FALSE, sizeof(struct saved_task)),
        .runs = memory_store_runs(store, false),
        .paused_pools = g_ptr_array_new(),
    };
    for (GTreeNode *node = g_tree_node_first(store->tasks); node; node = g_tree_node_next(node)) {
        const struct task_record *record = g_tree_node_value(node);
        struct saved_task task = { g_tree_node_key(node), *record };
        g_array_append_val(saved.tasks, task);
    }
    for (GTreeNode *node = g_tree_node_first(store->paused_pools); node;
         node = g_tree_node_next(node))
        g_ptr_array_add(saved.paused_pools, g_tree_node_key(node));
    return saved;
}
