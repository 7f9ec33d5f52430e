/* The ways in that obey the rejection policy. */
#include "pool.h"

enum { LONG_QUEUE = 64, NEARLY_FULL = 4, QUICK_TASKS = 8, TASKS_PER_PAUSE = 8, MAX_PAUSES = 96 };

static bool push(struct ring *ring, const struct entry *entry)
{
    int site = sites_find(&ring->sites, entry->fn, entry->origin);
    if (site == NO_SITE)
        return false;
    while (!ring_try_push(ring, site, entry))
        if (!ring_has_credit(ring))
            return false;
    return true;
}

/* A submitter that keeps a long queue full comes back for every few free places, and stalls the
 * workers each time. Returns for how many pauses it should stay away. Needs the lock. */
static unsigned back_off(struct tpool *pool)
{
    struct load load = pool_load(pool);
    if (pool_free_places(pool, &load) >= load.waiting / NEARLY_FULL)
        return 0;
    /* Slow workers lose little, and then the submitter does better to find the queue full. */
    bool quick = ring_distance(pool->head_when_full, load.head) >= QUICK_TASKS;
    pool->head_when_full = load.head;
    return quick ? MIN(load.waiting / TASKS_PER_PAUSE, MAX_PAUSES) : 0;
}

/* Only a worker can make room, so the last one that is awake must not wait for it. Nor must
 * any while there is a spare worker: that leaves when a sleeper wakes, and its room with it. */
static int admit_or_overflow(struct tpool *pool, struct entry *entry)
{
    int r = tpool_admit(pool, entry, false);
    if (r == -EAGAIN && pool_is_my_thread(pool) && !pool->paused &&
        (pool->worker_count > pool->settings.max || tpool_all_sleep_but(pool, 1)))
        return tpool_admit_anyway(pool, entry);
    return r;
}

int tpool_admit_by(struct tpool *pool, struct entry *entry, int64_t deadline,
                   struct tpool_future *race)
{
    bool napped = false;
    for (struct spin spin = { .rounds = SPIN_NO_PAUSES, .progress = &pool->ring.head };;) {
        /* One that may have slept goes through the lock, to wake the next. */
        if (!spin.over && push(&pool->ring, entry))
            return 0;
        pool_lock(pool);
        uint32_t signal = atomic_load(&pool->room_signal);
        int r = job_is_decided(race) ? -EALREADY : admit_or_overflow(pool, entry);
        if (r == -EAGAIN && deadline_passed(deadline))
            r = -ETIMEDOUT;
        /* Being woken for each free place of a long queue is slow, so it gets a nap to drain. */
        bool sleeps = r == -EAGAIN && spin.over;
        bool naps = sleeps && !napped && pool_load(pool).waiting >= LONG_QUEUE;
        pool->blocked += sleeps && !naps;
        napped |= naps;
        unsigned pauses = naps ? 0 : back_off(pool);
        tpool_pool_unlock(pool);
        cpu_pause(pauses);

        if (r != -EAGAIN)
            return r;
        if (naps)
            tpool_nap();
        else if (sleeps)
            tpool_sleep_on(pool, any_change(&pool->room_signal, signal), deadline);
        else
            tpool_spin(&spin);
    }
}

/* Discards queued tasks until this one fits, or there is none left to discard but itself. */
static int displace(struct tpool *pool, struct entry *entry)
{
    for (;;) {
        struct entry victim;
        pool_lock(pool);
        int r = tpool_admit(pool, entry, false);
        int evicted = r == -EAGAIN || r == -ECHILD ? tpool_queue_evict(pool, &victim) : -ENOENT;
        if (evicted == 0)
            r = tpool_admit(pool, entry, false);
        tpool_pool_unlock(pool);

        if (evicted < 0)
            return evicted == -ENOMEM ? -ENOMEM : r;
        tpool_run_drop(pool, &victim, TPOOL_DISCARDED);
        if (r != -EAGAIN && r != -ECHILD)
            return r;
    }
}

static int apply_policy(struct tpool *pool, struct entry *entry, enum tpool_policy policy,
                        int reason, int64_t block_timeout)
{
    if (policy == TPOOL_DISCARD_OLDEST && reason != -ESHUTDOWN) {
        reason = displace(pool, entry);
        policy = TPOOL_DISCARD;
    }
    if (reason != -EAGAIN && reason != -ECHILD)
        return reason;

    switch (policy) {
    case TPOOL_DISCARD:
        tpool_run_drop(pool, entry, TPOOL_DISCARDED);
        return 0;
    case TPOOL_CALLER_RUNS:
        tpool_run_nested(pool, &(struct work){ .entry = *entry }, false);
        return 0;
    case TPOOL_BLOCK:
        return tpool_admit_by(pool, entry,
                              block_timeout ? deadline_in(block_timeout) : TPOOL_FOREVER, NULL);
    default:
        return reason;
    }
}

