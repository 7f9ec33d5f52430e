/* Failed allocation and thread creation. rules.mk has the linker send those calls here.
 *
 * Each scenario runs once for every such call that it makes, with that call failing; and again
 * with every call from that one on failing. It may be refused, but only cleanly: what was accepted
 * ends once, what was refused never runs, and no memory is left.
 *
 * Check allocates too, so a scenario uses REQUIRE and no probes. */
#include "fixture.h"

#include <limits.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

static atomic_bool armed, threads_refused;
static atomic_long calls, live_blocks;
static long first_failure, last_failure;

static bool must_fail(void)
{
    if (!armed)
        return false;
    long call = ++calls;
    return call >= first_failure && call <= last_failure;
}

static void give_up(int line, const char *condition)
{
    armed = false;
    ck_abort_msg("calls %ld to %ld failing, line %d: %s", first_failure, last_failure, line,
                 condition);
}

#undef REQUIRE
#define REQUIRE(condition) ((condition) ? (void)0 : give_up(__LINE__, #condition))

static void *counted(void *block)
{
    live_blocks += armed && block;
    return block;
}

#define DECLARE_WRAPPED(name) __typeof__(name) __real_##name, __wrap_##name
DECLARE_WRAPPED(malloc);
DECLARE_WRAPPED(calloc);
DECLARE_WRAPPED(realloc);
DECLARE_WRAPPED(aligned_alloc);
DECLARE_WRAPPED(free);
DECLARE_WRAPPED(pthread_create);

void *__wrap_malloc(size_t size)
{
    return must_fail() ? NULL : counted(__real_malloc(size));
}

void *__wrap_calloc(size_t count, size_t size)
{
    return must_fail() ? NULL : counted(__real_calloc(count, size));
}

void *__wrap_realloc(void *block, size_t size)
{
    if (!block)
        return __wrap_malloc(size);
    return must_fail() ? NULL : __real_realloc(block, size);
}

void *__wrap_aligned_alloc(size_t alignment, size_t size)
{
    return must_fail() ? NULL : counted(__real_aligned_alloc(alignment, size));
}

void __wrap_free(void *block)
{
    live_blocks -= armed && block;
    __real_free(block);
}

int __wrap_pthread_create(pthread_t *thread, const pthread_attr_t *attributes,
                          void *(*start)(void *), void *arg)
{
    if (threads_refused || must_fail())
        return EAGAIN;
    return __real_pthread_create(thread, attributes, start, arg);
}

/* An item ends by running, if it is bare, by its callback or the dropped hook, or by eviction. */
static struct item {
    bool bare, accepted;
    atomic_int runs, ends;
    struct tpool_future *future;
} items[1200];
static size_t item_count;

static int run_item(void *arg)
{
    struct item *item = arg;
    item->runs++;
    item->ends += item->bare;
    return 0;
}

static void end_item(void *item, const struct tpool_outcome *outcome)
{
    (void)outcome;
    ((struct item *)item)->ends++;
}

static void drop_item(const struct tpool_task *task, const struct tpool_outcome *outcome,
                      void *context)
{
    (void)context;
    end_item(task->arg, outcome);
}

static struct tpool_task new_task(bool bare)
{
    struct item *item = &items[item_count++];
    item->bare = bare;
    return (struct tpool_task){ .fn = run_item, .arg = item, .done = bare ? NULL : end_item };
}

/* Whether the call succeeded. It may fail only for want of what was withheld, or of room. */
static bool went(int status)
{
    bool withheld = calls >= first_failure && (status == -ENOMEM || status == -ECHILD);
    REQUIRE(status >= 0 || status == -EAGAIN || withheld);
    return status >= 0;
}

static void add_bare(size_t count)
{
    while (count--) {
        struct tpool_task task = new_task(true);
        ((struct item *)task.arg)->accepted = went(tpool_submit_task(pool, &task, NULL));
    }
}

static struct item *add_with_future(void)
{
    struct tpool_task task = new_task(false);
    struct item *item = task.arg;
    item->accepted = went(tpool_submit_task(pool, &task, &item->future));
    REQUIRE(item->accepted == (item->future != NULL));
    return item;
}

static void growing(void)
{
    for (int i = 0; i < 4; i++) {
        add_bare(1);
        add_with_future();
    }
    went(tpool_set_threads(pool, &(struct tpool_threads){ .name = "new" }));
    went(tpool_set_core(pool, 3));
    went(tpool_prestart(pool));
    add_bare(1);
}

static void long_queue(void)
{
    tpool_pause(pool);
    went(tpool_set_queue(pool, TPOOL_QUEUE_UNBOUNDED, 0));
    add_bare(1100);
    tpool_resume(pool);
}

