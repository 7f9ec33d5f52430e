#include "engine/admission.h"

#include "engine/ending.h"
#include "engine/fleet_flows.h"
#include "engine/lease.h"
#include "engine/place.h"
#include "engine/pool.h"
#include "engine/run.h"
#include "engine/tally.h"

struct event rejection_event(struct run *run, const char *reason, uint64_t count)
{
    struct pool *pool = pool_for(run);
    struct tpool_stats stats = pool_stats(pool);
    struct event event = run_event(run, EVENT_REJECTED);
    event.count = count;
    event.reason = reason;
    event.policy = pool->conf->on_reject;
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
    run->task->duty.stands_in = false; /* so it first looks whether another host took the next */
    event->dropped = true;
    run_end(run, event, result, NULL);
}

static void hold_schedule(struct run *run)
{
    if (run_is_scheduled(run))
        run->task->held_back = run->spec.id;
}

/* The run to drop so that `run` fits: a queued one, or `run` itself. */
static struct run *displace(struct run *run)
{
    struct pool *pool = run->pool;
    struct run *waiter = place_displace_oldest(pool);
    if (!waiter)
        return run;
    if (pool->conf->queue == QUEUE_PRIORITY && priority_of(run) < priority_of(waiter)) {
        place_offer(waiter, pool);
        return run;
    }

    /* A queue that a reload has shrunk may still be over its size. */
    if (!place_offer(run, pool))
        run_move(run, ON_POOL_FULL);
    return waiter;
}

static bool grow_for(struct run *run)
{
    struct pool *pool = run->pool;
    if (pool->settings.max >= pool->conf->grow_limit ||
        !pool_resize(pool, pool->settings.core, pool->settings.max + 1))
        return false;
    if (place_offer(run, pool))
        return true;
    pool_resize(pool, pool->settings.core, pool->settings.max - 1);
    return false;
}

static enum reject_policy policy_now(const struct pool *pool)
{
    /* Nothing of a paused pool may run, so these two wait instead. */
    enum reject_policy policy = pool->conf->on_reject;
    bool runs_at_once = policy == REJECT_CALLER_RUNS || policy == REJECT_GROW;
    return pool->record.paused && runs_at_once ? REJECT_BLOCK : policy;
}

/* A due time that this host has no room for is not a failure while another host may take it. */
static enum run_result aborted_result(const struct run *run)
{
    bool is_left = is_fleet_task(run->task) && run_is_due_time(run) && !run->task->duty.is_last;
    return is_left ? RESULT_NONE : RESULT_REJECTED;
}

static void reject(struct run *run)
{
    struct engine *engine = run->task->engine;
    enum reject_policy policy = policy_now(run->pool);
    if (policy == REJECT_DISCARD_OLDEST)
        run = displace(run);

    struct event event = rejection_event(run, "full", 1);
    if ((policy == REJECT_CALLER_RUNS && !place_offer(run, engine->overflow)) ||
        (policy == REJECT_GROW && !grow_for(run)))
        policy = REJECT_ABORT;
    event.policy = policy;

    if (policy == REJECT_ABORT)
        rejection_drop(run, &event, aborted_result(run));
    else if (policy == REJECT_DISCARD || policy == REJECT_DISCARD_OLDEST)
        rejection_drop(run, &event, RESULT_NONE);
    else
        tally(engine, run->task, &event);

    if (policy == REJECT_BLOCK)
        run_move(run, ON_POOL_FULL);
    if (policy == REJECT_BLOCK || policy == REJECT_CALLER_RUNS)
        hold_schedule(run);
}

bool admit_blocked(struct pool *pool)
{
    struct run *run = g_queue_peek_head(&pool->blocked);
    return run && place_offer(run, pool);
}

static void pass_lower_priorities(struct run *run)
{
    GList *first_passed = &run->link;
    while (first_passed->prev && priority_of(first_passed->prev->data) < priority_of(run))
        first_passed = first_passed->prev;
    if (first_passed == &run->link)
        return;
    g_queue_unlink(run->list, &run->link);
    g_queue_insert_before_link(run->list, first_passed, &run->link);
}

static void wait_for_room(struct run *run)
{
    run_move(run, ON_POOL_FULL);
    if (run->pool->conf->queue == QUEUE_PRIORITY)
        pass_lower_priorities(run);
    pool_changed(run->pool);

    /* It follows a run of its batch that has just got in, so it has waited as long as that one. */
    if (run->batch && run->batch->runs[RUN_QUEUED])
        run_move_to_front(run);
    if (run->pool->blocked.head == &run->link)
        admit_blocked(run->pool);
}

static bool others_wait_first(struct pool *pool)
{
    const struct run *first = g_queue_peek_head(&pool->blocked);
    return first && !first->waits_for_room && pool->conf->on_reject == REJECT_BLOCK;
}

/* A batch keeps its pool's queue full, which must not get the pool's other runs rejected. */
static bool make_way(struct run *run)
{
    while (!place_offer(run, run->pool))
        if (!place_displace_newest(run->pool))
            return false;
    return true;
}

void admit(struct run *run)
{
    if (fleet_hand_off(run))
        return;
    struct pool *pool = pool_for(run);
    place_choose_pool(run, pool);
    lease_note_arrival(run);
    if (run->waits_for_room) {
        wait_for_room(run);
        return;
    }
    while (others_wait_first(pool) && admit_blocked(pool))
        continue;
    if (others_wait_first(pool) || !make_way(run))
        reject(run);
}
