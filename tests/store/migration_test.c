/* The runs of format-1.sql are listed in make-format-1. */
#include "store/fixture.h"
#include "store/migrations.h"
#include "store/table.h"
#include "support/wait.h"

#include <inttypes.h>
#include <sys/wait.h>
#include <unistd.h>

static void append_argv(GString *text, char **argv)
{
    g_autofree char *words = argv ? g_strjoinv(",", argv) : g_strdup("-");
    g_string_append_printf(text, " %s\n", g_str_has_prefix(words, "tail") ? "tail" : words);
}

static void append_commands(GString *text, const struct saved_batch *batch)
{
    for (guint i = 0; i < batch->commands->items->len; i++) {
        const struct queued_command *command = command_list_at(batch->commands, i);
        g_auto(GStrv) argv = queued_command_argv(command, batch->submission);
        g_string_append_printf(text, " %" PRIu64 ".%u", command->id, command->attempt);
        append_argv(text, argv);
    }
}

static void assert_runs_loaded(void)
{
    static const char *const states[] = { [SAVED_OWED] = "owed", [SAVED_STARTED] = "started" };
    g_autoptr(GString) text = g_string_new(NULL);
    for (guint i = 0; i < the.saved.runs->len; i++) {
        const struct saved_run *run = &g_array_index(the.saved.runs, struct saved_run, i);
        g_string_append_printf(text, "%" PRIu64 ".%u %s %s %s", run->spec.id, run->spec.attempt,
                               run->task, states[run->state], run_cause_names[run->spec.cause]);
        append_argv(text, run->spec.argv);
    }
    ck_assert_str_eq(text->str, "1.1 long started request -\n"
                                "3.1 child owed chain -\n"
                                "4.2 flaky owed request -\n"
                                "17.1 @submitted started submission tail\n"
                                "18.2 @submitted owed submission echo,again\n");
}

static void assert_loaded_whole(void)
{
    assert_runs_loaded();
    g_autoptr(GString) text = g_string_new(NULL);
    for (guint i = 0; i < the.saved.batches->len; i++) {
        const struct saved_batch *batch = &g_array_index(the.saved.batches, struct saved_batch, i);
        g_string_append_printf(text, "%" PRIu64 "-%" PRIu64 " %s after %s%s\n",
                               batch->submission->id, batch->last_run, batch->submission->pool,
                               batch->submission->after ? *batch->submission->after : "0",
                               batch->not_before ? " delayed" : "");
        append_commands(text, batch);
        ck_assert_str_eq(g_environ_getenv(batch->submission->env, "TOKEN"), "kept");
    }
    ck_assert_str_eq(text->str, "10-10 held after 0\n 10.1 echo,one,,two\n"
                                "11-11 submitted after 10\n 11.1 echo,after\n"
                                "12-12 submitted after 0 delayed\n 12.1 echo,delayed\n"
                                "13-16 held after 0\n 14.1 /bin/sh,-c,echo a\n"
                                " 15.1 /bin/sh,-c,echo b\n 16.1 /bin/sh,-c,echo c\n"
                                "17-17 submitted after 0\n"
                                "18-18 held after 0\n");
    ck_assert_str_eq(g_array_index(the.saved.pools, struct saved_pool, 0).name, "held");
    ck_assert(g_array_index(the.saved.pools, struct saved_pool, 0).record.paused);
    ck_assert_uint_gt(the.saved.next_id, 18);
    ck_assert_uint_eq(count_events((struct history_query){ 0 }), 7);
}

static void assert_migrated(void)
{
    ck_assert_int_eq(ask("PRAGMA user_version"), STATE_FORMAT);
    struct saved_batch failed;
    char *error = NULL;
    ck_assert(history_failed_runs(the.database, 6, 0, &failed, &error));
    g_autoptr(GString) text = g_string_new(NULL);
    append_commands(text, &failed);
    ck_assert_str_eq(text->str, " 8.1 /bin/sh,-c,test $TPOOLD_ATTEMPT = 2\n"
                                " 9.1 /bin/sh,-c,test $TPOOLD_ATTEMPT = 2\n");
    saved_batch_clear(&failed);
    reopen_database();
    assert_loaded_whole();
}

/* The columns and indexes, in any order. */
static int64_t layout_checksum(void)
{
    return ask("SELECT sum(length(m.name) * 1000003 + coalesce(length(c.name || c.type) * 1009"
               " + unicode(c.name) + c.pk, 0))"
               " FROM sqlite_master m LEFT JOIN pragma_table_info(m.name) c");
}

