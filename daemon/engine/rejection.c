#include "engine/rejection.h"

#include "engine/admission.h"
#include "engine/ending.h"
#include "engine/lease.h"
#include "engine/pool.h"
#include "engine/tally.h"

#include <errno.h>

struct event rejection_event(struct run *run, const char *reason, uint64_t count)
{
    struct pool *pool = pool_for(run);
    struct tpool_stats stats = tpool_get_stats(pool->threads);
    struct event event = run_event(run, EVENT_REJECTED);
    event.count = count;
    event.reason = reason;
    event.policy = pool->conf.on_reject;
    event.pool_size = stats.pool_size;
    event.active = stats.active;
    event.queued = stats.queued;
    event.completed = stats.completed;
    pool->rejected += count;
    pool->last_rejection = pool->engine->now_wall;
    return event;
}

void rejection_drop(struct run *run, struct event *event, enum run_result result)
{
    event->dropped = true;
    run_end(run, event, result);
}

static void hold_schedule(struct run *run)
{
    if (run->source == SOURCE_SCHEDULE)
        run->task->held_back = run->spec.id;
}

/* The run to drop so that `run` fits: a queued one, `run` itself, or NULL if room has come. */
static struct run *displace(struct run *run)
{
    struct pool *pool = run->pool;
    struct tpool_task evicted;
    if (tpool_evict(pool->threads, &evicted) < 0)
        return admission_offer(run, pool) < 0 ? run : NULL;

    struct run *waiter = evicted.arg;
    admission_unhost(waiter);
    bool least_urgent = pool->conf.queue == QUEUE_PRIORITY && priority_of(run) < evicted.priority;
    struct run *kept = least_urgent ? waiter : run;

    /* A queue that a reload has shrunk may still be over its size. */
    if (admission_offer(kept, pool) < 0)
        admission_wait_for_room(kept);
    return least_urgent ? run : waiter;
}

static bool grow_for(struct run *run)
{
    struct pool *pool = run->pool;
    if (pool->settings.max >= pool->conf.grow_limit ||
        !pool_resize(pool, pool->settings.core, pool->settings.max + 1))
        return false;
    if (admission_offer(run, pool) == 0)
        return true;
    pool_resize(pool, pool->settings.core, pool->settings.max - 1);
    return false;
}

static bool run_outside(struct run *run)
{
    if (admission_offer(run, run->task->engine->overflow) < 0)
        return false;
    hold_schedule(run);
    return true;
}

static enum reject_policy policy_now(const struct pool *pool)
{
    /* Nothing of a paused pool may run, so these two wait instead. */
    enum reject_policy policy = pool->conf.on_reject;
    bool runs_at_once = policy == REJECT_CALLER_RUNS || policy == REJECT_GROW;
    return pool->paused && runs_at_once ? REJECT_BLOCK : policy;
}

/* A due time that this host has no room for is not a failure while another host may take it. */
static enum run_result aborted_result(const struct run *run)
{
    bool left_to_others =
        is_fleet_task(run->task) && run->source == SOURCE_SCHEDULE && !run->has_begun;
    return left_to_others ? RESULT_NONE : RESULT_REJECTED;
}

void reject(struct run *run, int error)
{
    enum reject_policy policy = policy_now(run->pool);
    if (policy == REJECT_DISCARD_OLDEST && !(run = displace(run)))
        return;

    struct event event = rejection_event(run, error == -EAGAIN ? "full" : "no_thread", 1);
    if ((policy == REJECT_CALLER_RUNS && !run_outside(run)) ||
        (policy == REJECT_GROW && !grow_for(run)))
        policy = REJECT_ABORT;
    event.policy = policy;

    switch (policy) {
    case REJECT_ABORT:
        rejection_drop(run, &event, aborted_result(run));
        break;
    case REJECT_DISCARD:
    case REJECT_DISCARD_OLDEST:
        rejection_drop(run, &event, RESULT_NONE);
        break;
    case REJECT_BLOCK:
        tally(run->task->engine, run->task, &event);
        hold_schedule(run);
        admission_wait_for_room(run);
        break;
    case REJECT_CALLER_RUNS:
    case REJECT_GROW:
        tally(run->task->engine, run->task, &event);
        break;
    }
}
