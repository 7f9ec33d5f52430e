#include "engine/place.h"

#include "engine/answers.h"
#include "engine/locks.h"
#include "engine/pool.h"
#include "engine/run.h"
#include "schedule/shared.h"

#include <errno.h>

/* A run that is owed outlives the pool that it named. */
struct pool *pool_for_submission(struct engine *engine, const struct submission *submission)
{
    struct pool *pool = pool_find(engine, submission->pool);
    return pool ? pool : pool_find(engine, POOL_SUBMITTED);
}

struct pool *pool_for(const struct run *run)
{
    struct engine *engine = run->task->engine;
    if (run->pool)
        return run->pool;
    if (run->spec.submission)
        return pool_for_submission(engine, run->spec.submission);
    return run->task->pool ? run->task->pool : pool_find(engine, POOL_DEFAULT);
}

int priority_of(const struct run *run)
{
    return run->spec.submission ? run->spec.submission->priority : run->task->conf->priority;
}

void place_choose_pool(struct run *run, struct pool *pool)
{
    run->pool = shared_ref(pool);
}

/* The runner does the work, and the pool only holds the place. */
static int never_called(G_GNUC_UNUSED void *run)
{
    g_assert_not_reached();
}

static struct tpool_task task_for(struct run *run)
{
    return (struct tpool_task){ .fn = never_called, .arg = run, .priority = priority_of(run) };
}

static void release_schedule(struct run *run)
{
    if (run->task->held_back == run->spec.id)
        run->task->held_back = 0;
}

bool place_offer(struct run *run, struct pool *placed_in)
{
    if (placed_in->settings.max > placed_in->settings.core || placed_in->settings.core_timeout)
        tpool_step_expire(placed_in->places);
    struct tpool_task task = task_for(run);
    int r = tpool_offer(placed_in->places, &task, &run->ticket);
    if (r == -EAGAIN)
        return false;
    if (r < 0)
        g_error("out of memory for a run"); /* as for any other allocation in the daemon */

    run->placed_in = placed_in;
    run_move(run, ON_ADMITTED);
    pool_changed(placed_in);
    if (placed_in == run->pool)
        release_schedule(run);
    run_answer(run, NULL);
    return true;
}

static void wait_first(struct run *run)
{
    run->placed_in = NULL;
    run_move(run, ON_POOL_FULL);
    run_move_to_front(run);
}

bool place_withdraw(struct run *run)
{
    if (!tpool_withdraw(run->placed_in->places, run->ticket))
        return false;
    pool_changed(g_steal_pointer(&run->placed_in));
    return true;
}

bool place_displace_newest(struct pool *pool)
{
    for (GList *link = pool->displaceable.tail; link; link = link->prev) {
        if (place_withdraw(link->data)) {
            wait_first(link->data);
            return true;
        }
    }
    return false;
}

struct run *place_displace_oldest(struct pool *pool)
{
    struct tpool_task evicted;
    if (tpool_evict(pool->places, &evicted) < 0)
        return NULL;
    wait_first(evicted.arg);
    return evicted.arg;
}

struct run *place_take_next(struct pool *pool)
{
    struct tpool_step step;
    if (!tpool_step_take(pool->places, &step))
        return NULL;
    struct run *run = step.task.arg;
    run->step = step;
    return run;
}

void place_adopt(struct run *run, struct pool *placed_in)
{
    struct tpool_task task = task_for(run);
    if (tpool_step_adopt(placed_in->places, &task, &run->step) < 0)
        g_error("out of memory for a run");
    run->placed_in = placed_in;
}

void place_give_back(struct run *run)
{
    struct pool *placed_in = g_steal_pointer(&run->placed_in), *pool = g_steal_pointer(&run->pool);
    release_schedule(run);
    locks_give_back(run);
    if (placed_in) {
        tpool_step_finish(&run->step, 0);
        run->step = (struct tpool_step){ 0 };
        pool_changed(placed_in);
    }
    if (pool)
        pool_changed(pool);
    pool_unref(pool);
}
