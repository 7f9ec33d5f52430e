#include "cgroup/pool_cgroups.h"

#include "base/fd.h"
#include "base/text.h"
#include "cgroup/cgroup.h"
#include "report/view.h"

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <sys/stat.h>
#include <systemd/sd-daemon.h>

#define SHORTEST_SAMPLE (500 * USEC_MS)

struct pool_cgroup {
    struct tree_limits budget;
    bool is_ready;
    usec_t sampled_at, sampled_cpu;
    uint64_t cpu_percent; /* between the last two samples */
};

struct pool_cgroups {
    struct event_bus *events;
    atomic_uint controllers, needed;

    pthread_mutex_t lock; /* for the rest; nothing is emitted under it */
    char *root;
    GHashTable *pools, *slices; /* by the pool's name */
    bool has_trouble;
};

/* In the order of enum controller's bits. The last only counts. */
static const char *const controller_names[] = { "memory", "cpu", "pids", "io", NULL };

static unsigned controllers_of(const char *folder)
{
    g_autofree char *path = g_build_filename(folder, "cgroup.controllers", NULL);
    char text[256];
    cgroup_read(AT_FDCWD, path, text, sizeof text);
    g_auto(GStrv) names = g_strsplit_set(text, " \n", -1);
    unsigned controllers = 0;
    FOR_EACH_STRING (name, names)
        controllers |= 1U << word_index(controller_names, *name);
    return controllers & CONTROLLERS_ALL;
}

unsigned controllers_on_offer(void)
{
    uid_t uid = geteuid();
    g_autofree char *users =
        g_strdup_printf("/sys/fs/cgroup/user.slice/user-%u.slice/user@%u.service", uid, uid);
    bool has_own_manager = uid != 0 && access(users, F_OK) == 0;
    return sd_booted() > 0 ? controllers_of(has_own_manager ? users : "/sys/fs/cgroup") : 0;
}

struct pool_cgroups *pool_cgroups_new(struct event_bus *events)
{
    struct pool_cgroups *cgroups = g_new0(struct pool_cgroups, 1);
    cgroups->events = events;
    cgroups->pools = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    cgroups->slices = g_hash_table_new(g_str_hash, g_str_equal);
    pthread_mutex_init(&cgroups->lock, NULL);
    return cgroups;
}

void pool_cgroups_free(struct pool_cgroups *cgroups)
{
    if (!cgroups)
        return;
    pthread_mutex_destroy(&cgroups->lock);
    g_hash_table_unref(cgroups->pools);
    g_hash_table_unref(cgroups->slices);
    g_free(cgroups->root);
    g_free(cgroups);
}

unsigned pool_cgroups_controllers(struct pool_cgroups *cgroups)
{
    return cgroups ? cgroups->controllers : 0;
}

unsigned pool_cgroups_lacking(struct pool_cgroups *cgroups)
{
    return cgroups ? cgroups->needed & ~cgroups->controllers : 0;
}

void pool_slice_free(void *slice)
{
    g_free(((struct pool_slice *)slice)->name);
    g_free(((struct pool_slice *)slice)->scope_folder);
    g_free(slice);
}

char *pool_cgroups_slice(struct pool_cgroups *cgroups, const char *pool)
{
    if (!cgroups)
        return NULL;
    pthread_mutex_lock(&cgroups->lock);
    const struct pool_slice *slice = g_hash_table_lookup(cgroups->slices, pool);
    char *name = slice ? g_strdup(slice->name) : NULL;
    pthread_mutex_unlock(&cgroups->lock);
    return name;
}

static char *folder_of(const struct pool_cgroups *cgroups, const char *pool)
{
    const struct pool_slice *slice = g_hash_table_lookup(cgroups->slices, pool);
    return slice ? g_strdup(slice->scope_folder)
                 : g_strconcat(cgroups->root, "/" POOL_PREFIX, pool, NULL);
}

