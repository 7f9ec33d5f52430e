/* Runs one plugin under a supervisor, one call at a time. See plugin/host_protocol.h. */
#include "base/clock.h"
#include "base/fd.h"
#include "plugin/host_meter.h"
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
#include <time.h>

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

/* What the plugin has detached is below the supervisor, which /proc may hide from this user. */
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
        .meter.count_processes = count_processes,
    };
    for (struct start_request *request; (request = read_request(&host)); release_request(request))
        serve(&host, request);

    g_hash_table_remove_all(host.tasks);
    plugin_library_close(&host.library, HOST_PLUGIN_FD);
    fflush(stdout);

    /* Not _exit(), in which ThreadSanitizer sleeps for a second. */
    return (int)syscall(SYS_exit_group, 0);
}
