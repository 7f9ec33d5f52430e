#include "supervise/system_runner.h"

#include "base/fd.h"
#include "plugin/plugin_task.h"
#include "supervise/background.h"
#include "supervise/command.h"
#include "supervise/guard.h"
#include "supervise/keeper.h"
#include "supervise/ledger.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>

static void start_run(const struct system *system, const struct watch *watch)
{
    struct job *job = watch->job;
    struct start_failure failure = guard_hold(system->guard, job);
    if (failure.step != START_DONE) {
        process_explain(&job->outcome, failure, GUARD_NAME, NULL);
        job->outcome.exit_status = -1;
        return;
    }

    struct setting setting;
    if (setting_init(&setting, system, job, watch->output, &job->outcome.error)) {
        if (job->task->action == ACTION_PLUGIN)
            plugin_execute_hosted(watch, &setting);
        else
            command_execute(system, watch, &setting);
    }
    setting_clear(&setting);
}

static void execute_watched(const struct system *system, struct job *job, struct output *output)
{
    struct watch watch = { .job = job, .line = stop_connect(job), .output = output };
    if (!watch.line) {
        process_explain(&job->outcome, (struct start_failure){ START_RESOURCES, errno }, "the run",
                        NULL);
        return;
    }
    if (job->survivor)
        command_await_survivor(system, &watch);
    else
        start_run(system, &watch);
    guard_release(system->guard, job);
    stop_disconnect(job);
}

static void execute(struct runner *runner, struct job *job)
{
    struct output output;
    output_init(&output, job);
    job->outcome = (struct job_outcome){ .exit_status = -1 };
    if (!job->survivor && atomic_load(&job->stop) != STOP_NONE)
        return;
    if (!job->survivor && job->task->action == ACTION_PLUGIN && job->task->in_process)
        plugin_execute_in_process(job, &output);
    else
        execute_watched((struct system *)runner, job, &output);
    output_flush(&output);
}

static void stop(struct runner *runner, struct job *job, enum stop_level level)
{
    (void)runner;
    stop_request(job, level);
}

static void extend(struct runner *runner, struct job *job, usec_t kill_at)
{
    guard_extend(((struct system *)runner)->guard, job, kill_at);
}

/* The build folder, an installed tree that has been moved or staged, or the installed place. */
static char *find_helper_dir(void)
{
    static const char *const nearby[] = { ".", "../lib/tpoold" };
    g_autofree char *program = g_file_read_link("/proc/self/exe", NULL);
    g_autofree char *own_folder = g_path_get_dirname(program ? program : "/");
    for (size_t i = 0; i < G_N_ELEMENTS(nearby); i++) {
        g_autofree char *folder = g_canonicalize_filename(nearby[i], own_folder);
        g_autofree char *launcher = g_build_filename(folder, LAUNCHER_NAME, NULL);
        if (access(launcher, X_OK) == 0)
            return g_steal_pointer(&folder);
    }
    return g_strdup(TPOOLD_PKGLIBDIR);
}

static int open_helper(const struct system *system, const char *name)
{
    g_autofree char *path = g_build_filename(system->helper_dir, name, NULL);
    return open(path, O_PATH | O_CLOEXEC);
}

static void prepare_to_run(struct system *system, const char *state_dir)
{
    rlim_t most = system->open_files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){ most, most });
    system->cgroups = cgroups_open();
    system->ledger = ledger_new(state_dir);
}

struct runner *system_runner_new(const struct runner_options *options, char **error)
{
    /* If the daemon's parent ignored it, exit statuses would be lost. */
    signal(SIGCHLD, SIG_DFL);

    struct system *system = g_new(struct system, 1);
    *system = (struct system){
        .runner = { .execute = execute, .stop = stop, .extend = extend },
        .socket_path = g_strdup(options->socket_path),
        .events = options->events,
        .environment = g_get_environ(),
        .helper_dir = options->helper_dir ? g_strdup(options->helper_dir) : find_helper_dir(),
    };
    account_find_self(&system->self);
    getrlimit(RLIMIT_NOFILE, &system->open_files);
    system->launcher_fd = open_helper(system, LAUNCHER_NAME);
    system->host_fd = open_helper(system, HOST_NAME);
    system->guard_fd = open_helper(system, GUARD_NAME);
    system->guard = guard_new(system);

    system->null_fd = open("/dev/null", O_RDONLY | O_CLOEXEC);
    if (system->null_fd < 0 || !(system->background = background_new(options->events)) ||
        !(system->cleaner = keeper_new())) {
        *error = g_strdup_printf("cannot prepare to run tasks: %s", g_strerror(errno));
        system_runner_free(&system->runner);
        return NULL;
    }
    if (options->state_dir)
        prepare_to_run(system, options->state_dir);
    return &system->runner;
}

void system_runner_free(struct runner *runner)
{
    struct system *system = (struct system *)runner;
    if (!system)
        return;
    keeper_free(system->cleaner);
    guard_free(system->guard);
    background_free(system->background);
    ledger_free(system->ledger);
    cgroups_free(system->cgroups);
    setrlimit(RLIMIT_NOFILE, &system->open_files);

    fd_close(&system->null_fd);
    fd_close(&system->launcher_fd);
    fd_close(&system->host_fd);
    fd_close(&system->guard_fd);
    account_clear(&system->self);
    g_strfreev(system->environment);
    g_free(system->helper_dir);
    g_free(system->socket_path);
    g_free(system);
}

GArray *system_runner_survivors(struct runner *runner)
{
    const struct system *system = (struct system *)runner;
    g_autofree char *trouble = ledger_load(system->ledger);
    if (trouble && system->events)
        event_bus_say(system->events, EVENT_TROUBLE, "%s", trouble);
    return ledger_survivors(system->ledger);
}

const char *system_runner_helper_dir(const struct runner *runner)
{
    return ((const struct system *)runner)->helper_dir;
}
