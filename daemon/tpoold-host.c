/* Runs one plugin under a supervisor, one call at a time. See plugin/host_protocol.h. */
#include "base/clock.h"
#include "base/fd.h"
#include "base/proc_listing.h"
#include "plugin/host_protocol.h"
#include "plugin/plugin_instance.h"
#include "supervise/request.h"
#include "supervise/tree.h"

#include <fcntl.h>
#include <glib.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <time.h>

/* What each run uses, and whether the plugin leaks. */

enum host_gauge {
    GAUGE_PEAK_KB,
    GAUGE_DATA_KB,
    GAUGE_ADDRESS_KB,
    GAUGE_LOCKED_KB,
    GAUGE_MAPPINGS,
    GAUGE_DESCRIPTORS,
    GAUGE_THREADS,
    GAUGE_PROCESSES,
    GAUGE_TIMERS,
    GAUGE_ALARMS,
    GAUGE_COUNT,
};

struct host_meter {
    usec_t cpu;
    long faults;
    uint64_t runs;

    /* Reading takes longer than a quick run, so it is done less often while nothing grows. */
    usec_t read_at;
    unsigned interval, unread_runs;
    bool has_first_run; /* one of the unread runs was its task's first */

    uint64_t latest[GAUGE_COUNT];
    uint64_t leaked[GAUGE_COUNT];
};

/* This bounds what no gauge shows, such as inotify watches or the size of a deleted file. */
enum { RUNS_MAX = 10000 };

enum { INTERVAL_MAX = 64, NO_LIMIT = -1 };

/* The gauges are read again after the first if memory was touched or a task is new, and after the
 * second in any case. */
#define UNREAD_TIME_SHORT (2 * USEC_MS)
#define UNREAD_TIME_LONG (10 * USEC_MS)

/* A host is spent once it has leaked more than `leak` or a quarter of the limit, or holds half of
 * the limit. So the next run has at least as much left as all before it have taken. */
static const struct {
    uint64_t leak;
    int limit;
    unsigned unit; /* in the limit's */
} bounds[GAUGE_COUNT] = {
    [GAUGE_PEAK_KB] = { 64 * 1024, NO_LIMIT, 1024 },
    [GAUGE_DATA_KB] = { 256 * 1024, RLIMIT_DATA, 1024 },
    [GAUGE_ADDRESS_KB] = { 512 * 1024, RLIMIT_AS, 1024 },
    [GAUGE_LOCKED_KB] = { 4 * 1024, RLIMIT_MEMLOCK, 1024 },
    [GAUGE_MAPPINGS] = { 1024, NO_LIMIT, 1 },
    [GAUGE_DESCRIPTORS] = { 32, RLIMIT_NOFILE, 1 },
    [GAUGE_THREADS] = { 16, RLIMIT_NPROC, 1 },
    [GAUGE_PROCESSES] = { 16, RLIMIT_NPROC, 1 },
    [GAUGE_TIMERS] = { 16, RLIMIT_SIGPENDING, 1 },
    [GAUGE_ALARMS] = { 0, NO_LIMIT, 1 },
};

static uint64_t field_of(const char *status, const char *name)
{
    const char *field = strstr(status, name);
    return field ? g_ascii_strtoull(field + strlen(name), NULL, 10) : 0;
}

static uint64_t count_in_file(const char *path, const char *word)
{
    g_autofree char *text = NULL;
    uint64_t count = 0;
    g_file_get_contents(path, &text, NULL, NULL);
    for (const char *next = text; next && (next = strstr(next, word)); next++)
        count++;
    return count;
}

static uint64_t count_descriptors(void)
{
    struct proc_listing descriptors = { .fd = open("/proc/self/fd", O_RDONLY | O_CLOEXEC) };
    uint64_t count = 0;
    while (proc_listing_next(&descriptors))
        count++;
    fd_close(&descriptors.fd);
    return count;
}

/* Those that the plugin has started, zombies too. What the plugin has detached is below the
 * supervisor, which /proc may hide from this user. */
static uint64_t count_processes(void)
{
    struct tree tree;
    tree_find(&tree, getppid(), 0);
    if (tree.count == 0) {
        tree_clear(&tree);
        tree_find(&tree, getpid(), 0);
    }
    size_t count = tree.count;
    tree_clear(&tree);
    return count;
}

/* One that is left running would kill the host in some later run. */
static uint64_t count_alarms(void)
{
    struct itimerval left;
    return getitimer(ITIMER_REAL, &left) == 0 && timerisset(&left.it_value);
}

