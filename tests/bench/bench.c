#include "bench.h"

#include <linux/futex.h>
#include <pthread.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define WARM_UP (100 * MS)
#define MEASURED (400 * MS)
#define SLICE (50 * MS)

enum { MAX_REPETITIONS = 256, WAKE_SAMPLES = 300, IDLE_US = 2000, STEPS_PER_US = 650 };
enum { PENDING, WAITING, DONE };

static char label[128];

bool is(const char *a, const char *b)
{
    return strcmp(a, b) == 0;
}

static int64_t clock_ns(clockid_t id)
{
    struct timespec time;
    clock_gettime(id, &time);
    return time.tv_sec * SEC + time.tv_nsec;
}

int64_t now_ns(void)
{
    return clock_ns(CLOCK_MONOTONIC);
}

int64_t cpu_ns(void)
{
    return clock_ns(CLOCK_PROCESS_CPUTIME_ID);
}

int64_t thread_cpu_ns(void)
{
    return clock_ns(CLOCK_THREAD_CPUTIME_ID);
}

double per_second(double count, int64_t since)
{
    return count * 1e9 / (double)(now_ns() - since);
}

void sleep_until(int64_t when)
{
    struct timespec time = { when / SEC, when % SEC };
    while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &time, NULL) != 0)
        continue;
}

void *allocate(size_t count, size_t size)
{
    void *memory = reallocarray(NULL, count, size);
    CHECK(memory);
    explicit_bzero(memory, count * size);
    return memory;
}

