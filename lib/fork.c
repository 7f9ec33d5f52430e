/* Fork and join.
 *
 * Thieves work under the pool's lock, since a steal is rare and takes a large piece. They come
 * while forks_announced is set. A thief clears the flag and then looks in the deques; a forker
 * pushes and then looks at the flag. Both are sequentially consistent, so no fork goes unseen.
 *
 * A subtask's state is plain in the public header, which C++ includes too; hence the builtins. Its
 * release publishes the code, after which nobody but the joiner touches the subtask. */
#include "deque.h"
#include "pool.h"

#include <stdlib.h>

/* A thief leaves what the fork gave to tpool_set_result() in `arg`, and a copy of what it gave to
 * tpool_fail() in `parent`. Joining hands them to the parent's run, as if the fork had run there.
 */
enum { FORK_PENDING, FORK_DONE, FORK_DONE_BY_THIEF };

/* Each stolen fork that a joiner runs lies on top of the join, so this bounds the stack. */
enum { MAX_HELPING = 32 };

static bool is_done(const struct tpool_subtask *subtask)
{
    return __atomic_load_n(&subtask->state, __ATOMIC_ACQUIRE) != FORK_PENDING;
}

static void mark_done(struct tpool_subtask *subtask, int code, unsigned state)
{
    subtask->code = code;
    __atomic_store_n(&subtask->state, state, __ATOMIC_RELEASE);
}

static NOINLINE int collect(struct tpool_subtask *subtask)
{
    if (subtask->state == FORK_DONE_BY_THIEF) {
        if (subtask->arg)
            tpool_set_result(subtask->arg);
        if (subtask->parent)
            tpool_fail(subtask->code, "%s", (char *)subtask->parent);
        free(subtask->parent);
    }
    return subtask->code;
}

static void wake_joiner(struct tpool_worker *joiner)
{
    list_remove(&joiner->queue);
    store_release(&joiner->awake, 1);
    tpool_futex_wake(&joiner->awake, 1);
}

/* Needs the lock. Unlocking then wakes a parked worker, if no other is searching. */
static void call_thieves(struct tpool *pool)
{
    atomic_store(&pool->forks_announced, true);
    while (!list_is_empty(&pool->joiners))
        wake_joiner(worker_in_queue(pool->joiners.next));
    unsigned useful = MAX(pool->settings.core, (unsigned)CPU_COUNT(&pool->inherited.cpus));
    if (pool->worker_count < MIN(useful, pool_eager_limit(pool)) &&
        pool_state(pool) < POOL_STOPPING && pool_load(pool).idle <= 1)
        tpool_crew_add(pool, NULL);
}

struct tpool_subtask *tpool_fork_steal(struct tpool *pool)
{
    if (!load_relaxed(&pool->forks_announced))
        return NULL;
    atomic_store(&pool->forks_announced, false);
    for (struct link *link = pool->workers.next; link != &pool->workers; link = link->next) {
        struct deque *deque = worker_in_pool(link)->deque;
        struct tpool_subtask *subtask = deque ? deque_steal(deque) : NULL;
        if (subtask) {
            call_thieves(pool);
            return subtask;
        }
    }
    return NULL;
}

void tpool_fork_run_stolen(struct tpool_worker *thief, struct tpool_subtask *subtask)
{
    const struct run *parent = subtask->parent;
    struct tpool_worker *owner = parent->worker;
    struct run run;
    struct run *outer = run_enter(&run, parent->pool, parent->job);
    thief->helping++;
    int code = subtask->fn(subtask->arg);
    thief->helping--;
    tpool_current_run = outer;
    subtask->arg = run.result;
    subtask->parent = run.message[0] ? tpool_copy_message(run.message) : NULL;

    pool_lock(thief->pool);
    bool asleep = !list_is_empty(&owner->queue);
    mark_done(subtask, code, FORK_DONE_BY_THIEF);
    if (asleep)
        wake_joiner(owner);
}

static NOINLINE void announce(struct tpool *pool)
{
    pool_lock(pool);
    call_thieves(pool);
    tpool_pool_unlock(pool);
}

static NOINLINE bool create_deque(struct tpool_worker *worker)
{
    struct deque *deque =
        worker->pool->stepped ? NULL : aligned_alloc(_Alignof(struct deque), sizeof *deque);
    if (!deque)
        return false;
    atomic_init(&deque->top, 0);
    atomic_init(&deque->bottom, 0);
    lock_acquire(&worker->pool->lock);
    worker->deque = deque;
    worker->pool->has_forked = true;
    lock_release(&worker->pool->lock);
    return true;
}

void tpool_fork(struct tpool_subtask *subtask, tpool_fn *fn, void *arg)
{
    struct tpool_worker *worker = current_worker();
    *subtask = (struct tpool_subtask){ fn, arg, tpool_current_run, 0, FORK_PENDING };
    if (UNLIKELY(!worker || !(worker->deque || create_deque(worker)) ||
                 !deque_push(worker->deque, subtask)))
        mark_done(subtask, fn(arg), FORK_DONE);
    else if (UNLIKELY(!atomic_load(&worker->pool->forks_announced)))
        announce(worker->pool);
}

/* Runs one stolen fork or, if allowed and there is none, sleeps until something changes. */
static bool help_or_sleep(struct tpool_worker *worker, struct tpool_subtask *awaited,
                          bool may_sleep)
{
    struct tpool *pool = worker->pool;
    pool_lock(pool);
    bool pending = !is_done(awaited);
    struct tpool_subtask *stolen =
        pending && worker->helping < MAX_HELPING ? tpool_fork_steal(pool) : NULL;
    bool sleeps = pending && !stolen && may_sleep;
    if (sleeps) {
        store_relaxed(&worker->awake, 0);
        list_append(&pool->joiners, &worker->queue);
    }
    tpool_pool_unlock(pool);

    while (sleeps && !load_acquire(&worker->awake))
        tpool_futex_wait(&worker->awake, 0, TPOOL_FOREVER);
    if (stolen) {
        tpool_fork_run_stolen(worker, stolen);
        tpool_pool_unlock(pool);
    }
    return stolen || sleeps;
}

static NOINLINE int join_slowly(struct tpool_worker *worker, struct tpool_subtask *subtask,
                                struct tpool_subtask *later)
{
    for (; later; later = is_done(subtask) ? NULL : deque_pop(worker->deque))
        mark_done(later, later->fn(later->arg), FORK_DONE);

    for (struct spin spin = { 0 }; !is_done(subtask);) {
        bool tired = !tpool_spin(&spin);
        if ((tired || load_relaxed(&worker->pool->forks_announced)) &&
            help_or_sleep(worker, subtask, tired))
            spin = (struct spin){ 0 };
    }
    return collect(subtask);
}

int tpool_join(struct tpool_subtask *subtask)
{
    if (UNLIKELY(is_done(subtask)))
        return collect(subtask);
    struct tpool_worker *worker =
        tpool_current_run->worker; /* or the fork would have run at once */
    struct tpool_subtask *last = deque_pop(worker->deque);
    if (LIKELY(last && last == subtask))
        return subtask->fn(subtask->arg);
    return join_slowly(worker, subtask, last);
}