/* Returns false if the host is too short of something even for this. */
static bool read_gauges(const struct host_meter *meter, uint64_t *gauges)
{
    g_autofree char *status = NULL;
    g_autoptr(GError) error = NULL;
    if (!g_file_get_contents("/proc/self/status", &status, NULL, &error))
        return false;

    /* getrusage() would give the supervisor's peak, which a process keeps across exec. */
    gauges[GAUGE_PEAK_KB] = field_of(status, "\nVmHWM:");
    gauges[GAUGE_DATA_KB] = field_of(status, "\nVmData:");
    gauges[GAUGE_ADDRESS_KB] = field_of(status, "\nVmSize:");
    gauges[GAUGE_LOCKED_KB] = field_of(status, "\nVmLck:");
    gauges[GAUGE_THREADS] = field_of(status, "\nThreads:");
    bool is_remapped = gauges[GAUGE_ADDRESS_KB] != meter->latest[GAUGE_ADDRESS_KB] ||
                       gauges[GAUGE_DATA_KB] != meter->latest[GAUGE_DATA_KB];
    gauges[GAUGE_MAPPINGS] =
        is_remapped ? count_in_file("/proc/self/maps", "\n") : meter->latest[GAUGE_MAPPINGS];
    gauges[GAUGE_DESCRIPTORS] = count_descriptors();
    gauges[GAUGE_PROCESSES] = count_processes();
    gauges[GAUGE_TIMERS] = count_in_file("/proc/self/timers", "ClockID:");
    gauges[GAUGE_ALARMS] = count_alarms();
    return true;
}

static bool is_past_bounds(enum host_gauge gauge, uint64_t held, uint64_t leaked)
{
    struct rlimit limit = { RLIM_INFINITY, RLIM_INFINITY };
    if (bounds[gauge].limit != NO_LIMIT)
        getrlimit(bounds[gauge].limit, &limit);
    uint64_t most = limit.rlim_cur == RLIM_INFINITY ? UINT64_MAX : limit.rlim_cur;
    most /= bounds[gauge].unit;
    return leaked > MIN(bounds[gauge].leak, most / 4) || held > most / 2;
}

/* Memory counts from the host's first run on, so that many tasks cannot add up without bound. */
static bool is_leak(const struct host_meter *meter, enum host_gauge gauge, bool was_first_run)
{
    return gauge == GAUGE_ALARMS || (gauge == GAUGE_PEAK_KB ? meter->runs > 1 : !was_first_run);
}

static bool has_leaked(struct host_meter *meter)
{
    bool was_first_run = meter->has_first_run;
    uint64_t gauges[GAUGE_COUNT];
    if (!read_gauges(meter, gauges))
        return true;

    bool has_grown = false, is_spent = false;
    for (enum host_gauge gauge = 0; gauge < GAUGE_COUNT; gauge++) {
        uint64_t before = meter->latest[gauge], now = meter->latest[gauge] = gauges[gauge];
        if (now <= before) {
            meter->leaked[gauge] -= MIN(meter->leaked[gauge], before - now);
            continue;
        }
        if (is_leak(meter, gauge, was_first_run))
            meter->leaked[gauge] += now - before;
        has_grown |= !was_first_run || gauge > GAUGE_ADDRESS_KB || meter->runs == 1;
        is_spent |= is_past_bounds(gauge, now, meter->leaked[gauge]);
    }
    meter->interval = has_grown ? 1 : MIN(2 * meter->interval, INTERVAL_MAX);
    meter->unread_runs = 0;
    meter->has_first_run = false;
    meter->read_at = boot_time();
    return is_spent;
}

/* Fills in the figures of the run that has just ended. What a task's first run takes, with its
 * setup, is not a leak. */
static void host_meter_read(struct host_meter *meter, bool was_first_run, struct host_reply *reply)
{
    struct rusage own, children;
    getrusage(RUSAGE_SELF, &own);
    getrusage(RUSAGE_CHILDREN, &children);
    usec_t cpu = usage_cpu(&own) + usage_cpu(&children);
    reply->cpu = cpu - meter->cpu;
    meter->cpu = cpu;

    long faults = own.ru_minflt + own.ru_majflt;
    meter->has_first_run |= was_first_run;
    bool may_have_grown = meter->has_first_run || faults != meter->faults;
    bool is_due =
        ++meter->unread_runs >= meter->interval ||
        boot_time() - meter->read_at > (may_have_grown ? UNREAD_TIME_SHORT : UNREAD_TIME_LONG);
    meter->runs++;
    reply->is_spent = (is_due && has_leaked(meter)) || meter->runs >= RUNS_MAX;
    reply->max_rss_kb = meter->latest[GAUGE_PEAK_KB];

    /* Reading causes faults of its own. */
    if (is_due && getrusage(RUSAGE_SELF, &own) == 0)
        meter->faults = own.ru_minflt + own.ru_majflt;
}

