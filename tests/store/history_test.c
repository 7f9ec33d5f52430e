#include "report/format.h"
#include "store/fixture.h"
#include "store/history_rows.h"
#include "store/sweep.h"
#include "store/table.h"
#include "support/wait.h"

#define QUERY(...) ((struct history_query){ __VA_ARGS__ })

static usec_t history_age = 1000 * USEC_DAY;
static uint64_t history_size = 1 << 30;

/* New rows are in a table of their own until the writer files them. A change of the retention sets
 * it to work at once. */
static void file_rows(void)
{
    ck_assert(commit(COMMIT_WRITTEN));
    database_set_retention(the.database, history_age++, history_size);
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

static void record_many(const char *task, int count, enum run_result result)
{
    for (int i = 1; i <= count; i++) {
        record(finished(task, the.next_id++, result));
        if (i % 1000 == 0 || i == count)
            ck_assert(commit(COMMIT_WRITTEN));
    }
}

static void await_size(void)
{
    file_rows();
    WAIT_UNTIL(ask("SELECT sum(row_bytes + file_bytes) FROM shelves") <= (int64_t)history_size);
}

START_TEST(a_month_of_minutes_is_kept)
{
    record_many("minutely", 30 * 24 * 60, RESULT_OK);
    await_size();
    ck_assert_int_eq(ask("SELECT count(*) FROM history"), 30 * 24 * 60);
}

/* The flood is of successes, or of failures. */
START_TEST(a_flood_stays_within_the_size_and_spares_other_rows)
{
    history_size = 1 << 20;
    record_many("tick", 1, RESULT_OK + !_i);
    record_many("daily", 1, RESULT_OK);
    record_many("tick", 14000, RESULT_OK + _i);
    await_size();
    ck_assert_uint_gt(count_events(QUERY(.task = "tick")), 3000);
    assert_runs(QUERY(.task = "tick", .limit = 1), "14002");
    assert_runs(QUERY(.id = 1), "1");
    assert_runs(QUERY(.id = 2), "2");
    assert_runs(QUERY(.id = 3), "");

    /* The file itself shrinks. It keeps a megabyte of free pages. */
    WAIT_UNTIL(ask("PRAGMA page_count") * TABLE_PAGE_BYTES < 2200 << 10);
}

START_TEST(a_users_many_small_jobs_push_out_nobody_else)
{
    history_size = 1 << 20;
    record_many("daily", 1000, RESULT_OK);
    for (int i = 0; i < 100; i++) {
        g_autofree char *name = g_strdup_printf("alice/job-%d", i);
        record_many(name, 60, RESULT_OK + i % 2);
    }
    await_size();
    ck_assert_uint_lt(count_events(QUERY(0)), 7000);
    ck_assert_uint_eq(count_events(QUERY(.task = "daily")), 1000);
}

/* As if the host had been up for that long, or had been started anew. */
static void change_clock(const char *change)
{
    close_database();
    g_autofree char *text = g_strconcat("UPDATE age_clock SET ", change, NULL);
    ask(text);
    open_database();
}

#define TWO_DAYS_LATER "base = base + 2 * 86400e6"

START_TEST(old_rows_are_pruned)
{
    record_many("a", 450, RESULT_OK);
    record_many("a", 450, RESULT_FAILED);
    change_clock(TWO_DAYS_LATER);
    record_many("a", 1, RESULT_OK);
    ck_assert_uint_eq(count_events(QUERY(0)), 901);
    database_set_retention(the.database, USEC_DAY, history_size);
    WAIT_UNTIL(count_events(QUERY(0)) == 1);
    assert_runs(QUERY(0), "901");
}

START_TEST(the_wall_clock_ages_nothing)
{
    history_age = USEC_DAY;
    for (int years = -10; years <= 10; years += 10) {
        struct event event = finished("a", the.next_id++, RESULT_OK);
        event.time += 365 * USEC_DAY * -years;
        record(event);
    }
    uint64_t failed = submit(1, "A=b");
    save_submitted(failed, failed, SAVED_FAILED);
    file_rows();

    /* Nor does the time that another boot has counted. */
    change_clock("boot = boot + 1, " TWO_DAYS_LATER);
    record_many("a", 1, RESULT_OK);
    file_rows();
    assert_runs(QUERY(0), "5 3 2 1");
    ck_assert_uint_eq(count_retryable(failed), 1);

    /* A row from the future holds up no pruning. */
    change_clock(TWO_DAYS_LATER);
    file_rows();
    WAIT_UNTIL(count_events(QUERY(0)) == 0 && count_retryable(failed) == 0);
}

START_TEST(an_idle_database_prunes_when_a_row_expires)
{
    record(finished("a", 1, RESULT_OK));
    file_rows();
    database_set_retention(the.database, 300 * USEC_MS, history_size);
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
    g_autofree char *text = g_strnfill(run < 100 ? 100000 : 1, 'x');
    g_autofree char *path = output_path(run), *folder = g_path_get_dirname(path);
    g_mkdir_with_parents(folder, 0700);
    ck_assert(g_file_set_contents_full(path, text, -1, G_FILE_SET_CONTENTS_NONE, 0600, NULL));
}

/* Stages the end of a run that has printed something. */
static void end_with_output(int run, enum run_result result)
{
    g_autoptr(GBytes) output = g_bytes_new_static("hello", 5);
    struct event event = finished("a", run, result);
    event.attempt = 1;
    event.last_output = output;
    write_output(run);
    database_history_sink(the.database, &event);
}

START_TEST(output_goes_when_its_row_is_pruned)
{
    end_with_output(1, RESULT_OK);
    commit_behind();
    change_clock(TWO_DAYS_LATER);
    end_with_output(2, RESULT_OK);
    file_rows();
    ck_assert(has_output(1));
    database_set_retention(the.database, USEC_DAY, history_size);
    WAIT_UNTIL(!has_output(1));
    ck_assert(has_output(2));
}

START_TEST(the_output_of_old_successes_goes_first_and_their_rows_stay)
{
    history_size = 1 << 20;
    for (int run = 1; run <= 20; run++)
        end_with_output(run, run <= 2 ? RESULT_FAILED : RESULT_OK);
    await_size();
    WAIT_UNTIL(!has_output(3) && !has_output(12));
    ck_assert(has_output(1) && has_output(2) && has_output(14) && has_output(20));
    ck_assert_uint_eq(count_events(QUERY(0)), 20);
}

START_TEST(output_goes_when_its_row_is_folded_away)
{
    for (int run = 1; run < CHANGES_EVENTS_UNFOLDED; run++) {
        struct event event = finished("a", run, RESULT_OK);
        database_history_sink(the.database, &event);
    }
    end_with_output(5000, RESULT_OK);
    end_with_output(5001, RESULT_OK);
    commit_behind();
    WAIT_UNTIL(!has_output(5000));
    ck_assert(has_output(5001));
}

START_TEST(output_that_has_no_row_is_swept)
{
    end_with_output(1, RESULT_OK);
    file_rows();
    end_with_output(2, RESULT_OK);
    commit_behind();
    write_output(3);
    g_autofree char *aside = g_strconcat(the.file, ".old1", NULL);
    ck_assert(g_file_set_contents(aside, "as a restore leaves it", -1, NULL));
    ck_assert_ptr_null(sweep_start(the.database, the.outputs));
    ck_assert_int_eq(remove(aside), 0);

    struct sweep *sweep = sweep_start(the.database, the.outputs);
    WAIT_UNTIL(!has_output(3));
    sweep_free(sweep);
    ck_assert(has_output(1) && has_output(2));
}

START_TEST(output_that_its_row_did_not_know_of_is_counted_and_pruned)
{
    for (int run = 1; run <= 2; run++) {
        struct event event = finished("a", run, RESULT_LOST);
        event.attempt = 1;
        database_history_sink(the.database, &event);
        if (run == 1)
            file_rows();
        write_output(run);
    }
    commit_behind();
    struct sweep *sweep = sweep_start(the.database, the.outputs);
    WAIT_UNTIL(ask("SELECT sum(file_bytes) FROM shelves") >= 200000);
    sweep_free(sweep);
    ck_assert(has_output(1) && has_output(2));

    change_clock(TWO_DAYS_LATER);
    database_set_retention(the.database, USEC_DAY, history_size);
    WAIT_UNTIL(!has_output(1) && !has_output(2));
}

START_TEST(output_stays_for_an_end_that_the_next_daemon_will_report)
{
    struct saved_run run = { .task = (char *)"a",
                             .state = SAVED_STARTING,
                             .spec = { .id = 1, .attempt = 1 } };
    the.store->save_run(the.store, &run);
    commit_behind();
    for (int id = 2; id >= 1; id--) {
        write_output(id);
        database_recount_output(the.database, (struct attempt_key){ id, 1 });
    }
    WAIT_UNTIL(!has_output(2));
    ck_assert(has_output(1));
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
    tcase_add_test(tests, a_month_of_minutes_is_kept);
    tcase_add_test(tests, a_users_many_small_jobs_push_out_nobody_else);
    tcase_add_loop_test(tests, a_flood_stays_within_the_size_and_spares_other_rows, 0, 2);
    tcase_add_test(tests, the_wall_clock_ages_nothing);
    tcase_add_test(tests, the_output_of_old_successes_goes_first_and_their_rows_stay);
    tcase_add_test(tests, old_rows_are_pruned);
    tcase_add_test(tests, an_idle_database_prunes_when_a_row_expires);
    tcase_add_test(tests, output_goes_when_its_row_is_pruned);
    tcase_add_test(tests, output_goes_when_its_row_is_folded_away);
    tcase_add_test(tests, output_that_has_no_row_is_swept);
    tcase_add_test(tests, output_that_its_row_did_not_know_of_is_counted_and_pruned);
    tcase_add_test(tests, output_stays_for_an_end_that_the_next_daemon_will_report);
    tcase_add_test(tests, typical_durations_are_medians_of_successes);
    return database_suite("history", tests);
}
