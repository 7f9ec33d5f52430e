/* Seeded races of submitting, cancelling, reconfiguring and shutting down, after which every task
 * must have ended exactly once. TPOOL_STRESS_SEEDS=N runs more seeds.
 *
 * A job's plain fields and its payload are the sanitizers' share: TSan sees a missing
 * happens-before on the first, and ASan a second end, or none, on the second. */
#include "fixture.h"

#include <glib.h>
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>

enum { SUBMITTERS = 3, JOBS_EACH = 1000, JOBS = SUBMITTERS * JOBS_EACH, WINDOW = 8, SEEDS = 36 };
enum ending { DRAIN_FIRST, SHUTDOWN, SHUTDOWN_NOW, ENDINGS };

struct job {
    int *payload;
    unsigned action;
    bool bare, periodic; /* bare: it has no done callback or future */
    bool accepted, cancelled, taken_back;
    int runs;
    enum tpool_state state;
    atomic_int ends;
    struct tpool_future *future;
    struct tpool_ticket ticket;
    tpool_timer timer;
};

static struct job jobs[JOBS];
static atomic_int submitted, submitters_done, runs_on_workers, terminations;

static unsigned roll(GRand *dice, unsigned sides)
{
    return (unsigned)g_rand_int_range(dice, 0, (int)sides);
}

static void end_job(struct job *job, enum tpool_state state)
{
    job->state = state;
    free(job->payload);
    REQUIRE(job->ends++ == 0);
}

static void job_done(void *job, const struct tpool_outcome *outcome)
{
    end_job(job, outcome->state);
}

static void job_dropped(const struct tpool_task *task, const struct tpool_outcome *outcome,
                        void *context)
{
    (void)context;
    end_job(task->arg, outcome->state);
}

static void take_back(struct job *job)
{
    job->taken_back = true;
    end_job(job, TPOOL_DISCARDED);
}

static int touch_payload(void *job)
{
    ++*((struct job *)job)->payload;
    return 0;
}

static int run_job(void *arg)
{
    struct job *job = arg;
    REQUIRE(!job->ends);
    job->runs++;
    runs_on_workers += tpool_worker_name() != NULL;
    struct tpool_subtask fork;
    if (job->action % 8 == 0) {
        tpool_fork(&fork, touch_payload, job);
        sched_yield();
        tpool_join(&fork);
    } else if (job->action == 1) {
        tpool_sleep(50 * TPOOL_USEC);
    }
    touch_payload(job);

    if (!job->bare)
        return job->action == 2 || job->runs == 3 ? -EIO : 0;
    end_job(job, TPOOL_SUCCEEDED);
    return 0;
}

static int submit_job(struct job *job, GRand *dice)
{
    struct tpool_task task = { run_job, job, job_done, .priority = (int)roll(dice, 3) };
    struct tpool_timing timing = { .delay = roll(dice, 200) * TPOOL_USEC,
                                   .period = 20 * TPOOL_USEC };
    switch (roll(dice, 8)) {
    case 0:
    case 1:
        job->bare = true;
        return tpool_execute(pool, run_job, job);
    case 2:
        return tpool_submit_batch(pool, &task, 1, NULL, NULL);
    case 3:
    case 4:
        return tpool_submit_task(pool, &task, &job->future);
    case 5:
    case 6:
        return tpool_offer(pool, &task, &job->ticket);
    default:
        timing.repeat = roll(dice, 3);
        job->periodic = timing.repeat != TPOOL_ONCE;
        return tpool_schedule(pool, &task, &timing, &job->timer,
                              roll(dice, 2) ? &job->future : NULL);
    }
}

static void interfere(struct job *job, GRand *dice)
{
    bool cancelled = false;
    if (job->timer && roll(dice, 2))
        cancelled = tpool_timer_cancel(pool, job->timer);
    else if (job->future && roll(dice, 4))
        cancelled = tpool_future_cancel(job->future, roll(dice, 2));
    else if (job->future)
        tpool_future_wait(job->future, 30 * TPOOL_USEC, NULL);
    else if (tpool_withdraw(pool, job->ticket))
        take_back(job);
    REQUIRE(!(cancelled && job->cancelled));
    job->cancelled |= cancelled;
}

struct submitter {
    pthread_t thread;
    GRand *dice;
    struct job *jobs;
};

static void *submit_jobs(void *arg)
{
    struct submitter *self = arg;
    for (unsigned i = 0; i < JOBS_EACH; i++, submitted++) {
        struct job *job = &self->jobs[i];
        job->payload = calloc(1, sizeof *job->payload);
        job->action = roll(self->dice, 32);
        int status = submit_job(job, self->dice);
        REQUIRE(!status || status == -EAGAIN || status == -ETIMEDOUT || status == -ESHUTDOWN);
        job->accepted = status == 0;
        if (!job->accepted)
            free(job->payload);
        if (!roll(self->dice, 3))
            interfere(job - roll(self->dice, MIN(i + 1, WINDOW)), self->dice);
        if (!roll(self->dice, 8))
            sched_yield();
    }
    submitters_done++;
    return NULL;
}

