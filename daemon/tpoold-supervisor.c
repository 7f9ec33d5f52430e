/* The parent of supervisors. The daemon starts one, with a socket as its standard input, and asks
 * it for a fork whenever it needs another supervisor. It is a subreaper, and kills the processes of
 * a supervisor that dies. It stays until the daemon has gone and it has no children. */
#include "base/fd.h"
#include "supervise/request.h"
#include "supervise/supervisor.h"
#include "supervise/tree.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <sys/wait.h>

/* Without "tpoold" in it, so that it is there to clean up after `pkill -9 tpoold`. */
#define PARENT_NAME "tpool-reaper"

enum { KILL_ROUNDS = 500, KILL_PAUSE_USEC = 2000 };

struct parent {
    int daemon; /* open until the exit, which a daemon that has shut its side waits for */
    bool has_daemon;
    bool has_strays; /* processes of a dead supervisor that have outlasted the first kills */
    struct supervisor_setup setup;
};

static void tell(int socket, enum message_kind kind, int number)
{
    message_send(socket, &(struct envelope){ .message = { .kind = kind, .number = number } });
}

/* Its command line is SUPERVISOR_NAME alone at the start. */
static void set_name(const char *name)
{
    prctl(PR_SET_NAME, name);
    size_t room = strlen(SUPERVISOR_NAME);
    memcpy(memset(program_invocation_name, 0, room), name, strnlen(name, room));
}

/* Not exit(): a fork has nothing to clean up, and ThreadSanitizer would sleep in it. */
static _Noreturn void leave(void)
{
    for (;;)
        syscall(SYS_exit_group, 0);
}

/* An ignored signal would pass to the tasks. sigaction() refuses those that libc keeps. */
static int take_over_signals(void)
{
    static const uint64_t default_action[8];
    sigset_t set;
    sigfillset(&set);
    sigprocmask(SIG_SETMASK, &set, NULL);
    for (int number = 1; number < _NSIG; number++)
        syscall(SYS_rt_sigaction, number, default_action, NULL, _NSIG / 8);

    sigemptyset(&set);
    sigaddset(&set, SIGCHLD);
    sigaddset(&set, SIGTERM);
    sigaddset(&set, SIGCONT);
    return signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
}

static bool map_records(struct record *first, size_t count, int fd)
{
    return mmap(first, count * sizeof *first, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, fd,
                0) != MAP_FAILED;
}

static bool set_up(struct supervisor_setup *setup, const struct envelope *envelope)
{
    const int *fds = envelope->fds;
    setup->has_folder = envelope->fd_count > SETUP_FOLDER;
    setup->lock_fd = fds[setup->has_folder ? SETUP_FILE : SETUP_MEMORY];
    setup->signal_fd = take_over_signals();
    setup->records = mmap(NULL, RECORDS_MAX * sizeof(struct record), PROT_NONE,
                          MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (setup->signal_fd < 0 || setup->records == MAP_FAILED ||
        !map_records(setup->records + RECORDS_IN_FILE, RECORDS_IN_MEMORY, fds[SETUP_MEMORY]))
        return false;
    if (!setup->has_folder)
        return chdir("/") == 0;
    return map_records(setup->records, RECORDS_IN_FILE, fds[SETUP_FILE]) &&
           fchdir(fds[SETUP_FOLDER]) == 0 && close(fds[SETUP_FOLDER]) == 0 &&
           close(fds[SETUP_MEMORY]) == 0;
}

static void hear_daemon(struct parent *parent)
{
    struct envelope envelope;
    enum message_arrival arrival = message_receive(parent->daemon, parent->setup.buffer, &envelope);
    parent->has_daemon = arrival != MESSAGE_HUNG_UP;
    if (envelope.message.kind == MESSAGE_FORK && envelope.fd_count == 1) {
        pid_t pid = fork();
        if (pid == 0) {
            close(parent->daemon);
            set_name(SUPERVISOR_NAME);
            supervisor_serve(&parent->setup, envelope.fds[0]);
            leave();
        }
        if (pid < 0)
            tell(envelope.fds[0], MESSAGE_REFUSED, errno);
    }
    envelope_close(&envelope);
}

/* Supervisors stay in this session, and each run has left it. Returns false if none was found. */
static bool kill_strays(void)
{
    struct tree tree;
    tree_find(&tree, getpid(), getsid(0));
    tree_signal(&tree, 0, SIGKILL);
    for (size_t i = 0; i < tree.count; i++)
        waitpid(tree.members[i].pid, NULL, WNOHANG);
    bool has_found = tree.count > 0;
    tree_clear(&tree);
    return has_found;
}

/* A dead supervisor is reaped only after its processes, since the daemon takes that as the sign
 * that the run may be tried again. Returns false if there are no children. */
static bool reap(struct parent *parent)
{
    for (;;) {
        siginfo_t child = { 0 };
        if (waitid(P_ALL, 0, &child, WEXITED | WNOHANG | WNOWAIT) < 0)
            return false;
        if (!child.si_pid)
            return true;
        bool has_failed = child.si_code != CLD_EXITED || child.si_status != 0;
        bool is_supervisor = getsid(child.si_pid) == getsid(0);
        int rounds = is_supervisor && has_failed ? KILL_ROUNDS : parent->has_strays;
        while (rounds-- > 0 && (parent->has_strays = kill_strays()))
            usleep(KILL_PAUSE_USEC);
        waitpid(child.si_pid, NULL, WNOHANG);
    }
}

static void serve(struct parent *parent)
{
    for (bool has_children = true; parent->has_daemon || has_children;) {
        struct pollfd polled[] = { { parent->has_daemon ? parent->daemon : -1, POLLIN, 0 },
                                   { parent->setup.signal_fd, POLLIN, 0 } };
        poll(polled, 2, -1);
        if (polled[0].revents)
            hear_daemon(parent);

        struct signalfd_siginfo signal;
        if (polled[1].revents && read(polled[1].fd, &signal, sizeof signal) > 0 &&
            signal.ssi_signo == SIGTERM) {
            fd_close(&parent->daemon);
            parent->has_daemon = false;
        }
        if (polled[1].revents || !parent->has_daemon)
            has_children = reap(parent);
    }
}

int main(void)
{
    static struct message_buffer buffer;
    closefrom(STDERR_FILENO + 1);
    struct parent parent = {
        .daemon = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1),
        .has_daemon = true,
        .setup.buffer = &buffer,
    };
    struct envelope setup;
    if (message_receive(parent.daemon, &buffer, &setup) != MESSAGE_ARRIVED ||
        setup.message.kind != MESSAGE_SETUP || setup.fd_count == 0) {
        fputs(SUPERVISOR_NAME " is a part of tpoold, which starts it when needed\n", stderr);
        return 2;
    }
    set_name(PARENT_NAME);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){ setup.message.position, setup.message.length });

    /* The fork is not the daemon's child, which the daemon's next program would know nothing of. */
    pid_t pid =
        dup2(STDERR_FILENO, STDIN_FILENO) < 0 || !set_up(&parent.setup, &setup) ? -1 : fork();
    if (pid < 0)
        tell(parent.daemon, MESSAGE_REFUSED, errno);
    if (pid == 0) {
        prctl(PR_SET_CHILD_SUBREAPER, 1);
        tell(parent.daemon, MESSAGE_READY, getpid());
        serve(&parent);
    }
    leave();
}
