#include "plugin/host_meter.h"

#include "base/clock.h"
#include "base/fd.h"
#include "base/proc_listing.h"

#include <fcntl.h>
#include <glib.h>
#include <stdio.h>
#include <sys/time.h>

/* This bounds what no gauge shows, such as inotify watches or the size of a deleted file. */
enum { RUNS_MAX = 10000 };

enum { INTERVAL_MAX = 64, NO_LIMIT = -1 };

/* The gauges are read again after the first if memory was touched or a task is new, and after the
 * second in any case. */
#define UNREAD_TIME_SHORT (2 * USEC_MS)
#define UNREAD_TIME_LONG (10 * USEC_MS)

/* A host is spent once it has leaked more than `leak` or a quarter of the limit, or holds half of
 * the limit. So the next run has at least as much left as all before it have taken. */
static const struct {
    uint64_t leak;
    int limit;
    unsigned unit; /* in the limit's */
} bounds[GAUGE_COUNT] = {
    [GAUGE_PEAK_KB] = { 64 * 1024, NO_LIMIT, 1024 },
    [GAUGE_DATA_KB] = { 256 * 1024, RLIMIT_DATA, 1024 },
    [GAUGE_ADDRESS_KB] = { 512 * 1024, RLIMIT_AS, 1024 },
    [GAUGE_LOCKED_KB] = { 4 * 1024, RLIMIT_MEMLOCK, 1024 },
    [GAUGE_MAPPINGS] = { 1024, NO_LIMIT, 1 },
    [GAUGE_DESCRIPTORS] = { 32, RLIMIT_NOFILE, 1 },
    [GAUGE_THREADS] = { 16, RLIMIT_NPROC, 1 },
    [GAUGE_PROCESSES] = { 16, RLIMIT_NPROC, 1 },
    [GAUGE_TIMERS] = { 16, RLIMIT_SIGPENDING, 1 },
    [GAUGE_ALARMS] = { 0, NO_LIMIT, 1 },
};

static uint64_t field_of(const char *status, const char *name)
{
    const char *field = strstr(status, name);
    return field ? g_ascii_strtoull(field + strlen(name), NULL, 10) : 0;
}

static uint64_t count_in_file(const char *path, const char *word)
{
    g_autofree char *text = NULL;
    uint64_t count = 0;
    g_file_get_contents(path, &text, NULL, NULL);
    for (const char *next = text; next && (next = strstr(next, word)); next++)
        count++;
    return count;
}

static uint64_t count_descriptors(void)
{
    struct proc_listing descriptors = { .fd = open("/proc/self/fd", O_RDONLY | O_CLOEXEC) };
    uint64_t count = 0;
    while (proc_listing_next(&descriptors))
        count++;
    fd_close(&descriptors.fd);
    return count;
}

/* One that is left running would kill the host in some later run. */
static uint64_t count_alarms(void)
{
    struct itimerval left;
    return getitimer(ITIMER_REAL, &left) == 0 && timerisset(&left.it_value);
}

/* Returns false if the host is too short of something even for this. */
static bool read_gauges(const struct host_meter *meter, uint64_t *gauges)
{
    g_autofree char *status = NULL;
    g_autoptr(GError) error = NULL;
    if (!g_file_get_contents("/proc/self/status", &status, NULL, &error))
        return false;

    /* getrusage() would give the supervisor's peak, which a process keeps across exec. */
    gauges[GAUGE_PEAK_KB] = field_of(status, "\nVmHWM:");
    gauges[GAUGE_DATA_KB] = field_of(status, "\nVmData:");
    gauges[GAUGE_ADDRESS_KB] = field_of(status, "\nVmSize:");
    gauges[GAUGE_LOCKED_KB] = field_of(status, "\nVmLck:");
    gauges[GAUGE_THREADS] = field_of(status, "\nThreads:");
    bool is_remapped = gauges[GAUGE_ADDRESS_KB] != meter->latest[GAUGE_ADDRESS_KB] ||
                       gauges[GAUGE_DATA_KB] != meter->latest[GAUGE_DATA_KB];
    gauges[GAUGE_MAPPINGS] =
        is_remapped ? count_in_file("/proc/self/maps", "\n") : meter->latest[GAUGE_MAPPINGS];
    gauges[GAUGE_DESCRIPTORS] = count_descriptors();
    gauges[GAUGE_PROCESSES] = meter->count_processes();
    gauges[GAUGE_TIMERS] = count_in_file("/proc/self/timers", "ClockID:");
    gauges[GAUGE_ALARMS] = count_alarms();
    return true;
}

