/* Futures that other futures or the program bring to an end.
 *
 * A follower listens to its inputs. Whoever claims it first moves its job on: the input that
 * decides it, a cancel, or its pool's shutdown. One that has a task is listed in its pool until
 * then, and the pool does not terminate while any is, so the claimer may use the pool. */
#include "pool.h"

#include <stdlib.h>

struct input {
    struct listener listener;
    struct follower *follower;
};

struct follower {
    enum follow_rule rule;
    struct tpool_future *job; /* for the claimer alone */
    atomic_bool claimed;
    atomic_size_t unsettled;  /* inputs */
    atomic_size_t references; /* those, and the job */
    struct link link;
    atomic_bool has_outcome;
    struct tpool_outcome outcome; /* of the input that counts */
    char *message;
    struct input inputs[];
};

static bool claim(struct follower *follower)
{
    return !atomic_exchange(&follower->claimed, true);
}

void tpool_follower_release(struct follower *follower)
{
    tsan_release(follower);
    if (atomic_fetch_sub(&follower->references, 1) == 1) {
        tsan_acquire(follower);
        free(follower->message);
        free(follower);
    }
}

static void keep_outcome(struct follower *follower, struct tpool_future *input)
{
    struct tpool_outcome *outcome = &follower->outcome;
    *outcome = tpool_job_read(input);
    if (outcome->state == TPOOL_FAILED) {
        follower->message = tpool_copy_message(outcome->message);
        outcome->message = follower->message ? follower->message
                                             : tpool_standard_message(TPOOL_FAILED, outcome->code);
    }
}

/* Queues the claimed job, unless `refusal` says why not. Returns it if it has ended instead. */
static struct tpool_future *hand_to_pool(struct tpool_future *job, int refusal)
{
    struct tpool *pool = job_pool(job);
    pool_lock(pool);
    if (!pool->forked)
        list_remove(&job->follower->link);
    int r = refusal;
    if (r == 0) {
        struct entry entry = job_let_in(job);
        r = tpool_admit_anyway(pool, &entry);
    }
    if (r < 0) {
        pool_hold_and_unlock(pool);
        tpool_run_refuse(pool, job, r);
        pool_lock_and_let_go(pool);
    }
    tpool_pool_unlock_and_tidy(pool);
    return r < 0 ? job : NULL;
}

/* A task that will not run still goes through the queue, so that its callback runs on a worker. */
static struct tpool_future *start_task(struct follower *follower)
{
    struct tpool_future *job = follower->job;
    if (follower->rule == FOLLOW_SUCCESS && follower->outcome.state == TPOOL_FAILED)
        atomic_fetch_or(&job->word, JOB_SKIPPED);
    else if (follower->rule == FOLLOW_SUCCESS && follower->outcome.state != TPOOL_SUCCEEDED)
        tpool_job_cancel(job, false);
    return hand_to_pool(job, 0);
}

static struct tpool_future *end_combination(struct tpool_future *job, struct tpool_outcome outcome)
{
    outcome.state = MIN(outcome.state, TPOOL_CANCELLED);
    tpool_job_decide(job, &outcome);
    return job;
}

/* Whether this input decides the follower, which then has the outcome to pass on. */
static bool hear(struct follower *follower, struct tpool_future *input)
{
    bool succeeded = (load_acquire(&input->word) & JOB_STATE) == TPOOL_SUCCEEDED;
    if (follower->rule == FOLLOW_ALL && !succeeded && !atomic_load(&follower->claimed) &&
        !atomic_exchange(&follower->has_outcome, true))
        keep_outcome(follower, input);
    tsan_release(follower);
    bool last = atomic_fetch_sub(&follower->unsettled, 1) == 1;
    tsan_acquire(follower);

    bool must_hear_all =
        follower->rule == FOLLOW_ALL || (follower->rule == FOLLOW_ANY_SUCCESS && !succeeded);
    if ((must_hear_all && !last) || !claim(follower))
        return false;
    if (follower->rule != FOLLOW_ALL)
        keep_outcome(follower, input);
    return true;
}

static struct tpool_future *tell_follower(struct listener *listener, struct tpool_future *input)
{
    struct follower *follower = CONTAINER_OF(listener, struct input, listener)->follower;
    struct tpool_future *ended = NULL;
    if (hear(follower, input))
        ended = follower->job->fn ? start_task(follower)
                                  : end_combination(follower->job, follower->outcome);
    if (ended && follower->rule == FOLLOW_ANY_SUCCESS) /* the invoker may be waiting for room */
        futex_broadcast(&job_pool(ended)->room_signal);
    tpool_follower_release(follower);
    return ended;
}

static struct tpool_future *new_follower(struct tpool *pool, const struct tpool_task *task,
                                         const char *origin, bool has_owner, enum follow_rule rule,
                                         size_t count)
{
    struct tpool_future *job = job_new(pool, task, origin, has_owner);
    struct follower *follower = job && count < SIZE_MAX / 2 / sizeof(struct input)
                                    ? malloc(sizeof *follower + count * sizeof(struct input))
                                    : NULL;
    if (!follower) {
        tpool_job_free(job);
        return NULL;
    }
    *follower = (struct follower){ .rule = rule,
                                   .job = job,
                                   .unsettled = count,
                                   .references = 1,
                                   .outcome = outcome_of(TPOOL_SUCCEEDED, 0, NULL, 0) };
    job->kind = JOB_FOLLOWER;
    job->follower = follower;
    job_hold_back(job);
    return job;
}