START_TEST(format_1_opens_whole)
{
    int64_t new_layout = layout_checksum();
    close_database();
    install_format_1(the.folder);
    open_database();
    assert_loaded_whole();
    assert_migrated();
    ck_assert_int_eq(layout_checksum(), new_layout);
}

START_TEST(format_1_opens_on_a_full_disk)
{
    close_database();
    install_format_1(the.folder);
    ask("SELECT 1 FROM ids"); /* leaves the index that readers share, as a kill does */
    disk_is_full = true;
    open_database();
    assert_runs_loaded();
    ck_assert_int_eq(the.troubles, 1);
    the.store->save_pool(the.store, "later", &(struct pool_record){ true, 77, 1, 2, 3, 4 });
    ck_assert(!commit(COMMIT_SYNCED));

    disk_is_full = false;
    WAIT_UNTIL(the.recoveries == 1);
    assert_migrated();
    ck_assert_uint_eq(the.saved.pools->len, 2);
}

START_TEST(a_kill_in_the_middle_of_a_migration_loses_nothing)
{
    int status, kills = 0;
    do {
        close_database();
        install_format_1(the.folder);
        pid_t child = check_fork();
        if (child == 0) {
            writes_left = 1 + 17 * kills;
            open_database();
            _exit(0);
        }
        ck_assert_int_eq(waitpid(child, &status, 0), child);
        open_database();
        assert_loaded_whole();
        kills++;
    } while (WIFSIGNALED(status));
    ck_assert_int_eq(status, 0);
    ck_assert_int_gt(kills, 3);
}

START_TEST(a_reader_leaves_format_1_as_it_is)
{
    close_database();
    install_format_1(the.folder);
    char *error = NULL;
    g_autoptr(GHashTable) durations = history_typical_durations(the.folder, &error);
    ck_assert_pstr_eq(error, NULL);
    ck_assert(g_hash_table_contains(durations, "parent"));
    ck_assert_int_eq(ask("PRAGMA user_version"), 1);
}

START_TEST(a_file_from_format_1_is_made_able_to_shrink)
{
    close_database();
    install_format_1(the.folder);
    ck_assert_int_eq(ask("PRAGMA auto_vacuum"), 0);
    open_database();
    WAIT_UNTIL(ask("PRAGMA auto_vacuum") != 0);
    assert_migrated();
    ck_assert_int_eq(the.troubles, 0);
}

START_TEST(a_column_may_join_a_list_anywhere)
{
    struct row {
        int64_t id, old, number;
        enum run_result result;
    } row = { 1, 2, 3, RESULT_LOST };
    const struct column id = { "id", COLUMN_INT64, .offset = offsetof(struct row, id) };
    const struct column old = { "old", COLUMN_INT64, .offset = offsetof(struct row, old) };
    struct table before = { "t", .columns = (struct column[]){ id, old, { 0 } } };
    struct table after = {
        "t",
        .columns =
            (struct column[]){
                id,
                { "result", COLUMN_ENUM, offsetof(struct row, result), run_result_names },
                old,
                { "number", COLUMN_INT64, .offset = offsetof(struct row, number) },
                { 0 },
            },
    };
    struct sql sql;
    sql_open(&sql, ":memory:", SQLITE_OPEN_READWRITE);
    table_complete(&sql, &before);
    table_put(&sql, &before, &row);
    table_complete(&sql, &after);
    row.id = 2;
    table_put(&sql, &after, &row);

    ck_assert(table_get(&sql, &after, 1, &row));
    ck_assert(row.old == 2 && row.number == 0 && row.result == 0);
    ck_assert(table_get(&sql, &after, 2, &row));
    ck_assert(row.old == 2 && row.number == 3 && row.result == RESULT_LOST);
    sql_close(&sql);
}

Suite *test_suite(void)
{
    TCase *tests = tcase_create("migration");
    tcase_add_checked_fixture(tests, install_disk, NULL);
    tcase_add_test(tests, format_1_opens_whole);
    tcase_add_test(tests, format_1_opens_on_a_full_disk);
    tcase_add_test(tests, a_kill_in_the_middle_of_a_migration_loses_nothing);
    tcase_add_test(tests, a_reader_leaves_format_1_as_it_is);
    tcase_add_test(tests, a_file_from_format_1_is_made_able_to_shrink);
    tcase_add_test(tests, a_column_may_join_a_list_anywhere);
    return database_suite("migration", tests);
}
