#include "report/format.h"
#include "store/fixture.h"
#include "store/history_rows.h"
#include "store/sweep.h"
#include "support/wait.h"

#define QUERY(...) ((struct history_query){ __VA_ARGS__ })

/* New rows are in a table of their own until the writer files them. A change of the retention sets
 * it to work at once. */
static void file_rows(void)
{
    static usec_t retention = 1000 * USEC_DAY;
    ck_assert(commit(COMMIT_WRITTEN));
    database_set_retention(the.database, retention++);
    WAIT_UNTIL(ask("SELECT count(*) FROM recent") == 0);
}

static void assert_runs(struct history_query query, const char *expected)
{
    g_autoptr(GPtrArray) events = list(query);
    g_autoptr(GString) runs = g_string_new(NULL);
    for (guint i = 0; i < events->len; i++)
        g_string_append_printf(runs, "%s%d", i ? " " : "",
                               (int)((struct event *)events->pdata[i])->run);
    ck_assert_str_eq(runs->str, expected);
}

START_TEST(events_come_back_as_they_went_in)
{
    usec_t now = g_get_real_time();
    struct event events[] = {
        { EVENT_FINISHED,
          now,
          1,
          "a",
          "io",
          "x:1",
          2,
          3,
          ARGV("ls", "\xff"),
          "why",
          .scheduled = 4,
          .attempt = 5,
          .late = 6,
          .result = RESULT_FAILED,
          .exit_status = 7,
          .started = 8,
          .duration = 9,
          .cpu = 10,
          .max_rss_kb = 11,
          .retry_in = 12 },
        { EVENT_FINISHED, now, .task = "a", .result = RESULT_TIMEOUT, .signal = 9 },
        { EVENT_REJECTED, now, .task = "a", .reason = "full", .policy = REJECT_GROW,
          .dropped = true, .pool_size = 1, .active = 2, .queued = 3, .completed = 4 },
        { EVENT_SKIPPED, now, .task = "a", .reason = "overlap", .blocked_by = 5 },
        { EVENT_MISSED, now, 40, .task = "a", .reason = "down" },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(events); i++)
        record(events[i]);
    record((struct event){ EVENT_STARTED, now, .task = "a" });

    g_autoptr(GPtrArray) stored = list(QUERY(0));
    ck_assert_uint_eq(stored->len, G_N_ELEMENTS(events));
    for (size_t i = 0; i < stored->len; i++) {
        g_autofree char *sent = event_json_text(&events[i]);
        g_autofree char *kept = event_json_text(stored->pdata[stored->len - 1 - i]);
        ck_assert_str_eq(kept, sent);
    }
}

START_TEST(queries_select_and_order)
{
    static const struct {
        const char *task;
        enum run_result result;
        uint64_t batch;
        int minute;
    } runs[] = {
        { "a", RESULT_OK, 0, 1 },
        { "b", RESULT_FAILED, 0, 2 },
        { "a", RESULT_TIMEOUT, 0, 3 },
        { "@submitted", RESULT_OK, 99, 4 },
        { "@submitted", RESULT_LOST, 99, 5 },
        { "a", RESULT_CANCELLED, 0, 6 },
        { "a", RESULT_OK, 0, 2 }, /* the clock was set back */
    };
    usec_t start = g_get_real_time() - USEC_HOUR;
    for (size_t i = 0; i < G_N_ELEMENTS(runs); i++) {
        struct event event = finished(runs[i].task, i + 1, runs[i].result);
        event.batch = runs[i].batch;
        event.time = start + runs[i].minute * USEC_MIN;
        record(event);
        if ((int)i == 3 * _i)
            file_rows();
    }
    assert_runs(QUERY(0), "7 6 5 4 3 2 1");
    assert_runs(QUERY(.limit = 2), "7 6");
    assert_runs(QUERY(.failed = true), "5 3 2");
    assert_runs(QUERY(.since = start + 4 * USEC_MIN), "6 5 4");
    assert_runs(QUERY(.task = "a"), "7 6 3 1");
    assert_runs(QUERY(.task = "a", .failed = true), "3");
    assert_runs(QUERY(.task = "nobody' OR 1"), "");
    assert_runs(QUERY(.id = 2), "2");
    assert_runs(QUERY(.id = 2, .task = "a"), "");
    assert_runs(QUERY(.id = 99), "5 4");
    assert_runs(QUERY(.id = 99, .failed = true), "5");
}

static void assert_last_output(uint64_t run, const char *task, const char *expected)
{
    struct event *event;
    char *error = NULL;
    ck_assert(history_last_output(the.database, run, task, &event, &error));
    ck_assert_int_eq(event != NULL, expected != NULL);
    if (expected) {
        g_autoptr(GBytes) bytes = g_bytes_new(expected, strlen(expected));
        ck_assert(g_bytes_equal(event->last_output, bytes));
    }
    event_free(event);
}

