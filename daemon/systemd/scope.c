#include "systemd/scope.h"

#include "base/fd.h"
#include "cgroup/cgroup.h"
#include "systemd/limits.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>

/* A cgroup that has a process of its own cannot enable controllers for those below it. */
#define SUPERVISORS_CGROUP "/supervisors"

/* From SIGTERM to SIGKILL, when the scope is stopped with no daemon to end its runs. */
#define STOP_TIMEOUT (15 * USEC_SEC)

struct runs_scope {
    struct event_bus *events;
    char *socket_path;
    atomic_bool is_in_use;
    int placeholders_input; /* see start_placeholder(); -1 if no pool has a slice */
};

struct names {
    char *service, *scope, *slice;
};

static void names_clear(struct names *names)
{
    g_free(names->service);
    g_free(names->scope);
    g_free(names->slice);
}

typedef struct names Names;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Names, names_clear)

/* systemd/tpoold-after-exit makes the same name. A scope cannot be a template's instance. */
static bool find_names(sd_bus *bus, struct names *names, char **error)
{
    names->service = unit_text(bus, "self", UNIT_INTERFACE, "Id", error);
    if (names->service)
        names->slice = unit_text(bus, names->service, SERVICE_INTERFACE, "Slice", error);
    if (!names->slice)
        return false;
    int stem = (int)(strrchr(names->service, '.') - names->service);
    names->scope = g_strdelimit(g_strdup_printf("%.*s-runs.scope", stem, names->service), "@", '-');
    return true;
}

struct runs_scope *runs_scope_new(const char *socket_path, struct event_bus *events)
{
    if (!manager_started_us())
        return NULL;
    struct runs_scope *scope = g_new0(struct runs_scope, 1);
    scope->events = events;
    scope->placeholders_input = -1;
    scope->socket_path = g_strdup(socket_path);
    return scope;
}

void runs_scope_free(struct runs_scope *scope)
{
    if (!scope)
        return;
    fd_close(&scope->placeholders_input);
    g_free(scope->socket_path);
    g_free(scope);
}

/* Otherwise the cgroup v2 tree is mounted one level down, beside those of version 1. */
static bool has_only_cgroup_v2(void)
{
    struct statfs mount;
    return statfs("/sys/fs/cgroup", &mount) == 0 && mount.f_type == CGROUP2_SUPER_MAGIC;
}

/* Returns its folder, or NULL if cgroups cannot be written, as under ProtectControlGroups=. */
static char *make_supervisors_cgroup(sd_bus *bus, const char *scope)
{
    g_autofree char *error = NULL;
    g_autofree char *cgroup = unit_text(bus, scope, SCOPE_INTERFACE, "ControlGroup", &error);
    if (!cgroup || !*cgroup)
        return NULL;
    g_autofree char *folder = g_strconcat("/sys/fs/cgroup", has_only_cgroup_v2() ? "" : "/unified",
                                          cgroup, SUPERVISORS_CGROUP, NULL);
    return mkdir(folder, 0755) == 0 || errno == EEXIST ? g_steal_pointer(&folder) : NULL;
}

static void move_to_cgroup(const char *folder, pid_t pid)
{
    g_autofree char *path = g_build_filename(folder, "cgroup.procs", NULL);
    g_autofree char *number = g_strdup_printf("%d", pid);
    cgroup_write(AT_FDCWD, path, number);
}

/* Delegate=yes also keeps the scope going when the kernel kills a run for memory. */
static bool start_scope(sd_bus *bus, const struct names *names, pid_t pid, char **error)
{
    g_autofree char *description = g_strconcat("Runs of ", names->service, NULL);
    g_autoptr(sd_bus_message) call = manager_new_call(bus, "StartTransientUnit");
    int r = sd_bus_message_append(call, "ss", names->scope, "fail");
    if (r >= 0)
        r = sd_bus_message_open_container(call, 'a', "(sv)");
    /* clang-format off */
    if (r >= 0)
        r = sd_bus_message_append(call, "(sv)(sv)(sv)(sv)(sv)(sv)(sv)",
                                  "Description", "s", description,
                                  "PIDs", "au", 1, (uint32_t)pid,
                                  "Slice", "s", names->slice,
                                  "Delegate", "b", true,
                                  "Before", "as", 1, names->service,
                                  "CollectMode", "s", "inactive-or-failed",
                                  "TimeoutStopUSec", "t", (uint64_t)STOP_TIMEOUT);
    /* clang-format on */
    if (r >= 0 && limits_append(call, names->service, names->scope, error) < 0)
        return false;
    if (r >= 0)
        r = sd_bus_message_close_container(call);
    if (r >= 0)
        r = sd_bus_message_append(call, "a(sa(sv))", 0);
    return manager_send(call, r, NULL, error);
}

