/* What the kernel and the hardware allow with no pool in the way.  Usage: floor WORKLOAD [VARIANT]
 *   execute_*, tasks_*             the tasks called directly on the producer
 *   roundtrip, wake futex|spin     hand-off between two threads
 *   timer_lateness_{1ms,10k} slack1|slack50us|batch100us
 *   spawn_{true,sh}                posix_spawn and waitpid in two threads */
#include "../bench.h"

#include <pthread.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { JOBS = 2000 };

static _Alignas(64) struct future ping, pong;
static int64_t spin_ns;
static char *const *command;

static void *produce_inline(void *arg)
{
    struct batch batch = *(struct batch *)arg;
    for (size_t i = 0; i < batch.count; i++)
        batch.task(&batch.slots[i]);
    return NULL;
}

static void *echo(void *unused)
{
    for (;;) {
        future_get(&ping, spin_ns);
        __atomic_store_n(&ping.state, 0, __ATOMIC_RELAXED);
        future_run(&pong);
    }
    return unused;
}

static int64_t trip(void)
{
    __atomic_store_n(&pong.state, 0, __ATOMIC_RELAXED);
    future_complete(&ping);
    return future_get(&pong, spin_ns);
}

static void bench_handoff(void (*bench)(int64_t (*)(void)), const char *variant)
{
    pthread_t thread;
    CHECK(is(variant, "futex") || is(variant, "spin"));
    spin_ns = is(variant, "spin") ? SEC : 0;
    CHECK(pthread_create(&thread, NULL, echo, NULL) == 0);
    bench(trip);
}

/* One thread serves a deadline every step; batch100us rounds its sleeps up. */
static void bench_lateness(int64_t step, const char *variant)
{
    CHECK(is(variant, "slack1") || is(variant, "slack50us") || is(variant, "batch100us"));
    CHECK(prctl(PR_SET_TIMERSLACK, is(variant, "slack50us") ? 50 * US : 1) == 0);
    int64_t grain = is(variant, "batch100us") ? 100 * US : 1;
    size_t count = LATENESS_WINDOW / step;
    double *us = allocate(count, sizeof *us);

    int64_t due = now_ns() + MS, cpu = cpu_ns();
    for (size_t i = 0; i < count; i++, due += step) {
        if (now_ns() < due)
            sleep_until((due + grain - 1) / grain * grain);
        us[i] = (double)(now_ns() - due) / US;
    }
    cpu = cpu_ns() - cpu;

    report_latency(us, count);
    report((double)cpu / MS, "cpu_ms");
    free(us);
}

static void *spawn_half(void *unused)
{
    for (int i = 0; i < JOBS / 2; i++) {
        pid_t pid;
        int status;
        CHECK(posix_spawn(&pid, command[0], NULL, NULL, command, environ) == 0);
        CHECK(waitpid(pid, &status, 0) == pid && status == 0);
    }
    return unused;
}

static double spawn_all(void)
{
    pthread_t thread;
    int64_t start = now_ns();
    CHECK(pthread_create(&thread, NULL, spawn_half, NULL) == 0);
    spawn_half(NULL);
    pthread_join(thread, NULL);
    return per_second(JOBS, start);
}

static void bench_spawn(const char *const *argv)
{
    command = (char *const *)argv;
    measure("jobs/s", spawn_all);
}

int main(int argc, char **argv)
{
    CHECK(argc >= 2);
    const char *workload = argv[1], *variant = argc > 2 ? argv[2] : "";
    const struct shape *shape = find_shape(workload);
    bench_begin(workload, "floor", variant);
    if (shape)
        bench_execute(shape, produce_inline);
    else if (is(workload, "roundtrip"))
        bench_handoff(bench_roundtrip, variant);
    else if (is(workload, "wake"))
        bench_handoff(bench_wake, variant);
    else if (is(workload, "timer_lateness_1ms"))
        bench_lateness(MS, variant);
    else if (is(workload, "timer_lateness_10k"))
        bench_lateness(10 * US, variant);
    else if (is(workload, "spawn_true"))
        bench_spawn((const char *[]){ "/bin/true", NULL });
    else if (is(workload, "spawn_sh"))
        bench_spawn((const char *[]){ "/bin/sh", "-c", "/bin/true", NULL });
    else
        CHECK(!"known workload");
}