/* Serving requests */

#define SEE_OUTPUT "... (the output has all of it)"

struct task {
    struct plugin_instance *instance;
    struct start_request *first_request; /* a plugin may keep what getenv() gave it in setup */
};

struct host {
    pid_t pid;
    struct plugin_library library;
    GHashTable *tasks;            /* name -> struct task */
    struct start_request *latest; /* holds the environment */
    struct host_meter meter;
    timer_t cpu_timer;
    bool has_cpu_timer;
    int shortcut;            /* -1 if there is none */
    int asker;               /* the socket that the latest request came by */
    struct host_reply reply; /* the latest */
};

static atomic_bool run_listens, stop_was_requested;

static void on_terminate(int number)
{
    stop_was_requested = true;
    if (!run_listens) {
        signal(number, SIG_DFL);
        raise(number);
    }
}

static bool stop_requested(struct plugin_port *port)
{
    (void)port;
    run_listens = true;
    return stop_was_requested;
}

static void write_output(struct plugin_port *port, const char *text, size_t length)
{
    (void)port;
    fwrite(text, 1, length, stdout);
}

static void release_request(struct start_request *request)
{
    g_rc_box_release_full(request, (GDestroyNotify)request_clear);
}

static bool await_request(struct host *host, struct envelope *envelope)
{
    static struct message_buffer buffer;
    for (;;) {
        struct pollfd polled[] = { { HOST_CHANNEL_FD, POLLIN, 0 }, { host->shortcut, POLLIN, 0 } };
        if (poll(polled, G_N_ELEMENTS(polled), -1) <= 0)
            continue;
        host->asker = polled[0].revents ? HOST_CHANNEL_FD : host->shortcut;
        enum message_arrival arrival = message_receive(host->asker, &buffer, envelope);
        if (arrival == MESSAGE_HUNG_UP && host->asker == host->shortcut)
            host->shortcut = -1;
        else if (arrival != MESSAGE_NONE)
            return arrival == MESSAGE_ARRIVED;
    }
}

/* The request is reference-counted. */
static struct start_request *read_request(struct host *host)
{
    struct envelope envelope;
    if (!await_request(host, &envelope))
        return NULL;
    if (envelope.fd_count > (envelope.message.flags & MESSAGE_IS_IN_FILE ? 1 : 0)) {
        host->shortcut = envelope.fds[0];
        envelope.fds[0] = -1;
    }
    struct start_request *request = g_rc_box_new0(struct start_request);
    if (!request_take(request, &envelope)) {
        perror(HOST_NAME ": cannot read its request");
        g_clear_pointer(&request, release_request);
    }
    envelope_close(&envelope);
    return request;
}

static bool has_unread_output(int pipe)
{
    int unread;
    return ioctl(pipe, FIONREAD, &unread) < 0 || unread > 0;
}

/* Takes the error. The output goes first, so that the supervisor has it when the reply comes. */
static void finish_reply(struct host *host, char *error)
{
    struct host_reply *reply = &host->reply;
    if (g_strlcpy(reply->message, error ? error : "", sizeof reply->message) >=
        sizeof reply->message) {
        const char *cut;
        g_utf8_validate_len(reply->message, sizeof reply->message - sizeof SEE_OUTPUT, &cut);
        memcpy((char *)cut, SEE_OUTPUT, sizeof SEE_OUTPUT);
        fprintf(stderr, "%s\n", error);
    }
    fflush(stdout);
    fflush(stderr);
    if (getpid() != host->pid) /* the plugin forked, and its child returned */
        _exit(error != NULL);

    reply->ok = !error;
    reply->has_printed = has_unread_output(STDOUT_FILENO) || has_unread_output(STDERR_FILENO);
    reply->ended = boot_time();
    g_free(error);
}

static void limit_cpu(struct host *host, usec_t limit)
{
    struct sigevent event = { .sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGXCPU };
    if (!host->has_cpu_timer && limit)
        host->has_cpu_timer = timer_create(CLOCK_PROCESS_CPUTIME_ID, &event, &host->cpu_timer) == 0;
    struct itimerspec when = { .it_value = timespec_of(limit) };
    if (host->has_cpu_timer)
        timer_settime(host->cpu_timer, 0, &when, NULL);
}