/* One that is refused shows when its limit cannot be set. */
static void hand_down_controllers(const char *folder)
{
    g_autofree char *path = g_build_filename(folder, "cgroup.subtree_control", NULL);
    FOR_EACH_STRING (name, controller_names) {
        g_autofree char *order = g_strconcat("+", *name, NULL);
        cgroup_write(AT_FDCWD, path, order);
    }
}

static bool make_ready(struct pool_cgroups *cgroups, const char *name, struct pool_cgroup *pool)
{
    g_autofree char *path = folder_of(cgroups, name);
    pool->is_ready = false;
    if (mkdir(path, 0755) < 0 && errno != EEXIST)
        return false;
    hand_down_controllers(cgroups->root);
    hand_down_controllers(path);
    if (g_hash_table_contains(cgroups->slices, name))
        return pool->is_ready = true; /* systemd has set the budget */
    int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    pool->is_ready = folder >= 0 && cgroup_set_limits(folder, &pool->budget, cgroups->controllers);
    fd_close(&folder);
    return pool->is_ready;
}

static struct pool_cgroup *find_or_add(struct pool_cgroups *cgroups, const struct pool_conf *conf)
{
    struct pool_cgroup *pool = g_hash_table_lookup(cgroups->pools, conf->name);
    if (!pool) {
        pool = g_new0(struct pool_cgroup, 1);
        pool->budget = conf->limits;
        g_hash_table_insert(cgroups->pools, g_strdup(conf->name), pool);
    }
    return pool;
}

char *pool_cgroups_folder(struct pool_cgroups *cgroups, const struct pool_conf *conf)
{
    pthread_mutex_lock(&cgroups->lock);
    struct pool_cgroup *pool = find_or_add(cgroups, conf);
    errno = ENOENT;
    bool is_ready = cgroups->root && (pool->is_ready || make_ready(cgroups, conf->name, pool));
    char *folder = is_ready ? folder_of(cgroups, conf->name) : NULL;
    pthread_mutex_unlock(&cgroups->lock);
    return folder;
}

static void mark_all_unready(struct pool_cgroups *cgroups)
{
    GHashTableIter each;
    g_hash_table_iter_init(&each, cgroups->pools);
    for (void *pool; g_hash_table_iter_next(&each, NULL, &pool);)
        ((struct pool_cgroup *)pool)->is_ready = false;
}

void pool_cgroups_set_root(struct pool_cgroups *cgroups, const char *root)
{
    pthread_mutex_lock(&cgroups->lock);
    g_free(cgroups->root);
    cgroups->root = g_strdup(root);
    cgroups->controllers = root ? controllers_of(root) : 0;
    mark_all_unready(cgroups);
    pthread_mutex_unlock(&cgroups->lock);
}

/* A supervisor that was killed has left its run's. The kernel removes none that is in use. */
static void remove_abandoned_runs(const char *folder)
{
    g_autoptr(GDir) listing = g_dir_open(folder, 0, NULL);
    for (const char *name; listing && (name = g_dir_read_name(listing));) {
        pid_t maker = run_cgroup_maker(name);
        g_autofree char *path = g_build_filename(folder, name, NULL);
        if (maker > 0 && kill(maker, 0) < 0 && errno == ESRCH)
            rmdir(path);
    }
}

/* A pool that has left the config may still be starting the runs in its queue, so only a later
 * daemon removes its cgroup. */
static void remove_unused(struct pool_cgroups *cgroups)
{
    g_autoptr(GDir) listing = g_dir_open(cgroups->root, 0, NULL);
    for (const char *name; listing && (name = g_dir_read_name(listing));) {
        if (!g_str_has_prefix(name, POOL_PREFIX))
            continue;
        g_autofree char *path = g_build_filename(cgroups->root, name, NULL);
        remove_abandoned_runs(path);
        if (!g_hash_table_contains(cgroups->pools, name + strlen(POOL_PREFIX)))
            rmdir(path);
    }
}