static int by_value(const void *a, const void *b)
{
    double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

static double quantile(double *values, size_t count, double q)
{
    qsort(values, count, sizeof *values, by_value);
    return values[(size_t)(q * (double)(count - 1) + 0.5)];
}

void bench_begin(const char *workload, const char *peer, const char *variant)
{
    snprintf(label, sizeof label, "%s %s%s%s", workload, peer, *variant ? "_" : "", variant);
}

void report(double value, const char *unit)
{
    printf("%s %.1f %s\n", label, value, unit);
}

void report_latency(double *us, size_t count)
{
    report(quantile(us, count, 0.50), "us_p50");
    report(quantile(us, count, 0.99), "us_p99");
}

void measure(const char *unit, double (*repetition)(void))
{
    for (int64_t end = now_ns() + WARM_UP; now_ns() < end;)
        repetition();

    double values[MAX_REPETITIONS];
    size_t count = 0;
    int64_t end = now_ns() + MEASURED;
    do
        values[count++] = repetition();
    while (now_ns() < end && count < MAX_REPETITIONS);
    report(quantile(values, count, 0.5), unit);
}

/* A chain of dependent steps, which takes the same time from any compiler. Xorshift never
 * reaches zero, but no optimiser knows that. */
__attribute__((aligned(64))) uint64_t compute(int64_t ns)
{
    uint64_t x = (uint64_t)ns | 1;
    __asm__ volatile("" : "+r"(x));
    for (int64_t steps = ns * STEPS_PER_US / US; steps > 0; steps--) {
        x ^= x << 13;
        x ^= x >> 7;
        x ^= x << 17;
    }
    return x;
}

static void mark_after_1us(void *slot)
{
    if (compute(US))
        mark(slot);
}

static void mark_after_100us(void *slot)
{
    if (compute(100 * US))
        mark(slot);
}

static const struct shape shapes[] = {
    { "execute_1p2w", 1, 2, MAX_TASKS, mark },     { "execute_4p4w", 4, 4, MAX_TASKS, mark },
    { "execute_1p64w", 1, 64, 500000, mark },      { "execute_hooks", 1, 2, 500000, mark },
    { "execute_priority", 1, 2, 200000, mark },    { "execute_direct", 1, 2, 10000, mark },
    { "tasks_1us", 1, 2, 100000, mark_after_1us }, { "tasks_100us", 1, 2, 2000, mark_after_100us },
};

const struct shape *find_shape(const char *workload)
{
    for (size_t i = 0; i < sizeof shapes / sizeof *shapes; i++)
        if (is(shapes[i].workload, workload))
            return &shapes[i];
    return NULL;
}

static struct {
    const struct shape *shape;
    void *(*produce)(void *);
    uint32_t *slots;
    int64_t (*trip)(void);
    int64_t (*step)(void);
} run;

static double mean_step(void)
{
    int64_t total = 0, steps = 0;
    for (int64_t end = now_ns() + SLICE; now_ns() < end; steps++)
        total += run.step();
    return (double)total / (double)steps;
}

void measure_steps(int64_t (*step)(void))
{
    run.step = step;
    measure("ns", mean_step);
}

static double execute_all(void)
{
    pthread_t threads[MAX_PRODUCERS];
    struct batch batches[MAX_PRODUCERS];
    int producers = run.shape->producers;
    size_t tasks = run.shape->tasks, share = tasks / producers;
    uint32_t *slots = run.slots;
    explicit_bzero(slots, tasks * sizeof *slots);

    int64_t start = now_ns();
    for (int p = 0; p < producers; p++) {
        batches[p] = (struct batch){ slots + p * share, share, p, run.shape->task };
        CHECK(pthread_create(&threads[p], NULL, run.produce, &batches[p]) == 0);
    }
    for (int p = 0; p < producers; p++)
        pthread_join(threads[p], NULL);
    for (size_t i = 0; i < tasks; i++)
        while (!__atomic_load_n(&slots[i], __ATOMIC_ACQUIRE))
            usleep(100);
    double rate = per_second((double)tasks, start);

    for (size_t i = 0; i < tasks; i++)
        CHECK(slots[i] == 1);
    return rate;
}

void bench_execute(const struct shape *shape, void *(*produce)(void *))
{
    run.shape = shape;
    run.produce = produce;
    run.slots = allocate(shape->tasks, sizeof *run.slots);
    measure("tasks/s", execute_all);
    free(run.slots);
}

static double mean_roundtrip(void)
{
    int64_t start = now_ns(), last = start, trips = 0;
    for (; last - start < SLICE; trips++) {
        int64_t started = run.trip();
        CHECK(started >= last);
        last = started;
    }
    return (double)(now_ns() - start) / (double)trips;
}

void bench_roundtrip(int64_t (*trip)(void))
{
    run.trip = trip;
    measure("ns", mean_roundtrip);
}

void bench_wake(int64_t (*trip)(void))
{
    double us[WAKE_SAMPLES];
    trip();
    for (int i = 0; i < WAKE_SAMPLES; i++) {
        usleep(IDLE_US);
        int64_t submitted = now_ns();
        us[i] = (double)(trip() - submitted) / US;
    }
    report_latency(us, WAKE_SAMPLES);
}

void bench_pool(const char *workload, void *(*produce)(void *), int64_t (*trip)(void))
{
    const struct shape *shape = find_shape(workload);
    if (shape)
        bench_execute(shape, produce);
    else if (is(workload, "roundtrip"))
        bench_roundtrip(trip);
    else if (is(workload, "wake"))
        bench_wake(trip);
    else
        CHECK(!"known workload");
}

void future_complete(struct future *future)
{
    if (__atomic_exchange_n(&future->state, DONE, __ATOMIC_ACQ_REL) == WAITING)
        syscall(SYS_futex, &future->state, FUTEX_WAKE_PRIVATE, 1, NULL, NULL, 0);
}

void future_run(void *future)
{
    ((struct future *)future)->started = now_ns();
    future_complete(future);
}

static void cpu_relax(void)
{
#ifdef __x86_64__
    __builtin_ia32_pause();
#endif
}

int64_t future_get(struct future *future, int64_t spin_ns)
{
    for (int64_t end = spin_ns ? now_ns() + spin_ns : 0; end && now_ns() < end; cpu_relax())
        if (__atomic_load_n(&future->state, __ATOMIC_ACQUIRE) == DONE)
            return future->started;

    uint32_t seen = PENDING;
    __atomic_compare_exchange_n(&future->state, &seen, WAITING, false, __ATOMIC_ACQ_REL,
                                __ATOMIC_ACQUIRE);
    while (__atomic_load_n(&future->state, __ATOMIC_ACQUIRE) != DONE)
        syscall(SYS_futex, &future->state, FUTEX_WAIT_PRIVATE, WAITING, NULL, NULL, 0);
    return future->started;
}

void churn_inputs(int64_t *delay_ns, uint32_t *order)
{
    srand48(1);
    for (uint32_t i = 0; i < TIMERS; i++) {
        uint32_t j = (uint32_t)(lrand48() % (i + 1));
        delay_ns[i] = (int64_t)((1 + drand48()) * 3600 * SEC);
        order[i] = order[j];
        order[j] = i;
    }
}
