/* The pool's queue, made of its two lanes. Everything here needs the lock. */
#include "pool.h"

/* Above every priority: a job that counts as handed is neither overtaken nor evicted. */
#define RANK_HANDED INT64_MAX

static bool by_priority(const struct tpool *pool)
{
    return pool->settings.queue == TPOOL_QUEUE_PRIORITY;
}

static void list(struct tpool *pool, struct tpool_future *job, int64_t rank, uint64_t serial)
{
    job->node.place = (struct place){ rank, serial };
    job->listed = true;
    pool->handed += rank == RANK_HANDED;
    tpool_backlog_insert(&pool->backlog, &job->node);
}

static void unlist(struct tpool *pool, struct tpool_future *job)
{
    tpool_backlog_remove(&pool->backlog, &job->node);
    pool->handed -= job->node.place.rank == RANK_HANDED;
    job->listed = false;
}

static void rerank(struct tpool *pool, struct tpool_future *job, int64_t rank)
{
    unlist(pool, job);
    list(pool, job, rank, job->node.place.serial);
}

static struct tpool_future *first_unhanded(struct tpool *pool)
{
    return job_of_node(tpool_backlog_from(&pool->backlog, (struct place){ RANK_HANDED - 1, 0 }));
}

static bool remove_from_ring(struct tpool *pool, struct entry *entry)
{
    if (!tpool_ring_pop(&pool->ring, entry))
        return false;
    pool->starts--;
    return true;
}

/* Moves the ring's first entry to the backlog. Returns 1, 0 if there is none, or -ENOMEM. */
static int spill_one(struct tpool *pool)
{
    struct entry entry, same;
    if (!tpool_ring_peek(&pool->ring, &entry))
        return 0;
    if (tpool_job_wrap(pool, &entry) < 0)
        return -ENOMEM;
    remove_from_ring(pool, &same);
    list(pool, entry_job(&entry), 0, ++pool->last_serial);
    return 1;
}

int tpool_queue_list_all(struct tpool *pool)
{
    int r;
    while ((r = spill_one(pool)) > 0)
        continue;
    return r;
}

/* Marks as handed the jobs that idle workers would have taken by now, were they instant. */
static void mark_handed(struct tpool *pool)
{
    size_t wanted = MIN(pool_load(pool).takers, pool->backlog.count);
    while (pool->handed < wanted)
        rerank(pool, first_unhanded(pool), RANK_HANDED);
    while (pool->handed > wanted) { /* a pause or a lower max took their workers away */
        struct tpool_future *job = job_of_node(tpool_backlog_first(&pool->backlog));
        rerank(pool, job, by_priority(pool) ? job->priority : 0);
    }
}

static int append_to_ring(struct tpool *pool, struct entry *entry)
{
    int site = sites_add(&pool->ring.sites, entry->fn, entry->origin);
    if (site == NO_SITE && tpool_job_wrap(pool, entry) < 0)
        return -ENOMEM;
    return tpool_ring_append(&pool->ring, site == NO_SITE ? SITE_OF_JOBS : site, entry);
}

int tpool_queue_add(struct tpool *pool, struct entry *entry, bool findable)
{
    if (!findable && !by_priority(pool))
        return append_to_ring(pool, entry);

    if (tpool_queue_list_all(pool) < 0 || tpool_job_wrap(pool, entry) < 0)
        return -ENOMEM;
    struct tpool_future *job = entry_job(entry);
    if (by_priority(pool))
        mark_handed(pool);
    list(pool, job, by_priority(pool) ? job->priority : 0, ++pool->last_serial);
    return 0;
}

static bool take_listed(struct tpool *pool, struct entry *entry)
{
    struct tpool_future *job = job_of_node(tpool_backlog_first(&pool->backlog));
    if (!job)
        return false;
    unlist(pool, job);
    *entry = job_entry(job);
    return true;
}

bool tpool_queue_take(struct tpool *pool, struct entry *entry)
{
    if (!take_listed(pool, entry))
        return tpool_ring_pop(&pool->ring, entry);
    pool->starts++;
    return true;
}

bool tpool_queue_drain_one(struct tpool *pool, struct entry *entry)
{
    return take_listed(pool, entry) ||
           (tpool_ring_peek(&pool->ring, entry) && remove_from_ring(pool, entry));
}

bool tpool_queue_extract(struct tpool *pool, struct tpool_future *job)
{
    while (!job->listed)
        if (spill_one(pool) <= 0)
            return false;
    unlist(pool, job);
    return true;
}

struct tpool_future *tpool_queue_find(struct tpool *pool, struct tpool_ticket ticket)
{
    const int64_t ranks[] = { by_priority(pool) ? ticket.priority : 0, RANK_HANDED };
    for (size_t i = 0; i < sizeof ranks / sizeof *ranks; i++) {
        struct node *node =
            tpool_backlog_from(&pool->backlog, (struct place){ ranks[i], ticket.serial });
        if (node && node->place.serial == ticket.serial)
            return job_of_node(node);
    }
    return NULL;
}

int tpool_queue_evict(struct tpool *pool, struct entry *entry)
{
    while (pool->backlog.count <= pool_load(pool).takers) {
        int r = spill_one(pool);
        if (r <= 0)
            return r < 0 ? r : -ENOENT;
    }
    mark_handed(pool);
    struct tpool_future *job =
        by_priority(pool) ? job_of_node(tpool_backlog_last(&pool->backlog)) : first_unhanded(pool);
    unlist(pool, job);
    *entry = job_entry(job);
    return 0;
}

int tpool_queue_reorder(struct tpool *pool, bool to_priority)
{
    if (tpool_queue_list_all(pool) < 0)
        return -ENOMEM;
    mark_handed(pool);

    struct backlog old = pool->backlog;
    pool->backlog = (struct backlog){ 0 };
    for (struct node *node; (node = tpool_backlog_first(&old));) {
        tpool_backlog_remove(&old, node);
        if (node->place.rank != RANK_HANDED)
            node->place.rank = to_priority ? job_of_node(node)->priority : 0;
        tpool_backlog_insert(&pool->backlog, node);
    }
    return 0;
}
