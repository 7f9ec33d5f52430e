/* Where it can, the child runs in the supervisor's memory until its exec, which saves a fork's
 * copying. So it only makes system calls. The two also share errno meanwhile, and nothing that the
 * supervisor does while it waits for a child depends on that. */
#include "supervise/spawn.h"

#include "cgroup/cgroup.h"
#include "plugin/host_protocol.h"
#include "supervise/request.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <limits.h>
#include <linux/capability.h>
#include <linux/ioprio.h>
#include <linux/sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* A sanitizer cannot follow two processes in one memory. */
#ifdef SANITIZED
enum { MAY_SHARE_MEMORY = false };
#else
enum { MAY_SHARE_MEMORY = true };
#endif

static bool is_text(const char *path)
{
    char head[128];
    ssize_t length = read(open(path, O_RDONLY | O_CLOEXEC), head, sizeof head);
    return length >= 0 && !memchr(head, '\0', length);
}

static struct start_failure exec_file(char *path, const struct start_request *request)
{
    static char shell[] = "/bin/sh";

    execve(path, request->argv, request->envp);
    int error = errno;
    if (error == ENOENT && access(path, F_OK) == 0)
        return (struct start_failure){ START_INTERPRETER, error };

    /* A script with no #! line is the shell's, as it is under cron. */
    if (error == ENOEXEC && is_text(path)) {
        request->argv[-1] = shell;
        request->argv[0] = path;
        execve(shell, request->argv - 1, request->envp);
    }
    return (struct start_failure){ START_PROGRAM, error };
}

static const char *search_path_of(char **envp)
{
    for (; *envp; envp++)
        if (strncmp(*envp, "PATH=", strlen("PATH=")) == 0)
            return *envp + strlen("PATH=");
    return "/usr/bin:/bin";
}

static struct start_failure exec_from_path(const struct start_request *request)
{
    struct start_failure verdict = { START_PROGRAM, ENOENT };
    const char *name = request->argv[0];
    size_t name_size = strlen(name) + 1;
    static char path[PATH_MAX];

    for (const char *folder = search_path_of(request->envp);; folder++) {
        size_t length = strcspn(folder, ":");
        if (length + 1 + name_size <= sizeof path) {
            char *end = mempcpy(path, folder, length);
            if (length > 0)
                *end++ = '/';
            mempcpy(end, name, name_size);

            /* A folder that may not be searched is as good as one without the program. */
            if (access(path, F_OK) == 0) {
                verdict = exec_file(path, request);
                if (verdict.error != EACCES)
                    return verdict;
            }
        }
        folder += length;
        if (!*folder)
            return verdict;
    }
}

static struct start_failure exec_command(const struct start_request *request)
{
    if (!request_enter_directory(request))
        return (struct start_failure){ START_DIRECTORY, errno };
    char *name = request->argv[0];
    return !name[0] || strchr(name, '/') ? exec_file(name, request) : exec_from_path(request);
}

/* The directory and the rest of the environment come with each run. */
static struct start_failure exec_host(const struct start_request *request, int program)
{
    char **kept = request->envp;
    for (char **entry = kept; *entry; entry++)
        if (is_start_up_variable(*entry))
            *kept++ = *entry;
    *kept = NULL;
    execveat(program, "", request->argv, request->envp, AT_EMPTY_PATH);
    return (struct start_failure){ START_PROGRAM, errno };
}

static void note_refusal(struct record *record, enum start_step step)
{
    record->refused_pool_errno = errno;
    record->refused_pool_step = step;
}

/* As on a pool's own threads, what the system refuses is reported and fails no run. */
static void join_pool(const struct process_traits *traits, struct record *record)
{
    if (traits->has_cpus && sched_setaffinity(0, sizeof traits->cpus, &traits->cpus) < 0)
        note_refusal(record, START_CPUS);
    if (traits->has_pool_nice && !traits->has_nice &&
        setpriority(PRIO_PROCESS, 0, traits->pool_nice) < 0)
        note_refusal(record, START_NICE);
}

static bool set_limit(int resource, rlim_t soft, rlim_t hard)
{
    return setrlimit(resource, &(struct rlimit){ soft, hard }) == 0;
}

