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
        (threads->cpu_count && !threads->cpus) || !RESERVED_IS_ZERO(threads))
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
    if (worker->pool->hooks.failed)
        tpool_run_report(worker->pool, NULL, &outcome);
    else
        fprintf(stderr, "tpool: %s\n", outcome.message);
}

static void set_up(struct tpool_worker *worker)
{
    const struct factory *factory = &worker->factory;
    const struct inheritance *inherited = &worker->pool->inherited;
    const cpu_set_t *cpus = factory->sets_cpus ? &factory->cpus : &inherited->cpus;
    int nice = factory->sets_nice ? factory->nice : inherited->nice;

    pthread_sigmask(SIG_SETMASK, &inherited->signals, NULL);
    set_kernel_name(worker);
    if (sched_setaffinity(0, sizeof *cpus, cpus) < 0 && factory->sets_cpus)
        report_refusal(worker, "CPUs", errno);
    if (setpriority(PRIO_PROCESS, 0, nice) < 0 && factory->sets_nice)
        report_refusal(worker, "nice value", errno);
}

/* Each exiting thread joins the one before it, and tpool_destroy() joins the last. */
static void leave(struct tpool_worker *worker)
{
    struct tpool *pool = worker->pool;
    pool_lock(pool);
    if (worker->deques)
        tpool_deques_give_back(worker->deques);
    worker->deques = worker->run.deques = NULL;
    bool has_predecessor = pool->has_exited;
    pthread_t predecessor = pool->last_exited;
    pool->has_exited = true;
    pool->last_exited = pthread_self();
    pool->holds--;
    tpool_pool_unlock_and_tidy(pool);
    if (has_predecessor)
        pthread_join(predecessor, NULL);
}

static void end_thread(struct tpool_worker *worker)
{
    if (!pool_notice_fork(worker->pool)) {
        if (worker->factory.exit)
            worker->factory.exit(worker->name, worker->pool->context);
        leave(worker);
    }
    tpool_current_run = NULL;
    free(worker);
}

static void end_thread_early(void *arg)
{
    struct tpool_worker *worker = arg;
    tpool_current_run = &worker->run;
    tpool_worker_abandon(worker);
    end_thread(worker);
}

/* Of what is left: thread-local data may have taken much of it. */
static void find_middle_of_stack(struct tpool_worker *worker)
{
    pthread_attr_t attributes;
    void *lowest;
    size_t size;
    uintptr_t here = worker->stack_middle = (uintptr_t)__builtin_frame_address(0);
    if (pthread_getattr_np(pthread_self(), &attributes) != 0)
        return;
    if (pthread_attr_getstack(&attributes, &lowest, &size) == 0)
        worker->stack_middle = here - (here - (uintptr_t)lowest) / 2;
    pthread_attr_destroy(&attributes);
}

static void *thread_main(void *arg)
{
    struct tpool_worker *worker = arg;
    find_middle_of_stack(worker);
    tpool_current_run = &worker->run;
    set_up(worker);
    if (worker->factory.start)
        worker->factory.start(worker->name, worker->pool->context);

    pthread_cleanup_push(end_thread_early, worker);
    tpool_worker_loop(worker);
    pthread_cleanup_pop(false);
    end_thread(worker);
    return NULL;
}

bool tpool_thread_has_stack(const struct tpool_worker *worker)
{
    return (uintptr_t)__builtin_frame_address(0) > worker->stack_middle;
}

/* The thread is born with every signal blocked, so that none reaches it before it has its mask. */
static int create_thread(struct tpool_worker *worker, const pthread_attr_t *attributes)
{
    sigset_t all, own;
    pthread_t thread;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &own);
    int error = pthread_create(&thread, attributes, thread_main, worker);
    pthread_sigmask(SIG_SETMASK, &own, NULL);
    return error;
}

int tpool_thread_start(struct tpool_worker *worker)
{
    pthread_attr_t attributes;
    size_t stack_size = worker->factory.stack_size;
    pthread_attr_init(&attributes);
    int error = stack_size ? pthread_attr_setstacksize(&attributes, stack_size) : 0;
    if (!error)
        error = create_thread(worker, &attributes);
    pthread_attr_destroy(&attributes);
    worker->pool->holds += !error;
    return -error;
}
