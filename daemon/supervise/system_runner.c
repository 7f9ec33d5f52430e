#include "supervise/system_runner.h"

#include "base/clock.h"
#include "base/fd.h"
#include "base/thread.h"
#include "plugin/in_process.h"
#include "supervise/assignments.h"
#include "supervise/hearing.h"
#include "supervise/plugin_prepare.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/epoll.h>
#include <tpool.h>

enum { EVENTS_PER_TURN = 64, HELPER_THREADS = 256 };

#define HAND_OVER_TIME (2 * USEC_SEC)
#define END_TIME (5 * USEC_SEC)

struct system_runner {
    struct runner runner; /* first, so that a cast leads back from it */
    struct runner_options options;
    struct helpers helpers;
    struct daemon_setting daemon;
    struct in_process *in_process;
    atomic_bool is_closed;
    _Atomic uint64_t forgotten; /* acted on at the next turn, which is soon enough */

    /* But for the inbox, the rest is the thread's or, before and after it, its starter's. */
    pthread_t thread;
    bool has_thread;
    int epoll_fd;
    struct assignments assignments;
    GSList *undisposed; /* for which there was no thread */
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
        inbox_start(&system->assignments.inbox, job, NULL);
        return;
    }
    struct start_failure failure = { START_RESOURCES, in_process_start(system->in_process, job) };
    if (failure.error)
        inbox_start(&system->assignments.inbox, job, describe_start_failure(failure, "a thread"));
}

static void adopt(G_GNUC_UNUSED struct runner *runner, struct job *job)
{
    ((struct assignment *)job->handle)->job = job;
}

static void stop(struct runner *runner, struct job *job, enum run_result reason,
                 enum stop_level level)
{
    if (system_of(runner)->is_closed)
        return;
    if (is_in_process(job))
        in_process_stop(job, reason, level);
    else
        inbox_stop(job->handle, reason, level);
}

static void renew(struct runner *runner, struct job *job, const struct fleet_lease *lease)
{
    if (system_of(runner)->is_closed)
        return;
    if (is_in_process(job))
        in_process_renew(job, lease);
    else
        inbox_renew(job->handle, lease);
}

static void forget(struct runner *runner, uint64_t serial)
{
    if (serial > system_of(runner)->forgotten)
        system_of(runner)->forgotten = serial;
}

/* The thread */

static void dispose(void *data)
{
    struct plugin_disposal *disposal = data;
    disposal->run(disposal);
}

static int dispose_all(void *disposals)
{
    g_slist_free_full(disposals, dispose);
    return 0;
}

/* Of plugins that have been replaced. */
static void start_disposals(struct system_runner *system)
{
    struct assignments *assignments = &system->assignments;
    GSList *disposals = inbox_take(&assignments->inbox, &assignments->inbox.disposals);
    if (!disposals)
        return;
    for (GSList *link = disposals; link; link = link->next)
        supervisors_drop_hosts(assignments->supervisors,
                               ((struct plugin_disposal *)link->data)->group);
    disposals = g_slist_concat(disposals, system->undisposed);
    system->undisposed =
        tpool_execute(assignments->helper_pool, dispose_all, disposals) < 0 ? disposals : NULL;
}

/* Returns when it must be called again, at the latest. */
static usec_t work(struct system_runner *system)
{
    struct assignments *assignments = &system->assignments;
    if (assignments->records)
        records_forget(assignments->records, system->forgotten);
    assignments_progress(assignments);
    assignments_read_inbox(assignments);
    start_disposals(system);
    return assignments_pass_time(assignments, boot_time());
}

static int timeout_ms(usec_t time)
{
    if (time == USEC_NEVER)
        return -1;
    usec_t left = time - boot_time();
    return left > 0 ? (int)((left + USEC_MS - 1) / USEC_MS) : 0;
}

/* Not sd-event, which makes a call to epoll_wait() for each event: two runs that end together are
 * here reported in one turn. Returns false if the thread must return. */
static bool take_turn(struct system_runner *system, usec_t until)
{
    int timeout = timeout_ms(usec_earlier(work(system), until));
    enum inbox_state state = inbox_sleep(&system->assignments.inbox);
    struct epoll_event events[EVENTS_PER_TURN];
    int count =
        epoll_wait(system->epoll_fd, events, EVENTS_PER_TURN, state == INBOX_EMPTY ? timeout : 0);
    inbox_wake(&system->assignments.inbox);
    for (int i = 0; i < count; i++)
        if (events[i].data.ptr)
            hearing_take_event(system->assignments.supervisors, events[i].data.ptr);
    return state != INBOX_CLOSED;
}

static void *serve(void *system)
{
    while (take_turn(system, USEC_NEVER))
        continue;
    return NULL;
}

/* Opening */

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