static struct tpool_settings random_settings(GRand *dice)
{
    struct tpool_settings settings = { .max = 1 + roll(dice, 5) };
    settings.core = roll(dice, settings.max + 1);
    settings.keep_alive = roll(dice, 2) ? HOUR : roll(dice, 3) * 30 * TPOOL_USEC;
    settings.core_timeout = settings.keep_alive && roll(dice, 2);
    settings.grow_first = !roll(dice, 4);
    settings.queue = roll(dice, 4);
    settings.queue_size = 1 << roll(dice, 9);
    settings.policy = roll(dice, TPOOL_RETRY);
    if (settings.queue == TPOOL_QUEUE_DIRECT && settings.policy == TPOOL_DISCARD_OLDEST)
        settings.policy = TPOOL_BLOCK;
    settings.block_timeout = roll(dice, 2) * 100 * TPOOL_USEC;
    return settings;
}

static void meddle(GRand *dice)
{
    struct tpool_settings settings = random_settings(dice);
    struct tpool_task evicted;
    unsigned pick = roll(dice, 9);
    if (pick < 4)
        REQUIRE(tpool_configure(pool, &settings) == 0);
    else if (pick == 4)
        tpool_pause(pool);
    else if (pick == 5)
        tpool_prestart(pool);
    else if (pick == 6)
        REQUIRE(tpool_set_threads(pool, &(struct tpool_threads){ 0 }) == 0);
    else if (tpool_evict(pool, &evicted) == 0)
        take_back(evicted.arg);

    struct tpool_stats stats = tpool_get_stats(pool);
    REQUIRE(stats.active <= stats.pool_size && stats.pool_size <= stats.largest_pool_size);
    REQUIRE(stats.largest_pool_size <= 5 && stats.queued <= JOBS);
    tpool_sleep(roll(dice, 50) * TPOOL_USEC);
    if (pick == 4)
        tpool_resume(pool);
}

static bool all_ended(void)
{
    for (size_t i = 0; i < JOBS; i++)
        if (jobs[i].accepted && !jobs[i].ends)
            return false;
    return true;
}

static void count_termination(struct tpool *ended, void *context)
{
    (void)ended, (void)context;
    terminations++;
}

static void ignore_failure(const struct tpool_task *task, const struct tpool_outcome *outcome,
                           void *context)
{
    (void)task, (void)context;
    REQUIRE(outcome->code == -EIO);
}

static void verify(const struct job *job)
{
    REQUIRE(job->ends == job->accepted);
    REQUIRE(job->runs <= (job->periodic ? 3 : 1));
    if (!job->accepted || job->taken_back) {
        REQUIRE(job->runs == 0);
        return;
    }
    if (job->state == TPOOL_SUCCEEDED || job->state == TPOOL_FAILED)
        REQUIRE(job->runs > 0);
    else if (job->state != TPOOL_CANCELLED)
        REQUIRE(job->runs == 0 || job->periodic);
    REQUIRE(job->cancelled ? job->state == TPOOL_CANCELLED
                           : job->state != TPOOL_CANCELLED || job->timer);
    REQUIRE(!job->future || tpool_future_state(job->future) == job->state);
}

static void open_random_pool(GRand *dice)
{
    memset(jobs, 0, sizeof jobs);
    submitted = submitters_done = runs_on_workers = terminations = 0;
    struct tpool_config config = { .settings = random_settings(dice),
                                   .hooks = { .dropped = job_dropped,
                                              .failed = ignore_failure,
                                              .terminated = count_termination } };
    open_pool(config, THREADED);
}

