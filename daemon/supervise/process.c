#include "supervise/process.h"

#include "base/fd.h"
#include "supervise/guard.h"
#include "supervise/ledger.h"
#include "supervise/usage.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/wait.h>

/* A member may leave the tree without ending, so the tree is looked at again this often. */
#define TREE_RECHECK (250 * USEC_MS)

struct spawn_plan process_plan(const struct system *system, const struct task_conf *task,
                               const struct setting *setting)
{
    struct spawn_plan plan = {
        .exec.directory = setting->directory,
        .exec.directory_is_optional = setting->directory_is_optional,
        .exec.envp = setting->envp,
        .ids = setting->account->ids,
        .cgroup_fd = -1,
        .umask = setting->umask,
        .has_nice = task->has_nice,
        .nice = task->nice,
        .limits = task->limits,
        .open_files = system->open_files,
        .ledger = system->ledger,
    };
    for (int fd = 0; fd < CHILD_FD_COUNT; fd++)
        plan.fds[fd] = -1;
    plan.fds[STDIN_FILENO] = system->null_fd;
    return plan;
}

static bool open_pipe(int *ours, int *theirs, int flags)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC | flags) < 0)
        return false;
    *ours = ends[0];
    *theirs = ends[1];
    return true;
}

static enum start_step equip(struct process *process, const struct system *system,
                             struct spawn_plan *plan)
{
    if (!open_pipe(&process->pipes[STREAM_STDOUT], &plan->fds[STDOUT_FILENO], 0) ||
        !open_pipe(&process->pipes[STREAM_STDERR], &plan->fds[STDERR_FILENO], 0))
        return START_RESOURCES;

    if (plan->ids) {
        if (!open_pipe(&process->report_fd, &plan->fds[FD_REPORT], O_NONBLOCK))
            return START_RESOURCES;
        plan->fds[FD_LAUNCHER] = system->launcher_fd;
        errno = ENOENT;
        if (system->launcher_fd < 0)
            return START_LAUNCHER;
    }

    if (system->cgroups) {
        process->tree.cgroup = cgroups_take(system->cgroups);
        if (!process->tree.cgroup)
            return START_CGROUP;
        plan->cgroup_fd = process->tree.cgroup->fd;
        plan->cgroup_number = process->tree.cgroup->number;
        if (plan->entry)
            plan->entry->cgroup = plan->cgroup_number;
    }
    return START_DONE;
}

struct start_failure process_start(struct process *process, const struct system *system,
                                   struct spawn_plan *plan)
{
    *process = PROCESS_NONE;
    enum start_step step = equip(process, system, plan);
    struct start_failure failure = step == START_DONE
                                       ? spawn(plan, &process->tree.leader, &process->pidfd)
                                       : (struct start_failure){ step, errno };
    fd_close(&plan->fds[STDOUT_FILENO]);
    fd_close(&plan->fds[STDERR_FILENO]);
    fd_close(&plan->fds[FD_REPORT]);
    return failure;
}

static void pass_on_stop(struct process *process, const struct job *job)
{
    enum stop_level level = atomic_load(&job->stop);
    if (level <= process->sent)
        return;
    process->sent = level;
    if (level == STOP_TERM)
        tree_terminate(&process->tree);
    else
        tree_kill(&process->tree);
}

static void read_pipes(struct process *process, struct output *output, const struct pollfd *polled,
                       bool is_last)
{
    for (int stream = 0; stream < STREAM_COUNT; stream++) {
        bool has_data = polled[stream].revents & POLLIN;
        if (has_data && is_last)
            output_drain(output, stream, process->pipes[stream]);
        else if (has_data)
            output_read(output, stream, process->pipes[stream]);
        if ((polled[stream].revents & POLLHUP) && (is_last || !has_data))
            fd_close(&process->pipes[stream]);
    }
}

static int timeout_ms(usec_t deadline)
{
    if (!deadline)
        return -1;
    usec_t left = deadline - g_get_monotonic_time();
    return left > 0 ? (int)((left + USEC_MS - 1) / USEC_MS) : 0;
}

static enum wait_result wait_for(struct process *process, const struct watch *watch, int pidfd,
                                 int fd, short events)
{
    /* poll() looks in this order, so the pipes show all that came before an end or an answer. */
    enum { ENDED, READY, STOP, PIPES, COUNT = PIPES + STREAM_COUNT };
    for (;;) {
        pass_on_stop(process, watch->job);
        struct pollfd polled[COUNT] = {
            [ENDED] = { .fd = pidfd, .events = POLLIN },
            [READY] = { .fd = fd, .events = events },
            [STOP] = { .fd = watch->line ? watch->line->fd : -1, .events = POLLIN },
            { .fd = process->pipes[STREAM_STDOUT], .events = POLLIN },
            { .fd = process->pipes[STREAM_STDERR], .events = POLLIN },
        };
        int timeout = timeout_ms(watch->deadline);
        if (poll(polled, COUNT, timeout) < 0)
            continue;

        if (watch->line && polled[STOP].revents)
            stop_acknowledge(watch->line);
        bool is_last = polled[ENDED].revents || polled[READY].revents;
        read_pipes(process, watch->output, polled + PIPES, is_last);
        if (is_last)
            return polled[READY].revents ? WAIT_READY : WAIT_ENDED;
        if (timeout == 0)
            return WAIT_EXPIRED;
    }
}

