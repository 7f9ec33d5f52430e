#include "supervise/sandbox.h"

#include "base/text.h"

#include <inttypes.h>

static void add_text(GString *lines, const char *name, const char *value)
{
    if (value)
        g_string_append_printf(lines, "%s=%s\n", name, value);
}

static void add_limit(GString *lines, const char *name, uint64_t limit, const char *unit)
{
    if (limit)
        g_string_append_printf(lines, "%s=%" PRIu64 "%s\n", name, limit, unit);
}

static void add_limits(GString *lines, const struct task_conf *task, const struct pool_conf *pool,
                       const char *slice)
{
    FOR_EACH_STRING (assignment, task->sandbox)
        if (g_str_has_prefix(*assignment, "Slice="))
            slice = NULL;
    struct tree_limits whole = tighter_limits(&task->limits.tree, &pool->limits, CONTROLLERS_ALL);
    struct tree_limits tree = slice ? task->limits.tree : whole;
    add_text(lines, "Slice", slice);
    add_limit(lines, "MemoryMax", tree.memory, "");
    add_text(lines, "MemorySwapMax", tree.memory ? "0" : NULL);
    add_text(lines, "OOMPolicy", whole.memory ? "kill" : NULL);
    add_limit(lines, "CPUQuota", tree.cpu, "%");
    add_limit(lines, "TasksMax", tree.processes, "");
    add_limit(lines, "LimitNOFILE", task->limits.open_files, "");
    int64_t seconds = (task->limits.cpu_time + USEC_SEC - 1) / USEC_SEC;
    if (seconds)
        g_string_append_printf(lines, "LimitCPU=%" PRId64 ":%" PRId64 "\n", seconds, seconds + 1);
}

char *sandbox_properties(const struct job *job, const char *slice)
{
    static const char *const io_classes[] = { NULL, "realtime", "best-effort", "idle" };
    const struct task_conf *task = job->task;
    const struct pool_conf *pool = job->pool;
    GString *lines = g_string_new("IOAccounting=yes\n");
    add_text(lines, "User", task->user);
    add_text(lines, "Group", task->group);
    g_string_append_printf(lines, "UMask=%03o\nKillSignal=%d\n", task->umask, task->kill_signal);

    /* The supervisor keeps kill_after for the command. This bounds what the command leaves. */
    add_limit(lines, "TimeoutStopSec", MAX(task->kill_after, 1), "us");
    if (task->has_nice || pool->has_nice)
        g_string_append_printf(lines, "Nice=%d\n", task->has_nice ? task->nice : pool->nice);
    for (int cpu = 0; pool->cpus && cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, pool->cpus))
            g_string_append_printf(lines, "CPUAffinity=%d\n", cpu);
    add_text(lines, "IOSchedulingClass", io_classes[task->io_class]);
    add_limits(lines, task, pool, slice);
    FOR_EACH_STRING (assignment, task->sandbox)
        g_string_append_printf(lines, "%s\n", *assignment);
    return g_string_free(g_string_truncate(lines, lines->len - 1), false);
}
