#include "store/changes.h"
#include "store/fixture.h"
#include "support/program.h"
#include "support/wait.h"

#include <sys/stat.h>

static struct saved_run *saved_run(guint index)
{
    ck_assert_uint_lt(index, the.saved.runs->len);
    return &g_array_index(the.saved.runs, struct saved_run, index);
}

static void save_position(const char *task, usec_t position)
{
    the.store->save_task(the.store, task, &(struct task_record){ .position = position });
}

static void assert_same_record(const struct task_record *a, const struct task_record *b)
{
    ck_assert(a->schedule == b->schedule && a->position == b->position && a->boot == b->boot);
    ck_assert(a->high_mark == b->high_mark && a->watched_since == b->watched_since);
    const struct task_health *x = &a->health, *y = &b->health;
    ck_assert(x->paused == y->paused && x->overdue == y->overdue);
    ck_assert(x->failures_in_a_row == y->failures_in_a_row && x->last_result == y->last_result);
    ck_assert(x->last_finished == y->last_finished && x->last_duration == y->last_duration);
    ck_assert(x->last_success == y->last_success);
}

START_TEST(tasks_and_pauses_survive_a_restart)
{
    static const struct task_record records[] = {
        { UINT64_MAX - 1, INT64_MIN, 3, 4, 5, { PAUSE_FAILURES, true, 6, RESULT_LOST, 7, 8, 9 } },
        { .health.last_result = RESULT_NONE },
    };
    the.store->save_task(the.store, "a", &records[1]);
    save_position("gone", 1);
    the.store->save_pool(the.store, "io", true);
    the.store->save_pool(the.store, "resumed", true);
    ck_assert(commit(COMMIT_WRITTEN));
    the.store->save_task(the.store, "a", &records[0]);
    the.store->save_task(the.store, "b", &records[1]);
    the.store->forget_task(the.store, "gone");
    the.store->save_pool(the.store, "resumed", false);
    commit_behind();
    reopen_database();

    ck_assert_uint_eq(the.saved.tasks->len, 2);
    for (int i = 0; i < 2; i++) {
        const struct saved_task *task = &g_array_index(the.saved.tasks, struct saved_task, i);
        ck_assert_str_eq(task->name, i ? "b" : "a");
        assert_same_record(&task->record, &records[i]);
    }
    ck_assert_uint_eq(the.saved.paused_pools->len, 1);
    ck_assert_str_eq(the.saved.paused_pools->pdata[0], "io");
}

START_TEST(a_chained_run_survives_a_restart)
{
    g_autoptr(GBytes) input = g_bytes_new("a\0b", 3);
    struct run_spec spec = {
        the.next_id++,  2,    3, 4, 5, (char *)"run 6", NULL, NULL, (char *)"dump", 6,
        RESULT_OVERDUE, input
    };
    the.store->save_run(the.store, "alert", &spec, SAVED_STARTED, 77);
    commit_behind();
    reopen_database();

    const struct saved_run *run = saved_run(0);
    ck_assert_str_eq(run->task, "alert");
    ck_assert(run->state == SAVED_STARTED && run->started == 77);
    ck_assert(run->spec.id == 1 && run->spec.scheduled == 2 && run->spec.not_before == 3);
    ck_assert(run->spec.after == 4 && run->spec.attempt == 5 && run->spec.parent_run == 6);
    ck_assert_str_eq(run->spec.origin, "run 6");
    ck_assert_str_eq(run->spec.parent_task, "dump");
    ck_assert_int_eq(run->spec.parent_result, RESULT_OVERDUE);
    ck_assert(!run->spec.argv && !run->spec.submission && g_bytes_equal(run->spec.input, input));
}

static void submit_and_start(void)
{
    uint64_t batch = submit(4, "A=\xfe");
    ck_assert(commit(COMMIT_SYNCED));
    the.store->forget_run(the.store, batch + 1);
    save_submitted(batch, batch + 2, SAVED_FAILED);
    save_submitted(batch, batch + 3, SAVED_STARTED);
    ck_assert(commit(COMMIT_WRITTEN));
}

START_TEST(a_batch_survives_a_kill)
{
    crash_after(submit_and_start);
    ck_assert_uint_eq(the.saved.runs->len, 2);
    ck_assert(saved_run(0)->spec.id == 4 && saved_run(0)->state == SAVED_STARTED);
    ck_assert(saved_run(1)->spec.id == 5 && saved_run(1)->state == SAVED_OWED);
    ck_assert(g_strv_equal((const char **)saved_run(1)->spec.argv, ARGV("echo", "", "\xff")));

    const struct submission *submission = saved_run(0)->spec.submission;
    ck_assert_ptr_eq(saved_run(1)->spec.submission, submission);
    ck_assert(submission->id == 1 && submission->is_batch && submission->priority == -3);
    ck_assert(submission->timeout == USEC_HOUR && submission->umask == 027);
    ck_assert_str_eq(submission->directory, "/caf\xe9");
    ck_assert(g_strv_equal((const char **)submission->env, ARGV("HOME=/root", "A=\xfe")));
}

