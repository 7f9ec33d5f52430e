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
    GTree *tasks, *runs, *pools, *batches, *commands, *marks, *alerts;
    GArray *changes, *waiters;
    unsigned written_waiters, syncs;
    uint64_t next_id;
};

struct stored_command {
    uint64_t submission;
    struct command_list *list;
    size_t index;
};

static void free_run(void *run)
{
    saved_run_clear(run);
    g_free(run);
}

static void free_batch(void *batch)
{
    saved_batch_clear(batch);
    g_free(batch);
}

static void free_command(void *command)
{
    command_list_unref(((struct stored_command *)command)->list);
    g_free(command);
}

static struct saved_batch copy_batch(const struct saved_batch *batch)
{
    struct saved_batch copy = *batch;
    submission_ref(batch->submission);
    copy.cancelled_by = g_strdup(batch->cancelled_by);
    copy.commands = command_list_new();
    return copy;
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

static void save_pool(struct store *store, const char *name, const struct pool_record *record)
{
    void *value = g_memdup2(record, sizeof *record);
    stage(store, (struct change){ self(store)->pools, g_strdup(name), value, g_free });
}

static void save_alert(struct store *store, const char *name, const struct alert_record *record)
{
    stage(store, (struct change){ self(store)->alerts, g_strdup(name), alert_record_new(record),
                                  alert_record_free });
}

static void save_file(G_GNUC_UNUSED struct store *store, G_GNUC_UNUSED const char *task,
                      G_GNUC_UNUSED const struct seen_file *file)
{
    /* Only the watcher reads these. */
}

static void save_marks(struct store *store, const struct saved_marks *marks)
{
    stage(store, (struct change){ self(store)->marks, g_strdup(""), g_memdup2(marks, sizeof *marks),
                                  g_free });
}

static void forget_command(struct store *store, uint64_t id)
{
    stage(store, (struct change){ self(store)->commands, run_key(id), NULL, NULL });
}

static void save_run(struct store *store, const struct saved_run *run)
{
    struct saved_run copy = saved_run_copy(run);
    forget_command(store, run->spec.id);
    stage(store, (struct change){ self(store)->runs, run_key(run->spec.id),
                                  g_memdup2(&copy, sizeof copy), free_run });
}

static void forget_run(struct store *store, uint64_t id)
{
    forget_command(store, id);
    stage(store, (struct change){ self(store)->runs, run_key(id), NULL, NULL });
}

static void save_batch(struct store *store, const struct saved_batch *batch)
{
    struct saved_batch copy = copy_batch(batch);
    stage(store, (struct change){ self(store)->batches, run_key(batch->submission->id),
                                  g_memdup2(&copy, sizeof copy), free_batch });
}

static void save_commands(struct store *store, uint64_t submission, struct command_list *commands,
                          size_t first, size_t count)
{
    for (size_t i = first; i < first + count; i++) {
        struct stored_command command = { submission, command_list_ref(commands), i };
        stage(store,
              (struct change){ self(store)->commands, run_key(command_list_at(commands, i)->id),
                               g_memdup2(&command, sizeof command), free_command });
    }
}

static void forget_commands(struct store *store, G_GNUC_UNUSED uint64_t submission,
                            struct command_list *commands, size_t first, size_t count)
{
    for (size_t i = first; i < first + count; i++)
        forget_command(store, command_list_at(commands, i)->id);
}

static void commit(struct store *store, uint64_t next_id, enum durability durability,
                   store_done *done, void *context)
{
    self(store)->next_id = next_id;
    self(store)->syncs += durability == COMMIT_SYNCED;
    if (done)
        g_array_append_val(self(store)->waiters, ((struct waiter){ done, context }));
    if (durability != COMMIT_BEHIND)
        memory_store_flush(self(store));
}

static int by_key(const void *a, const void *b, G_GNUC_UNUSED void *context)
{
    return g_strcmp0(a, b);
}

struct memory_store *memory_store_new(void)
{
    struct memory_store *store = g_new(struct memory_store, 1);
    *store = (struct memory_store){
        .interface = { save_task, forget_task, save_pool, save_marks, save_run, forget_run,
                       save_batch, save_commands, forget_commands, save_alert, save_file, commit },
        .tasks = g_tree_new_full(by_key, NULL, g_free, g_free),
        .runs = g_tree_new_full(by_key, NULL, g_free, free_run),
        .pools = g_tree_new_full(by_key, NULL, g_free, g_free),
        .batches = g_tree_new_full(by_key, NULL, g_free, free_batch),
        .commands = g_tree_new_full(by_key, NULL, g_free, free_command),
        .alerts = g_tree_new_full(by_key, NULL, g_free, alert_record_free),
        .marks = g_tree_new_full(by_key, NULL, g_free, g_free),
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
    g_tree_unref(store->pools);
    g_tree_unref(store->marks);
    g_tree_unref(store->alerts);
    g_tree_unref(store->commands);
    g_tree_unref(store->batches);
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
    unsigned count = store->written_waiters;
    for (unsigned i = 0; i < count; i++) {
        struct waiter waiter = g_array_index(store->waiters, struct waiter, 0);
        g_array_remove_index(store->waiters, 0);
        store->written_waiters--;
        waiter.done(waiter.context, error);
    }
    return count > 0;
}

void memory_store_flush(struct memory_store *store)
{
    for (unsigned i = 0; i < store->changes->len; i++) {
        struct change *change = &g_array_index(store->changes, struct change, i);
        if (change->value)
            g_tree_replace(change->table, g_steal_pointer(&change->key),
                           g_steal_pointer(&change->value));
        else
            g_tree_remove(change->table, change->key);
    }
    g_array_set_size(store->changes, 0);
    store->written_waiters = store->waiters->len;
}

void memory_store_abandon(struct memory_store *store)
{
    g_array_set_size(store->changes, 0);
    g_array_set_size(store->waiters, store->written_waiters = 0);
}

unsigned memory_store_syncs(const struct memory_store *store)
{
    return store->syncs;
}

#define EACH_NODE(node, tree) \
    for (GTreeNode * (node) = g_tree_node_first(tree); node; (node) = g_tree_node_next(node))

static void *look_up(GTree *table, uint64_t id)
{
    g_autofree char *key = run_key(id);
    return g_tree_lookup(table, key);
}

static void load_batches(struct memory_store *store, GArray *batches)
{
    GTreeNode *next = g_tree_node_first(store->commands);
    EACH_NODE(node, store->batches)
    {
        struct saved_batch batch = copy_batch(g_tree_node_value(node));
        for (const struct stored_command *command;
             next && (command = g_tree_node_value(next))->submission == batch.submission->id;
             next = g_tree_node_next(next))
            command_list_add(batch.commands, *command_list_at(command->list, command->index));
        if (batch.accepted)
            g_array_append_val(batches, batch);
        else
            saved_batch_clear(&batch);
    }
}

struct saved memory_store_load(struct memory_store *store)
{
    const struct saved_marks *marks = g_tree_lookup(store->marks, "");
    struct saved saved = {
        .next_id = store->next_id,
        .marks = marks ? *marks : (struct saved_marks){ 0 },
        .tasks = g_array_new(FALSE, FALSE, sizeof(struct saved_task)),
        .runs = g_array_new(FALSE, FALSE, sizeof(struct saved_run)),
        .batches = g_array_new(FALSE, FALSE, sizeof(struct saved_batch)),
        .alerts = g_array_new(FALSE, FALSE, sizeof(struct alert_record)),
        .pools = g_array_new(FALSE, FALSE, sizeof(struct saved_pool)),
    };
    g_array_set_clear_func(saved.runs, saved_run_clear);
    g_array_set_clear_func(saved.batches, saved_batch_clear);
    EACH_NODE(node, store->tasks)
    {
        const struct task_record *record = g_tree_node_value(node);
        struct saved_task task = { g_tree_node_key(node), *record };
        g_array_append_val(saved.tasks, task);
    }
    EACH_NODE(node, store->runs)
    {
        if (((struct saved_run *)g_tree_node_value(node))->state == SAVED_FAILED)
            continue;
        struct saved_run run = saved_run_copy(g_tree_node_value(node));
        g_array_append_val(saved.runs, run);
    }
    EACH_NODE(node, store->pools)
    {
        g_array_append_val(saved.pools,
                           ((struct saved_pool){ g_tree_node_key(node),
                                                 *(struct pool_record *)g_tree_node_value(node) }));
    }
    EACH_NODE(node, store->alerts)
    {
        g_array_append_vals(saved.alerts, g_tree_node_value(node), 1);
    }
    load_batches(store, saved.batches);
    return saved;
}

struct saved_batch memory_store_failed(struct memory_store *store)
{
    struct saved_batch batch = { 0 };
    EACH_NODE(node, store->runs)
    {
        const struct saved_run *run = g_tree_node_value(node);
        if (run->state != SAVED_FAILED)
            continue;
        if (!batch.submission)
            batch = copy_batch(look_up(store->batches, run->spec.submission->id));
        if (batch.submission == run->spec.submission)
            command_list_add_argv(batch.commands, batch.submission, run->spec.id, run->spec.attempt,
                                  run->spec.argv);
    }
    return batch;
}
