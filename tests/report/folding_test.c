#include "report/log_queue.h"
#include "report/samples.h"
#include "support/suite.h"

#include <stdio.h>

#define ANY_KIND(array) ((array)[EVENT_STARTED] + (array)[EVENT_FINISHED] + (array)[EVENT_REJECTED])

static struct log_queue *queue;
static usec_t now;

static struct written {
    uint64_t entries[EVENT_KIND_COUNT], counts[EVENT_KIND_COUNT];
    uint64_t failures, folds, quiet_lines;
} written;

static void set_up(void)
{
    queue = log_queue_new(LOG_RATE_FULL);
    now = USEC_DAY;
    written = (struct written){ 0 };
}

static void tear_down(void)
{
    log_queue_free(queue);
}

static void push(struct event event)
{
    event.time = now;
    log_queue_push(queue, &event, now);
}

static const char *task_name(int number)
{
    static char name[20];
    snprintf(name, sizeof name, "task-%d", number);
    return name;
}

static void tally(void *context, const struct event *event)
{
    struct written *totals = context;
    totals->entries[event->kind]++;
    totals->counts[event->kind] += event_count(event);
    totals->folds += event->count > 1;
    totals->failures += event_is_failure(event) ? event_count(event) : 0;
    totals->quiet_lines += event->count <= 1 && g_strcmp0(event->task, "quiet") == 0;
}

static void write_to(event_sink *sink, void *context, bool flush)
{
    for (bool more = true; more;) {
        GQueue entries = G_QUEUE_INIT;
        more = log_queue_take(queue, now, flush, &entries);
        log_entries_consume(&entries, sink, context);
    }
}

static void write_due(void)
{
    write_to(tally, &written, false);
}

/* Sleeps as the writer would, from one due time to the next. */
static void write_all(void)
{
    for (usec_t due; (due = log_queue_next_due(queue)) != USEC_NEVER; write_due())
        now = MAX(now, due);
}

START_TEST(twenty_a_second_are_never_folded)
{
    for (int i = 0; i < 200; i++, now += 50 * USEC_MS) {
        push(sample_started("tick"));
        push(sample_finished("tick", RESULT_OK));
        write_due();
    }
    ck_assert_uint_eq(ANY_KIND(written.entries), 400);
    ck_assert_int_eq(log_queue_next_due(queue), USEC_NEVER);
}

START_TEST(the_twenty_first_folds_for_a_second)
{
    for (int i = 0; i < 100; i++)
        push(sample_rejected("busy"));
    push(sample_rejected("other"));
    write_due();
    ck_assert_uint_eq(written.entries[EVENT_REJECTED], 21);
    ck_assert_int_eq(log_queue_next_due(queue), now + USEC_SEC);

    write_all();
    ck_assert_uint_eq(written.entries[EVENT_REJECTED], 22);
    ck_assert_uint_eq(written.counts[EVENT_REJECTED], 101);
}

START_TEST(a_failure_is_not_hidden_by_its_own_successes)
{
    for (int i = 0; i < 100; i++)
        push(sample_finished("tick", RESULT_OK));
    push(sample_finished("tick", RESULT_FAILED));
    write_due();
    ck_assert_uint_eq(written.failures, 1);
}

START_TEST(a_thousand_tasks_each_second_are_logged_in_full)
{
    for (int second = 0; second < 30; second++, now += USEC_SEC) {
        for (int task = 0; task < 1000; task++) {
            push(sample_started(task_name(task)));
            push(sample_finished(task_name(task), RESULT_OK));
        }
        write_due();
    }
    ck_assert_uint_eq(ANY_KIND(written.entries), 60000);
}

START_TEST(overload_folds_successes_and_keeps_the_rate)
{
    uint64_t pushed = 0, rejections = 0, after_burst = 0;
    for (int tick = 0; tick < 1000; tick++, now += 20 * USEC_MS) {
        for (int i = 0; i < 200; i++)
            push(sample_finished(task_name(pushed++ % 5000), RESULT_OK));
        push(sample_rejected(task_name(tick)));
        write_due();
        ck_assert_uint_eq(written.entries[EVENT_REJECTED], ++rejections);
        if (tick == 499)
            after_burst = ANY_KIND(written.entries);
    }
    uint64_t in_ten_seconds = ANY_KIND(written.entries) - after_burst;
    ck_assert_uint_le(in_ten_seconds, 11 * LOG_EVENTS_PER_SECOND);
    ck_assert_uint_ge(in_ten_seconds, 9 * LOG_EVENTS_PER_SECOND);

    write_all();
    ck_assert_uint_eq(written.counts[EVENT_FINISHED], pushed);
}

START_TEST(a_user_unit_stays_under_the_limit_of_journald)
{
    log_queue_free(queue);
    queue = log_queue_new(LOG_RATE_USER_UNIT);
    for (int tick = 0; tick < 1500; tick++, now += 20 * USEC_MS) {
        for (int i = 0; i < 20; i++) {
            push(sample_output(task_name(i), "y"));
            push(sample_started(task_name(tick + i)));
        }
        if (tick > 750)
            push(sample_rejected(task_name(tick)));
        write_due();
    }
    ck_assert_uint_le(ANY_KIND(written.entries) + written.entries[EVENT_OUTPUT], 9000);
    write_all();
    ck_assert_uint_eq(written.counts[EVENT_OUTPUT], 30000);
    ck_assert_uint_eq(written.entries[EVENT_REJECTED], 749);
}

