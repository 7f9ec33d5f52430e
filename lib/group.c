/* Task groups. run.h says how their tasks are counted. */
#include "pool.h"

#include <stdio.h>
#include <stdlib.h>

enum { CREDIT_STEP = 64 };

int tpool_group_create(struct tpool *pool, struct tpool_group **group)
{
    struct tpool_group *created = malloc(sizeof *created);
    if (!created)
        return -ENOMEM;
    created->pool = pool;
    atomic_init(&created->cancelled, false);
    atomic_init(&created->has_outcome, false);
    atomic_init(&created->seen, false);
    atomic_init(&created->word, 0);
    *group = created;
    return 0;
}

void tpool_group_count_down(struct tpool_group *group, unsigned tasks)
{
    tsan_release(group);
    uint32_t word = load_relaxed(&group->word), left;
    do {
        left = word - tasks * GROUP_TASK;
        left = left < GROUP_TASK ? 0 : left;
    } while (!atomic_compare_exchange_weak(&group->word, &word, left));
    if (left == 0 && word & GROUP_HAS_SLEEPERS)
        tpool_futex_wake(&group->word, INT_MAX);
}

void tpool_group_leave(struct run *run)
{
    if (run->credit > 0)
        tpool_group_count_down(run->group, run->credit);
    run->credit = 0;
    run->group = NULL;
}

void tpool_group_fail(struct tpool_group *group, const struct tpool_outcome *outcome)
{
    if (group_is_cancelled(group) || atomic_exchange(&group->cancelled, true))
        return;
    struct tpool *pool = group->pool;
    group->outcome = *outcome;
    snprintf(group->message, sizeof group->message, "%s", outcome->message);
    group->outcome.message = group->message;
    tsan_release(group);
    atomic_store(&group->has_outcome, true);
    tpool_wake_stopped(pool);
}

void tpool_group_cancel(struct tpool_group *group)
{
    struct tpool_outcome outcome = outcome_of(TPOOL_CANCELLED, 0, NULL, 0);
    tpool_group_fail(group, &outcome);
}

/* False if the count is full. */
static bool count_up(struct tpool_group *group, unsigned tasks)
{
    if (atomic_fetch_add(&group->word, tasks * GROUP_TASK) < UINT32_MAX / 2)
        return true;
    tpool_group_count_down(group, tasks);
    return false;
}

static NOINLINE void wake_helpers(struct tpool_group *group)
{
    atomic_fetch_and(&group->word, ~GROUP_WANTS_TO_HELP);
    tpool_futex_wake(&group->word, INT_MAX);
}

/* Shutdown changes the state under the inbox's lock, so a task is either refused or found. */
static int push_to_inbox(struct tpool *pool, const struct entry *entry, struct tpool_group *group,
                         enum pool_state refused_from)
{
    if (UNLIKELY(!load_acquire(&pool->inbox))) {
        pool_lock(pool);
        if (!load_relaxed(&pool->inbox))
            store_release(&pool->inbox, tpool_deques_obtain(pool));
        tpool_pool_unlock(pool);
    }
    struct deques *inbox = load_acquire(&pool->inbox);
    lock_acquire(&pool->inbox_lock);
    int r = pool_state(pool) >= refused_from ? -ESHUTDOWN : 0;
    if (r == 0 && !(inbox && tasks_push(inbox, entry, group)))
        r = -ENOMEM;
    lock_release(&pool->inbox_lock);
    return r;
}