/* Returns a new message if the budget could not be set. */
static char *apply_budget(struct pool_cgroups *cgroups, const struct pool_conf *conf)
{
    struct pool_cgroup *pool = find_or_add(cgroups, conf);
    pool->budget = conf->limits;
    if (!cgroups->controllers)
        return NULL;
    g_autofree char *path = folder_of(cgroups, conf->name);
    if (g_hash_table_contains(cgroups->slices, conf->name))
        remove_abandoned_runs(path);
    bool is_wanted = controllers_for(&conf->limits) || access(path, F_OK) == 0;
    if (!is_wanted || make_ready(cgroups, conf->name, pool))
        return NULL;
    return g_strdup_printf("the limits of pool %s cannot be set: %s", conf->name,
                           g_strerror(errno));
}

void pool_cgroups_apply(struct pool_cgroups *cgroups, const struct config *config,
                        GHashTable *slices)
{
    unsigned needed = 0;
    for (size_t i = 0; i < config->task_count; i++)
        if (!config->tasks[i]->sandbox)
            needed |= controllers_for(&config->tasks[i]->limits.tree);

    g_autofree char *trouble = NULL;
    pthread_mutex_lock(&cgroups->lock);
    g_hash_table_unref(cgroups->slices);
    cgroups->slices = slices;
    mark_all_unready(cgroups);
    for (size_t i = 0; i < config->pool_count; i++) {
        needed |= controllers_for(&config->pools[i].limits);
        g_autofree char *fault = apply_budget(cgroups, &config->pools[i]);
        if (!trouble)
            trouble = g_steal_pointer(&fault);
    }
    if (cgroups->controllers)
        remove_unused(cgroups);
    cgroups->needed = needed;
    bool had_trouble = cgroups->has_trouble;
    cgroups->has_trouble = trouble != NULL;
    pthread_mutex_unlock(&cgroups->lock);

    if (trouble)
        event_bus_trouble(cgroups->events, "limits", "%s", trouble);
    else if (had_trouble)
        event_bus_recovery(cgroups->events, "limits", "the limits of all pools are set");
}

static void measure(struct pool_cgroups *cgroups, struct pool_cgroup *pool, struct pool_view *view)
{
    g_autofree char *path = folder_of(cgroups, view->name);
    int folder = budget_cgroup_open(path);
    view->use = (struct pool_use){
        .memory = cgroup_count(folder, "memory.current", ""),
        .processes = cgroup_count(folder, "pids.current", ""),
        .cpu_time = (usec_t)cgroup_count(folder, "cpu.stat", "usage_usec "),
    };
    fd_close(&folder);
    if (view->use.processes && g_hash_table_contains(cgroups->slices, view->name))
        view->use.processes--; /* the one that keeps its scope */

    usec_t now = g_get_monotonic_time();
    if (now - pool->sampled_at >= SHORTEST_SAMPLE) {
        usec_t used = pool->sampled_at ? MAX(view->use.cpu_time - pool->sampled_cpu, 0) : 0;
        pool->cpu_percent = 100 * used / (now - pool->sampled_at);
        pool->sampled_at = now;
        pool->sampled_cpu = view->use.cpu_time;
    }
    view->use.cpu = view->use.processes ? pool->cpu_percent : 0;
}

GArray *pool_cgroups_measure(struct pool_cgroups *cgroups, GArray *views)
{
    if (!cgroups)
        return views;
    pthread_mutex_lock(&cgroups->lock);
    for (guint i = 0; i < views->len; i++) {
        struct pool_view *view = &g_array_index(views, struct pool_view, i);
        struct pool_cgroup *pool = g_hash_table_lookup(cgroups->pools, view->name);
        if (!pool)
            continue;
        view->budget = pool->budget;
        view->is_measured = pool->is_ready && controllers_for(&pool->budget);
        if (view->is_measured)
            measure(cgroups, pool, view);
    }
    pthread_mutex_unlock(&cgroups->lock);
    return views;
}
