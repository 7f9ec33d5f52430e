/* Serial queues. Only the first job is in the pool; publishing it lets in the next. */
#include "pool.h"

#include <stdlib.h>

enum { DEFAULT_LIMIT = 1024 };

struct tpool_serial {
    struct tpool *pool;
    size_t limit;
    struct lock lock; /* guards the rest */
    size_t count;     /* the job in the pool, and those that wait */
    struct tpool_future *first_waiting, *last_waiting;
    bool destroyed;
};

int tpool_serial_create(struct tpool *pool, size_t limit, struct tpool_serial **serial)
{
    struct tpool_serial *created = malloc(sizeof *created);
    if (!created)
        return -ENOMEM;
    *created = (struct tpool_serial){ .pool = pool, .limit = limit ? limit : DEFAULT_LIMIT };
    lock_acquire(&pool->lock);
    pool->tasks_make_tasks = true;
    lock_release(&pool->lock);
    *serial = created;
    return 0;
}

static void unlock_or_free(struct tpool_serial *serial)
{
    bool unused = serial->destroyed && serial->count == 0;
    lock_release(&serial->lock);
    if (unused)
        free(serial);
}

void tpool_serial_destroy(struct tpool_serial *serial)
{
    if (!serial)
        return;
    lock_acquire(&serial->lock);
    serial->destroyed = true;
    unlock_or_free(serial);
}

static int let_in(struct tpool *pool, struct tpool_future *job)
{
    struct entry entry = job_let_in(job);
    if (ring_try_push(&pool->ring, SITE_OF_JOBS, &entry))
        return 0;
    pool_lock(pool);
    int r = tpool_admit_anyway(pool, &entry);
    tpool_pool_unlock(pool);
    return r;
}

struct tpool_future *tpool_serial_advance(struct tpool_serial *serial)
{
    struct tpool *pool = serial->pool;
    lock_acquire(&serial->lock);
    struct tpool_future *job = serial->first_waiting;
    if (job)
        serial->first_waiting = job->next;
    serial->count--;
    unlock_or_free(serial);

    int r = job ? let_in(pool, job) : 0;
    return r < 0 ? tpool_run_refuse(pool, job, r) : NULL;
}

/* Returns how many jobs are ahead of this one, or -EAGAIN. */
static long append(struct tpool_serial *serial, struct tpool_future *job)
{
    lock_acquire(&serial->lock);
    long ahead = serial->count < serial->limit ? (long)serial->count++ : -EAGAIN;
    if (ahead > 0) {
        *(serial->first_waiting ? &serial->last_waiting->next : &serial->first_waiting) = job;
        serial->last_waiting = job;
    }
    lock_release(&serial->lock);
    return ahead;
}

int tpool_serial_submit_from(const char *origin, struct tpool_serial *serial,
                             const struct tpool_task *task, struct tpool_future **future)
{
    struct tpool *pool = serial->pool;
    if (!task_is_valid(task))
        return -EINVAL;
    if (pool_state(pool) != POOL_RUNNING)
        return -ESHUTDOWN;
    struct tpool_future *job = job_new(pool, task, origin, future != NULL);
    if (!job)
        return -ENOMEM;
    job->kind = JOB_SERIAL;
    job->serial = serial;
    job->next = NULL;
    job_hold_back(job);

    long ahead = append(serial, job);
    int r = ahead == 0 ? let_in(pool, job) : MIN(ahead, 0);
    if (r < 0)
        tpool_job_free(job);
    if (r < 0 && ahead == 0)
        tpool_job_publish(tpool_serial_advance(serial));
    if (r == 0 && future)
        *future = job;
    return r;
}