START_TEST(a_flood_of_skips_delays_no_rejection)
{
    for (int task = 0; task < 30000; task++)
        push((struct event){ EVENT_SKIPPED, .task = task_name(task), .reason = "overlap" });
    push(sample_rejected("other"));
    write_due();
    ck_assert_uint_eq(written.entries[EVENT_REJECTED], 1);
    ck_assert_uint_lt(written.entries[EVENT_SKIPPED], 30000);
}

START_TEST(a_stall_holds_a_bounded_number_of_entries)
{
    /* Slowly enough that only the lack of a reader can fold them. */
    for (int i = 0; i < 60000; i++, now += USEC_SEC) {
        push(sample_finished("a", RESULT_OK));
        push(sample_rejected("a"));
    }
    write_all();
    ck_assert_uint_eq(written.counts[EVENT_FINISHED], 60000);
    ck_assert_uint_eq(written.counts[EVENT_REJECTED], 60000);
    ck_assert_uint_lt(written.entries[EVENT_FINISHED], written.entries[EVENT_REJECTED]);
    ck_assert_uint_lt(written.entries[EVENT_REJECTED], 30000);
}

static void expect_next_number(void *context, const struct event *event)
{
    int *next = context;
    g_autofree char *line = g_strndup(event->line, event->line_length);
    if (!g_str_equal(line, task_name((*next)++)))
        ck_abort_msg("line %d is %s", *next - 1, line);
}

START_TEST(a_burst_of_output_is_logged_whole_and_in_order)
{
    for (int i = 0; i < 170000; i++)
        push(sample_output("seq", task_name(i)));
    int next = 0;
    write_to(expect_next_number, &next, false);
    ck_assert_int_eq(next, 170000);
}

START_TEST(a_flood_of_output_silences_nobody_else)
{
    for (int i = 0; i < 400000; i++)
        push(sample_output("noisy", "y"));
    push(sample_output("quiet", "hello"));
    push(sample_rejected("other"));
    write_all();
    ck_assert_uint_eq(written.counts[EVENT_OUTPUT], 400001);
    ck_assert_uint_eq(written.folds, 1);
    ck_assert_uint_eq(written.quiet_lines, 1);
    ck_assert_uint_eq(written.entries[EVENT_REJECTED], 1);
}

START_TEST(shedding_keeps_the_count_of_lines)
{
    for (int i = 0; i < 5000; i++)
        push(sample_output("noisy", "y"));
    push(sample_rejected("other"));
    log_queue_shed_output(queue, now);
    write_to(tally, &written, true);
    ck_assert_uint_eq(written.entries[EVENT_OUTPUT], 1);
    ck_assert_uint_eq(written.counts[EVENT_OUTPUT], 5000);
    ck_assert_uint_eq(written.entries[EVENT_REJECTED], 1);
}

START_TEST(a_restart_leaves_only_lines_that_the_next_daemon_will_find)
{
    _Atomic uint64_t running = 0, ended = 0;
    struct event line = sample_output("a", "y"), end = sample_finished("a", RESULT_OK);
    push(line);
    line.receipt = (struct receipt){ &running, 1 };
    push(line);
    line.receipt = (struct receipt){ &ended, 1 };
    push(line);
    end.receipt = (struct receipt){ &ended, 2 };
    push(end);
    log_queue_drop_replayable(queue);
    write_all();
    ck_assert_uint_eq(written.counts[EVENT_OUTPUT], 2);
    ck_assert_uint_eq(written.counts[EVENT_FINISHED], 1);
}

START_TEST(counts_add_up_whatever_happens)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(_i);
    struct written pushed = { 0 };
    for (int i = 0; i < 60000; i++) {
        const char *task = task_name(g_rand_int_range(random, 0, 1 << (4 * _i)));
        struct event choices[] = {
            sample_started(task),
            sample_finished(task, g_rand_int_range(random, 0, FINISHED_RESULT_COUNT)),
            sample_rejected(task),
            sample_output(task, "line"),
            { EVENT_MISSED, .task = task, .count = g_rand_int_range(random, 0, 9) },
            { EVENT_NOTICE, .text = "note" },
        };
        struct event event = choices[g_rand_int_range(random, 0, G_N_ELEMENTS(choices))];
        tally(&pushed, &event);
        push(event);
        now += g_rand_int_range(random, 0, 200);
        if (g_rand_int_range(random, 0, 5000) == 0)
            write_due();
    }
    write_all();
    ck_assert_mem_eq(written.counts, pushed.counts, sizeof pushed.counts);
    ck_assert_uint_eq(written.failures, pushed.failures);
}

Suite *test_suite(void)
{
    TCase *tests = tcase_create("folding");
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_test(tests, twenty_a_second_are_never_folded);
    tcase_add_test(tests, the_twenty_first_folds_for_a_second);
    tcase_add_test(tests, a_failure_is_not_hidden_by_its_own_successes);
    tcase_add_test(tests, a_thousand_tasks_each_second_are_logged_in_full);
    tcase_add_test(tests, overload_folds_successes_and_keeps_the_rate);
    tcase_add_test(tests, a_user_unit_stays_under_the_limit_of_journald);
    tcase_add_test(tests, a_flood_of_skips_delays_no_rejection);
    tcase_add_test(tests, a_stall_holds_a_bounded_number_of_entries);
    tcase_add_test(tests, a_burst_of_output_is_logged_whole_and_in_order);
    tcase_add_test(tests, a_flood_of_output_silences_nobody_else);
    tcase_add_test(tests, shedding_keeps_the_count_of_lines);
    tcase_add_test(tests, a_restart_leaves_only_lines_that_the_next_daemon_will_find);
    tcase_add_loop_test(tests, counts_add_up_whatever_happens, 0, 4);
    Suite *suite = suite_create("folding");
    suite_add_tcase(suite, tests);
    return suite;
}
