#include "systemd/scope.h"

#include "base/fd.h"
#include "systemd/limits.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <stdio.h>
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
};

struct names {
    char *service, *scope;
};

static void names_clear(struct names *names)
{
    g_free(names->service);
    g_free(names->scope);
}

typedef struct names Names;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Names, names_clear)

/* systemd/tpoold-after-exit makes the same name. A scope cannot be a template's instance. */
static bool find_names(sd_bus *bus, struct names *names, char **error)
{
    names->service = unit_text(bus, "self", UNIT_INTERFACE, "Id", error);
    if (!names->service)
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
    scope->socket_path = g_strdup(socket_path);
    return scope;
}

void runs_scope_free(struct runs_scope *scope)
{
    if (scope)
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
    int fd = open(path, O_WRONLY | O_CLOEXEC);
    if (fd >= 0)
        dprintf(fd, "%d\n", pid);
    fd_close(&fd);
}

/* Delegate=yes also keeps the scope going when the kernel kills a run for memory. */
static bool start_scope(sd_bus *bus, const struct names *names, pid_t pid, char **error)
{
    g_autofree char *slice = unit_text(bus, names->service, SERVICE_INTERFACE, "Slice", error);
    if (!slice)
        return false;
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
                                  "Slice", "s", slice,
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

/* The last daemon's scope may be there, or gone, or go at any moment until it has our process. A
 * new one is active only when its job has run. Either way the next try finds things settled. */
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

    g_autofree char *absence = NULL;
    if (!is_active(bus, names.scope, &absence) &&
        !(start_scope(bus, &names, placing->pid, error) && is_active(bus, names.scope, error)))
        return false;
    return attach_to_scope(bus, names.scope, placing->pid, &placing->root, error) &&
           is_active(bus, names.scope, error);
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