START_TEST(each_task_ends_exactly_once)
{
    g_autoptr(GRand) dice = g_rand_new_with_seed(_i);
    enum ending ending = _i % ENDINGS;
    struct submitter submitters[SUBMITTERS];
    open_random_pool(dice);
    for (int i = 0; i < SUBMITTERS; i++) {
        submitters[i].dice = g_rand_new_with_seed(g_rand_int(dice));
        submitters[i].jobs = jobs + i * JOBS_EACH;
        assert_ok(pthread_create(&submitters[i].thread, NULL, submit_jobs, &submitters[i]));
    }

    int last = ending == DRAIN_FIRST ? JOBS : (int)roll(dice, JOBS);
    while (submitted < last)
        meddle(dice);
    if (ending == SHUTDOWN)
        tpool_shutdown(pool);
    if (ending == SHUTDOWN_NOW)
        tpool_shutdown_now(pool, NULL, NULL);
    while (submitters_done < SUBMITTERS)
        meddle(dice);
    for (int i = 0; i < SUBMITTERS; i++) {
        assert_ok(pthread_join(submitters[i].thread, NULL));
        g_rand_free(submitters[i].dice);
    }
    /* Shutdown wakes every worker, and so would hide a lost wake-up. */
    if (ending == DRAIN_FIRST)
        WAIT_UNTIL(all_ended());

    drain();
    struct tpool_stats stats = tpool_get_stats(pool);
    ck_assert(!stats.pool_size && !stats.active && !stats.queued && !stats.scheduled);
    ck_assert_int_eq(terminations, 1);
    int cancelled = 0;
    for (size_t i = 0; i < JOBS; i++) {
        verify(&jobs[i]);
        cancelled += jobs[i].cancelled;
        tpool_future_release(jobs[i].future);
    }
    /* A task cancelled just as a worker takes it counts as completed, though it never runs. */
    ck_assert_uint_ge(stats.completed, runs_on_workers);
    ck_assert_uint_le(stats.completed, runs_on_workers + cancelled);
}
END_TEST

enum { FLOOD = 30000 };

static struct stream {
    pthread_t thread;
    atomic_uchar runs[FLOOD];
} streams[SUBMITTERS];
static bool in_order;

static int run_in_stream(void *arg)
{
    atomic_uchar *runs = arg;
    const struct stream *stream = &streams[((char *)arg - (char *)streams) / sizeof *streams];
    REQUIRE(!in_order || runs == stream->runs || runs[-1] == 1);
    ++*runs;
    return 0;
}

static void *flood(void *arg)
{
    struct stream *stream = arg;
    for (size_t i = 0; i < FLOOD; i++)
        REQUIRE(tpool_execute(pool, run_in_stream, &stream->runs[i]) == 0);
    submitters_done++;
    return NULL;
}

/* The fast path at full speed. With one worker, each submitter's tasks also keep their order. */
START_TEST(a_flood_survives_queue_changes)
{
    g_autoptr(GRand) dice = g_rand_new_with_seed(_i);
    unsigned workers = _i % 2 ? 4 : 1;
    struct tpool_config config = sized(workers, workers, 1024);
    config.settings.policy = TPOOL_BLOCK;
    open_pool(config, THREADED);
    memset(streams, 0, sizeof streams);
    in_order = workers == 1;
    submitters_done = 0;
    for (int i = 0; i < SUBMITTERS; i++)
        assert_ok(pthread_create(&streams[i].thread, NULL, flood, &streams[i]));
    while (submitters_done < SUBMITTERS) {
        REQUIRE(tpool_set_queue(pool, roll(dice, 4), 1 + roll(dice, 3000)) == 0);
        tpool_sleep(roll(dice, 200) * TPOOL_USEC);
    }

    for (int i = 0; i < SUBMITTERS; i++)
        assert_ok(pthread_join(streams[i].thread, NULL));
    expect_stats(workers, 0, 0, SUBMITTERS * FLOOD);
    for (int i = 0; i < SUBMITTERS * FLOOD; i++)
        REQUIRE(streams[i / FLOOD].runs[i % FLOOD] == 1);
}
END_TEST

static void *fill_queue(void *accepted)
{
    while (tpool_execute(pool, do_nothing, NULL) == 0)
        ++*(atomic_int *)accepted;
    return NULL;
}

START_TEST(racing_submitters_fill_exactly_the_capacity)
{
    open_pool(sized(1, 1, 1), THREADED);
    submit_held(0, 0);
    atomic_int accepted = 0;
    for (int capacity = 1; capacity < 20000; capacity += 1 + capacity / 3) {
        pthread_t threads[SUBMITTERS];
        assert_ok(tpool_set_queue(pool, TPOOL_QUEUE_BOUNDED, capacity));
        for (int i = 0; i < SUBMITTERS; i++)
            assert_ok(pthread_create(&threads[i], NULL, fill_queue, &accepted));
        for (int i = 0; i < SUBMITTERS; i++)
            assert_ok(pthread_join(threads[i], NULL));
        ck_assert_int_eq(accepted, capacity);
    }
}
END_TEST

static int seed_count(void)
{
    const char *seeds = getenv("TPOOL_STRESS_SEEDS");
    return seeds ? atoi(seeds) : SEEDS;
}

Suite *test_suite(void)
{
    Suite *suite = suite_create("lib/stress");
    TCase *tcase = fixture_case(suite, "stress");
    tcase_add_loop_test(tcase, each_task_ends_exactly_once, 0, seed_count());
    tcase_add_loop_test(tcase, a_flood_survives_queue_changes, 0, 4);
    tcase_add_test(tcase, racing_submitters_fill_exactly_the_capacity);
    return suite;
}
