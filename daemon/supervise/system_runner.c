#include "supervise/system_runner.h"

#include "base/fd.h"
#include "plugin/in_process.h"
#include "supervise/dispatcher.h"
#include "supervise/plugin_prepare.h"

#include <fcntl.h>
#include <signal.h>

struct system_runner {
    struct runner runner; /* first, so that a cast leads back from it */
    struct runner_options options;
    struct helpers helpers;
    struct daemon_setting daemon;
    struct dispatcher *dispatcher;
    struct in_process *in_process;
    atomic_bool is_closed;
};

static struct system_runner *system_of(struct runner *runner)
{
    return (struct system_runner *)runner;
}

/* The task does not tell: an adopted job's may have changed, and a start may have failed. */
static bool is_in_process(const struct job *job)
{
    return *(const bool *)job->handle;
}

static void start(struct runner *runner, struct job *job)
{
    struct system_runner *system = system_of(runner);
    if (system->is_closed)
        return;
    if (!runs_in_process(job->task)) {
        dispatcher_start(system->dispatcher, job, NULL);
        return;
    }
    struct start_failure failure = { START_RESOURCES, in_process_start(system->in_process, job) };
    if (failure.error)
        dispatcher_start(system->dispatcher, job, describe_start_failure(failure, "a thread"));
}

static void adopt(G_GNUC_UNUSED struct runner *runner, struct job *job)
{
    dispatcher_adopt(job);
}

static void stop(struct runner *runner, struct job *job, enum run_result reason,
                 enum stop_level level)
{
    if (!system_of(runner)->is_closed)
        (is_in_process(job) ? in_process_stop : dispatcher_stop)(job, reason, level);
}

static void renew(struct runner *runner, struct job *job, const struct fleet_lease *lease)
{
    if (!system_of(runner)->is_closed)
        (is_in_process(job) ? in_process_renew : dispatcher_renew)(job, lease);
}

static void forget(struct runner *runner, uint64_t serial)
{
    dispatcher_forget(system_of(runner)->dispatcher, serial);
}

/* The build folder, an installed tree that has been moved or staged, or the installed place. */
static char *find_helper_dir(void)
{
    static const char *const nearby[] = { ".", "../lib/tpoold" };
    g_autofree char *program = g_file_read_link("/proc/self/exe", NULL);
    g_autofree char *own_folder = g_path_get_dirname(program ? program : "/");
    for (size_t i = 0; i < G_N_ELEMENTS(nearby); i++) {
        g_autofree char *folder = g_canonicalize_filename(nearby[i], own_folder);
        g_autofree char *supervisor = g_build_filename(folder, SUPERVISOR_NAME, NULL);
        if (access(supervisor, X_OK) == 0)
            return g_steal_pointer(&folder);
    }
    return g_strdup(TPOOLD_PKGLIBDIR);
}

static int open_helper(const struct helpers *helpers, const char *name)
{
    g_autofree char *path = g_build_filename(helpers->folder, name, NULL);
    return open(path, O_PATH | O_CLOEXEC);
}

static void open_helpers(struct system_runner *system, const char *folder)
{
    struct helpers *helpers = &system->helpers;
    helpers->folder = folder ? g_strdup(folder) : find_helper_dir();
    system->daemon.host_path = g_build_filename(helpers->folder, HOST_NAME, NULL);
    helpers->supervisor_fd = open_helper(helpers, SUPERVISOR_NAME);
    helpers->host_fd = open_helper(helpers, HOST_NAME);
    helpers->session_fd = open_helper(helpers, SESSION_NAME);
    helpers->unit_fd = open_helper(helpers, UNIT_NAME);

    getrlimit(RLIMIT_NOFILE, &helpers->open_files);
    rlim_t most = helpers->open_files.rlim_max;
    if (system->daemon.socket_path)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){ most, most });
}

struct runner *system_runner_new(const struct runner_options *options, char **error)
{
    /* If the daemon's parent ignored it, a plugin could not wait for a child. */
    signal(SIGCHLD, SIG_DFL);

    struct system_runner *system = g_new(struct system_runner, 1);
    *system = (struct system_runner){
        .runner = { start, adopt, stop, renew, forget },
        .options = *options,
        .daemon = { .environment = g_get_environ(),
                    .socket_path = g_strdup(options->socket_path),
                    .cgroups = options->cgroups },
        .in_process = in_process_new(options->outputs, options->events),
    };
    system->options.socket_path = system->daemon.socket_path;
    account_find_self(&system->daemon.self);
    open_helpers(system, options->helper_dir);

    system->dispatcher = dispatcher_new(&system->options, &system->helpers, &system->daemon);
    if (system->dispatcher)
        return &system->runner;
    *error = g_strdup_printf("cannot prepare to run tasks: %s", g_strerror(errno));
    system_runner_free(&system->runner);
    return NULL;
}

void system_runner_prepare(void *runner, struct config *config,
                           void (*complain)(void *loader, const struct task_conf *task,
                                            const char *key, const char *message),
                           void *loader)
{
    struct system_runner *system = runner;
    plugins_prepare(&(struct plugin_preparation){ &system->helpers, &system->daemon,
                                                  dispatcher_defer, system->dispatcher, complain,
                                                  loader },
                    config);
}

GArray *system_runner_open(struct runner *runner, uint64_t saved_identity, uint64_t last_end,
                           uint64_t *identity)
{
    return dispatcher_open(system_of(runner)->dispatcher, saved_identity, last_end, identity);
}

bool system_runner_serve(struct runner *runner, char **error)
{
    return dispatcher_serve(system_of(runner)->dispatcher, error);
}

static bool close_runner(struct system_runner *system, bool ends_runs)
{
    system->is_closed = true;
    bool has_plugins_ended = in_process_close(system->in_process);
    return dispatcher_close(system->dispatcher, ends_runs) && has_plugins_ended;
}

bool system_runner_leave(struct runner *runner)
{
    return close_runner(system_of(runner), false);
}

bool system_runner_end(struct runner *runner)
{
    return close_runner(system_of(runner), true);
}

void system_runner_free(struct runner *runner)
{
    struct system_runner *system = system_of(runner);
    if (!system)
        return;
    in_process_free(system->in_process);
    g_clear_pointer(&system->dispatcher, dispatcher_free);
    setrlimit(RLIMIT_NOFILE, &system->helpers.open_files);

    fd_close(&system->helpers.supervisor_fd);
    fd_close(&system->helpers.host_fd);
    fd_close(&system->helpers.session_fd);
    fd_close(&system->helpers.unit_fd);
    g_free(system->helpers.folder);
    account_clear(&system->daemon.self);
    g_strfreev(system->daemon.environment);
    g_free(system->daemon.host_path);
    g_free(system->daemon.socket_path);
    g_free(system);
}

bool system_runner_only_checks(const struct runner *runner)
{
    return !((const struct system_runner *)runner)->daemon.socket_path;
}

const char *system_runner_helper_dir(const struct runner *runner)
{
    return ((const struct system_runner *)runner)->helpers.folder;
}
