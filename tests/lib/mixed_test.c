/* Random programs that use every way of composing at once, while the pool is changed and stopped.
 * Whatever happens, nothing hangs, and each task that was accepted ends exactly once. */
#include "fixture.h"

#include <pthread.h>
#include <unistd.h>

enum { DEPTH = 5, ROOTS = 40, CALLERS = 2 };

static atomic_long accepted, ended;
static struct tpool_serial *serial;

/* A task's argument points into this, which gives its depth and its dice. */
static char seeds[DEPTH + 1][4096];

static unsigned roll(unsigned *dice, unsigned sides)
{
    *dice = *dice * 1103515245 + 12345;
    return (*dice >> 16) % sides;
}

static void count_end(void *arg, const struct tpool_outcome *outcome)
{
    (void)arg, (void)outcome;
    ended++;
}

static void ignore_failure(const struct tpool_task *task, const struct tpool_outcome *outcome,
                           void *context)
{
    (void)task, (void)context;
    REQUIRE(outcome->code == -EIO);
}

static bool went(int status)
{
    REQUIRE(status == 0 || status == -EAGAIN || status == -ESHUTDOWN || status == -ECANCELED);
    accepted += status == 0;
    return status == 0;
}

static tpool_fn act;

static struct tpool_task child(int depth, unsigned *dice)
{
    char *seed = &seeds[depth - 1][roll(dice, sizeof *seeds)];
    return (struct tpool_task){ .fn = act, .arg = seed, .done = count_end };
}

/* NULL if it was refused. */
static struct tpool_future *start(int depth, unsigned *dice)
{
    struct tpool_task task = child(depth, dice);
    struct tpool_timing timing = after(roll(dice, 2) * 50 * TPOOL_USEC);
    struct tpool_future *future = NULL;
    went(roll(dice, 4) ? tpool_submit_task(pool, &task, &future)
                       : tpool_schedule(pool, &task, &timing, NULL, &future));
    return future;
}

static void dispose(struct tpool_future *future, unsigned *dice)
{
    if (future && roll(dice, 4) == 0)
        tpool_future_cancel(future, true);
    if (future && roll(dice, 3))
        REQUIRE(tpool_future_settle(future, roll(dice, 4) ? TPOOL_FOREVER : HOUR) == 0);
    tpool_future_release(future);
}

static void use_futures(int depth, unsigned *dice)
{
    struct tpool_future *futures[] = { start(depth, dice), start(depth, dice) };
    struct tpool_future *both = NULL, *next = NULL;
    struct tpool_task task = child(depth, dice);
    if (futures[0] && futures[1] && roll(dice, 2)) {
        REQUIRE((roll(dice, 2) ? tpool_all_of(pool, futures, 2, &both)
                               : tpool_any_of(pool, futures, 2, &both)) == 0);
        went(tpool_then(pool, both, &task, &next));
    }
    dispose(next, dice);
    dispose(both, dice);
    dispose(futures[0], dice);
    dispose(futures[1], dice);
}

static void use_group(int depth, unsigned *dice)
{
    struct tpool_group *group;
    REQUIRE(tpool_group_create(pool, &group) == 0);
    for (int i = 0; i < 3; i++) {
        struct tpool_task task = child(depth, dice);
        went(i == 1 ? tpool_submit_task(pool, &task, NULL) : tpool_spawn_task(group, &task));
    }
    if (roll(dice, 8) == 0)
        tpool_group_cancel(group);
    REQUIRE(tpool_group_destroy(group) == 0);
}

static int act_on_pieces(size_t begin, size_t end, void *seed)
{
    return begin % 2 ? act(seed) : (int)(end - begin - 1);
}

static int act(void *seed)
{
    size_t at = (size_t)((char *)seed - *seeds);
    int depth = (int)(at / sizeof *seeds);
    unsigned dice = at * 2654435761U;
    if (depth == 0)
        return roll(&dice, 16) ? 0 : -EIO;

    struct tpool_task task = child(depth, &dice);
    struct tpool_subtask fork;
    switch (roll(&dice, 5)) {
    case 0:
        use_futures(depth, &dice);
        break;
    case 1:
        use_group(depth, &dice);
        break;
    case 2:
        tpool_parallel_for(pool, 0, 4, 1, act_on_pieces, task.arg);
        break;
    case 3:
        tpool_fork(&fork, act, task.arg);
        act(child(depth, &dice).arg);
        tpool_join(&fork);
        break;
    default:
        went(tpool_serial_submit(serial, &task, NULL));
        act(child(depth, &dice).arg);
    }
    return 0;
}

static void *call(void *seed)
{
    unsigned dice = *(unsigned *)seed;
    for (int i = 0; i < ROOTS; i++)
        act(&seeds[DEPTH][roll(&dice, sizeof *seeds)]);
    return NULL;
}

static void meddle(unsigned *dice)
{
    struct tpool_settings settings = tpool_get_settings(pool);
    switch (roll(dice, 4)) {
    case 0:
        tpool_pause(pool);
        usleep(100);
        tpool_resume(pool);
        break;
    case 1:
        settings.max = 1 + roll(dice, 4);
        settings.core = roll(dice, settings.max + 1);
        settings.keep_local = roll(dice, 2);
        assert_ok(tpool_configure(pool, &settings));
        break;
    case 2:
        assert_ok(tpool_set_threads(pool, &(struct tpool_threads){ 0 }));
        break;
    default: {
        static uint64_t completed;
        uint64_t before = completed;
        completed = tpool_get_stats(pool).completed;
        ck_assert_uint_ge(completed, before);
    }
    }
    usleep(roll(dice, 1000));
}

START_TEST(every_accepted_task_ends_once)
{
    unsigned dice = _i, seeds_of_callers[CALLERS];
    pthread_t callers[CALLERS];
    struct tpool_config config = sized(2, 3, _i % 5 ? 8 : 0);
    config.settings.keep_local = _i % 2;
    config.settings.keep_alive = _i % 7 ? HOUR : MS / 10;
    config.settings.policy = _i % 4 < 2 ? TPOOL_BLOCK : TPOOL_ABORT;
    config.hooks.failed = ignore_failure;
    open_pool(config, THREADED);
    assert_ok(tpool_serial_create(pool, 0, &serial));
    for (int i = 0; i < CALLERS; i++) {
        seeds_of_callers[i] = CALLERS * _i + i;
        assert_ok(pthread_create(&callers[i], NULL, call, &seeds_of_callers[i]));
    }
    for (int i = 0; i < 20; i++)
        meddle(&dice);
    WAIT_UNTIL(accepted > ROOTS);
    if (_i % 3 == 1)
        tpool_shutdown(pool);
    else if (_i % 3 == 2)
        tpool_shutdown_now(pool, NULL, NULL);
    for (int i = 0; i < CALLERS; i++)
        assert_ok(pthread_join(callers[i], NULL));
    drain();
    tpool_serial_destroy(serial);
    ck_assert_int_eq(ended, accepted);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("lib/mixed");
    tcase_add_loop_test(fixture_case(suite, "mixed"), every_accepted_task_ends_once, 0, 42);
    return suite;
}
