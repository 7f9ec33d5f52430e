#include "base/text.h"
#include "config/loader.h"
#include "config/words.h"

#define SUGGESTED_AMONG 1000 /* names, so that many mistakes in a large config stay quick */
#define CYCLE_NAMES_SHOWN 10

static const unsigned chain_keys[] = { KEY_ON_SUCCESS, KEY_ON_FAILURE, KEY_AFTER };

/* The tasks that a key makes follow this one. */
static const char *const *chain_of(const struct task_conf *task, unsigned key)
{
    if (key == KEY_AFTER)
        return (const char *const *)task->followers;
    return key == KEY_ON_SUCCESS ? task->on_success : task->on_failure;
}

char *unknown_name(struct loader *loader, const char *noun, const char *name)
{
    if (loader->is_partial)
        return NULL;
    struct nearest nearest = { .typed = name };
    GHashTableIter names;
    void *known;
    g_hash_table_iter_init(&names,
                           g_str_equal(noun, "pool") ? loader->pool_indexes : loader->task_indexes);
    for (int i = 0; i < SUGGESTED_AMONG && g_hash_table_iter_next(&names, &known, NULL); i++)
        nearest_offer(&nearest, known);

    if (nearest.word)
        return g_strdup_printf("there is no %s \"%s\"; did you mean \"%s\"?", noun, name,
                               nearest.word);
    return g_strdup_printf("there is no %s \"%s\"; add it to `%ss`", noun, name, noun);
}

static void report_unknown(struct loader *loader, const struct place *place, unsigned key,
                           const char *name)
{
    g_autofree char *message = unknown_name(loader, key == KEY_POOL ? "pool" : "task", name);
    if (message)
        key_error(loader, place, key, "%s", message);
}

void give_alert_timeout(struct loader *loader, size_t index)
{
    if (!place_sets(place_at(loader, index), KEY_TIMEOUT))
        task_at(loader, index)->timeout = USEC_HOUR;
}

/* A task that defaults chain to must not chain to itself, and an alert must not wait in the pool
 * whose trouble it reports. */
static void exempt_from_defaults(struct loader *loader, GHashTable *names, key_set keys)
{
    GHashTableIter iterator;
    void *name;
    size_t index;
    g_hash_table_iter_init(&iterator, names);
    while (g_hash_table_iter_next(&iterator, &name, NULL)) {
        if (!find_index(loader->task_indexes, name, &index))
            continue;
        struct place *place = place_at(loader, index);
        for (key_set dropped = place->inherited & keys; dropped; dropped &= dropped - 1)
            key_reset(&section_keys[SECTION_TASK][first_key(dropped)], task_at(loader, index));
        place->inherited &= ~keys;
        if (keys & KEY_BIT(KEY_ON_FAILURE))
            give_alert_timeout(loader, index);
    }
}

static void scope_needs_fleet(struct loader *loader, const struct place *place, unsigned key)
{
    if (!loader->top_keys_set[TOP_FLEET].line && !loader->is_partial)
        key_error(loader, place, key,
                  "\"fleet\" needs fleet = { name = \"...\"; postgres = \"...\"; }; "
                  "at the top level");
}

static void link_pool(struct loader *loader, const struct place *place,
                      const struct task_conf *task)
{
    size_t index;
    if (!task->pool)
        return;
    if (!find_index(loader->pool_indexes, task->pool, &index)) {
        report_unknown(loader, place, KEY_POOL, task->pool);
        return;
    }
    const struct pool_conf *pool = &g_array_index(loader->pools, struct pool_conf, index);
    if (pool->fleet_max && task->action == ACTION_PLUGIN && task->in_process)
        key_error(loader, place, KEY_IN_PROCESS,
                  "does not go with a pool that has fleet_max, as nothing could stop the run when "
                  "its lease ends; remove it");
    if (task->priority && (place->given & KEY_BIT(KEY_PRIORITY)) && !loader->is_partial &&
        pool->queue != QUEUE_PRIORITY)
        key_warning(loader, place, KEY_PRIORITY,
                    "does nothing unless pool \"%s\" has queue = \"priority\"", task->pool);
}

static void link_chain(struct loader *loader, const struct place *place,
                       const struct task_conf *task, unsigned key)
{
    const char *const *names = key == KEY_AFTER ? task->after : chain_of(task, key);
    size_t index;
    FOR_EACH_STRING (name, names)
        if (!find_index(loader->task_indexes, *name, &index))
            report_unknown(loader, place, key, *name);
        else if (key == KEY_ON_FAILURE)
            give_alert_timeout(loader, index);
}

