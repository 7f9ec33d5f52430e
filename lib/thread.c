/* The thread factory, and what a worker's thread does before and after its loop. */
#include "pool.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

enum { KERNEL_NAME_SIZE = 16, NICEST = 19, LEAST_NICE = -20 };

int tpool_factory_init(struct factory *factory, const struct tpool_threads *threads)
{
    if ((threads->stack_size && threads->stack_size < (size_t)PTHREAD_STACK_MIN) ||
        (threads->set_nice && (threads->nice < LEAST_NICE || threads->nice > NICEST)) ||
        (threads->cpu_count && !threads->cpus))
        return -EINVAL;

    *factory = (struct factory){
        .stack_size = threads->stack_size,
        .sets_cpus = threads->cpu_count > 0,
        .sets_nice = threads->set_nice,
        .nice = threads->nice,
        .start = threads->start,
        .exit = threads->exit,
    };
    snprintf(factory->name, sizeof factory->name, "%s", threads->name ? threads->name : "tpool");
    for (size_t i = 0; i < threads->cpu_count; i++) {
        if (threads->cpus[i] >= CPU_SETSIZE)
            return -EINVAL;
        CPU_SET(threads->cpus[i], &factory->cpus);
    }
    return 0;
}

void tpool_inheritance_init(struct inheritance *inherited)
{
    sched_getaffinity(0, sizeof inherited->cpus, &inherited->cpus);
    inherited->nice = getpriority(PRIO_PROCESS, 0);
    pthread_sigmask(SIG_BLOCK, NULL, &inherited->signals);
}

/* The kernel keeps 15 bytes, so the prefix gives way to the number. */
static void set_kernel_name(const struct tpool_worker *worker)
{
    const char *number = strrchr(worker->name, '-');
    size_t number_size = strlen(number) + 1;
    size_t prefix = MIN((size_t)(number - worker->name), KERNEL_NAME_SIZE - number_size);
    char name[KERNEL_NAME_SIZE];
    memcpy(mempcpy(name, worker->name, prefix), number, number_size);
    pthread_setname_np(pthread_self(), name);
}

static void report_refusal(struct tpool_worker *worker, const char *what, int error)
{
    struct tpool_outcome outcome = outcome_of(TPOOL_FAILED, -error, TPOOL_HERE, thread_id());
    tpool_fail(-error, "cannot set the %s of %s: %s", what, worker->name, outcome.message);
    outcome.message = worker->run.message;
    tpool_run_report(worker->pool, NULL, &outcome);
}

static void set_up(struct tpool_worker *worker)
{
    const struct factory *factory = &worker->factory;
    const struct inheritance *inherited = &worker->pool->inherited;
    const cpu_set_t *cpus = factory->sets_cpus ? &factory->cpus : &inherited->cpus;
    int nice = factory->sets_nice ? factory->nice : inherited->nice;

    set_kernel_name(worker);
    if (sched_setaffinity(0, sizeof *cpus, cpus) < 0 && factory->sets_cpus)
        report_refusal(worker, "CPUs", errno);
    if (setpriority(PRIO_PROCESS, 0, nice) < 0 && factory->sets_nice)
        report_refusal(worker, "nice value", errno);
}

/* Each exiting thread joins the one before it, and tpool_destroy() joins the last. */
static void leave(struct tpool *pool)
{
    pool_lock(pool);
    bool has_predecessor = pool->has_exited;
    pthread_t predecessor = pool->last_exited;
    pool->has_exited = true;
    pool->last_exited = pthread_self();
    pool->holds--;
    tpool_pool_unlock_and_tidy(pool);
    if (has_predecessor)
        pthread_join(predecessor, NULL);
}

static void *thread_main(void *arg)
{
    struct tpool_worker *worker = arg;
    struct tpool *pool = worker->pool;
    tpool_current_run = &worker->run;
    set_up(worker);
    if (worker->factory.start)
        worker->factory.start(worker->name, pool->context);

    tpool_worker_loop(worker);

    if (worker->factory.exit)
        worker->factory.exit(worker->name, pool->context);
    leave(pool);
    tpool_current_run = NULL;
    free(worker->deque);
    free(worker);
    return NULL;
}

int tpool_thread_start(struct tpool_worker *worker)
{
    const struct factory *factory = &worker->factory;
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    int error = pthread_attr_setsigmask_np(&attributes, &worker->pool->inherited.signals);
    if (!error && factory->stack_size)
        error = pthread_attr_setstacksize(&attributes, factory->stack_size);
    if (!error)
        error = pthread_create(&thread, &attributes, thread_main, worker);
    pthread_attr_destroy(&attributes);
    worker->pool->holds += !error;
    return -error;
}