static bool is_past_bounds(enum host_gauge gauge, uint64_t held, uint64_t leaked)
{
    struct rlimit limit = { RLIM_INFINITY, RLIM_INFINITY };
    if (bounds[gauge].limit != NO_LIMIT)
        getrlimit(bounds[gauge].limit, &limit);
    uint64_t most = limit.rlim_cur == RLIM_INFINITY ? UINT64_MAX : limit.rlim_cur;
    most /= bounds[gauge].unit;
    return leaked > MIN(bounds[gauge].leak, most / 4) || held > most / 2;
}

/* Memory counts from the host's first run on, so that many tasks cannot add up without bound. */
static bool is_leak(const struct host_meter *meter, enum host_gauge gauge, bool was_first_run)
{
    return gauge == GAUGE_ALARMS || (gauge == GAUGE_PEAK_KB ? meter->runs > 1 : !was_first_run);
}

static bool has_leaked(struct host_meter *meter)
{
    bool was_first_run = meter->has_first_run;
    uint64_t gauges[GAUGE_COUNT];
    if (!read_gauges(meter, gauges))
        return true;

    bool has_grown = false, is_spent = false;
    for (enum host_gauge gauge = 0; gauge < GAUGE_COUNT; gauge++) {
        uint64_t before = meter->latest[gauge], now = meter->latest[gauge] = gauges[gauge];
        if (now <= before) {
            meter->leaked[gauge] -= MIN(meter->leaked[gauge], before - now);
            continue;
        }
        if (is_leak(meter, gauge, was_first_run))
            meter->leaked[gauge] += now - before;
        has_grown |= !was_first_run || gauge > GAUGE_ADDRESS_KB || meter->runs == 1;
        is_spent |= is_past_bounds(gauge, now, meter->leaked[gauge]);
    }
    meter->interval = has_grown ? 1 : MIN(2 * meter->interval, INTERVAL_MAX);
    meter->unread_runs = 0;
    meter->has_first_run = false;
    meter->read_at = boot_time();
    return is_spent;
}

void host_meter_read(struct host_meter *meter, bool was_first_run, struct host_reply *reply)
{
    struct rusage own, children;
    getrusage(RUSAGE_SELF, &own);
    getrusage(RUSAGE_CHILDREN, &children);
    usec_t cpu = usage_cpu(&own) + usage_cpu(&children);
    reply->cpu = cpu - meter->cpu;
    meter->cpu = cpu;

    long faults = own.ru_minflt + own.ru_majflt;
    meter->has_first_run |= was_first_run;
    bool may_have_grown = meter->has_first_run || faults != meter->faults;
    bool is_due =
        ++meter->unread_runs >= meter->interval ||
        boot_time() - meter->read_at > (may_have_grown ? UNREAD_TIME_SHORT : UNREAD_TIME_LONG);
    meter->runs++;
    reply->is_spent = (is_due && has_leaked(meter)) || meter->runs >= RUNS_MAX;
    reply->max_rss_kb = meter->latest[GAUGE_PEAK_KB];

    /* Reading causes faults of its own. */
    if (is_due && getrusage(RUSAGE_SELF, &own) == 0)
        meter->faults = own.ru_minflt + own.ru_majflt;
}