/* The nearest thing to a share: as few CPUs as hold it, from the one that the kernel chose. */
static bool confine_to_cpus(uint32_t percent)
{
    cpu_set_t allowed, chosen;
    if (sched_getaffinity(0, sizeof allowed, &allowed) < 0)
        return false;
    CPU_ZERO(&chosen);
    unsigned first = (unsigned)sched_getcpu(), wanted = (percent + 99) / 100;
    for (unsigned i = 0; i < CPU_SETSIZE && wanted > 0; i++) {
        unsigned cpu = (first + i) % CPU_SETSIZE;
        if (CPU_ISSET(cpu, &allowed)) {
            CPU_SET(cpu, &chosen);
            wanted--;
        }
    }
    return sched_setaffinity(0, sizeof chosen, &chosen) == 0;
}

static bool set_io_class(uint32_t class)
{
    enum { MIDDLE_LEVEL = 4 };
    int priority = (int)class << IOPRIO_CLASS_SHIFT | MIDDLE_LEVEL;
    return syscall(SYS_ioprio_set, IOPRIO_WHO_PROCESS, 0, priority) == 0;
}

static enum start_step set_limits(const struct request_header *header)
{
    const struct process_traits *traits = &header->traits;
    if (traits->has_nice && setpriority(PRIO_PROCESS, 0, traits->nice) < 0)
        return START_NICE;
    if (traits->io_class && !set_io_class(traits->io_class))
        return START_IO_CLASS;

    /* Not RLIMIT_AS: Java, Go and Node reserve far more addresses than they use. */
    const struct tree_limits *limits = &traits->process_limits;
    if (limits->memory && !set_limit(RLIMIT_DATA, limits->memory, limits->memory))
        return START_MEMORY_LIMIT;
    if (limits->processes && !set_limit(RLIMIT_NPROC, limits->processes, limits->processes))
        return START_PROCESS_LIMIT;
    if (limits->cpu && !confine_to_cpus(limits->cpu))
        return START_CPU_SHARE;

    /* SIGXCPU names the cause; SIGKILL follows a second later. A host times each run itself. */
    rlim_t seconds = (header->cpu_limit + USEC_SEC - 1) / USEC_SEC;
    if (seconds && header->verb == REQUEST_COMMAND && !set_limit(RLIMIT_CPU, seconds, seconds + 1))
        return START_CPU_LIMIT;

    rlim_t files = traits->open_files_limit;
    return !files || set_limit(RLIMIT_NOFILE, files, files) ? START_DONE : START_FILE_LIMIT;
}

/* A daemon that changes user by capability, without being root, would pass the capability on. */
static bool drop_capabilities(void)
{
    struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = { 0 };
    return syscall(SYS_capset, &header, none) == 0;
}

static bool become_user(const struct start_request *request)
{
    uid_t uid = request->header->traits.uid;
    gid_t gid = request->header->traits.gid;

    /* Only its owner can open a pipe again, as `echo >/dev/stderr` does. */
    for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++)
        if (fchown(fd, uid, gid) < 0 && errno != EPERM)
            return false;

    return setgroups(request->header->traits.group_count, request->groups) == 0 &&
           setresgid(gid, gid, gid) == 0 && setresuid(uid, uid, uid) == 0 &&
           (uid == 0 || drop_capabilities());
}

/* Each may have the number that another is to get. */
static bool place_host_fds(const struct spawn_plan *plan, int *program)
{
    *program = fcntl(plan->program_fd, F_DUPFD_CLOEXEC, HOST_PLUGIN_FD + 1);
    int plugin = fcntl(plan->plugin_fd, F_DUPFD_CLOEXEC, HOST_PLUGIN_FD + 1);
    int channel = fcntl(plan->channel_fd, F_DUPFD_CLOEXEC, HOST_PLUGIN_FD + 1);
    return *program >= 0 && plugin >= 0 && channel >= 0 && dup2(plugin, HOST_PLUGIN_FD) >= 0 &&
           dup2(channel, HOST_CHANNEL_FD) >= 0 && chdir("/") == 0;
}

/* Nothing of the task's, such as LD_PRELOAD, may reach a program that is still root's. */
static struct start_failure exec_go_between(const struct spawn_plan *plan)
{
    static char session[] = SESSION_NAME, unit[] = UNIT_NAME;
    bool is_unit = is_for_systemd(plan->request->header->verb);
    char *argv[] = { is_unit ? unit : session, plan->request->strings[REQUEST_TASK], NULL },
         *envp[] = { NULL };
    int program = fcntl(plan->program_fd, F_DUPFD_CLOEXEC, HOST_CHANNEL_FD + 1);
    int channel = fcntl(plan->channel_fd, F_DUPFD_CLOEXEC, HOST_CHANNEL_FD + 1);
    if (program >= 0 && channel >= 0 && dup2(channel, HOST_CHANNEL_FD) >= 0 &&
        prctl(PR_SET_PDEATHSIG, is_unit ? UNIT_SIGNAL_KILL : SIGKILL) == 0)
        execveat(program, "", argv, envp, AT_EMPTY_PATH);
    return (struct start_failure){ START_RESOURCES, errno };
}

