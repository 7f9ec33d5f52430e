/* Until it executes a program, the child runs on a stack of its own in the daemon's memory, with
 * every signal blocked, while the calling thread is suspended. It may only make system calls. */
#include "supervise/spawn.h"

#include "supervise/lease.h"
#include "supervise/ledger.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/sched.h>
#include <pthread.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    STACK_SIZE = 48 * 1024,
    CLONE_FLAGS = CLONE_VM | CLONE_VFORK | CLONE_PIDFD,
    KERNEL_SIGSET_SIZE = _NSIG / 8,
};

struct child {
    const struct spawn_plan *plan;
    char **launcher_argv, **launcher_envp;
    bool is_in_cgroup;
    struct start_failure failure;
};

/* clone() by its other name, which ThreadSanitizer does not mistake for a fork. */
extern int __clone(int (*run)(void *), void *stack_top, int flags, void *argument, ...);

/* Handlers would run in the daemon's memory; ignored and blocked signals would pass to the task. */
static void reset_signals(void)
{
    static const uint64_t zeros[8]; /* both a default action and an empty set */
    for (int number = 1; number < _NSIG; number++)
        syscall(SYS_rt_sigaction, number, zeros, NULL, KERNEL_SIGSET_SIZE);
    syscall(SYS_rt_sigprocmask, SIG_SETMASK, zeros, NULL, KERNEL_SIGSET_SIZE);
}

static bool join_cgroup(int cgroup_fd)
{
    long fd = syscall(SYS_openat, cgroup_fd, "cgroup.procs", O_WRONLY | O_CLOEXEC);
    return fd >= 0 && syscall(SYS_write, fd, "0", 1) == 1;
}

BEFORE_EXEC static bool place_descriptors(const int *wanted)
{
    int sources[CHILD_FD_COUNT];
    int count = 0;
    for (int fd = 0; fd < CHILD_FD_COUNT; fd++)
        if (wanted[fd] >= 0)
            count = fd + 1;

    /* A source that is also a target has to move out of the way first. */
    for (int fd = 0; fd < count; fd++) {
        sources[fd] = wanted[fd];
        if (wanted[fd] >= 0 && wanted[fd] < count &&
            (sources[fd] = fcntl(wanted[fd], F_DUPFD, count)) < 0)
            return false;
    }
    for (int fd = 0; fd < count; fd++) {
        bool is_executed = fd == FD_LAUNCHER || (fd == FD_PROGRAM && wanted[FD_LAUNCHER] < 0);
        if (sources[fd] < 0)
            syscall(SYS_close, fd);
        else if (syscall(SYS_dup3, sources[fd], fd, is_executed ? O_CLOEXEC : 0) < 0)
            return false;
    }
    closefrom(count);
    return true;
}

static bool set_limit(int resource, rlim_t soft, rlim_t hard)
{
    return setrlimit(resource, &(struct rlimit){ soft, hard }) == 0;
}

static enum start_step set_limits(const struct spawn_plan *plan)
{
    const struct task_limits *limits = &plan->limits;
    if (plan->has_nice && setpriority(PRIO_PROCESS, 0, plan->nice) < 0)
        return START_NICE;

    /* Not RLIMIT_AS: Java, Go and Node reserve far more addresses than they use. */
    if (limits->memory && !set_limit(RLIMIT_DATA, limits->memory, limits->memory))
        return START_MEMORY_LIMIT;

    /* SIGXCPU names the cause; SIGKILL follows a second later. */
    rlim_t seconds = (limits->cpu_time + USEC_SEC - 1) / USEC_SEC;
    if (seconds && !set_limit(RLIMIT_CPU, seconds, seconds + 1))
        return START_CPU_LIMIT;

    if (!limits->open_files)
        setrlimit(RLIMIT_NOFILE, &plan->open_files);
    else if (!set_limit(RLIMIT_NOFILE, limits->open_files, limits->open_files))
        return START_FILE_LIMIT;
    return START_DONE;
}

BEFORE_EXEC static enum start_step set_up(const struct child *child)
{
    const struct spawn_plan *plan = child->plan;
    pid_t pid = getpid();
    if (plan->starting)
        atomic_store(plan->starting, pid);
    if (plan->entry)
        ledger_sign(plan->ledger, plan->entry, pid);

    setsid();
    umask(plan->umask);
    if (plan->cgroup_fd >= 0 && !child->is_in_cgroup && !join_cgroup(plan->cgroup_fd))
        return START_CGROUP;
    if (plan->lease && !lease_sign(plan->lease, pid, plan->cgroup_number)) {
        errno = ETIME;
        return START_LEASE;
    }
    if (!place_descriptors(plan->fds))
        return START_RESOURCES;
    reset_signals();
    return set_limits(plan);
}

