#include "workloads.h"

#include <semaphore.h>
#include <unistd.h>

static int64_t *delays;
static uint32_t *cancel_order;
static tpool_timer *timers;

static int never(void *unused)
{
    (void)unused;
    abort();
}

static void schedule_one(size_t i)
{
    struct tpool_task task = { .fn = never };
    struct tpool_timing timing = { .delay = delays[i] };
    CHECK(tpool_schedule(pool, &task, &timing, &timers[i], NULL) == 0);
}

static void cancel_one(size_t i)
{
    CHECK(tpool_timer_cancel(pool, timers[cancel_order[i]]));
}

static double churn(void)
{
    int64_t start = now_ns();
    for (size_t i = 0; i < TIMERS; i++)
        schedule_one(i);
    CHECK(tpool_get_stats(pool).scheduled == TIMERS);
    for (size_t i = 0; i < TIMERS; i++)
        cancel_one(i);
    CHECK(tpool_get_stats(pool).scheduled == 0);
    return per_second(2 * TIMERS, start);
}

/* Does the operation on every timer, and raises *longest to the time of the slowest call. */
static void time_each(void (*operation)(size_t i), int64_t *longest)
{
    int64_t last = now_ns();
    for (size_t i = 0; i < TIMERS; i++) {
        operation(i);
        int64_t now = now_ns();
        if (now - last > *longest)
            *longest = now - last;
        last = now;
    }
}

static double resident_bytes(void)
{
    double pages;
    FILE *statm = fopen("/proc/self/statm", "re");
    CHECK(statm && fscanf(statm, "%*s %lf", &pages) == 1);
    fclose(statm);
    return pages * (double)sysconf(_SC_PAGESIZE);
}

/* Pauses are timed on the new pool, so that they include its growth, and on into a second
 * filling, which meets whatever the cancellations left behind. */
void timer_churn(void)
{
    delays = allocate(TIMERS, sizeof *delays);
    cancel_order = allocate(TIMERS, sizeof *cancel_order);
    timers = allocate(TIMERS, sizeof *timers);
    churn_inputs(delays, cancel_order);

    int64_t longest = 0;
    double empty = resident_bytes();
    time_each(schedule_one, &longest);
    report((resident_bytes() - empty) / TIMERS, "bytes/timer");
    time_each(cancel_one, &longest);
    time_each(schedule_one, &longest);
    time_each(cancel_one, &longest);
    report((double)longest / US, "us_pause");
    measure("ops/s", churn);

    free(timers);
    free(cancel_order);
    free(delays);
}

static struct tpool_timers *heap;
static tpool_timer idle_timers[IDLE_TIMERS];

static void reset_in_pool(uint32_t timer, int64_t made_up)
{
    (void)made_up;
    CHECK(tpool_timer_reset(pool, idle_timers[timer], IDLE_TIME) == 0);
}

void timer_reset(void)
{
    struct tpool_task task = { .fn = never };
    struct tpool_timing timing = { .delay = IDLE_TIME };
    for (size_t i = 0; i < IDLE_TIMERS; i++)
        CHECK(tpool_schedule(pool, &task, &timing, &idle_timers[i], NULL) == 0);
    bench_resets(reset_in_pool, NULL);
}

static void never_fires(void *unused)
{
    never(unused);
}

static void reset_in_heap(uint32_t timer, int64_t now)
{
    CHECK(tpool_timers_reset(heap, idle_timers[timer], now + IDLE_TIME) == 0);
}

static void expire_in_heap(int64_t now)
{
    tpool_timers_run(heap, now, SIZE_MAX);
}

void timer_reset_bare(void)
{
    CHECK(tpool_timers_create(&heap) == 0);
    for (size_t i = 0; i < IDLE_TIMERS; i++)
        CHECK(tpool_timers_add(heap, IDLE_TIME, never_fires, NULL, &idle_timers[i]) == 0);
    bench_resets(reset_in_heap, expire_in_heap);
    tpool_timers_destroy(heap);
}

/* A fixed-rate task that records how late each of its first runs started. */
struct tick {
    tpool_timer timer;
    int64_t due, period;
    double *next_us, *end_us;
};

static size_t ticks_unfinished;
static sem_t all_ticked;

static int record_lateness(void *arg)
{
    struct tick *tick = arg;
    if (tick->next_us == tick->end_us)
        return 0;
    *tick->next_us++ = (double)(now_ns() - tick->due) / US;
    tick->due += tick->period;
    if (tick->next_us == tick->end_us &&
        !__atomic_sub_fetch(&ticks_unfinished, 1, __ATOMIC_ACQ_REL))
        sem_post(&all_ticked);
    return 0;
}

/* The library reads the clock a moment after we do, and that moment counts against it. */
static void start_tick(struct tick *tick)
{
    struct tpool_task task = { .fn = record_lateness, .arg = tick };
    struct tpool_timing timing = { .delay = tick->due - now_ns(),
                                   .repeat = TPOOL_FIXED_RATE,
                                   .period = tick->period };
    CHECK(tpool_schedule(pool, &task, &timing, &tick->timer, NULL) == 0);
}

static void tick_window(size_t tasks, int64_t period, int64_t window, bool print)
{
    size_t runs = window / period;
    double *us = allocate(tasks * runs, sizeof *us);
    struct tick *ticks = allocate(tasks, sizeof *ticks);
    int64_t first = now_ns() + 100 * MS;
    ticks_unfinished = tasks;
    for (size_t i = 0; i < tasks; i++) {
        ticks[i] = (struct tick){ .due = first + (int64_t)(i * period / tasks),
                                  .period = period,
                                  .next_us = us + i * runs,
                                  .end_us = us + (i + 1) * runs };
        start_tick(&ticks[i]);
    }

    sleep_until(first - 5 * MS);
    int64_t cpu = cpu_ns();
    CHECK(sem_wait(&all_ticked) == 0);
    cpu = cpu_ns() - cpu;

    for (size_t i = 0; i < tasks; i++)
        CHECK(tpool_timer_cancel(pool, ticks[i].timer));
    for (size_t i = 0; i < tasks; i++)
        CHECK(tpool_timer_wait(pool, ticks[i].timer, TPOOL_FOREVER) == 0);
    if (print) {
        report_latency(us, tasks * runs);
        report((double)cpu / MS, "cpu_ms");
    }
    free(ticks);
    free(us);
}

static void lateness(size_t tasks, int64_t period)
{
    CHECK(sem_init(&all_ticked, 0, 0) == 0);
    tick_window(tasks, period, 100 * MS, false);
    tick_window(tasks, period, LATENESS_WINDOW, true);
}

void timer_lateness_1ms(void)
{
    lateness(1, MS);
}

void timer_lateness_10k(void)
{
    lateness(10000, 100 * MS);
}
