/* Workload drivers shared by libtpool and every native peer, so that all are timed alike.
 * Each figure is one line on standard output: "workload peer value unit".
 * peers/Jdk.java mirrors these drivers; change the two together. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#ifdef __cplusplus
extern "C" {
#endif

enum {
    MAX_TASKS = 2000000,
    MAX_PRODUCERS = 4,
    BULK_FUTURES = 100000,
    TIMERS = 1000000,
    FIB_N = 32,
    FIB_VALUE = 2178309,
    FIB_FORKS = 3524577,
};

#define US INT64_C(1000)
#define MS INT64_C(1000000)
#define SEC INT64_C(1000000000)
#define LATENESS_WINDOW (1500 * MS)

#define CHECK(condition)                                                            \
    do {                                                                            \
        if (!(condition)) {                                                         \
            fprintf(stderr, "%s:%d: failed: %s\n", __FILE__, __LINE__, #condition); \
            exit(EXIT_FAILURE);                                                     \
        }                                                                           \
    } while (0)

bool is(const char *a, const char *b);
int64_t now_ns(void);
int64_t cpu_ns(void);
int64_t thread_cpu_ns(void);
double per_second(double count, int64_t since);
void sleep_until(int64_t when);
/* Zeroed and already resident, so that page faults stay out of the timings. */
void *allocate(size_t count, size_t size);

/* Names the figures that follow: PEER, or PEER_VARIANT. */
void bench_begin(const char *workload, const char *peer, const char *variant);
void report(double value, const char *unit);
/* Sorts the samples, and reports their p50 and p99. */
void report_latency(double *us, size_t count);
/* Warms up, repeats for a fixed time, and reports the median of what the repetitions return. */
void measure(const char *unit, double (*repetition)(void));

/* Measures the mean of the times that step() returns. */
void measure_steps(int64_t (*step)(void));
/* Computes for about that long. Never 0. */
uint64_t compute(int64_t ns);

/* Throughput: each task increments its own slot, which proves that it ran exactly once. */

struct shape {
    const char *workload;
    int producers, workers;
    size_t tasks;
    void (*task)(void *slot);
};

struct batch {
    uint32_t *slots;
    size_t count;
    int producer;
    void (*task)(void *slot);
};

static inline void mark(void *arg)
{
    uint32_t *slot = (uint32_t *)arg;
    __atomic_store_n(slot, *slot + 1, __ATOMIC_RELEASE);
}

/* NULL if the workload is not one of throughput. */
const struct shape *find_shape(const char *workload);
/* produce(struct batch *) must submit task(&slots[i]) once for each slot. */
void bench_execute(const struct shape *shape, void *(*produce)(void *));

/* Latency: trip() submits one task, waits for it and returns the time at which it started. */

void bench_roundtrip(int64_t (*trip)(void));
void bench_wake(int64_t (*trip)(void));

/* Whichever of the three above the workload is. */
void bench_pool(const char *workload, void *(*produce)(void *), int64_t (*trip)(void));

/* A one-shot future on a futex, for peers that have none. Starts zeroed. */
struct future {
    uint32_t state;
    int64_t started;
};

void future_complete(struct future *future);
/* A task that notes when it started, and completes the future. */
void future_run(void *future);
/* Spins for up to spin_ns, then blocks. Returns the time at which the task started. */
int64_t future_get(struct future *future, int64_t spin_ns);

/* Programs: workloads in the shapes of real code, for two threads. A contestant gives what it can.
 */

typedef void range_fn(size_t begin, size_t end, void *arg);

struct node {
    struct node *children;
    uint32_t child_count;
    uint32_t visits;
};

struct contestant {
    /* Calls body on pieces of [0, count), and waits. The body may call it again. */
    void (*loop)(size_t count, range_fn *body, void *arg);
    /* Runs a task for the root, and waits for all. A node's task calls visit_node(), and starts a
     * task for each of its children. */
    void (*tree)(struct node *root);
    void (*submit)(void (*task)(void *arg), void *arg);
    int64_t (*trip)(void);
};

void visit_node(struct node *node);

/* False if the workload is none of them. */
bool bench_program(const char *workload, const struct contestant *contestant);

/* Idle timeouts: IDLE_TIMERS of IDLE_TIME each, of which reset() puts one off. Time is made up, and
 * expire() is told of it every millisecond; it may be NULL if the contestant reads the clock. */

enum { IDLE_TIMERS = 100000 };
#define IDLE_TIME (5 * SEC)

void bench_resets(void (*reset)(uint32_t timer, int64_t now), void (*expire)(int64_t now));

/* Timer churn: TIMERS delays of one to two hours, and a random order in which to cancel them. */

void churn_inputs(int64_t *delay_ns, uint32_t *order);

#ifdef __cplusplus
}
#endif
