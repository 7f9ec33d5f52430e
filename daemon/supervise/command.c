#include "supervise/command.h"

#include "base/fd.h"
#include "supervise/background.h"
#include "supervise/ledger.h"

#include <errno.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/pidfd.h>

/* A file and not a pipe, so that nobody has to wait for the task to read it. */
static int open_input(const struct setting *setting)
{
    int fd = memfd_create("stdin", MFD_CLOEXEC);
    if (fd >= 0 &&
        (!fd_write_all(fd, setting->input, setting->input_length) || lseek(fd, 0, SEEK_SET) < 0))
        fd_close(&fd);
    return fd;
}

static struct start_failure start(struct process *process, const struct system *system,
                                  const struct watch *watch, const struct setting *setting,
                                  char **argv, struct ledger_entry *entry)
{
    struct spawn_plan plan = process_plan(system, watch->job->task, setting);
    plan.entry = entry;
    plan.lease = watch->job->lease;
    plan.starting = &watch->line->starting;

    g_autoptr(GArray) arguments = g_array_new(true, true, sizeof *argv);
    g_array_insert_vals(arguments, 1, argv, g_strv_length(argv));
    plan.exec.argv = &g_array_index(arguments, char *, 1);

    if (setting->input_length == 0)
        return process_start(process, system, &plan);

    plan.fds[STDIN_FILENO] = open_input(setting);
    if (plan.fds[STDIN_FILENO] < 0)
        return (struct start_failure){ START_RESOURCES, errno };
    struct start_failure failure = process_start(process, system, &plan);
    close(plan.fds[STDIN_FILENO]);
    return failure;
}

static void see_to_end(struct process *process, const struct watch *watch)
{
    process_wait(process, watch, -1, 0);
    if (atomic_load(&watch->job->stop) != STOP_NONE)
        process_wait_for_tree(process, watch);
}

void command_execute(const struct system *system, const struct watch *watch,
                     const struct setting *setting)
{
    struct job *job = watch->job;
    char **argv = job->spec->argv ? job->spec->argv : (char **)job->task->argv;
    struct ledger_entry entry;
    ledger_reserve(system->ledger, &entry, job);

    struct process process = PROCESS_NONE;
    struct start_failure failure = start(&process, system, watch, setting, argv, &entry);
    if (failure.step == START_DONE)
        see_to_end(&process, watch);
    bool is_overdue = process_end_lease(&process, system, watch);
    if (failure.step == START_DONE) {
        failure = process_reap(&process, &job->outcome);
        if (is_overdue)
            process_explain_overdue(&job->outcome);
        else if (job->outcome.signal == SIGKILL && process.sent != STOP_KILL)
            job->outcome.error = g_strdup("not by a timeout or a cancel; if it was for lack of "
                                          "memory, `journalctl -k` says so");
        output_flush(watch->output);
        background_adopt(system->background, job, watch->output, process.pipes);
    }
    if (failure.step != START_DONE)
        process_explain(&job->outcome, failure, argv[0], setting);
    process_close(&process, system);
    ledger_release(system->ledger, &entry);
}

void command_await_survivor(const struct system *system, const struct watch *watch)
{
    const struct ledger_entry *entry = ledger_find(system->ledger, watch->job->survivor);
    if (!entry)
        return;

    /* Opened first and checked second, so that the pidfd cannot be a later process's. */
    struct process process = PROCESS_NONE;
    process.tree.leader = entry->pid;
    process.pidfd = pidfd_open(entry->pid, 0);
    if (process.pidfd >= 0 && ledger_entry_is_running(entry)) {
        process.tree.cgroup = cgroup_open(cgroups_fd(system->cgroups), entry->cgroup);
        see_to_end(&process, watch);
    }
    process_close(&process, system);
}
