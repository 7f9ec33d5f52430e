#include "supervise/parent.h"

#include "base/fd.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>

enum { GREETING_TIMEOUT_MS = 30 * 1000 };

char *describe_start_failure(struct start_failure failure, const char *subject)
{
    char text[START_FAILURE_SIZE];
    start_failure_describe(failure, subject, text);
    return g_strdup(text);
}

/* Returns an errno, once the first process has forked the parent and exited. */
static int run_program(int program_fd, int socket)
{
    /* The program must not have the number of a standard descriptor. */
    int program = fcntl(program_fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    if (program < 0)
        return program_fd < 0 ? ENOENT : errno;
    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", program);

    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, socket, STDIN_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_RDWR, 0);
    posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);

    pid_t pid;
    int error = posix_spawn(&pid, path, &actions, &attributes,
                            (char *[]){ (char *)SUPERVISOR_NAME, NULL }, (char *[]){ NULL });
    if (!error)
        TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    close(program);
    return error;
}

static int await_greeting(int socket, pid_t *pid)
{
    g_autofree struct message_buffer *buffer = g_new(struct message_buffer, 1);
    struct envelope envelope;
    if (message_await(socket, GREETING_TIMEOUT_MS, buffer, &envelope) != MESSAGE_ARRIVED)
        return EPROTO;
    *pid = envelope.message.number;
    return envelope.message.kind == MESSAGE_READY ? 0 : envelope.message.number;
}

int parent_start(const struct daemon_setting *daemon, const struct records *records, pid_t *pid,
                 char **error)
{
    struct envelope setup = { .message = { .kind = MESSAGE_SETUP,
                                           .position = daemon->open_files.rlim_cur,
                                           .length = daemon->open_files.rlim_max } };
    setup.fd_count = records_fds(records, setup.fds);
    int ends[2] = { -1, -1 };
    bool is_sent = socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) == 0 &&
                   message_send(ends[0], &setup);
    int failure = is_sent ? run_program(daemon->supervisor_fd, ends[1]) : errno;
    fd_close(&ends[1]);
    if (!failure)
        failure = await_greeting(ends[0], pid);
    if (failure) {
        g_autofree char *path = g_build_filename(daemon->helper_dir, SUPERVISOR_NAME, NULL);
        *error = describe_start_failure((struct start_failure){ START_PROGRAM, failure }, path);
        fd_close(&ends[0]);
    }
    return ends[0];
}

int parent_fork(int parent)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return -1;
    struct envelope envelope = { .message.kind = MESSAGE_FORK, .fds = { ends[1] }, .fd_count = 1 };
    if (!message_send(parent, &envelope))
        fd_close(&ends[0]);
    close(ends[1]);
    return ends[0];
}

struct start_failure send_start(int supervisor, const struct daemon_setting *daemon,
                                const struct records *records, const struct record *record,
                                const GString *request, int plugin_fd)
{
    enum request_verb verb = ((const struct request_header *)(void *)request->str)->verb;
    int program = verb == REQUEST_SESSION ? daemon->session_fd
                  : is_for_systemd(verb)  ? daemon->unit_fd
                                          : daemon->host_fd;
    if ((plugin_fd >= 0 || has_go_between(verb)) && program < 0)
        return (struct start_failure){ START_PROGRAM, ENOENT };
    struct envelope envelope = {
        .message = { .number = records_number(records, record), .position = record_ticket(record) },
        .fds = { [REQUEST_HOST_FD] = program, [REQUEST_PLUGIN_FD] = plugin_fd },
        .fd_count = plugin_fd >= 0 ? REQUEST_FD_COUNT : has_go_between(verb),
    };
    return request_send(supervisor, envelope, request->str, request->len)
               ? (struct start_failure){ START_DONE, 0 }
               : (struct start_failure){ START_RESOURCES, errno };
}