enum wait_result process_wait(struct process *process, const struct watch *watch, int fd,
                              short events)
{
    return wait_for(process, watch, process->pidfd, fd, events);
}

void process_wait_for_tree(struct process *process, const struct watch *watch)
{
    struct watch brief = *watch;
    pass_on_stop(process, watch->job);
    for (int member; (member = tree_open_member(&process->tree)) != TREE_GONE;) {
        bool was_killed = process->sent == STOP_KILL;
        if (was_killed)
            tree_kill(&process->tree);
        brief.deadline = g_get_monotonic_time() + TREE_RECHECK;
        wait_for(process, &brief, member, -1, 0);
        if (member == TREE_UNKNOWN && was_killed)
            break;
        fd_close(&member);
    }
    wait_for(process, watch, process->pidfd, -1, 0);
}

void process_kill(struct process *process, const struct watch *watch)
{
    tree_kill(&process->tree);
    process->sent = STOP_KILL;
    process_wait_for_tree(process, watch);
}

bool process_end_lease(struct process *process, const struct system *system,
                       const struct watch *watch)
{
    if (!guard_release(system->guard, watch->job))
        return false;
    if (process->tree.cgroup)
        process->tree.cgroup->was_killed = true;
    if (process->pidfd >= 0)
        process_kill(process, watch);
    return true;
}

/* The kernel starts a child's peak at that of the process that spawned it. While the daemon is
 * small that hardly matters; when it is large, such a figure says nothing about the task. */
static uint64_t task_peak_kb(const struct rusage *usage)
{
    enum { SMALL_KB = 32 * 1024 };
    struct rusage own;
    bool is_daemons = usage->ru_maxrss > SMALL_KB && getrusage(RUSAGE_THREAD, &own) == 0 &&
                      usage->ru_maxrss <= own.ru_maxrss;
    return is_daemons ? 0 : usage->ru_maxrss;
}

struct start_failure process_reap(struct process *process, struct job_outcome *outcome)
{
    int status;
    struct rusage usage;
    struct start_failure failure = { START_DONE, 0 };
    if (TEMP_FAILURE_RETRY(wait4(process->tree.leader, &status, 0, &usage)) < 0) {
        outcome->error = g_strdup("its exit status was taken, perhaps by an in_process plugin");
        return failure;
    }
    if (process->report_fd >= 0 && read(process->report_fd, &failure, sizeof failure) > 0)
        return failure;

    outcome->exit_status = WIFEXITED(status) ? WEXITSTATUS(status) : -1;
    outcome->signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    outcome->ok = outcome->exit_status == 0;
    outcome->cpu = usage_cpu(&usage);
    outcome->max_rss_kb = task_peak_kb(&usage);
    return failure;
}

void process_close(struct process *process, const struct system *system)
{
    fd_close(&process->pidfd);
    fd_close(&process->report_fd);
    for (int stream = 0; stream < STREAM_COUNT; stream++)
        fd_close(&process->pipes[stream]);
    cgroups_give_back(system->cgroups, g_steal_pointer(&process->tree.cgroup));
}

static const char *cause_of(struct start_failure failure)
{
    if (failure.step == START_INTERPRETER)
        return "its interpreter is missing; check its #! line, and that it has no CRLF line ends";
    if (failure.step == START_LEASE)
        return "its lease has run out";
    if (failure.error == EAGAIN)
        return "too many processes (see TasksMax= and ulimit -u)";
    if (failure.error == EMFILE)
        return "tpoold has too many open files (see LimitNOFILE=)";
    return g_strerror(failure.error);
}

void process_explain(struct job_outcome *outcome, struct start_failure failure, const char *program,
                     const struct setting *setting)
{
    enum { CANNOT_EXECUTE = 126, NOT_FOUND = 127 };
    static const char *const deeds[] = {
        [START_RESOURCES] = "start ",
        [START_CGROUP] = "make a cgroup for ",
        [START_LEASE] = "start ",
        [START_NICE] = "set nice for ",
        [START_MEMORY_LIMIT] = "set limits.memory for ",
        [START_CPU_LIMIT] = "set limits.cpu_time for ",
        [START_FILE_LIMIT] = "set limits.open_files for ",
        [START_LAUNCHER] = ("run " LAUNCHER_NAME " for "),
        [START_USER] = "take on the user and groups of ",
        [START_DIRECTORY] = "enter directory ",
        [START_INTERPRETER] = "run ",
        [START_PROGRAM] = "run ",
    };
    const char *subject = failure.step == START_USER        ? setting->account->name
                          : failure.step == START_DIRECTORY ? setting->directory
                                                            : program;
    outcome->ok = false;
    outcome->error =
        g_strdup_printf("cannot %s%s: %s", deeds[failure.step], subject, cause_of(failure));
    if (failure.step >= START_INTERPRETER)
        outcome->exit_status = failure.error == ENOENT ? NOT_FOUND : CANNOT_EXECUTE;
}

void process_explain_overdue(struct job_outcome *outcome)
{
    if (outcome->ok)
        return;
    g_free(outcome->error);
    outcome->error = g_strdup("it was killed when its lease ran out");
}
