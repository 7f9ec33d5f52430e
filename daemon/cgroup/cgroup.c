#include "cgroup/cgroup.h"

#include "base/fd.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

/* Of the kernel's period, which is 100 ms. */
#define QUOTA_PER_CENT USEC_MS

bool cgroup_write(int folder, const char *file, const char *text)
{
    int fd = openat(folder, file, O_WRONLY | O_TRUNC | O_CLOEXEC);
    bool is_written = fd >= 0 && fd_write_all(fd, text, strlen(text));
    fd_close(&fd);
    return is_written;
}

bool cgroup_read(int folder, const char *file, char *text, size_t size)
{
    int fd = openat(folder, file, O_RDONLY | O_CLOEXEC);
    ssize_t length = fd >= 0 ? read(fd, text, size - 1) : -1;
    text[length > 0 ? length : 0] = '\0';
    fd_close(&fd);
    return length >= 0;
}

uint64_t cgroup_count(int folder, const char *file, const char *key)
{
    char text[4096];
    cgroup_read(folder, file, text, sizeof text);
    uint64_t sum = 0;
    size_t length = strlen(key);
    for (const char *word = text; *word; word += strspn(word, " \n")) {
        if (strncmp(word, key, length) == 0)
            sum += strtoull(word + length, NULL, 10);
        word += strcspn(word, " \n");
    }
    return sum;
}

static bool write_limit(int folder, const char *file, uint64_t limit)
{
    char text[24];
    snprintf(text, sizeof text, "%" PRIu64, limit);
    return cgroup_write(folder, file, limit ? text : "max");
}

/* The kernel counts swap apart, so only a ban on it keeps the sum within the limit. A kernel
 * without swap has no such file. */
static bool set_memory_limit(int folder, uint64_t limit)
{
    return (cgroup_write(folder, "memory.swap.max", limit ? "0" : "max") || errno == ENOENT) &&
           write_limit(folder, "memory.max", limit);
}

bool cgroup_set_limits(int folder, const struct tree_limits *limits, unsigned controllers)
{
    return (!(controllers & CONTROLLER_MEMORY) || set_memory_limit(folder, limits->memory)) &&
           (!(controllers & CONTROLLER_CPU) ||
            write_limit(folder, "cpu.max", limits->cpu * QUOTA_PER_CENT)) &&
           (!(controllers & CONTROLLER_PIDS) || write_limit(folder, "pids.max", limits->processes));
}

#define PREFIX "run-"

static void set_name(struct run_cgroup *cgroup, uint64_t run, unsigned attempt, pid_t supervisor)
{
    snprintf(cgroup->name, sizeof cgroup->name, PREFIX "%" PRIu64 ".%u.%d", run, attempt,
             supervisor);
}

pid_t run_cgroup_maker(const char *name)
{
    const char *dot = strrchr(name, '.');
    return dot && strncmp(name, PREFIX, strlen(PREFIX)) == 0 ? (pid_t)strtol(dot + 1, NULL, 10) : 0;
}

static int open_folder(int parent, const char *name)
{
    return openat(parent, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

int budget_cgroup_open(const char *pool_folder)
{
    int folder = open_folder(AT_FDCWD, pool_folder);
    const char *name = strrchr(pool_folder, '/');
    if (folder < 0 || !name || strncmp(name, "/" POOL_PREFIX, strlen("/" POOL_PREFIX)) == 0 ||
        !strstr(name, ".scope"))
        return folder;
    int slice = open_folder(folder, "..");
    close(folder);
    return slice;
}

/* These two count what the pool's own limit has done, and not the limits of its runs. */

static uint64_t pool_ooms(const struct run_cgroup *cgroup)
{
    return cgroup_count(cgroup->budget, "memory.events.local", "oom ");
}

static uint64_t pool_refused_forks(const struct run_cgroup *cgroup)
{
    return cgroup_count(cgroup->budget, "pids.events.local", "max ");
}

bool run_cgroup_make(struct run_cgroup *cgroup, const char *pool_folder, uint64_t run,
                     unsigned attempt, const struct tree_limits *limits)
{
    set_name(cgroup, run, attempt, getpid());
    cgroup->limits = *limits;
    cgroup->pool = open_folder(AT_FDCWD, pool_folder);
    if (cgroup->pool < 0 || mkdirat(cgroup->pool, cgroup->name, 0755) < 0)
        return false;
    cgroup->budget = budget_cgroup_open(pool_folder);
    cgroup->pool_ooms = pool_ooms(cgroup);
    cgroup->pool_refused_forks = pool_refused_forks(cgroup);
    cgroup->own = open_folder(cgroup->pool, cgroup->name);

    /* A run that has lost one process to the kernel must not go on as if it were whole. */
    return cgroup->own >= 0 &&
           (cgroup_write(cgroup->own, "memory.oom.group", "1") || errno == ENOENT) &&
           cgroup_set_limits(cgroup->own, limits, controllers_for(limits));
}

int run_cgroup_open(const char *pool_folder, uint64_t run, unsigned attempt, pid_t supervisor)
{
    struct run_cgroup cgroup;
    set_name(&cgroup, run, attempt, supervisor);
    int pool = open_folder(AT_FDCWD, pool_folder);
    int own = pool >= 0 ? open_folder(pool, cgroup.name) : -1;
    fd_close(&pool);
    return own;
}

static enum limit_met memory_limit_met(const struct run_cgroup *cgroup)
{
    if (cgroup_count(cgroup->own, "memory.events", "oom "))
        return MET_MEMORY;
    return pool_ooms(cgroup) > cgroup->pool_ooms ? MET_POOL_MEMORY : MET_HOST_MEMORY;
}

/* Older kernels count a refused fork where it was tried, whosever limit refused it. */
static enum limit_met process_limit_met(const struct run_cgroup *cgroup, uint64_t peak,
                                        bool has_failed)
{
    if (!cgroup_count(cgroup->own, "pids.events", "max "))
        return has_failed && pool_refused_forks(cgroup) > cgroup->pool_refused_forks
                   ? MET_POOL_PROCESSES
                   : MET_NONE;
    if (cgroup->limits.processes && (!peak || peak >= cgroup->limits.processes))
        return MET_PROCESSES;
    return cgroup_count(cgroup->budget, "pids.max", "") ? MET_POOL_PROCESSES : MET_NONE;
}

struct run_usage run_cgroup_usage(const struct run_cgroup *cgroup, bool has_failed)
{
    int own = cgroup->own;
    struct run_usage usage = {
        .cpu = (usec_t)cgroup_count(own, "cpu.stat", "usage_usec "),
        .peak_memory = cgroup_count(own, "memory.peak", ""),
        .peak_processes = cgroup_count(own, "pids.peak", ""),
        .read_bytes = cgroup_count(own, "io.stat", "rbytes="),
        .written_bytes = cgroup_count(own, "io.stat", "wbytes="),
    };
    usage.limit = cgroup_count(own, "memory.events", "oom_kill ")
                      ? memory_limit_met(cgroup)
                      : process_limit_met(cgroup, usage.peak_processes, has_failed);
    if (!usage.limit && cgroup->limits.cpu && cgroup_count(own, "cpu.stat", "nr_throttled "))
        usage.limit = MET_CPU;
    return usage;
}

void run_cgroup_remove(struct run_cgroup *cgroup)
{
    fd_close(&cgroup->own);
    if (cgroup->pool >= 0)
        unlinkat(cgroup->pool, cgroup->name, AT_REMOVEDIR);
    fd_close(&cgroup->pool);
    fd_close(&cgroup->budget);
}
