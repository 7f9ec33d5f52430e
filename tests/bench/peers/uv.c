/* libuv.  Usage: uv execute_1p2w|execute_4p4w|roundtrip|wake|timer_churn
 * A loop is single-threaded, so each producer has its own; they share libuv's one pool.
 * Requests and timers are allocated outside the timing, which flatters libuv. */
#include "../bench.h"

#include <uv.h>

static uv_loop_t loops[MAX_PRODUCERS];
static uv_work_t requests[MAX_TASKS];
static uv_timer_t timers[TIMERS];
static int64_t delays[TIMERS];
static uint32_t cancel_order[TIMERS];

static void run_mark(uv_work_t *request)
{
    mark(request->data);
}

static void run_stamp(uv_work_t *request)
{
    *(int64_t *)request->data = now_ns();
}

static void never(uv_timer_t *timer)
{
    (void)timer;
    abort();
}

static void *produce(void *arg)
{
    struct batch batch = *(struct batch *)arg;
    uv_work_t *own = requests + batch.producer * batch.count;
    for (size_t i = 0; i < batch.count; i++) {
        own[i].data = &batch.slots[i];
        uv_queue_work(&loops[batch.producer], &own[i], run_mark, NULL);
    }
    uv_run(&loops[batch.producer], UV_RUN_DEFAULT);
    return NULL;
}

static int64_t trip(void)
{
    int64_t started = 0;
    uv_work_t request = { .data = &started };
    uv_queue_work(loops, &request, run_stamp, NULL);
    uv_run(loops, UV_RUN_DEFAULT);
    return started;
}

/* No lock and no clock read per operation: libuv's timers belong to the loop's thread. */
static double churn(void)
{
    int64_t start = now_ns();
    for (int i = 0; i < TIMERS; i++)
        uv_timer_start(&timers[i], never, delays[i] / MS, 0);
    CHECK(loops->active_handles == TIMERS);
    for (int i = 0; i < TIMERS; i++)
        uv_timer_stop(&timers[cancel_order[i]]);
    CHECK(!uv_loop_alive(loops));
    return per_second(2 * TIMERS, start);
}

static void bench_churn(void)
{
    churn_inputs(delays, cancel_order);
    for (int i = 0; i < TIMERS; i++)
        uv_timer_init(loops, &timers[i]);
    measure("ops/s", churn);
    report(sizeof(uv_timer_t), "bytes/timer");
}

int main(int argc, char **argv)
{
    CHECK(argc == 2);
    const char *workload = argv[1];
    bench_begin(workload, "libuv", "");
    setenv("UV_THREADPOOL_SIZE", is(workload, "execute_4p4w") ? "4" : "2", 1);
    for (int i = 0; i < MAX_PRODUCERS; i++)
        CHECK(uv_loop_init(&loops[i]) == 0);
    if (is(workload, "timer_churn"))
        bench_churn();
    else
        bench_pool(workload, produce, trip);
}
