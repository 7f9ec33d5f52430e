/* Admission for callers that must never wait: offer, withdraw, evict and the room hook. */
#include "fixture.h"

#include <semaphore.h>

static void offer_held(int first, int last)
{
    for (int id = first; id <= last; id++)
        assert_ok(offer(held(id)));
}

static enum tpool_policy never_rejected(struct tpool *full, const struct tpool_task *task,
                                        int reason, void *context)
{
    (void)full, (void)task, (void)context;
    ck_abort_msg("an offer met the handler, with reason %d", reason);
}

START_TEST(an_offer_meets_no_policy_or_handler)
{
    struct tpool_config config = sized(1, 2, 1);
    config.settings.policy = TPOOL_BLOCK;
    config.hooks.rejected = never_rejected;
    open_pool(config, _i);
    offer_held(1, 3);
    ck_assert_int_eq(offer(held(4)), -EAGAIN);
    ck_assert_uint_eq(tpool_get_stats(pool).rejected, 1);
    ck_assert_int_eq(tpool_offer(pool, &(struct tpool_task){ 0 }, NULL), -EINVAL);
    tpool_shutdown(pool);
    ck_assert_int_eq(offer(held(4)), -ESHUTDOWN);
}
END_TEST

START_TEST(withdrawing_frees_the_place_and_skips_the_callback)
{
    open_pool(sized(1, 1, 3), _i);
    offer_held(1, 4);
    expect_running("1");
    ck_assert(!withdraw(1));
    ck_assert(withdraw(3));
    ck_assert(!withdraw(3));
    ck_assert(!tpool_withdraw(pool, (struct tpool_ticket){ 0 }));
    expect_stats(1, 1, 2, 0);
    offer_held(5, 5);
    ck_assert_int_eq(offer(held(6)), -EAGAIN);
    drain();
    ck_assert(!withdraw(2));
    ck_assert_str_eq(start_order(), "1 2 4 5");
}
END_TEST

START_TEST(an_old_ticket_names_no_later_task)
{
    open_pool(sized(1, 1, 1), STEPPED);
    offer_held(0, 1);
    ck_assert(withdraw(1));
    for (int i = 0; i < 5000; i++) {
        offer_held(2, 2);
        ck_assert(!withdraw(1) && withdraw(2));
    }
}
END_TEST

START_TEST(a_ticket_outlasts_changes_of_queue)
{
    enum tpool_queue kinds[] = { TPOOL_QUEUE_PRIORITY, TPOOL_QUEUE_UNBOUNDED, TPOOL_QUEUE_BOUNDED };
    open_pool(sized(1, 1, 2), _i);
    offer_held(0, 2);
    for (int i = 0; i < 3; i++) {
        assert_ok(tpool_set_queue(pool, kinds[i], 20));
        assert_ok(offer(ranked(held(3 + 2 * i), i + 1)));
        assert_ok(offer(held(4 + 2 * i)));
    }
    assert_ok(tpool_set_queue(pool, TPOOL_QUEUE_DIRECT, 0));
    for (int id = 1; id <= 7; id += 2)
        ck_assert(withdraw(id));
    drain();
    ck_assert_str_eq(start_order(), "0 2 4 6 8");
}
END_TEST

START_TEST(evicting_takes_the_longest_waiter)
{
    open_pool(sized(1, 1, 4), _i);
    ck_assert_int_eq(evict(), -ENOENT);
    offer_held(0, 4);
    ck_assert(withdraw(1));
    ck_assert_int_eq(evict(), 2);
    ck_assert(!withdraw(2));
    ck_assert_int_eq(evict(), 3);
    ck_assert_int_eq(evict(), 4);
    ck_assert_int_eq(evict(), -ENOENT);
    expect_stats(1, 1, 0, 0);
}
END_TEST

START_TEST(evicting_from_a_priority_queue_takes_the_newest_of_the_least_urgent)
{
    struct tpool_config config = sized(1, 1, 4);
    config.settings.queue = TPOOL_QUEUE_PRIORITY;
    open_pool(config, _i);
    int priorities[] = { INT32_MIN, INT32_MIN, INT32_MAX, INT32_MIN, 0 };
    for (int id = 0; id <= 4; id++)
        assert_ok(offer(ranked(held(id), priorities[id])));
    for (int id; (id = evict()) >= 0;)
        note("%d", id);
    ck_assert_str_eq(notes(), "3 1 4 2");
}
END_TEST

START_TEST(evicting_spares_a_task_handed_to_an_idle_worker)
{
    open_pool(sized(1, 1, 1), _i);
    tpool_prestart(pool);
    offer_held(1, 2);
    ck_assert_int_eq(evict(), 2);
    ck_assert_int_eq(evict(), -ENOENT);
    expect_running("1");
}
END_TEST