static void stage_half_a_unit(void)
{
    save_position("sealed", 1);
    commit_behind();
    save_position("half", 1);
    /* Long enough for the write behind to fall due. */
    g_usleep(1200 * USEC_MS);
}

START_TEST(half_a_unit_is_never_written)
{
    crash_after(stage_half_a_unit);
    ck_assert_int_eq(ask("SELECT count(*) FROM tasks WHERE name = 'half'"), 0);
}

START_TEST(changes_behind_are_written_unasked)
{
    save_position("tick", 42);
    commit_behind();
    WAIT_UNTIL(ask("SELECT position FROM tasks") == 42);
}

START_TEST(a_short_run_leaves_nothing_to_write)
{
    struct changes *changes = changes_new(10);
    changes_save_run(changes, &(struct saved_run){ (char *)"tick", .spec.id = 10 });
    changes_forget_run(changes, 10);
    ck_assert(changes_are_empty(changes));
    changes_forget_run(changes, 9);
    ck_assert(!changes_are_empty(changes));
    changes_free(changes);
}

static void use_ids_untold(void)
{
    the.next_id += 400000;
    commit_behind();
}

static void use_many_ids(void)
{
    the.next_id += 5000000;
    ck_assert(commit(COMMIT_BEHIND));
}

START_TEST(ids_go_on_after_a_stop_and_jump_after_a_kill)
{
    ck_assert_uint_eq(the.next_id, 1);
    the.next_id = 8;
    commit_behind();
    reopen_database();
    ck_assert_uint_eq(the.next_id, 8);

    crash_after(use_ids_untold);
    uint64_t before = the.next_id;
    ck_assert_uint_ge(before, 400008);
    crash_after(use_many_ids);
    ck_assert_uint_ge(the.next_id, before + 5000000);
}

static void commit_again(void *context, const char *error)
{
    int *calls = context;
    save_position("again", ++*calls);
    if (*calls < 3 && !error)
        the.store->commit(the.store, 1, COMMIT_BEHIND, commit_again, calls);
}

START_TEST(closing_makes_every_call_back)
{
    int calls = 0;
    the.store->commit(the.store, 1, COMMIT_BEHIND, commit_again, &calls);
    reopen_database();
    ck_assert_int_eq(calls, 3);
    ck_assert_int_eq(ask("SELECT position FROM tasks"), 3);
}

/* By another process: closing a file here would drop SQLite's locks on it. */
static bool files_hold(const char *text)
{
    g_autoptr(Program) grep = program_run(ARGV("grep", "-rqaF", text, the.folder), NULL);
    return grep->status == 0;
}

START_TEST(an_environment_is_erased_with_its_last_run)
{
    /* Enough of them for rows to be moved between pages. */
    uint64_t first = the.next_id;
    for (int i = 0; i < 300; i++)
        submit(1, i % 10 ? "TOKEN=swordfish" : "OTHER=stays");
    uint64_t batch = submit(2, "TOKEN=halibut");
    ck_assert(commit(COMMIT_SYNCED));
    ck_assert(files_hold("swordfish"));

    for (int i = 0; i < 300; i++)
        if (i % 10)
            the.store->forget_run(the.store, first + i);
    the.store->forget_run(the.store, batch + 1);
    save_submitted(batch, batch + 2, SAVED_FAILED);
    ck_assert(commit(COMMIT_WRITTEN));
    WAIT_UNTIL(!files_hold("swordfish"));
    ck_assert(files_hold("halibut"));

    database_set_retention(the.database, 1);
    WAIT_UNTIL(!files_hold("halibut"));
    ck_assert(files_hold("stays"));
}

START_TEST(the_files_are_private)
{
    close_database();
    ck_assert_int_eq(chmod(the.file, 0644), 0);
    open_database();
    g_autoptr(Program) modes =
        program_run(ARGV("stat", "-c%a", "state.db", "state.db-wal", "state.db-shm"),
                    &(struct program_options){ .directory = the.folder });
    ck_assert_str_eq(modes->out, "600\n600\n600\n");
}

START_TEST(a_second_daemon_is_refused)
{
    g_autofree char *error = open_error();
    ck_assert_ptr_nonnull(strstr(error, "another tpoold"));
}

Suite *test_suite(void)
{
    TCase *tests = tcase_create("state");
    tcase_add_test(tests, tasks_and_pauses_survive_a_restart);
    tcase_add_test(tests, a_chained_run_survives_a_restart);
    tcase_add_test(tests, a_batch_survives_a_kill);
    tcase_add_test(tests, half_a_unit_is_never_written);
    tcase_add_test(tests, changes_behind_are_written_unasked);
    tcase_add_test(tests, a_short_run_leaves_nothing_to_write);
    tcase_add_test(tests, ids_go_on_after_a_stop_and_jump_after_a_kill);
    tcase_add_test(tests, closing_makes_every_call_back);
    tcase_add_test(tests, an_environment_is_erased_with_its_last_run);
    tcase_add_test(tests, the_files_are_private);
    tcase_add_test(tests, a_second_daemon_is_refused);
    return database_suite("state", tests);
}
