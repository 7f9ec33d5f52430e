/* The timer heap, against a model that scans an array. */
#include "fixture.h"

#include <glib.h>

enum { MODEL_TIMERS = 4000 };

static struct timer {
    int64_t deadline;
    tpool_timer handle;
    bool pending;
} model[MODEL_TIMERS];

static struct tpool_timers *timers;
static size_t added, pending, fired;
static int64_t now;
static int horizon;
static GRand *dice;

static struct timer *earliest(void)
{
    struct timer *first = NULL;
    for (struct timer *timer = model; timer < model + added; timer++)
        if (timer->pending && (!first || timer->deadline < first->deadline))
            first = timer;
    return first;
}

static tpool_timer_fn fire;

static void add_one(void)
{
    if (added == MODEL_TIMERS)
        return;
    struct timer *timer = &model[added++];
    int64_t extremes[] = { INT64_MIN, INT64_MAX };
    int pick = g_rand_int_range(dice, 0, 100);
    timer->deadline = pick < 2 ? extremes[pick] : now + g_rand_int_range(dice, -2, horizon);
    timer->pending = true;
    pending++;
    REQUIRE(tpool_timers_add(timers, timer->deadline, fire, timer, &timer->handle) == 0);
}

static void cancel(struct timer *timer)
{
    REQUIRE(tpool_timers_cancel(timers, timer->handle) == timer->pending);
    pending -= timer->pending;
    timer->pending = false;
}

/* Many moves of one timer go through all the generations of its marks. */
static void reset_one(void)
{
    struct timer *timer = &model[g_rand_int_range(dice, MAX((int)added - 30, 0), (int)added)];
    for (int moves = g_rand_int_range(dice, 0, 8) ? 1 : 40; moves > 0; moves--) {
        int64_t deadline = now + g_rand_int_range(dice, -2, horizon);
        REQUIRE(tpool_timers_reset(timers, timer->handle, deadline) ==
                (timer->pending ? 0 : -ENOENT));
        timer->deadline = deadline;
    }
}

static void cancel_one(void)
{
    cancel(&model[g_rand_int_range(dice, 0, (int)added)]);
}

static void fire(void *arg)
{
    struct timer *timer = arg;
    REQUIRE(timer == earliest() && timer->deadline <= now);
    timer->pending = false;
    pending--;
    fired++;
    cancel(timer);
    if (g_rand_int_range(dice, 0, 4) == 0)
        add_one();
    if (g_rand_int_range(dice, 0, 4) == 0)
        cancel_one();
}

static void run_some(void)
{
    size_t limit = g_rand_int_range(dice, 0, 6);
    now += g_rand_int_range(dice, 0, 3);
    fired = 0;
    REQUIRE(tpool_timers_run(timers, now, limit) == fired);
    REQUIRE(fired <= limit);

    struct timer *first = earliest();
    REQUIRE(fired == limit || !first || first->deadline > now);
    int64_t next, expected = first ? first->deadline : TPOOL_FOREVER;
    for (int calls = 1; (next = tpool_timers_next(timers)) != expected; calls++)
        REQUIRE(next < expected && calls < 20);
}

START_TEST(the_heap_agrees_with_the_model)
{
    dice = g_rand_new_with_seed(_i);
    horizon = 4 << (2 * _i);
    added = pending = 0;
    now = -100;
    assert_ok(tpool_timers_create(&timers));
    add_one();
    while (added < MODEL_TIMERS) {
        int pick = g_rand_int_range(dice, 0, 10);
        if (pick < 5)
            add_one();
        else if (pick < 7)
            cancel_one();
        else if (pick < 9)
            reset_one();
        else
            run_some();
        REQUIRE(tpool_timers_count(timers) == pending);
    }
    now = INT64_MAX;
    tpool_timers_run(timers, now, SIZE_MAX);
    ck_assert(!pending && !tpool_timers_count(timers));
    tpool_timers_destroy(timers);
    g_rand_free(dice);
}
END_TEST

enum { MANY = 100000 };
static int64_t deadlines[MANY], *last_fired;

static void check_order(void *arg)
{
    int64_t *deadline = arg;
    REQUIRE(*deadline <= now);
    REQUIRE(!last_fired || *last_fired < *deadline ||
            (*last_fired == *deadline && last_fired < deadline));
    last_fired = deadline;
}

/* Enough cancellations to start a sweep, with timers added and fired while it is under way. */
START_TEST(order_holds_through_mass_cancellation)
{
    static tpool_timer handles[MANY];
    size_t live = 0;
    dice = g_rand_new_with_seed(_i);
    last_fired = NULL;
    now = 0;
    assert_ok(tpool_timers_create(&timers));
    for (int i = 0; i < MANY; i++) {
        deadlines[i] = now + g_rand_int_range(dice, 1, 5000);
        REQUIRE(tpool_timers_add(timers, deadlines[i], check_order, &deadlines[i], &handles[i]) ==
                0);
        live++;
        for (int n = 0; i > MANY / 2 && n < 4 + 8 * _i; n++)
            live -= tpool_timers_cancel(timers, handles[g_rand_int_range(dice, 0, i)]);
        if (i % 100 == 0)
            live -= tpool_timers_run(timers, ++now, SIZE_MAX);
    }
    ck_assert_uint_eq(tpool_timers_count(timers), live);
    while (tpool_timers_count(timers)) {
        now = tpool_timers_next(timers);
        live -= tpool_timers_run(timers, now, SIZE_MAX);
        REQUIRE(!last_fired || *last_fired <= now);
    }
    ck_assert_uint_eq(live, 0);
    tpool_timers_destroy(timers);
    g_rand_free(dice);
}
END_TEST

START_TEST(a_due_timer_fires_behind_thousands_of_cancelled_ones)
{
    static tpool_timer handles[MANY];
    last_fired = NULL;
    assert_ok(tpool_timers_create(&timers));
    for (int i = 0; i < MANY; i++) {
        deadlines[i] = i;
        REQUIRE(tpool_timers_add(timers, i, check_order, &deadlines[i], &handles[i]) == 0);
    }
    for (int i = 0; i < 5000; i++)
        REQUIRE(tpool_timers_cancel(timers, handles[i]));
    ck_assert_int_le(tpool_timers_next(timers), 5000);
    now = 5000;
    while (tpool_timers_next(timers) <= now)
        tpool_timers_run(timers, now, SIZE_MAX);
    ck_assert_ptr_eq(last_fired, &deadlines[5000]);
    tpool_timers_destroy(timers);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("lib/heap");
    TCase *tcase = fixture_case(suite, "heap");
    tcase_add_loop_test(tcase, the_heap_agrees_with_the_model, 0, 8);
    tcase_add_loop_test(tcase, order_holds_through_mass_cancellation, 0, 3);
    tcase_add_test(tcase, a_due_timer_fires_behind_thousands_of_cancelled_ones);
    return suite;
}