/* systemd uses the path in each cgroup tree, and only that of version 2 has the subgroup. */
static bool attach_to_scope(sd_bus *bus, const char *scope, pid_t pid, char **root, char **error)
{
    g_autofree char *folder = make_supervisors_cgroup(bus, scope);
    const char *subgroup = folder && has_only_cgroup_v2() ? SUPERVISORS_CGROUP : "";
    g_autoptr(sd_bus_message) call = manager_new_call(bus, "AttachProcessesToUnit");
    int r = sd_bus_message_append(call, "ssau", scope, subgroup, 1, (uint32_t)pid);
    if (!manager_send(call, r, NULL, error))
        return false;
    if (folder)
        move_to_cgroup(folder, pid);
    g_free(*root);
    *root = folder ? g_path_get_dirname(folder) : NULL;
    return true;
}

static bool is_active(sd_bus *bus, const char *unit, char **error)
{
    g_autofree char *state = unit_text(bus, unit, UNIT_INTERFACE, "ActiveState", error);
    if (state && !g_str_equal(state, "active"))
        *error = g_strdup_printf("%s is %s", unit, state);
    return !*error;
}

/* The last daemon's scope may be there, or gone, or go at any moment until it has our process. A
 * new one is active only when its job has run. Either way the next try finds things settled. */
static bool join_scope(sd_bus *bus, const struct names *names, pid_t pid, char **root, char **error)
{
    g_autofree char *absence = NULL;
    if (!is_active(bus, names->scope, &absence) &&
        !(start_scope(bus, names, pid, error) && is_active(bus, names->scope, error)))
        return false;
    return attach_to_scope(bus, names->scope, pid, root, error) &&
           is_active(bus, names->scope, error);
}

/* Runs whose records are deleted would go on unseen, and be started again. */
static bool keeps_records(sd_bus *bus, const char *service, const char *socket_path)
{
    const char *folder = g_getenv("RUNTIME_DIRECTORY");
    if (!folder || !g_str_has_prefix(socket_path, folder))
        return true;
    g_autofree char *error = NULL;
    g_autofree char *preserve =
        unit_text(bus, service, SERVICE_INTERFACE, "RuntimeDirectoryPreserve", &error);
    return g_strcmp0(preserve, "no") != 0;
}

struct placing {
    const char *socket_path;
    pid_t pid;
    char *root;
    const char *refusal; /* why the unit is not fit for a scope */
};

static bool try_to_place(sd_bus *bus, void *context, char **error)
{
    struct placing *placing = context;
    placing->refusal = NULL;
    g_auto(Names) names = { 0 };
    if (!find_names(bus, &names, error))
        return false;
    if (!unit_is_ours(bus, names.service, error))
        placing->refusal = "the daemon is not the unit's main process";
    else if (!keeps_records(bus, names.service, placing->socket_path))
        placing->refusal = "the unit lacks RuntimeDirectoryPreserve=yes";
    if (placing->refusal)
        return !*error;

    return join_scope(bus, &names, placing->pid, &placing->root, error);
}

char *runs_scope_place(struct runs_scope *scope, pid_t pid)
{
    if (!scope)
        return NULL;
    struct placing placing = { .socket_path = scope->socket_path, .pid = pid };
    g_autofree char *error = NULL;
    scope->is_in_use = manager_try(try_to_place, &placing, &error) && !placing.refusal;
    if (!scope->is_in_use)
        event_bus_say(scope->events, EVENT_TROUBLE,
                      "runs have no scope of their own, so they will end when systemd restarts "
                      "the daemon: %s",
                      error ? error : placing.refusal);
    runs_scope_copy_limits(scope);
    if (!scope->is_in_use)
        g_clear_pointer(&placing.root, g_free);
    return placing.root;
}

static bool try_to_copy_limits(sd_bus *bus, void *context G_GNUC_UNUSED, char **error)
{
    g_auto(Names) names = { 0 };
    return find_names(bus, &names, error) && limits_copy(bus, names.service, names.scope, error);
}

void runs_scope_copy_limits(struct runs_scope *scope)
{
    g_autofree char *error = NULL;
    if (scope && scope->is_in_use && !manager_try(try_to_copy_limits, NULL, &error))
        event_bus_say(scope->events, EVENT_TROUBLE,
                      "the unit's resource limits do not hold for runs: %s", error);
}

/* Pools that are slices */

struct slicing {
    const struct pool_conf *pool;
    pid_t placeholder;
    struct pool_slice *slice;
};

/* In a slice's name, a dash would mean one level further down. */
static void append_escaped(GString *name, const char *text, const char *end)
{
    for (; text < end; text++)
        g_string_append_printf(name, g_ascii_isalnum(*text) ? "%c" : "_%02x", (guchar)*text);
}

/* system.slice and tpoold.service give system-tpoold.POOL.slice and tpoold.POOL.scope. */
static void name_for_pool(struct names *names, const char *pool)
{
    g_autoptr(GString) stem = g_string_new(NULL);
    append_escaped(stem, names->service, strrchr(names->service, '.'));
    append_escaped(g_string_append_c(stem, '.'), pool, strchr(pool, '\0'));
    g_autofree char *above = names->slice;
    *strrchr(above, '.') = '\0';
    bool is_at_top = g_str_equal(above, "-");
    names->slice =
        g_strconcat(is_at_top ? "" : above, is_at_top ? "" : "-", stem->str, ".slice", NULL);
    g_free(names->scope);
    names->scope = g_strconcat(stem->str, ".scope", NULL);
}