static bool take_on_setting(struct host *host, struct start_request *request, char **error)
{
    environ = request->envp;
    g_clear_pointer(&host->latest, release_request);
    host->latest = g_rc_box_acquire(request);

    umask(request->header->umask);
    const char *directory = request->strings[REQUEST_DIRECTORY];
    if (request_enter_directory(request))
        return true;
    *error = g_strdup_printf("cannot enter directory %s: %s", directory, g_strerror(errno));
    return false;
}

static struct plugin_instance *instance_for(struct host *host, struct start_request *request,
                                            struct plugin_port *port, char **error)
{
    char *name = request->strings[REQUEST_TASK];
    struct task *task = g_hash_table_lookup(host->tasks, name);
    if (task)
        return task->instance;

    struct plugin_instance *instance = plugin_instance_new(
        host->library.plugin, name, request->strings[REQUEST_ARGS], port, error);
    if (instance) {
        task = g_new(struct task, 1);
        *task = (struct task){ instance, g_rc_box_acquire(request) };
        g_hash_table_insert(host->tasks, name, task);
    }
    return instance;
}

static void free_task(void *data)
{
    struct task *task = data;
    plugin_instance_free(task->instance);
    release_request(task->first_request);
    g_free(task);
}

/* Returns the error, or NULL. */
static char *run(struct host *host, struct start_request *request)
{
    const struct request_header *header = request->header;
    struct plugin_port port = {
        .write = write_output,
        .stop_requested = stop_requested,
        .run = header->run,
        .attempt = header->attempt,
        .input = request->input,
        .input_length = header->input_length,
    };
    char *error = NULL;
    guint task_count = g_hash_table_size(host->tasks);
    limit_cpu(host, header->cpu_limit);
    if (take_on_setting(host, request, &error)) {
        struct plugin_instance *instance = instance_for(host, request, &port, &error);
        if (instance)
            plugin_instance_run(instance, &port, &error);
    }
    limit_cpu(host, 0);
    run_listens = false;

    host_meter_read(&host->meter, g_hash_table_size(host->tasks) > task_count, &host->reply);
    host->reply.is_spent |= stop_was_requested;
    return error;
}

static void perform(struct host *host, struct start_request *request)
{
    char *error = NULL;
    host->reply =
        (struct host_reply){ .mark = HOST_REPLY_MARK, .sequence = request->header->sequence };
    if (!host->library.plugin && !plugin_library_open(&host->library, HOST_PLUGIN_FD, &error))
        host->reply.is_spent = true;
    else if (request->header->verb == REQUEST_PLUGIN_CHECK)
        plugin_check(host->library.plugin, request->strings[REQUEST_ARGS], &error);
    else
        error = run(host, request);
    finish_reply(host, error);
}

/* A run may come by both sockets, and is made once. */
static void serve(struct host *host, struct start_request *request)
{
    const struct host_reply *reply = &host->reply;
    uint64_t sequence = request->header->sequence;
    if (!sequence || sequence > reply->sequence)
        perform(host, request);
    if (sequence == reply->sequence)
        send(host->asker, reply, offsetof(struct host_reply, message) + strlen(reply->message),
             MSG_NOSIGNAL);
}

int main(void)
{
    if (getsid(0) != getpid() || fcntl(HOST_CHANNEL_FD, F_SETFD, FD_CLOEXEC) < 0) {
        fputs(HOST_NAME " is a part of tpoold, which starts it when needed\n", stderr);
        return 2;
    }
    prctl(PR_SET_NAME, HOST_NAME);
    fcntl(HOST_PLUGIN_FD, F_SETFD, FD_CLOEXEC);
    setvbuf(stdout, NULL, _IOLBF, 0);
    sigaction(SIGTERM, &(struct sigaction){ .sa_handler = on_terminate }, NULL);

    struct host host = {
        .pid = getpid(),
        .tasks = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, free_task),
        .shortcut = -1,
    };
    for (struct start_request *request; (request = read_request(&host)); release_request(request))
        serve(&host, request);

    g_hash_table_remove_all(host.tasks);
    plugin_library_close(&host.library, HOST_PLUGIN_FD);
    fflush(stdout);

    /* Not _exit(), in which ThreadSanitizer sleeps for a second. */
    return (int)syscall(SYS_exit_group, 0);
}