/* A task on the path of a depth-first walk, and the link that it is following. */
struct path_step {
    size_t task;
    unsigned chain, item;
};

enum visit { UNSEEN, ON_PATH, DONE };

static const char *next_link(const struct loader *loader, struct path_step *step)
{
    for (; step->chain < G_N_ELEMENTS(chain_keys); step->chain++, step->item = 0) {
        const char *const *names = chain_of(task_at(loader, step->task), chain_keys[step->chain]);
        if (names && names[step->item])
            return names[step->item++];
    }
    return NULL;
}

static void report_cycle(struct loader *loader, const struct path_step *first,
                         const struct path_step *last)
{
    g_autoptr(GString) names = g_string_new(NULL);
    for (const struct path_step *step = first; step <= last && step < first + CYCLE_NAMES_SHOWN;
         step++)
        g_string_append_printf(names, "%s -> ", task_at(loader, step->task)->name);
    if (last - first >= CYCLE_NAMES_SHOWN)
        g_string_append(names, "... -> ");

    const char *key = section_keys[SECTION_TASK][chain_keys[last->chain]].name;
    size_t culprit = chain_keys[last->chain] == KEY_AFTER ? first->task : last->task;
    key_error(loader, place_at(loader, culprit), chain_keys[last->chain],
              "makes a cycle: %s%s; break it, as with %s = [] in \"%s\"", names->str,
              task_at(loader, first->task)->name, key, task_at(loader, culprit)->name);
}

/* Without recursion, as a chain may be as long as the config. Returns the tasks' indexes, each
 * after those of all that follow it. */
static const unsigned *find_cycles(struct loader *loader)
{
    size_t count = loader->tasks->len, done = 0;
    unsigned *order = loader_scratch(loader, g_new(unsigned, count));
    unsigned char *visits = loader_scratch(loader, g_malloc0(count));
    unsigned *depths = loader_scratch(loader, g_new(unsigned, count));
    struct path_step *path = loader_scratch(loader, g_new(struct path_step, count));

    for (size_t root = 0; root < count; root++) {
        if (visits[root] != UNSEEN)
            continue;
        size_t length = 0, target = root;
        do {
            if (visits[target] == UNSEEN) {
                visits[target] = ON_PATH;
                depths[target] = length;
                path[length++] = (struct path_step){ .task = target };
            }
            struct path_step *step = &path[length - 1];
            const char *name = next_link(loader, step);
            if (!name) {
                visits[step->task] = DONE;
                order[done++] = step->task;
                length--;
            } else if (!find_index(loader->task_indexes, name, &target)) {
                target = root;
            } else if (visits[target] == ON_PATH) {
                report_cycle(loader, &path[depths[target]], step);
            }
        } while (length > 0 && !loader_should_stop(loader));
    }
    return order;
}

void tasks_link(struct loader *loader)
{
    exempt_from_defaults(loader, loader->default_chained[0], KEY_BIT(KEY_ON_SUCCESS));
    exempt_from_defaults(loader, loader->default_chained[1],
                         KEY_BIT(KEY_ON_SUCCESS) | KEY_BIT(KEY_ON_FAILURE) | KEY_BIT(KEY_POOL));

    for (size_t i = 0; i < loader->tasks->len && !loader_should_stop(loader); i++) {
        const struct task_conf *task = task_at(loader, i);
        const struct place *place = place_at(loader, i);
        link_pool(loader, place, task);
        link_chain(loader, place, task, KEY_ON_SUCCESS);
        link_chain(loader, place, task, KEY_ON_FAILURE);
        link_chain(loader, place, task, KEY_AFTER);
        if (task->scope == SCOPE_FLEET)
            scope_needs_fleet(loader, place, KEY_SCOPE);
    }
    for (unsigned i = 0; i < loader->pool_places->len; i++)
        if (g_array_index(loader->pools, struct pool_conf, i).scope == SCOPE_FLEET)
            scope_needs_fleet(loader, &g_array_index(loader->pool_places, struct place, i),
                              POOL_KEY_SCOPE);
    flows_find_followers(loader);
    const unsigned *order = find_cycles(loader);
    if (!loader->findings.errors)
        flows_check(loader, order);
}