static bool set_budget(sd_bus *bus, const char *slice, const struct tree_limits *budget,
                       char **error)
{
    const uint64_t none = UINT64_MAX, placeholders = 1;
    const int until_reboot = true;
    g_autoptr(sd_bus_message) call = manager_new_call(bus, "SetUnitProperties");
    /* clang-format off */
    int r = sd_bus_message_append(call, "sba(sv)", slice, until_reboot, 4,
        "MemoryMax", "t", budget->memory ? budget->memory : none,
        "MemorySwapMax", "t", budget->memory ? 0 : none,
        "CPUQuotaPerSecUSec", "t", budget->cpu ? (uint64_t)budget->cpu * USEC_SEC / 100 : none,
        "TasksMax", "t", budget->processes ? budget->processes + placeholders : none);
    /* clang-format on */
    return manager_send(call, r, NULL, error);
}

static bool try_to_make_slice(sd_bus *bus, void *context, char **error)
{
    struct slicing *slicing = context;
    g_auto(Names) names = { 0 };
    if (!find_names(bus, &names, error))
        return false;
    name_for_pool(&names, slicing->pool->name);
    g_free(slicing->slice->name);
    slicing->slice->name = g_strdup(names.slice);
    return set_budget(bus, names.slice, &slicing->pool->limits, error) &&
           join_scope(bus, &names, slicing->placeholder, &slicing->slice->scope_folder, error) &&
           limits_copy(bus, names.service, names.scope, error);
}

/* A scope ends with its last process. Between runs, this one waits in it for the end of its input,
 * which comes with the next reload or the daemon's end. */
static bool start_placeholder(int input, pid_t *pid, char **error)
{
    g_autoptr(GError) failure = NULL;
    if (!g_spawn_async_with_fds("/", (char *[]){ (char *)"/bin/cat", NULL }, (char *[]){ NULL },
                                G_SPAWN_STDOUT_TO_DEV_NULL | G_SPAWN_STDERR_TO_DEV_NULL, NULL, NULL,
                                pid, input, -1, -1, &failure))
        *error = g_strdup(failure->message);
    return !failure;
}

static void add_slice(struct runs_scope *scope, GHashTable *slices, const struct pool_conf *pool,
                      int input)
{
    struct slicing slicing = { pool, .slice = g_new0(struct pool_slice, 1) };
    g_autofree char *error = NULL;
    if (start_placeholder(input, &slicing.placeholder, &error) &&
        manager_try(try_to_make_slice, &slicing, &error) && slicing.slice->scope_folder) {
        g_hash_table_insert(slices, g_strdup(pool->name), slicing.slice);
        return;
    }
    event_bus_say(scope->events, EVENT_TROUBLE,
                  "the limits of pool %s bound each sandbox apart from its other runs: %s",
                  pool->name, error ? error : "its cgroup cannot be written");
    pool_slice_free(slicing.slice);
}

static bool needs_slice(const struct config *config, const struct pool_conf *pool)
{
    for (size_t i = 0; controllers_for(&pool->limits) && i < config->task_count; i++)
        if (config->tasks[i]->sandbox && g_str_equal(config->tasks[i]->pool, pool->name))
            return true;
    return false;
}

GHashTable *runs_scope_make_slices(struct runs_scope *scope, const struct config *config)
{
    GHashTable *slices = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, pool_slice_free);
    int ends[2] = { -1, -1 };
    if (!scope || !scope->is_in_use || geteuid() != 0)
        return slices;
    for (size_t i = 0; i < config->pool_count; i++)
        if (needs_slice(config, &config->pools[i]) && (ends[0] >= 0 || pipe2(ends, O_CLOEXEC) == 0))
            add_slice(scope, slices, &config->pools[i], ends[0]);
    fd_close(&ends[0]);
    fd_close(&scope->placeholders_input);
    scope->placeholders_input = ends[1];
    return slices;
}

static bool try_to_read_job(sd_bus *bus, void *type, char **error)
{
    *(char **)type = unit_job_type(bus, "self", error);
    return *(char **)type != NULL;
}

bool runs_scope_outlives_signal(struct runs_scope *scope)
{
    if (!scope)
        return false;
    g_autofree char *type = NULL;
    g_autofree char *error = NULL;
    if (!manager_try(try_to_read_job, &type, &error)) {
        /* To leave is the safe guess: after a stop, the unit's ExecStopPost ends the runs. */
        event_bus_say(scope->events, EVENT_TROUBLE, "cannot tell a restart from a stop: %s", error);
        return scope->is_in_use;
    }
    bool is_restart = g_str_equal(type, "restart") || g_str_equal(type, "try-restart");
    if (is_restart && !scope->is_in_use)
        event_bus_say(scope->events, EVENT_NOTICE,
                      "this restart begins with a stop, since runs have no scope of their own");
    return is_restart && scope->is_in_use;
}