START_TEST(an_evicted_future_ends_as_discarded)
{
    open_pool(sized(1, 1, 1), _i);
    submit_held(1, 2);
    ck_assert_int_eq(evict(), 2);
    ck_assert_int_eq(outcome_of(2).state, TPOOL_DISCARDED);
    assert_ok(tpool_future_settle(probes[2].future, 0));
}
END_TEST

static void note_room(struct tpool *roomy, void *context)
{
    (void)context;
    ck_assert_ptr_eq(roomy, pool);
    note("room");
}

static void open_noting_room(struct tpool_config config, enum mode mode)
{
    config.hooks.room = note_room;
    open_pool(config, mode);
}

START_TEST(room_is_reported_once_for_each_arming)
{
    open_noting_room(sized(1, 1, 2), _i);
    offer_held(1, 3);
    expect_running("1");
    tpool_arm_room(pool);
    ck_assert_str_eq(notes(), "");
    complete(1);
    WAIT_UNTIL(*notes());
    offer_held(4, 4);
    drain();
    ck_assert_str_eq(notes(), "room");
}
END_TEST

START_TEST(room_is_not_reported_while_a_shrunk_queue_is_over_full)
{
    open_noting_room(sized(1, 1, 3), _i);
    offer_held(1, 4);
    assert_ok(tpool_set_queue(pool, TPOOL_QUEUE_BOUNDED, 1));
    tpool_arm_room(pool);
    complete(1);
    complete(2);
    expect_running("3");
    ck_assert_str_eq(notes(), "");
    complete(3);
    WAIT_UNTIL(*notes());
    offer_held(5, 5);
}
END_TEST

START_TEST(an_idle_worker_is_room_in_a_direct_queue)
{
    open_noting_room(sized(1, 1, 0), _i);
    offer_held(1, 1);
    expect_running("1");
    tpool_arm_room(pool);
    complete(1);
    WAIT_UNTIL(*notes());
    offer_held(2, 2);
}
END_TEST

static void post_room(struct tpool *roomy, void *room)
{
    (void)roomy;
    sem_post(room);
}

static const struct {
    unsigned core, max;
    size_t queue_size;
} tight_pools[] = { { 1, 1, 0 }, { 1, 1, 1 }, { 2, 2, 1 }, { 0, 2, 0 }, { 0, 1, 3 } };

/* A missed call of the hook hangs this test. */
START_TEST(arming_then_offering_again_misses_no_room)
{
    enum { TASKS = 2000 };
    sem_t room;
    atomic_int runs = 0;
    assert_ok(sem_init(&room, 0, 0));
    struct tpool_config config =
        sized(tight_pools[_i].core, tight_pools[_i].max, tight_pools[_i].queue_size);
    config.settings.keep_alive = 0;
    config.hooks.room = post_room;
    config.context = &room;
    open_pool(config, THREADED);

    struct tpool_task task = { .fn = increment, .arg = &runs };
    for (int i = 0; i < TASKS; i++) {
        while (tpool_offer(pool, &task, NULL) != 0) {
            tpool_arm_room(pool);
            if (tpool_offer(pool, &task, NULL) == 0)
                break;
            sem_wait(&room);
        }
    }
    drain();
    ck_assert_int_eq(runs, TASKS);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("lib/offer");
    TCase *tcase = fixture_case(suite, "offer");
    add_in_both_modes(tcase, an_offer_meets_no_policy_or_handler);
    add_in_both_modes(tcase, withdrawing_frees_the_place_and_skips_the_callback);
    tcase_add_test(tcase, an_old_ticket_names_no_later_task);
    add_in_both_modes(tcase, a_ticket_outlasts_changes_of_queue);
    add_in_both_modes(tcase, evicting_takes_the_longest_waiter);
    add_in_both_modes(tcase, evicting_from_a_priority_queue_takes_the_newest_of_the_least_urgent);
    add_in_both_modes(tcase, evicting_spares_a_task_handed_to_an_idle_worker);
    add_in_both_modes(tcase, an_evicted_future_ends_as_discarded);
    add_in_both_modes(tcase, room_is_reported_once_for_each_arming);
    add_in_both_modes(tcase, room_is_not_reported_while_a_shrunk_queue_is_over_full);
    add_in_both_modes(tcase, an_idle_worker_is_room_in_a_direct_queue);
    tcase_add_loop_test(tcase, arming_then_offering_again_misses_no_room, 0, COUNT(tight_pools));
    return suite;
}