/* The references must have been counted, since the job may end before the last input is added. */
static void listen_to(struct follower *follower, struct tpool_future *const *futures, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        tpool_future_check(futures[i]);
        follower->inputs[i] = (struct input){ { .tell = tell_follower }, follower };
        tpool_job_listen(futures[i], &follower->inputs[i].listener);
    }
}

static int follow(const char *origin, struct tpool *pool, struct tpool_future *previous,
                  enum follow_rule rule, const struct tpool_task *task,
                  struct tpool_future **future)
{
    if (!previous || !task_is_valid(task))
        return -EINVAL;
    struct tpool_future *job = new_follower(pool, task, origin, future != NULL, rule, 1);
    if (!job)
        return -ENOMEM;
    struct follower *follower = job->follower;

    lock_acquire(&pool->lock);
    bool running = pool_state(pool) == POOL_RUNNING;
    if (running) {
        atomic_init(&follower->references, 2);
        list_append(&pool->followers, &follower->link);
        pool->tasks_make_tasks = true;
    }
    lock_release(&pool->lock);
    if (!running) {
        tpool_job_free(job);
        return -ESHUTDOWN;
    }
    if (future)
        *future = job;
    listen_to(follower, &previous, 1);
    return 0;
}

int tpool_then_from(const char *origin, struct tpool *pool, struct tpool_future *previous,
                    const struct tpool_task *task, struct tpool_future **future)
{
    return follow(origin, pool, previous, FOLLOW_SUCCESS, task, future);
}

int tpool_after_from(const char *origin, struct tpool *pool, struct tpool_future *previous,
                     const struct tpool_task *task, struct tpool_future **future)
{
    return follow(origin, pool, previous, FOLLOW_ANY, task, future);
}

const struct tpool_outcome *tpool_follower_previous(const struct tpool_future *job)
{
    return job && job->kind == JOB_FOLLOWER ? &job->follower->outcome : NULL;
}

const struct tpool_outcome *tpool_previous(void)
{
    return tpool_follower_previous(tpool_current_run ? tpool_current_run->root->job : NULL);
}

int tpool_combine(const char *origin, struct tpool *pool, enum follow_rule rule,
                  struct tpool_future *const *futures, size_t count, struct tpool_future **future)
{
    if (!future || (count == 0 && rule != FOLLOW_ALL))
        return -EINVAL;
    for (size_t i = 0; i < count; i++)
        if (!futures[i])
            return -EINVAL;
    struct tpool_future *job =
        new_follower(pool, &(struct tpool_task){ 0 }, origin, true, rule, count);
    if (!job)
        return -ENOMEM;
    atomic_init(&job->follower->references, 1 + count);
    listen_to(job->follower, futures, count);
    if (count == 0 && claim(job->follower))
        tpool_job_publish(end_combination(job, job->follower->outcome));
    *future = job;
    return 0;
}

int tpool_all_of_from(const char *origin, struct tpool *pool, struct tpool_future *const *futures,
                      size_t count, struct tpool_future **future)
{
    return tpool_combine(origin, pool, FOLLOW_ALL, futures, count, future);
}

int tpool_any_of_from(const char *origin, struct tpool *pool, struct tpool_future *const *futures,
                      size_t count, struct tpool_future **future)
{
    return tpool_combine(origin, pool, FOLLOW_ANY, futures, count, future);
}

bool tpool_follower_cancel(struct tpool_future *job)
{
    if (!claim(job->follower))
        return false;
    tpool_job_publish(job->fn ? hand_to_pool(job, -ECANCELED)
                              : end_combination(job, outcome_of(TPOOL_CANCELLED, 0, NULL, 0)));
    return true;
}

struct tpool_future *tpool_followers_take_one(struct tpool *pool)
{
    for (struct link *link = pool->followers.next; link != &pool->followers; link = link->next) {
        struct follower *follower = CONTAINER_OF(link, struct follower, link);
        if (claim(follower)) {
            list_remove(link);
            return follower->job;
        }
    }
    return NULL;
}

/* A promise is the pool's reference to a job that has no task. */
int tpool_promise_create_from(const char *origin, struct tpool *pool,
                              struct tpool_promise **promise, struct tpool_future **future)
{
    if (!promise || !future)
        return -EINVAL;
    struct tpool_future *job = job_new(pool, &(struct tpool_task){ 0 }, origin, true);
    if (!job)
        return -ENOMEM;
    job_move(job, TPOOL_RUNNING);
    *promise = (struct tpool_promise *)job;
    *future = job;
    return 0;
}

bool tpool_promise_complete(struct tpool_promise *promise, int code, void *result,
                            const char *message)
{
    struct tpool_future *job = (struct tpool_future *)promise;
    struct tpool_outcome outcome = outcome_of(code ? TPOOL_FAILED : TPOOL_SUCCEEDED, code, NULL, 0);
    outcome.result = result;
    if (code && message)
        outcome.message = message;
    tpool_job_decide(job, &outcome);
    tpool_job_publish(job);
    return outcome.state != TPOOL_CANCELLED;
}