static enum start_step set_up(const struct spawn_plan *plan, int *host_program)
{
    const struct request_header *header = plan->request->header;

    /* If the supervisor dies, its parent spares what is in their session: a unit's stand-in must
     * live to kill the unit. */
    if (!is_for_systemd(header->verb))
        setsid();
    umask(header->umask);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (plan->standard_fds[fd] >= 0 && dup2(plan->standard_fds[fd], fd) < 0)
            return START_RESOURCES;
    if (has_go_between(header->verb))
        return START_DONE; /* it does the rest */
    if (header->verb != REQUEST_COMMAND && !place_host_fds(plan, host_program))
        return START_RESOURCES;

    join_pool(&header->traits, plan->record);
    enum start_step step = set_limits(header);
    if (step != START_DONE)
        return step;
    if (header->traits.changes_user && !become_user(plan->request))
        return START_USER;

    /* For a supervisor that dies with no lifeline. A change of user would clear it. */
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    return START_DONE;
}

static int give_up(const struct spawn_plan *plan, struct start_failure failure)
{
    plan->record->failed_errno = failure.error;
    plan->record->failed_step = failure.step;
    return (int)syscall(SYS_exit_group, 1);
}

static int run_child(void *argument)
{
    const struct spawn_plan *plan = argument;
    int host_program = -1;
    struct start_failure failure = { .step = set_up(plan, &host_program) };
    if (failure.step != START_DONE)
        failure.error = errno;
    else if (has_go_between(plan->request->header->verb))
        failure = exec_go_between(plan);
    else if (host_program >= 0)
        failure = exec_host(plan->request, host_program);
    else
        failure = exec_command(plan->request);
    return give_up(plan, failure);
}

/* To be born in a cgroup is quick, and to move there takes milliseconds. But a kernel before 5.7
 * cannot do the first, and a filter such as RestrictNamespaces= forbids it. */
static pid_t spawn_in_cgroup(const struct spawn_plan *plan)
{
    struct clone_args arguments = { .flags = CLONE_INTO_CGROUP,
                                    .exit_signal = SIGCHLD,
                                    .cgroup = plan->cgroup_fd };
    pid_t pid = (pid_t)syscall(SYS_clone3, &arguments, sizeof arguments);
    if (pid < 0 && errno != EAGAIN && (pid = fork()) == 0 &&
        !cgroup_write(plan->cgroup_fd, "cgroup.procs", "0"))
        give_up(plan, (struct start_failure){ START_CGROUP, errno });
    return pid == 0 ? run_child((void *)plan) : pid;
}

static pid_t start_child(const struct spawn_plan *plan)
{
    static _Alignas(64) char stack[32 * 1024];

    const struct request_header *header = plan->request->header;
    if (header->traits.has_cgroup && !has_go_between(header->verb))
        return spawn_in_cgroup(plan);

    /* Another user's process must never share the supervisor's memory. */
    if (MAY_SHARE_MEMORY && (!header->traits.changes_user || has_go_between(header->verb)))
        return clone(run_child, stack + sizeof stack, CLONE_VM | SIGCHLD, (void *)plan);
    pid_t pid = fork();
    return pid == 0 ? run_child((void *)plan) : pid;
}

/* When one end of a socket pair closes, the kernel signals the owner of the other. Both ends close
 * when this process dies, in either order. An owner that has gone is never taken for a later group
 * with its id. */
static int lifeline[2];
static bool has_lifeline;

static void make_lifeline(void)
{
    has_lifeline = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, lifeline) == 0;
    for (int end = 0; has_lifeline && end < 2; end++)
        if (fcntl(lifeline[end], F_SETSIG, SIGKILL) == 0)
            fcntl(lifeline[end], F_SETFL, O_ASYNC);
}

void spawn_tie_group(pid_t group)
{
    for (int end = 0; has_lifeline && end < 2; end++)
        fcntl(lifeline[end], F_SETOWN, -group);
}

pid_t spawn(const struct spawn_plan *plan)
{
    if (!has_lifeline)
        make_lifeline();
    pid_t child = start_child(plan);
    if (child > 0)
        spawn_tie_group(child);
    return child;
}
