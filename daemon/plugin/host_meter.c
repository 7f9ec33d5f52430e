#include "plugin/host_meter.h"

#include "base/fd.h"
#include "supervise/exec.h"
#include "supervise/usage.h"

#include <fcntl.h>
#include <glib.h>

enum { GROWTH_MAX_KB = 64 * 1024, FD_MAX = 512 };

static rlim_t limit_of(int resource)
{
    struct rlimit limit;
    return getrlimit(resource, &limit) == 0 ? limit.rlim_cur : RLIM_INFINITY;
}

/* getrusage() would give the daemon's peak, which a process keeps across exec. */
static uint64_t read_peak_kb(void)
{
    g_autofree char *status = NULL;
    g_file_get_contents("/proc/self/status", &status, NULL, NULL);
    const char *field = status ? strstr(status, "\nVmHWM:") : NULL;
    return field ? g_ascii_strtoull(field + strlen("\nVmHWM:"), NULL, 10) : 0;
}

static bool has_leaked_descriptors(const struct host_meter *meter)
{
    int lowest_free = fcntl(FD_CHANNEL, F_DUPFD_CLOEXEC, 0);
    bool has_leaked = lowest_free < 0 || lowest_free > meter->allowed_fd;
    fd_close(&lowest_free);
    return has_leaked;
}

/* A host is replaced well before its limits would fail a run. */
void host_meter_init(struct host_meter *meter)
{
    *meter = (struct host_meter){
        .allowed_growth_kb = MIN(GROWTH_MAX_KB, limit_of(RLIMIT_DATA) / 1024 / 4),
        .allowed_fd = (int)MIN(FD_MAX, limit_of(RLIMIT_NOFILE) / 2),
    };
}

void host_meter_read(struct host_meter *meter, struct host_reply *reply)
{
    struct rusage own, children;
    getrusage(RUSAGE_SELF, &own);
    getrusage(RUSAGE_CHILDREN, &children);
    usec_t cpu = usage_cpu(&own) + usage_cpu(&children);
    reply->cpu = cpu - meter->cpu;
    meter->cpu = cpu;

    /* Memory grows only by page faults. */
    long faults = own.ru_minflt + own.ru_majflt;
    if (faults != meter->faults)
        meter->peak_kb = MAX(meter->peak_kb, read_peak_kb());
    meter->faults = faults;
    if (!meter->first_peak_kb)
        meter->first_peak_kb = meter->peak_kb;

    reply->max_rss_kb = meter->peak_kb;
    reply->is_spent = meter->peak_kb - meter->first_peak_kb > meter->allowed_growth_kb ||
                      has_leaked_descriptors(meter);
}