START_TEST(the_last_output_is_kept)
{
    const char *outputs[] = { "first try\n", "second try\n", "next run\xff" };
    for (int i = 0; i < 3; i++) {
        struct event event = finished("a", i < 2 ? 1 : 2, i ? RESULT_OK : RESULT_FAILED);
        g_autoptr(GBytes) output = g_bytes_new(outputs[i], strlen(outputs[i]));
        event.last_output = output;
        record(event);
    }
    record((struct event){ EVENT_REJECTED, g_get_real_time(), .task = "a", .dropped = true });
    reopen_database();
    assert_last_output(1, NULL, outputs[1]);
    assert_last_output(0, "a", outputs[2]);
    assert_last_output(3, NULL, NULL);
}

static void end_batch_run(uint64_t run, enum event_kind kind, enum run_result result)
{
    struct event event = finished(TASK_SUBMITTED, run, result);
    event.kind = kind;
    event.batch = 1;
    record(event);
}

START_TEST(totals_count_each_run_by_its_latest_end)
{
    for (int run = 2; run < 5002; run++)
        end_batch_run(run, EVENT_FINISHED, run < 5 ? RESULT_FAILED : RESULT_OK);
    file_rows();
    end_batch_run(2, EVENT_FINISHED, RESULT_OK);
    end_batch_run(5002, EVENT_REJECTED, RESULT_OK);
    end_batch_run(5003, EVENT_SKIPPED, RESULT_OK);

    struct history_totals totals;
    char *error = NULL;
    ck_assert(history_totals(the.database, 1, &totals, &error));
    ck_assert_mem_eq(&totals, &((struct history_totals){ { 4998, 2 }, 1, 1 }), sizeof totals);
    ck_assert(history_totals(the.database, 2, &totals, &error));
    ck_assert_mem_eq(&totals, &((struct history_totals){ .finished = { 1 } }), sizeof totals);
}

static guint count_retryable(uint64_t id)
{
    char *error = NULL;
    struct saved_batch failed;
    ck_assert(history_failed_runs(the.database, id, 0, &failed, &error));
    guint count = failed.commands->items->len;
    ck_assert_int_eq(failed.submission != NULL, count > 0);
    for (guint i = 0; i < count; i++) {
        const struct queued_command *command = command_list_at(failed.commands, i);
        g_auto(GStrv) argv = queued_command_argv(command, failed.submission);
        ck_assert_str_eq(argv[0], failed.submission->is_batch ? "/bin/sh" : "echo");
        ck_assert_str_eq(argv[2], "\xff");
        ck_assert_uint_eq(command->attempt, 1);
        ck_assert_str_eq(failed.submission->env[1], "A=b");
        ck_assert_uint_eq(failed.last_run, batch_of(failed.submission->id)->last_run);
    }
    saved_batch_clear(&failed);
    return count;
}

START_TEST(failed_runs_are_found_by_run_or_batch)
{
    uint64_t batch = submit(3, "A=b"), single = submit(1, "A=b");
    save_submitted(batch, batch + 1, SAVED_FAILED);
    save_submitted(batch, batch + 3, SAVED_FAILED);
    save_submitted(single, single, SAVED_FAILED);
    commit_behind();
    ck_assert_uint_eq(count_retryable(batch), 2);
    ck_assert_uint_eq(count_retryable(batch + 1), 1);
    ck_assert_uint_eq(count_retryable(batch + 2), 0);
    ck_assert_uint_eq(count_retryable(single), 1);
}

START_TEST(a_flood_folds_and_its_counts_add_up)
{
    /* In one unit, so that the writer cannot take a part. */
    for (int run = 1; run <= 30000; run++) {
        g_autofree char *task = g_strdup_printf("task-%d", run % 10);
        struct event event = finished(task, run, run % 1001 ? RESULT_OK : RESULT_FAILED);
        database_history_sink(the.database, &event);
    }
    commit_behind();
    ck_assert_uint_eq(count_events(QUERY(0)), 30000);
    g_autoptr(GPtrArray) all = list(QUERY(0)), failures = list(QUERY(.failed = true));
    ck_assert_uint_lt(all->len, CHANGES_EVENTS_UNFOLDED + 30);
    ck_assert_uint_eq(failures->len, 29);
    assert_runs(QUERY(.limit = 3), "30000 29999 29998");
}

START_TEST(the_cap_keeps_failures_and_the_file_levels_off)
{
    record(finished("tick", 1, RESULT_FAILED));
    record(finished("daily", 2, RESULT_OK));
    int64_t pages = 0;
    for (int round = 0, run = 3; round < 8; round++) {
        for (int i = 0; i < 700; i++)
            record(finished("tick", run++, RESULT_OK));
        file_rows();
        if (round == 3)
            pages = ask("PRAGMA page_count");
    }
    ck_assert_int_le(ask("PRAGMA page_count"), pages * 11 / 10);
    uint64_t kept = count_events(QUERY(.task = "tick"));
    ck_assert(kept > HISTORY_CAP - 20 && kept <= HISTORY_CAP + 1);
    assert_runs(QUERY(.task = "tick", .limit = 1), "5602");
    assert_runs(QUERY(.failed = true), "1");
    assert_runs(QUERY(.task = "daily"), "2");
}

