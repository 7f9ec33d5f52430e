#include "supervise/guard.h"

#include "base/fd.h"
#include "supervise/cgroups.h"
#include "supervise/lease.h"
#include "supervise/spawn.h"

#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>

struct guard {
    const struct system *system;

    pthread_mutex_t start_lock; /* guards the next four, and is held while the guard starts */
    int table_fd, channel;
    pid_t pid; /* 0: none */
    struct lease_table *table;

    pthread_mutex_t lease_lock; /* for taking a lease, and for every job's kill_at and lease */
};

struct guard *guard_new(const struct system *system)
{
    struct guard *guard = g_new(struct guard, 1);
    *guard = (struct guard){ .system = system, .table_fd = -1, .channel = -1 };
    pthread_mutex_init(&guard->start_lock, NULL);
    pthread_mutex_init(&guard->lease_lock, NULL);
    return guard;
}

static void collect_process(struct guard *guard)
{
    fd_close(&guard->channel);
    if (guard->pid) {
        kill(guard->pid, SIGKILL);
        TEMP_FAILURE_RETRY(waitpid(guard->pid, NULL, 0));
    }
    guard->pid = 0;
}

void guard_free(struct guard *guard)
{
    collect_process(guard);
    if (guard->table)
        munmap(guard->table, sizeof *guard->table);
    fd_close(&guard->table_fd);
    pthread_mutex_destroy(&guard->start_lock);
    pthread_mutex_destroy(&guard->lease_lock);
    g_free(guard);
}

static bool make_table(struct guard *guard)
{
    int fd = memfd_create("tpoold-leases", MFD_CLOEXEC);
    void *table = fd < 0 || ftruncate(fd, sizeof *guard->table) < 0
                      ? MAP_FAILED
                      : mmap(NULL, sizeof *guard->table, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (table == MAP_FAILED) {
        fd_close(&fd);
        return false;
    }
    guard->table = table;
    guard->table_fd = fd;
    return true;
}

static struct start_failure start_process(struct guard *guard)
{
    const struct system *system = guard->system;
    int ends[2];
    if (system->guard_fd < 0)
        return (struct start_failure){ START_PROGRAM, ENOENT };
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return (struct start_failure){ START_RESOURCES, errno };

    struct spawn_plan plan = {
        .exec.directory = "/",
        .exec.from_fd = true,
        .exec.argv = (char *[]){ (char *)GUARD_NAME, NULL },
        .exec.envp = (char *[]){ NULL },
        .fds = { system->null_fd, system->null_fd, system->null_fd, [FD_CHANNEL] = ends[1],
                 [FD_LEASES] = guard->table_fd, [FD_CGROUPS] = cgroups_fd(system->cgroups),
                 [FD_PROGRAM] = system->guard_fd, [FD_LAUNCHER] = -1 },
        .cgroup_fd = -1,
        .open_files = system->open_files,
    };
    int pidfd = -1;
    struct start_failure failure = spawn(&plan, &guard->pid, &pidfd);
    fd_close(&pidfd);
    close(ends[1]);
    guard->channel = ends[0];
    if (failure.step != START_DONE)
        fd_close(&guard->channel);
    return failure;
}

static bool take_lease(struct guard *guard, struct job *job)
{
    struct lease_table *table = guard->table;
    pthread_mutex_lock(&guard->lease_lock);
    unsigned place = 0;
    while (place < table->used && table->leases[place].deadline != LEASE_FREE)
        place++;
    if (place < LEASE_COUNT) {
        job->lease = &table->leases[place];
        job->lease->leader = 0;
        job->lease->deadline = job->kill_at;
        table->used = MAX(table->used, place + 1);
    }
    pthread_mutex_unlock(&guard->lease_lock);
    errno = EAGAIN;
    return place < LEASE_COUNT;
}

struct start_failure guard_hold(struct guard *guard, struct job *job)
{
    struct start_failure failure = { START_DONE, 0 };
    if (!job->kill_at)
        return failure;

    /* A full socket will wake the guard too. A new guard reads the whole table as it starts. */
    pthread_mutex_lock(&guard->start_lock);
    if ((!guard->table && !make_table(guard)) || !take_lease(guard, job)) {
        failure = (struct start_failure){ START_RESOURCES, errno };
    } else if (send(guard->channel, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL) < 0 && errno != EAGAIN) {
        collect_process(guard);
        failure = start_process(guard);
    }
    pthread_mutex_unlock(&guard->start_lock);
    return failure;
}

void guard_extend(struct guard *guard, struct job *job, usec_t kill_at)
{
    pthread_mutex_lock(&guard->lease_lock);
    usec_t before = job->kill_at;
    if (before && kill_at > before) {
        job->kill_at = kill_at;
        if (job->lease)
            atomic_compare_exchange_strong(&job->lease->deadline, &before, kill_at);
    }
    pthread_mutex_unlock(&guard->lease_lock);
}

bool guard_release(struct guard *guard, struct job *job)
{
    if (!job->lease)
        return false;
    pthread_mutex_lock(&guard->lease_lock);
    bool had_expired = atomic_exchange(&job->lease->deadline, LEASE_FREE) == LEASE_EXPIRED;
    job->lease = NULL;
    pthread_mutex_unlock(&guard->lease_lock);
    return had_expired;
}
