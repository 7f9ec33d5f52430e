/* Admission, and the calls that use it without a rejection policy. */
#include "pool.h"

static bool prefers_new_thread(const struct tpool *pool, const struct load *load)
{
    return pool_can_grow(pool) && (pool->worker_count < pool->settings.core ||
                                   (pool->settings.grow_first && load->waiting >= load->takers));
}

static int start_with(struct tpool *pool, struct entry *entry)
{
    /* The serial keeps a stepped pool's tasks in the order in which they were handed out. */
    pool->last_serial++;
    return tpool_worker_add(pool, entry);
}

static int admit(struct tpool *pool, struct entry *entry, bool findable, bool bounded)
{
    struct load load = pool_load(pool);
    if (prefers_new_thread(pool, &load) && start_with(pool, entry) == 0)
        return 0;
    if (pool_free_places(pool, &load) == 0) {
        int r = pool_can_grow(pool) ? start_with(pool, entry) : -EAGAIN;
        if (r == 0 || bounded)
            return r;
    }
    int r = pool->worker_count == 0 ? tpool_worker_add(pool, NULL) : 0;
    return r < 0 ? r : tpool_queue_add(pool, entry, findable || pool->stepped);
}

int tpool_admit(struct tpool *pool, struct entry *entry, bool findable)
{
    return pool_state(pool) == POOL_RUNNING ? admit(pool, entry, findable, true) : -ESHUTDOWN;
}

int tpool_admit_anyway(struct tpool *pool, struct entry *entry)
{
    return pool_state(pool) < POOL_STOPPING ? admit(pool, entry, false, false) : -ESHUTDOWN;
}

int tpool_offer(struct tpool *pool, const struct tpool_task *task, struct tpool_ticket *ticket)
{
    struct entry entry;
    int r = tpool_job_new_entry(pool, task, &entry);
    if (r < 0)
        return r;

    pool_lock(pool);
    r = tpool_admit(pool, &entry, ticket != NULL);
    if (r == 0 && ticket)
        *ticket = (struct tpool_ticket){ pool->last_serial, task->priority };
    pool->rejected += is_rejection(r);
    tpool_pool_unlock(pool);

    if (r < 0)
        tpool_job_free(entry_job(&entry));
    return r;
}

bool tpool_withdraw(struct tpool *pool, struct tpool_ticket ticket)
{
    pool_lock(pool);
    struct tpool_future *job = tpool_queue_find(pool, ticket);
    bool withdrawn = job && tpool_queue_extract(pool, job);
    tpool_pool_unlock(pool);
    tpool_job_free(job);
    return withdrawn;
}

int tpool_evict(struct tpool *pool, struct tpool_task *task)
{
    struct entry entry;
    do {
        pool_lock(pool);
        int r = tpool_queue_evict(pool, &entry);
        tpool_pool_unlock(pool);
        if (r < 0)
            return r;
    } while (tpool_run_drop_if_skipped(pool, &entry));

    struct tpool_future *job = entry_job(&entry);
    struct tpool_outcome outcome = outcome_of(TPOOL_DISCARDED, 0, NULL, 0);
    *task = entry_task(&entry);
    tpool_job_decide(job, &outcome);
    tpool_job_publish(job);
    return 0;
}

void tpool_arm_room(struct tpool *pool)
{
    pool_lock(pool);
    pool->room_armed = pool->hooks.room != NULL;
    tpool_pool_unlock(pool);
}
