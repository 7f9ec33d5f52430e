/* Runs one plugin for the daemon, one call at a time. See runner/host_protocol.h. */
#include "base/clock.h"
#include "base/fd.h"
#include "plugin/host_meter.h"
#include "plugin/plugin_file.h"
#include "plugin/spin.h"
#include "supervise/exec.h"

#include <fcntl.h>
#include <glib.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>

/* Reference-counted: a plugin may keep what getenv() gave it in setup. */
struct request {
    struct host_request header;
    char *body;
    char **strings; /* ends with NULL */
};

struct task {
    struct plugin_instance *instance;
    struct request *first_request;
};

struct host {
    pid_t pid;
    struct plugin_library library;
    GHashTable *tasks;      /* name -> struct task */
    struct request *latest; /* holds the environment */
    struct host_meter meter;
    usec_t last_wait;
    timer_t cpu_timer;
    bool has_cpu_timer;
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

/* Nothing could stop or log a run once the daemon is dead, so the run must not go on. */
static void *watch_daemon(void *unused)
{
    while (poll(&(struct pollfd){ .fd = FD_CHANNEL }, 1, -1) < 0)
        continue;
    kill(0, SIGKILL);
    return unused;
}

static bool start_watching_daemon(void)
{
    enum { STACK_SIZE = 256 * 1024 };
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);

    sigset_t all;
    sigfillset(&all);
    pthread_attr_setsigmask_np(&attributes, &all);
    pthread_t thread;
    errno = pthread_create(&thread, &attributes, watch_daemon, NULL);
    pthread_attr_destroy(&attributes);
    return errno == 0;
}

static void clear_request(void *data)
{
    struct request *request = data;
    g_free(request->body);
    g_free(request->strings);
}

static void release_request(struct request *request)
{
    g_rc_box_release_full(request, clear_request);
}

static bool receive(FILE *channel, void *buffer, size_t size)
{
    for (size_t have = 0; (have += fread((char *)buffer + have, 1, size - have, channel)) < size;) {
        if (feof(channel) || errno != EINTR)
            return false;
        clearerr(channel);
    }
    return true;
}

static struct request *read_request(struct host *host, FILE *channel)
{
    if (host->latest && !host->latest->header.is_crowded)
        spin_until_readable(FD_CHANNEL, &host->last_wait);
    struct host_request header;
    if (!receive(channel, &header, sizeof header))
        return NULL;
    g_autofree char *body = g_malloc(header.size);
    if (!receive(channel, body, header.size))
        return NULL;

    char **strings = g_new0(char *, header.string_count + 1);
    char *next = body;
    for (uint32_t i = 0; i < header.string_count; i++, next += strlen(next) + 1)
        strings[i] = next;
    struct request *request = g_rc_box_new(struct request);
    *request = (struct request){ header, g_steal_pointer(&body), strings };
    return request;
}

/* Takes the error. The output goes first, so that the daemon has it when the reply comes. */
static void answer(const struct host *host, struct host_reply *reply, char *error)
{
    fflush(stdout);
    fflush(stderr);
    if (getpid() != host->pid) /* the plugin forked, and its child returned */
        _exit(error != NULL);

    reply->mark = HOST_REPLY_MARK;
    if (error) {
        reply->verdict = MAX(reply->verdict, HOST_FAILED);
        g_strlcpy(reply->message, error, sizeof reply->message);
        g_free(error);
    }
    fd_write_all(FD_CHANNEL, (const char *)reply, sizeof *reply);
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

static bool take_on_setting(struct host *host, struct request *request, char **error)
{
    environ = request->strings + RUN_ENVIRONMENT;
    g_clear_pointer(&host->latest, release_request);
    host->latest = g_rc_box_acquire(request);

    umask(request->header.umask);
    const char *directory = request->strings[RUN_DIRECTORY];
    if (exec_enter_directory(directory, request->header.directory_is_optional))
        return true;
    *error = g_strdup_printf("cannot enter directory %s: %s", directory, g_strerror(errno));
    return false;
}

static struct plugin_instance *instance_for(struct host *host, struct request *request,
                                            struct plugin_port *port, char **error)
{
    char *name = request->strings[RUN_TASK];
    struct task *task = g_hash_table_lookup(host->tasks, name);
    if (task)
        return task->instance;

    struct plugin_instance *instance =
        plugin_instance_new(host->library.plugin, name, request->strings[RUN_ARGS], port, error);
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

static void run(struct host *host, struct request *request)
{
    const struct host_request *header = &request->header;
    struct plugin_port port = {
        .write = write_output,
        .stop_requested = stop_requested,
        .run = header->run,
        .attempt = header->attempt,
        .input = request->body + header->size - header->input_length,
        .input_length = header->input_length,
    };
    char *error = NULL;
    limit_cpu(host, header->cpu_limit);
    if (take_on_setting(host, request, &error)) {
        struct plugin_instance *instance = instance_for(host, request, &port, &error);
        if (instance)
            plugin_instance_run(instance, &port, &error);
    }
    limit_cpu(host, 0);
    run_listens = false;

    struct host_reply reply = { 0 };
    host_meter_read(&host->meter, &reply);
    reply.is_spent |= stop_was_requested;
    answer(host, &reply, error);
}

static void serve(struct host *host, struct request *request)
{
    char *error = NULL;
    if (request->header.verb == HOST_COPY) {
        plugin_copy_fill(FD_PLUGIN, request->strings[0], &error);
        answer(host, &(struct host_reply){ 0 }, error);
    } else if (!host->library.plugin && !plugin_library_open(&host->library, FD_PLUGIN, &error)) {
        answer(host, &(struct host_reply){ .verdict = HOST_CANNOT_LOAD, .is_spent = true }, error);
    } else if (request->header.verb == HOST_RUN) {
        run(host, request);
    } else {
        for (char **args = request->strings; *args; args++) {
            plugin_check(host->library.plugin, *args, &error);
            answer(host, &(struct host_reply){ 0 }, g_steal_pointer(&error));
        }
    }
}

int main(void)
{
    FILE *channel = getsid(0) == getpid() ? fdopen(FD_CHANNEL, "r") : NULL;
    if (!channel) {
        fputs("tpoold-host is a part of tpoold, which starts it when needed\n", stderr);
        return 2;
    }
    prctl(PR_SET_NAME, "tpoold-host");
    fcntl(FD_CHANNEL, F_SETFD, FD_CLOEXEC);
    fcntl(FD_PLUGIN, F_SETFD, FD_CLOEXEC);
    setvbuf(stdout, NULL, _IOLBF, 0);
    sigaction(SIGTERM, &(struct sigaction){ .sa_handler = on_terminate }, NULL);
    if (!start_watching_daemon()) {
        perror("tpoold-host: cannot start a thread");
        return 1;
    }

    struct host host = {
        .pid = getpid(),
        .tasks = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, free_task),
    };
    host_meter_init(&host.meter);
    for (struct request *request; (request = read_request(&host, channel));
         release_request(request))
        serve(&host, request);

    g_hash_table_remove_all(host.tasks);
    plugin_library_close(&host.library, FD_PLUGIN);
    fflush(stdout);

    /* Not _exit(), in which ThreadSanitizer sleeps for a second. */
    return (int)syscall(SYS_exit_group, 0);
}