static NOINLINE int spawn_slowly(struct tpool_group *group, struct entry entry)
{
    struct tpool *pool = group->pool;
    bool is_member = tpool_current_run && tpool_current_run->root->group == group;
    enum pool_state refused_from = is_member ? POOL_STOPPING : POOL_DRAINING;
    if (pool_state(pool) >= refused_from)
        return -ESHUTDOWN;
    if (group_is_cancelled(group))
        return -ECANCELED;
    if (!count_up(group, 1))
        return -ENOMEM;
    if (pool->stepped) {
        tpool_run_nested(pool, &(struct work){ .entry = entry, .group = group }, true);
        return 0;
    }

    /* Before the push, since after it the group may be gone. */
    if (load_relaxed(&group->word) & GROUP_WANTS_TO_HELP)
        wake_helpers(group);
    struct deques *deques = tpool_my_deques(pool);
    int r = !deques || !deques->holds_pool      ? push_to_inbox(pool, &entry, group, refused_from)
            : tasks_push(deques, &entry, group) ? 0
                                                : -ENOMEM;
    if (r < 0)
        tpool_group_count_down(group, 1);
    else
        announce_tasks(pool);
    return r;
}

/* The usual case is one of the group's own tasks, on a thread that has deques. */
static inline int spawn(struct tpool_group *group, struct entry entry)
{
    struct run *run = tpool_current_run;
    struct tpool *pool = group->pool;
    if (UNLIKELY(!run || run->group != group || !run->deques || run->deques->pool != pool ||
                 !pool_permits(pool, PERMIT_TASKS) || group_is_cancelled(group)))
        return spawn_slowly(group, entry);
    if (UNLIKELY(run->credit == 0)) {
        if (!count_up(group, CREDIT_STEP))
            return -ENOMEM;
        run->credit = CREDIT_STEP;
    }
    if (UNLIKELY(!tasks_push(run->deques, &entry, group)))
        return -ENOMEM;
    run->credit--;
    if (UNLIKELY(load_relaxed(&group->word) & GROUP_WANTS_TO_HELP))
        wake_helpers(group);
    announce_tasks(pool);
    return 0;
}

int tpool_spawn_from(const char *origin, struct tpool_group *group, tpool_fn *fn, void *arg)
{
    return fn ? spawn(group, (struct entry){ fn, arg, origin, thread_id() }) : -EINVAL;
}

int tpool_spawn_task_from(const char *origin, struct tpool_group *group,
                          const struct tpool_task *task)
{
    if (!task_is_valid(task))
        return -EINVAL;
    if (task_is_plain(task))
        return tpool_spawn_from(task->origin ? task->origin : origin, group, task->fn, task->arg);
    struct tpool_future *job = job_new(group->pool, task, origin, false);
    int r = job ? spawn(group, job_entry(job)) : -ENOMEM;
    if (r < 0)
        tpool_job_free(job);
    return r;
}

static bool has_tasks(struct tpool_group *group)
{
    return atomic_load(&group->word) >= GROUP_TASK;
}

struct waiter {
    struct run run;
    struct work work;
    struct tpool_group *group;
    struct tpool_worker *worker; /* if it is one of the pool's */
};

/* The next task at either end of a deque. */
static bool take_nearest(struct waiter *waiter)
{
    struct tpool *pool = waiter->run.pool;
    struct deques *own = waiter->run.deques;
    if (own && tasks_last_is_of(own, waiter->group) && pool_permits(pool, PERMIT_TASKS) &&
        tasks_pop(own, &waiter->work))
        return true;
    return tpool_steal_from_group(&waiter->run, waiter->group, &waiter->work);
}

/* One that lies among other tasks, on the waiter's own deque or in the inbox. */
static bool take_buried(struct waiter *waiter)
{
    struct tpool *pool = waiter->run.pool;
    struct deques *inbox = load_acquire(&pool->inbox);
    if (tpool_local_extract(waiter->run.deques, waiter->group, NULL, &waiter->work))
        return true;
    if (!inbox || !pool_permits(pool, PERMIT_TASKS))
        return false;
    lock_acquire(&pool->inbox_lock);
    bool taken = tpool_tasks_extract(inbox, waiter->group, NULL, &waiter->work);
    lock_release(&pool->inbox_lock);
    announce_tasks(pool);
    return taken;
}