BEFORE_EXEC static int run_child(void *argument)
{
    struct child *child = argument;
    enum start_step step = set_up(child);
    if (step != START_DONE) {
        child->failure = (struct start_failure){ step, errno };
    } else if (child->plan->ids) {
        execveat(FD_LAUNCHER, "", child->launcher_argv, child->launcher_envp, AT_EMPTY_PATH);
        child->failure = (struct start_failure){ START_LAUNCHER, errno };
    } else {
        child->failure = exec_program(&child->plan->exec);
    }
    return (int)syscall(SYS_exit, 1);
}

/* Moving a process into a cgroup takes milliseconds; starting it there is free. The C library has
 * no wrapper for the call that does it. Returns -1 if the child must move itself. */
static pid_t clone_into_cgroup(struct child *child, void *stack, int *pidfd)
{
#if defined(__x86_64__) && defined(__LP64__)
    struct clone_args arguments = {
        .flags = CLONE_FLAGS | CLONE_INTO_CGROUP,
        .pidfd = (uintptr_t)pidfd,
        .exit_signal = SIGCHLD,
        .stack = (uintptr_t)stack,
        .stack_size = STACK_SIZE,
        .cgroup = child->plan->cgroup_fd,
    };
    long result = SYS_clone3;
    __asm__ volatile("syscall\n"
                     "test %%eax, %%eax\n"
                     "jnz 1f\n"
                     "mov %%rbx, %%rdi\n"
                     "call *%%rdx\n"
                     "1:"
                     : "+a"(result)
                     : "D"(&arguments), "S"(sizeof arguments), "d"(run_child), "b"(child)
                     : "rcx", "r11", "cc", "memory");
    return result < 0 ? -1 : (pid_t)result;
#else
    (void)child, (void)stack, (void)pidfd;
    return -1;
#endif
}

/* Returns the child's id, or a negative errno. */
static pid_t clone_child(struct child *child, int *pidfd)
{
    char *stack = g_malloc(STACK_SIZE);
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);

    child->is_in_cgroup = child->plan->cgroup_fd >= 0;
    pid_t pid = child->is_in_cgroup ? clone_into_cgroup(child, stack, pidfd) : -1;
    if (pid < 0) {
        child->is_in_cgroup = false;
        pid = __clone(run_child, stack + STACK_SIZE, CLONE_FLAGS | SIGCHLD, child, pidfd);
    }
    if (pid < 0)
        pid = -errno;

    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (child->plan->starting)
        atomic_store(child->plan->starting, 0);
    g_free(stack);
    return pid;
}

static void address_launcher(struct child *child)
{
    const struct exec_plan *exec = &child->plan->exec;
    char **argv = g_new0(char *, LAUNCH_ARGV + g_strv_length(exec->argv) + 1);
    argv[0] = g_strdup("tpoold-launch");
    argv[LAUNCH_IDS] = g_strdup(child->plan->ids);
    argv[LAUNCH_FLAGS] = g_strconcat(exec->directory_is_optional ? LAUNCH_OPTIONAL_DIRECTORY : "",
                                     exec->from_fd ? LAUNCH_PROGRAM_FD : "", NULL);
    argv[LAUNCH_DIRECTORY] = g_strdup(exec->directory);
    for (size_t i = 0; exec->argv[i]; i++)
        argv[LAUNCH_ARGV + i] = g_strdup(exec->argv[i]);
    child->launcher_argv = argv;

    child->launcher_envp = g_new0(char *, g_strv_length(exec->envp) + 1);
    for (size_t i = 0; exec->envp[i]; i++)
        child->launcher_envp[i] = g_strconcat(LAUNCH_ENV_MARK, exec->envp[i], NULL);
}

struct start_failure spawn(const struct spawn_plan *plan, pid_t *pid, int *pidfd)
{
    struct child child = { .plan = plan };
    if (plan->ids)
        address_launcher(&child);

    int new_pidfd = -1;
    pid_t new_pid = clone_child(&child, &new_pidfd);
    g_strfreev(child.launcher_argv);
    g_strfreev(child.launcher_envp);
    if (new_pid < 0)
        return (struct start_failure){ START_RESOURCES, -new_pid };

    if (child.failure.step == START_DONE) {
        *pid = new_pid;
        *pidfd = new_pidfd;
    } else {
        TEMP_FAILURE_RETRY(waitpid(new_pid, NULL, 0));
        close(new_pidfd);
    }
    return child.failure;
}