START_TEST(old_rows_are_pruned)
{
    for (int run = 1; run <= 901; run++) {
        struct event event = finished("a", run, run % 2 ? RESULT_OK : RESULT_FAILED);
        event.time -= run <= 900 ? 2 * USEC_DAY : 0;
        record(event);
    }
    ck_assert_uint_eq(count_events(QUERY(0)), 901);
    database_set_retention(the.database, USEC_DAY);
    WAIT_UNTIL(count_events(QUERY(0)) == 1);
    assert_runs(QUERY(0), "901");
}

START_TEST(an_idle_database_prunes_when_a_row_expires)
{
    record(finished("a", 1, RESULT_OK));
    file_rows();
    database_set_retention(the.database, 300 * USEC_MS);
    WAIT_UNTIL(ask("SELECT count(*) FROM history") == 0);
    ck_assert_int_eq(ask("SELECT count(*) FROM shelves"), 0);
}

static char *output_path(int run)
{
    return g_strdup_printf("%s/output/%d.1", the.folder, run);
}

static bool has_output(int run)
{
    g_autofree char *path = output_path(run);
    return g_file_test(path, G_FILE_TEST_EXISTS);
}

static void write_output(int run)
{
    g_autofree char *path = output_path(run), *folder = g_path_get_dirname(path);
    g_mkdir_with_parents(folder, 0700);
    ck_assert(g_file_set_contents_full(path, "hello", -1, G_FILE_SET_CONTENTS_NONE, 0600, NULL));
}

/* Stages the end of a run that has printed something. */
static void end_with_output(int run, usec_t age)
{
    g_autoptr(GBytes) output = g_bytes_new_static("hello", 5);
    struct event event = finished("a", run, RESULT_OK);
    event.attempt = 1;
    event.time -= age;
    event.last_output = output;
    write_output(run);
    database_history_sink(the.database, &event);
}

START_TEST(output_goes_when_its_row_is_pruned)
{
    end_with_output(1, 2 * USEC_DAY);
    end_with_output(2, 0);
    file_rows();
    ck_assert(has_output(1));
    database_set_retention(the.database, USEC_DAY);
    WAIT_UNTIL(!has_output(1));
    ck_assert(has_output(2));
}

START_TEST(output_goes_when_its_row_is_folded_away)
{
    for (int run = 1; run < CHANGES_EVENTS_UNFOLDED; run++) {
        struct event event = finished("a", run, RESULT_OK);
        database_history_sink(the.database, &event);
    }
    end_with_output(5000, 0);
    end_with_output(5001, 0);
    commit_behind();
    WAIT_UNTIL(!has_output(5000));
    ck_assert(has_output(5001));
}

START_TEST(output_that_has_no_row_is_swept)
{
    end_with_output(1, 0);
    file_rows();
    end_with_output(2, 0);
    commit_behind();
    write_output(3);
    struct sweep *sweep = sweep_start(the.database, the.outputs);
    WAIT_UNTIL(!has_output(3));
    sweep_free(sweep);
    ck_assert(has_output(1) && has_output(2));
}

START_TEST(typical_durations_are_medians_of_successes)
{
    for (int i = 0; i < 5; i++) {
        struct event event = finished("a", i + 1, i < 3 ? RESULT_OK : RESULT_FAILED);
        event.duration = (usec_t[]){ 900, 10, 20, 1, 1 }[i];
        record(event);
        event.task = "failing";
        event.result = RESULT_TIMEOUT;
        record(event);
    }
    file_rows();
    char *error = NULL;
    g_autoptr(GHashTable) durations = history_typical_durations(the.folder, &error);
    ck_assert_int_eq(*(usec_t *)g_hash_table_lookup(durations, "a"), 20);
    ck_assert_int_eq(*(usec_t *)g_hash_table_lookup(durations, "failing"), 10);

    g_autofree char *elsewhere = g_build_filename(the.folder, "missing", NULL);
    g_autoptr(GHashTable) none = history_typical_durations(elsewhere, &error);
    ck_assert_uint_eq(g_hash_table_size(none), 0);
}

Suite *test_suite(void)
{
    TCase *tests = tcase_create("history");
    tcase_add_test(tests, events_come_back_as_they_went_in);
    tcase_add_loop_test(tests, queries_select_and_order, 0, 4);
    tcase_add_test(tests, the_last_output_is_kept);
    tcase_add_test(tests, totals_count_each_run_by_its_latest_end);
    tcase_add_test(tests, failed_runs_are_found_by_run_or_batch);
    tcase_add_test(tests, a_flood_folds_and_its_counts_add_up);
    tcase_add_test(tests, the_cap_keeps_failures_and_the_file_levels_off);
    tcase_add_test(tests, old_rows_are_pruned);
    tcase_add_test(tests, an_idle_database_prunes_when_a_row_expires);
    tcase_add_test(tests, output_goes_when_its_row_is_pruned);
    tcase_add_test(tests, output_goes_when_its_row_is_folded_away);
    tcase_add_test(tests, output_that_has_no_row_is_swept);
    tcase_add_test(tests, typical_durations_are_medians_of_successes);
    return database_suite("history", tests);
}