static int admit_or_reject(struct tpool *pool, struct entry *entry)
{
    for (bool first = true;; first = false) {
        pool_lock(pool);
        int r = tpool_admit(pool, entry, false);
        if (first && is_rejection(r))
            pool->rejected++;
        enum tpool_policy policy = pool->settings.policy;
        int64_t block_timeout = pool->settings.block_timeout;
        unsigned pauses = r == 0 || policy == TPOOL_CALLER_RUNS ? back_off(pool) : 0;
        tpool_pool_unlock(pool);
        cpu_pause(pauses);
        if (!is_rejection(r))
            return r;

        if (pool->hooks.rejected) {
            struct tpool_task task = entry_task(entry);
            policy = pool->hooks.rejected(pool, &task, r, pool->context);
        }
        if (policy != TPOOL_RETRY || r == -ESHUTDOWN)
            return apply_policy(pool, entry, policy, r, block_timeout);
    }
}

static int submit_entry(struct tpool *pool, struct entry entry)
{
    if (push(&pool->ring, &entry))
        return 0;
    int r = admit_or_reject(pool, &entry);
    if (r < 0)
        tpool_job_free(entry_job(&entry));
    return r;
}

static inline bool keeps_local(struct tpool *pool)
{
    return UNLIKELY(pool_permits(pool, PERMIT_KEEP_LOCAL)) && pool_is_mine(pool);
}

static inline bool push_locally(struct tpool *pool, const struct entry *entry)
{
    struct deques *deques = worker_deques(current_worker());
    if (!deques || !tasks_push(deques, entry, NULL))
        return false;
    announce_tasks(pool);
    return true;
}

static NOINLINE int execute_slowly(const char *origin, struct tpool *pool, tpool_fn *fn, void *arg)
{
    if (!fn)
        return -EINVAL;
    struct entry entry = { fn, arg, origin, thread_id() };
    if (keeps_local(pool))
        return push_locally(pool, &entry) ? 0 : -ENOMEM;
    return submit_entry(pool, entry);
}

int tpool_execute_from(const char *origin, struct tpool *pool, tpool_fn *fn, void *arg)
{
    struct entry entry = { fn, arg, origin, tpool_cached_thread_id };
    int site = site_home(fn, origin);
    if (LIKELY(!keeps_local(pool) && fn && entry.thread &&
               site_is(&pool->ring.sites.table[site], fn, origin) &&
               ring_try_push(&pool->ring, site, &entry)))
        return 0;
    return execute_slowly(origin, pool, fn, arg);
}

static NOINLINE int submit_job_slowly(struct tpool *pool, struct tpool_future *job)
{
    struct entry entry = job_entry(job);
    if (!keeps_local(pool))
        return submit_entry(pool, entry);
    job->kind = JOB_LOCAL;
    if (push_locally(pool, &entry))
        return 0;
    tpool_job_free(job);
    return -ENOMEM;
}

static ALWAYS_INLINE int submit_job(const char *origin, struct tpool *pool,
                                    const struct tpool_task *task, struct tpool_future **future)
{
    struct tpool_future *job = job_new(pool, task, origin, future != NULL);
    if (!job)
        return -ENOMEM;
    struct entry entry = job_entry(job);
    int r = !keeps_local(pool) && ring_try_push(&pool->ring, SITE_OF_JOBS, &entry)
                ? 0
                : submit_job_slowly(pool, job);
    if (r == 0 && future)
        *future = job;
    return r;
}

int tpool_submit_task_from(const char *origin, struct tpool *pool, const struct tpool_task *task,
                           struct tpool_future **future)
{
    if (!task_is_valid(task))
        return -EINVAL;
    if (!future && task_is_plain(task) && !task->origin)
        return tpool_execute_from(origin, pool, task->fn, task->arg);
    return submit_job(origin, pool, task, future);
}

int tpool_submit_from(const char *origin, struct tpool *pool, tpool_fn *fn, void *arg,
                      struct tpool_future **future)
{
    if (!fn || !future)
        return tpool_execute_from(origin, pool, fn, arg);
    return submit_job(origin, pool, &(struct tpool_task){ .fn = fn, .arg = arg }, future);
}

int tpool_submit_batch_from(const char *origin, struct tpool *pool, const struct tpool_task *tasks,
                            size_t count, struct tpool_future **futures, size_t *accepted)
{
    int r = 0;
    size_t i = 0;
    while (i < count &&
           (r = tpool_submit_task_from(origin, pool, &tasks[i], futures ? &futures[i] : NULL)) == 0)
        i++;
    if (accepted)
        *accepted = i;
    return r;
}