static void rearranging(void)
{
    struct tpool_task task;
    struct tpool_ticket ticket;
    tpool_pause(pool);
    went(tpool_set_queue(pool, TPOOL_QUEUE_BOUNDED, 20));
    add_bare(4);
    int status = tpool_evict(pool, &task);
    if (status != -ENOENT && went(status))
        end_item(task.arg, NULL);

    struct item *item = add_with_future();
    REQUIRE(!item->accepted || tpool_future_cancel(item->future, false));

    add_bare(2);
    task = new_task(false);
    REQUIRE(!went(tpool_offer(pool, &task, &ticket)) || tpool_withdraw(pool, ticket));

    add_bare(2);
    bool changed = went(tpool_set_queue(pool, TPOOL_QUEUE_PRIORITY, 20));
    REQUIRE(changed == (tpool_get_settings(pool).queue == TPOOL_QUEUE_PRIORITY));
    add_bare(2);
    tpool_shutdown_now(pool, NULL, NULL);
}

static void rejecting(void)
{
    tpool_pause(pool);
    for (enum tpool_policy policy = TPOOL_ABORT; policy <= TPOOL_CALLER_RUNS; policy++) {
        went(tpool_set_policy(pool, policy, 0));
        add_bare(3);
        add_with_future();
    }
    tpool_resume(pool);
    went(tpool_set_policy(pool, TPOOL_BLOCK, 0));
    add_bare(6);
}

static void scheduling(void)
{
    struct tpool_timing timings[] = { after(0), after(HOUR), at_rate(HOUR, SEC), after(0) };
    for (size_t i = 0; i < 2 * COUNT(timings); i++) {
        struct tpool_task task = new_task(i < 2);
        struct item *item = task.arg;
        item->accepted = went(tpool_schedule(pool, &task, &timings[i % COUNT(timings)], NULL,
                                             i < COUNT(timings) ? NULL : &item->future));
    }
}

static void invoking(void)
{
    struct tpool_task tasks[6];
    struct tpool_future *futures[3];
    for (size_t i = 0; i < COUNT(tasks); i++) {
        tasks[i] = new_task(false);
        items[i].accepted = true; /* the callbacks run whatever the calls return */
    }
    if (went(tpool_invoke_all(pool, tasks, 3, TPOOL_FOREVER, futures))) {
        for (size_t i = 0; i < 3; i++) {
            items[i].future = futures[i];
            REQUIRE(items[i].runs == 1);
        }
    }
    if (went(tpool_invoke_any(pool, tasks + 3, 3, TPOOL_FOREVER, NULL, NULL)))
        REQUIRE(items[3].runs || items[4].runs || items[5].runs);
}

static int fail_with_message(void *unused)
{
    (void)unused;
    return tpool_fail(-EIO, "in detail");
}

static void failing_task(void)
{
    struct tpool_future *future;
    struct tpool_outcome outcome;
    if (!went(tpool_submit(pool, fail_with_message, NULL, &future)))
        return;
    REQUIRE(tpool_future_wait(future, TPOOL_FOREVER, &outcome) == 0 && outcome.code == -EIO);
    REQUIRE(!strcmp(outcome.message, "in detail") || !strcmp(outcome.message, strerror(EIO)));
    tpool_future_release(future);
}

static int add_length(size_t begin, size_t end, void *total)
{
    *(atomic_size_t *)total += end - begin;
    return 0;
}

static void forking(void)
{
    atomic_size_t total = 0;
    bool ran = went(tpool_parallel_for(pool, 0, 1000, 1, add_length, &total));
    REQUIRE(total == (ran ? 1000 : 0));
}

static int end_thread(size_t begin, size_t end, void *partial, void *arg)
{
    (void)begin, (void)end, (void)partial;
    pthread_exit(arg);
}

static void never_merge(void *earlier, const void *later, void *arg)
{
    (void)earlier, (void)later, (void)arg;
    REQUIRE(false);
}

static int reduce_and_exit(void *unused)
{
    char value[4096] = "";
    return tpool_parallel_reduce(pool, 0, 1, 1, end_thread, never_merge, unused, value,
                                 sizeof value);
}

static void exiting(void)
{
    struct tpool_future *future;
    if (!went(tpool_submit(pool, reduce_and_exit, NULL, &future)))
        return;
    int code = finish(future);
    REQUIRE(code == -EOWNERDEAD || !went(code));
}

static void grouping(void)
{
    struct tpool_group *group;
    if (!went(tpool_group_create(pool, &group)))
        return;
    for (int i = 0; i < 100; i++) {
        struct tpool_task task = new_task(i > 2);
        ((struct item *)task.arg)->accepted = went(tpool_spawn_task(group, &task));
    }
    REQUIRE(tpool_group_destroy(group) == 0);
}

static void ignore_failure(const struct tpool_task *task, const struct tpool_outcome *outcome,
                           void *context)
{
    (void)task, (void)context;
    REQUIRE(!went(outcome->code));
}

