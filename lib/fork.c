/* Fork and join.
 *
 * A worker that waits in a join runs other forks. With none left it sleeps on join_signal, having
 * set joiners_asleep and looked once more; whoever pushes or finishes a fork reads that flag
 * afterwards. A guest runs nobody else's forks, so it sleeps on the subtask itself.
 *
 * A subtask's state is plain in the public header, which C++ includes too; hence the builtins. Its
 * release publishes the code, after which nobody but the joiner touches the subtask. */
#include "pool.h"

#include <stdlib.h>

/* A thief leaves what the fork gave to tpool_set_result() in `arg`, and a copy of what it gave to
 * tpool_fail() in `parent`. Joining hands them to the parent's run, as if the fork had run there.
 */
enum { FORK_PENDING, FORK_AWAITED, FORK_DONE, FORK_DONE_BY_THIEF };

/* Each stolen fork that a joiner runs lies on top of the join, so this bounds the stack. */
enum { MAX_HELPING = 32 };

static bool is_done(const struct tpool_subtask *subtask)
{
    return __atomic_load_n(&subtask->state, __ATOMIC_SEQ_CST) >= FORK_DONE;
}

static void run_at_once(struct tpool_subtask *subtask)
{
    subtask->code = subtask->fn(subtask->arg);
    subtask->state = FORK_DONE;
}

static NOINLINE int collect(struct tpool_subtask *subtask)
{
    if (subtask->state == FORK_DONE_BY_THIEF) {
        tsan_acquire(subtask);
        if (subtask->arg)
            tpool_set_result(subtask->arg);
        if (subtask->parent)
            tpool_fail(subtask->code, "%s", (char *)subtask->parent);
        free(subtask->parent);
    }
    return subtask->code;
}

static NOINLINE void wake_joiners(struct tpool *pool)
{
    if (atomic_exchange(&pool->joiners_asleep, false))
        futex_broadcast(&pool->join_signal);
}

struct stolen_fork {
    struct run run;
    struct tpool *pool;
    struct tpool_subtask *subtask;
};

static void return_to_joiner(struct stolen_fork *stolen, int code)
{
    struct tpool_subtask *subtask = stolen->subtask;
    run_leave(&stolen->run);
    subtask->code = code;
    subtask->arg = stolen->run.result;
    subtask->parent = stolen->run.message[0] ? tpool_copy_message(stolen->run.message) : NULL;
    tsan_release(subtask);
    if (__atomic_exchange_n(&subtask->state, FORK_DONE_BY_THIEF, __ATOMIC_SEQ_CST) == FORK_AWAITED)
        tpool_futex_wake((futex_t *)&subtask->state, 1);
    else if (atomic_load(&stolen->pool->joiners_asleep))
        wake_joiners(stolen->pool);
}

static void abandon_stolen(void *stolen)
{
    return_to_joiner(stolen, tpool_run_exited(&((struct stolen_fork *)stolen)->run));
}

void tpool_fork_run_stolen(struct tpool *pool, struct tpool_subtask *subtask)
{
    struct stolen_fork stolen;
    tsan_acquire(subtask);
    stolen.pool = pool;
    stolen.subtask = subtask;
    run_enter(&stolen.run, pool);
    stolen.run.root = subtask->parent;
    pthread_cleanup_push(abandon_stolen, &stolen);
    return_to_joiner(&stolen, subtask->fn(subtask->arg));
    pthread_cleanup_pop(false);
}

static NOINLINE void call_for_fork(struct tpool *pool)
{
    if (atomic_load(&pool->joiners_asleep))
        wake_joiners(pool);
    if (thief_can_come(pool, &pool->fork_thieves))
        tpool_call_thief(pool);
}

static inline bool push(struct deques *deques, struct tpool_subtask *subtask)
{
    if (UNLIKELY(!forks_push(deques, subtask)))
        return false;
    struct tpool *pool = deques->pool;
    note_deques_used(pool);
    if (UNLIKELY(atomic_load(&pool->fork_thieves) || atomic_load(&pool->joiners_asleep)))
        call_for_fork(pool);
    return true;
}

static NOINLINE void fork_slowly(struct run *run, struct tpool_subtask *subtask)
{
    if (run && !run->deques && run->worker)
        run->deques = worker_deques(run->worker);
    tsan_release(subtask);
    if (!run || !run->deques || !push(run->deques, subtask))
        run_at_once(subtask);
}

void tpool_fork(struct tpool_subtask *subtask, tpool_fn *fn, void *arg)
{
    struct run *run = tpool_current_run;
    *subtask = (struct tpool_subtask){ fn, arg, run ? (void *)run->root : NULL, 0, FORK_PENDING };
    if (UNLIKELY(!run || !run->deques || tsan_needs_hints() || !push(run->deques, subtask)))
        fork_slowly(run, subtask);
}

static void sleep_until_done(struct tpool *pool, struct tpool_subtask *subtask)
{
    unsigned state = FORK_PENDING;
    __atomic_compare_exchange_n(&subtask->state, &state, FORK_AWAITED, false, __ATOMIC_SEQ_CST,
                                __ATOMIC_SEQ_CST);
    while (!is_done(subtask))
        tpool_sleep_on(pool, any_change((futex_t *)&subtask->state, FORK_AWAITED), TPOOL_FOREVER);
}

static void sleep_until_news(struct tpool *pool, struct tpool_subtask *subtask)
{
    uint32_t seen = atomic_load(&pool->join_signal);
    atomic_store(&pool->joiners_asleep, true);
    if (!is_done(subtask) && !(tpool_deques_offer(pool) & OFFERS_FORKS))
        tpool_sleep_on(pool, any_change(&pool->join_signal, seen), TPOOL_FOREVER);
}

/* `later` is what was popped in the subtask's place, if anything. */
static NOINLINE int join_slowly(struct deques *deques, struct tpool_subtask *subtask,
                                struct tpool_subtask *later)
{
    for (; later; later = is_done(subtask) ? NULL : forks_pop(deques))
        run_at_once(later);

    struct tpool *pool = deques->pool;
    bool helps = !deques->is_guest && deques->helping < MAX_HELPING;
    for (struct spin spin = { .time = PARALLEL_SPIN_TIME }; !is_done(subtask);) {
        struct tpool_subtask *stolen = helps ? tpool_steal_fork(pool) : NULL;
        if (stolen) {
            deques->helping++;
            tpool_fork_run_stolen(pool, stolen);
            deques->helping--;
        } else if (tpool_spin(&spin)) {
            continue;
        } else if (helps) {
            sleep_until_news(pool, subtask);
        } else {
            sleep_until_done(pool, subtask);
        }
        spin = (struct spin){ .time = PARALLEL_SPIN_TIME };
    }
    return collect(subtask);
}

static inline int join(struct tpool_subtask *subtask, bool runs_if_unstolen)
{
    if (UNLIKELY(is_done(subtask)))
        return collect(subtask);
    struct deques *deques = tpool_current_run->deques; /* or the fork would have run at once */
    struct tpool_subtask *last = forks_pop(deques);
    if (LIKELY(last && last == subtask))
        return runs_if_unstolen ? subtask->fn(subtask->arg) : 0;
    return join_slowly(deques, subtask, last);
}

int tpool_join(struct tpool_subtask *subtask)
{
    return join(subtask, true);
}

void tpool_fork_recall(struct tpool_subtask *subtask)
{
    join(subtask, false);
}