/* Sets errno on failure. */
static bool prepare_thread(struct system_runner *system)
{
    struct assignments *assignments = &system->assignments;
    *assignments = (struct assignments){
        .options = &system->options,
        .daemon = &system->daemon,
        .refused_pools = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
        .check_at = USEC_NEVER,
        .shrink_at = USEC_NEVER,
    };
    struct tpool_config config = tpool_cached();
    config.settings.max = HELPER_THREADS;
    config.settings.queue = TPOOL_QUEUE_UNBOUNDED;
    config.settings.grow_first = true;
    config.threads.name = "look-up";

    /* Edge-triggered, so that it need never be read. */
    struct epoll_event wake = { .events = EPOLLIN | EPOLLET };
    system->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    return inbox_init(&assignments->inbox) && system->epoll_fd >= 0 &&
           epoll_ctl(system->epoll_fd, EPOLL_CTL_ADD, assignments->inbox.wake_fd, &wake) == 0 &&
           (errno = -tpool_create(&config, &assignments->helper_pool)) == 0;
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

    if (prepare_thread(system))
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
    plugins_prepare(&(struct plugin_preparation){ &system->helpers, &system->daemon, inbox_dispose,
                                                  &system->assignments.inbox, complain, loader },
                    config);
}

GArray *system_runner_open(struct runner *runner, uint64_t saved_identity, uint64_t last_end,
                           uint64_t *identity)
{
    struct system_runner *system = system_of(runner);
    const struct runner_options *options = &system->options;
    g_autofree char *folder = g_strconcat(options->socket_path, ".runs", NULL);
    struct records *records = system->assignments.records = records_open(folder, options->events);
    g_autofree char *trouble =
        records ? NULL : g_strdup_printf("cannot keep records: %s", g_strerror(errno));
    system->assignments.supervisors = supervisors_new(
        &(struct supervisors_options){ &system->helpers, &system->daemon, records, options->events,
                                       system->epoll_fd, options->place, options->context });
    if (records)
        trouble = supervisors_start_parent(system->assignments.supervisors);
    if (trouble)
        event_bus_say(options->events, EVENT_TROUBLE, "%s", trouble);
    return assignments_adopt(&system->assignments, saved_identity, last_end, identity);
}

bool system_runner_serve(struct runner *runner, char **error)
{
    struct system_runner *system = system_of(runner);
    system->has_thread =
        thread_start(&system->thread, "runner", SIGNALS_BLOCKED, serve, system, error);
    return system->has_thread;
}

/* Closing */

static void stop_thread(struct system_runner *system)
{
    inbox_set_closed(&system->assignments.inbox, true);
    pthread_join(system->thread, NULL);
    inbox_set_closed(&system->assignments.inbox, false);
    system->has_thread = false;
}

/* Nothing says when an offer has been taken, so this looks often. */
static void hand_over(struct system_runner *system)
{
    usec_t deadline = boot_time() + HAND_OVER_TIME;
    work(system);
    for (usec_t now;
         !assignments_are_taken(&system->assignments) && (now = boot_time()) < deadline;)
        take_turn(system, now + USEC_MS);
}

static void end_runs(struct system_runner *system)
{
    struct assignments *assignments = &system->assignments;
    usec_t deadline = boot_time() + END_TIME;
    assignments_kill(assignments);
    supervisors_dismiss_all(assignments->supervisors);
    while (boot_time() < deadline && !supervisors_are_gone(assignments->supervisors))
        take_turn(system, deadline);
    while (boot_time() < deadline && assignments->changed.head)
        assignments_progress(assignments);
}

static bool close_runner(struct system_runner *system, bool ends_runs)
{
    system->is_closed = true;
    bool has_plugins_ended = in_process_close(system->in_process);
    struct assignments *assignments = &system->assignments;
    if (system->has_thread)
        stop_thread(system);
    if (assignments->supervisors) {
        assignments->phase = ends_runs ? RUNNER_ENDING : RUNNER_LEAVING;
        (ends_runs ? end_runs : hand_over)(system);
    }
    bool has_lookups_ended = assignments_call_off(assignments);
    g_clear_pointer(&assignments->supervisors, supervisors_free);
    return has_plugins_ended && has_lookups_ended;
}

bool system_runner_leave(struct runner *runner)
{
    return close_runner(system_of(runner), false);
}

bool system_runner_end(struct runner *runner)
{
    return close_runner(system_of(runner), true);
}

static void free_assignments(struct system_runner *system)
{
    struct assignments *assignments = &system->assignments;
    tpool_destroy(assignments->helper_pool);
    dispose_all(system->undisposed);
    while (assignments->inbox.disposals)
        dispose_all(g_steal_pointer(&assignments->inbox.disposals));
    assignments_discard(assignments);
    if (assignments->records) {
        records_forget(assignments->records, system->forgotten);
        if (assignments->phase == RUNNER_ENDING)
            records_remove(assignments->records);
    }
    records_free(assignments->records);
    inbox_clear(&assignments->inbox);
    g_hash_table_unref(assignments->refused_pools);
    fd_close(&system->epoll_fd);
}

void system_runner_free(struct runner *runner)
{
    struct system_runner *system = system_of(runner);
    if (!system)
        return;
    close_runner(system, false);
    in_process_free(system->in_process);
    free_assignments(system);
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