static void following(void)
{
    struct tpool_promise *promise;
    struct tpool_future *first, *all = NULL;
    struct tpool_completions *completions;
    if (!went(tpool_promise_create(pool, &promise, &first)))
        return;
    if (went(tpool_all_of(pool, &first, 1, &all))) {
        for (int i = 0; i < 4; i++) {
            struct tpool_task task = new_task(false);
            ((struct item *)task.arg)->accepted = went(tpool_then(pool, all, &task, NULL));
        }
    }
    if (went(tpool_completions_create(&completions))) {
        if (went(tpool_completions_add(completions, first, NULL)))
            first = NULL;
        tpool_completions_destroy(completions);
    }
    REQUIRE(tpool_promise_complete(promise, 0, NULL, NULL));
    tpool_future_release(first);
    tpool_future_release(all);
}

static void taking_turns(void)
{
    struct tpool_serial *serial;
    if (!went(tpool_serial_create(pool, 0, &serial)))
        return;
    for (int i = 0; i < 6; i++) {
        struct tpool_task task = new_task(false);
        ((struct item *)task.arg)->accepted = went(tpool_serial_submit(serial, &task, NULL));
    }
    tpool_serial_destroy(serial);
}

static void count_firing(void *fired)
{
    ++*(size_t *)fired;
}

static void bare_heap(void)
{
    struct tpool_timers *timers;
    size_t added = 0, fired = 0;
    if (!went(tpool_timers_create(&timers)))
        return;
    for (int i = 0; i < 5000; i++)
        added += went(tpool_timers_add(timers, i % 97, count_firing, &fired, NULL));
    REQUIRE(tpool_timers_count(timers) == added);
    REQUIRE(tpool_timers_run(timers, 100, SIZE_MAX) == added && fired == added);
    tpool_timers_destroy(timers);
}

static void run_scenario(void (*scenario)(void))
{
    struct tpool_config config = sized(2, 3, 2);
    config.hooks.dropped = drop_item;
    config.hooks.failed = ignore_failure;
    memset(items, 0, sizeof items);
    item_count = 0;
    calls = 0;
    live_blocks = 0;
    armed = true;
    if (went(tpool_create(&config, &pool)))
        scenario();
    REQUIRE(tpool_destroy(pool) == 0);
    pool = NULL;

    for (struct item *item = items; item < items + item_count; item++) {
        REQUIRE(item->ends == item->accepted && item->runs <= item->accepted);
        REQUIRE(!item->future || tpool_future_settle(item->future, 0) == 0);
        tpool_future_release(item->future);
    }
    REQUIRE(live_blocks == 0);
    armed = false;
}

static void (*const scenarios[])(void) = { growing,    long_queue, rearranging,  rejecting,
                                           scheduling, invoking,   failing_task, forking,
                                           grouping,   following,  taking_turns, bare_heap,
                                           exiting };

START_TEST(every_failure_is_clean)
{
    first_failure = 0;
    do {
        first_failure++;
        last_failure = _i % 2 ? LONG_MAX : first_failure;
        run_scenario(scenarios[_i / 2]);
    } while (calls >= first_failure);
    ck_assert_int_gt(first_failure, 4);
}
END_TEST

START_TEST(java_10_departure_no_task_is_queued_without_a_worker)
{
    open_pool(sized(2, 3, 1), THREADED);
    threads_refused = true;
    ck_assert_int_eq(submit(held(1)), -ECHILD);
    ck_assert_int_eq(schedule(held(1), after(0)), -ECHILD);
    ck_assert_int_eq(tpool_prestart(pool), -ECHILD);
    expect_stats(0, 0, 0, 0);

    threads_refused = false;
    submit_held(1, 1);
    threads_refused = true;
    submit_held(2, 2);
    ck_assert_int_eq(submit(held(3)), -ECHILD);
    expect_stats(1, 1, 1, 0);

    threads_refused = false;
    submit_held(3, 3);
    expect_running("1 3");
}
END_TEST

START_TEST(an_idle_pool_gives_back_the_memory_of_a_long_queue)
{
    first_failure = LONG_MAX;
    open_pool(sized(2, 2, SIZE_MAX), THREADED);
    struct tpool_group *group;
    assert_ok(tpool_group_create(pool, &group));
    ck_assert_int_eq(tpool_prestart(pool), 2);
    tpool_pause(pool);
    armed = true;
    for (int i = 0; i < 100000; i++)
        REQUIRE((_i ? tpool_spawn(group, do_nothing, NULL)
                    : tpool_execute(pool, do_nothing, NULL)) == 0);
    long when_full = live_blocks;
    tpool_resume(pool);
    for (int64_t deadline = wait_deadline(); live_blocks > when_full / (_i ? 3 : 10);)
        REQUIRE(wait_more(deadline));
    armed = false;
    assert_ok(tpool_group_destroy(group));
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("lib/fault");
    TCase *tcase = fixture_case(suite, "fault");
    tcase_add_loop_test(tcase, every_failure_is_clean, 0, 2 * COUNT(scenarios));
    tcase_add_test(tcase, java_10_departure_no_task_is_queued_without_a_worker);
    tcase_add_loop_test(tcase, an_idle_pool_gives_back_the_memory_of_a_long_queue, 0, 2);
    return suite;
}