/* False if the deadline has passed. */
static bool sleep_on_group(struct tpool_group *group, uint32_t flags, int64_t deadline)
{
    uint32_t word = atomic_load(&group->word);
    do
        if (word < GROUP_TASK)
            return true;
    while (!atomic_compare_exchange_weak(&group->word, &word, word | flags));
    return tpool_sleep_on(group->pool, (struct awaited){ &group->word, word | flags, flags },
                          deadline);
}

static void help_until_done(struct waiter *waiter)
{
    struct tpool_group *group = waiter->group;
    /* A guest that sleeps leaves its place to a worker, and so need not be woken to help. */
    uint32_t flags = GROUP_HAS_SLEEPERS | (waiter->worker ? GROUP_WANTS_TO_HELP : 0);
    for (struct spin spin = { .time = PARALLEL_SPIN_TIME };;) {
        bool tried_buried = (spin.rounds > 0 || spin.since) && !spin.over;
        if (take_nearest(waiter) || (!tried_buried && has_tasks(group) && take_buried(waiter))) {
            run_to_end(&waiter->run, &waiter->work, true);
            if (waiter->worker)
                count_extra_run(waiter->worker);
            spin = (struct spin){ .time = PARALLEL_SPIN_TIME };
            continue;
        }
        tpool_group_leave(&waiter->run);
        if (!has_tasks(group))
            return;
        if (!spin.over) {
            tpool_spin(&spin);
        } else {
            sleep_on_group(group, flags, TPOOL_FOREVER);
            spin = (struct spin){ .time = PARALLEL_SPIN_TIME };
        }
    }
}

static void abandon_wait(void *arg)
{
    struct waiter *waiter = arg;
    tpool_run_abandon(&waiter->run, &waiter->work.entry);
    tpool_run_leave_pool(&waiter->run);
}

static void help(struct tpool_group *group)
{
    struct waiter waiter;
    waiter.group = group;
    waiter.worker = pool_is_mine(group->pool) ? current_worker() : NULL;
    tpool_run_enter_pool(&waiter.run, group->pool, true);
    pthread_cleanup_push(abandon_wait, &waiter);
    help_until_done(&waiter);
    pthread_cleanup_pop(false);
    tpool_run_leave_pool(&waiter.run);
}

static int wait_for_tasks(struct tpool_group *group, int64_t timeout)
{
    if (has_tasks(group)) {
        if (timeout <= 0)
            return -ETIMEDOUT;
        for (const struct run *run = tpool_current_run; run; run = run->outer)
            if (run->root->group == group)
                return -EDEADLK;
        if (pool_notice_fork(group->pool))
            return -EOWNERDEAD;
        if (timeout == TPOOL_FOREVER)
            help(group);
    }
    for (int64_t deadline = deadline_in(timeout); has_tasks(group);)
        if (!sleep_on_group(group, GROUP_HAS_SLEEPERS, deadline) && has_tasks(group))
            return -ETIMEDOUT;
    tsan_acquire(group);
    return 0;
}

int tpool_group_wait(struct tpool_group *group, int64_t timeout)
{
    int r = wait_for_tasks(group, timeout);
    if (r < 0 || !group_is_cancelled(group))
        return r;
    for (struct spin spin = { 0 }; !atomic_load(&group->has_outcome);)
        spin_or_nap(&spin);
    tsan_acquire(group);
    atomic_store(&group->seen, true);
    return tpool_fail(group->outcome.code, "%s", group->message);
}

int tpool_group_destroy(struct tpool_group *group)
{
    if (!group)
        return 0;
    int r = wait_for_tasks(group, TPOOL_FOREVER);
    if (r == -EDEADLK)
        return r;
    if (atomic_load(&group->has_outcome) && group->outcome.state == TPOOL_FAILED &&
        !atomic_load(&group->seen))
        tpool_run_report(group->pool, NULL, &group->outcome);
    free(group);
    return 0;
}
