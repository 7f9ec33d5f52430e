#include "base/text.h"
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

static struct saved_batch *saved_batch(guint index)
{
    ck_assert_uint_lt(index, the.saved.batches->len);
    return &g_array_index(the.saved.batches, struct saved_batch, index);
}

static void save_position(const char *task, usec_t position)
{
    the.store->save_task(the.store, task, &(struct task_record){ .position = position });
}

static void assert_same_record(const struct task_record *a, const struct task_record *b)
{
    ck_assert(a->schedule == b->schedule && a->position == b->position && a->boot == b->boot);
    ck_assert(a->high_mark == b->high_mark && a->watched_since == b->watched_since);
    ck_assert_mem_eq(a->stretch_ends, b->stretch_ends, sizeof a->stretch_ends);
    const struct task_health *x = &a->health, *y = &b->health;
    ck_assert(x->paused == y->paused && x->overdue == y->overdue);
    ck_assert(x->failures_in_a_row == y->failures_in_a_row && x->last_result == y->last_result);
    ck_assert(x->last_finished == y->last_finished && x->last_duration == y->last_duration);
    ck_assert(x->last_success == y->last_success);
}

START_TEST(tasks_and_pauses_survive_a_restart)
{
    static const struct task_record records[] = {
        { UINT64_MAX - 1,
          INT64_MIN,
          3,
          { 10, 11, 12 },
          4,
          5,
          { PAUSE_FAILURES, 13, true, 6, RESULT_LOST, 7, 8, 9 },
          { 14, 15, 16, true },
          10 },
        { .health.last_result = RESULT_NONE },
    };
    the.store->save_task(the.store, "a", &records[1]);
    save_position("gone", 1);
    the.store->save_pool(the.store, "io", &(struct pool_record){ true, 77, 1, 2, 3, 4 });
    the.store->save_pool(the.store, "resumed", &(struct pool_record){ true, 77, 1, 2, 3, 4 });
    ck_assert(commit(COMMIT_WRITTEN));
    the.store->save_task(the.store, "a", &records[0]);
    the.store->save_task(the.store, "b", &records[1]);
    the.store->forget_task(the.store, "gone");
    the.store->save_pool(the.store, "resumed", NULL);
    the.store->save_marks(the.store, &(struct saved_marks){ UINT64_MAX, 2, 3 });
    commit_behind();
    reopen_database();

    ck_assert_uint_eq(the.saved.tasks->len, 2);
    for (int i = 0; i < 2; i++) {
        const struct saved_task *task = &g_array_index(the.saved.tasks, struct saved_task, i);
        ck_assert_str_eq(task->name, i ? "b" : "a");
        assert_same_record(&task->record, &records[i]);
    }
    ck_assert_uint_eq(the.saved.pools->len, 1);
    ck_assert_str_eq(g_array_index(the.saved.pools, struct saved_pool, 0).name, "io");
    ck_assert_int_eq(g_array_index(the.saved.pools, struct saved_pool, 0).record.until, 77);
    ck_assert_int_eq(g_array_index(the.saved.pools, struct saved_pool, 0).record.configured_max, 4);
    struct saved_marks marks = the.saved.marks;
    ck_assert(marks.records == UINT64_MAX && marks.last_end == 2 && marks.restarted_at == 3);
}

START_TEST(a_chained_run_survives_a_restart)
{
    g_autoptr(GBytes) input = g_bytes_new("a\0b", 3);
    struct run_spec spec = {
        .id = the.next_id++,
        .cause = CAUSE_CHAIN,
        .scheduled = 2,
        .not_before = 3,
        .flow = 4,
        .after = (char **)STRING_LIST("a", "b"),
        .params = (char **)STRING_LIST("to=s3"),
        .attempt = 5,
        .origin = (char *)"run 6",
        .parent_task = (char *)"dump",
        .parent_run = 6,
        .parent_result = RESULT_OVERDUE,
        .input = input,
    };
    the.store->save_run(the.store,
                        &(struct saved_run){ (char *)"alert", SAVED_STARTING, .started = 77,
                                             .cancelled = true, .lease = 8, .spec = spec });
    commit_behind();
    reopen_database();

    const struct saved_run *run = saved_run(0);
    ck_assert_str_eq(run->task, "alert");
    ck_assert(run->state == SAVED_STARTING && run->started == 77);
    ck_assert(run->cancelled && run->lease == 8 && run->spec.cause == CAUSE_CHAIN);
    ck_assert(run->spec.id == 1 && run->spec.scheduled == 2 && run->spec.not_before == 3);
    ck_assert(g_strv_equal((const char *const *)run->spec.after, STRING_LIST("a", "b")));
    ck_assert_str_eq(run->spec.params[0], "to=s3");
    ck_assert(run->spec.flow == 4 && run->spec.attempt == 5 && run->spec.parent_run == 6);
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
    ck_assert(the.saved.runs->len == 1 && the.saved.batches->len == 1);
    ck_assert(saved_run(0)->spec.id == 4 && saved_run(0)->state == SAVED_STARTED);
    ck_assert(g_strv_equal((const char **)saved_run(0)->spec.argv, WORDS));
    const struct saved_batch *batch = saved_batch(0);
    ck_assert(batch->last_run == 5 && batch->commands->items->len == 1);
    ck_assert_uint_eq(command_list_at(batch->commands, 0)->id, 5);
    ck_assert_str_eq(command_list_at(batch->commands, 0)->text, "\xff");

    const struct submission *submission = saved_run(0)->spec.submission;
    ck_assert_ptr_eq(batch->submission, submission);
    ck_assert(submission->id == 1 && submission->is_batch && submission->priority == -3);
    ck_assert(submission->timeout == USEC_HOUR && submission->umask == 027);
    ck_assert_str_eq(submission->directory, "/caf\xe9");
    ck_assert(g_strv_equal((const char **)submission->env, ARGV("HOME=/root", "A=\xfe")));
}

START_TEST(after_a_restart_commands_are_loaded_on_request)
{
    uint64_t batch = submit(3, "A=b"), single = submit(1, "A=b");
    save_submitted(single, single, SAVED_STARTING);
    the.store->save_marks(the.store, &(struct saved_marks){ .restarted_at = 1 });
    commit_behind();
    reopen_database();
    ck_assert(!saved_batch(0)->commands && saved_batch(1)->commands->items->len == 0);

    char *error = NULL;
    ck_assert(database_load_commands(the.database, &the.saved, &error));
    ck_assert_uint_eq(saved_batch(0)->commands->items->len, 3);
    ck_assert_uint_eq(command_list_at(saved_batch(0)->commands, 2)->id, batch + 3);
}

static void submit_without_accepting(void)
{
    submit(2, "A=b");
    struct saved_batch *batch = batch_of(submit(5000, "TOKEN=swordfish"));
    batch->accepted = false;
    the.store->save_batch(the.store, batch);
    submit(1, "A=b");
    ck_assert(commit(COMMIT_WRITTEN));
}

START_TEST(a_batch_that_was_never_accepted_is_discarded)
{
    crash_after(submit_without_accepting);
    ck_assert_uint_eq(the.saved.batches->len, 2);
    ck_assert(saved_batch(0)->submission->id == 1 && saved_batch(1)->submission->id == 5005);

    /* One that this daemon is still storing stays. */
    struct saved_batch *batch = batch_of(submit(2, "A=b"));
    batch->accepted = false;
    the.store->save_batch(the.store, batch);
    ck_assert(commit(COMMIT_WRITTEN));
    WAIT_UNTIL(ask("SELECT count(*) FROM submissions") == 3);
    ck_assert_int_eq(ask("SELECT count(*) FROM commands"), 5);
}

/* What the store should hold of one id. */
struct expected {
    uint64_t submission;
    bool has_command, has_run, has_failed;
};

static void change_at_random(GRand *random, struct expected *ids, uint64_t id)
{
    struct expected *entry = &ids[id];
    struct saved_batch *batch = batch_of(entry->submission);
    size_t index = id - command_list_at(batch->commands, 0)->id;
    int choice = g_rand_int_range(random, 0, 5);
    if (choice == 0) {
        the.store->save_batch(the.store, batch);
        the.store->save_commands(the.store, entry->submission, batch->commands, index, 1);
    } else if (choice == 1) {
        the.store->forget_commands(the.store, entry->submission, batch->commands, index, 1);
    } else if (choice == 2) {
        the.store->forget_run(the.store, id);
        entry->has_run = false;
    } else {
        save_submitted(entry->submission, id, choice == 3 ? SAVED_STARTING : SAVED_FAILED);
        entry->has_run = true;
        entry->has_failed = choice == 4;
    }
    entry->has_command = choice == 0;
}

static void assert_loaded(const struct expected *ids, uint64_t count)
{
    guint runs = 0, batches = 0, commands = 0, kept = 0;
    for (uint64_t id = 1, loaded = 0, stored = 0; id < count; id++) {
        const struct expected *entry = &ids[id];
        bool is_unfinished = entry->has_run && !entry->has_failed;
        if ((entry->has_command || entry->has_run) && stored != entry->submission) {
            stored = entry->submission;
            kept++;
        }
        if ((entry->has_command || is_unfinished) && loaded != entry->submission) {
            loaded = entry->submission;
            ck_assert_uint_eq(saved_batch(batches++)->submission->id, loaded);
            commands = 0;
        }
        if (entry->has_command)
            ck_assert_uint_eq(command_list_at(saved_batch(batches - 1)->commands, commands++)->id,
                              id);
        if (is_unfinished)
            ck_assert_uint_eq(saved_run(runs++)->spec.id, id);
    }
    ck_assert(the.saved.runs->len == runs && the.saved.batches->len == batches);
    ck_assert_int_eq(ask("SELECT count(*) FROM submissions"), kept);
}

/* While the disk is full, units pile up and are merged. */
START_TEST(changes_take_effect_in_their_order)
{
    install_disk();
    g_autoptr(GRand) random = g_rand_new_with_seed(_i);
    struct expected ids[400] = { 0 };
    while (the.next_id < G_N_ELEMENTS(ids) - 4) {
        uint64_t first = submit(g_rand_int_range(random, 1, 4), "A=b");
        for (uint64_t id = first + batch_of(first)->submission->is_batch; id < the.next_id; id++)
            ids[id] = (struct expected){ first, .has_command = true };
        for (int i = 0; i < 12; i++) {
            uint64_t back = g_rand_int_range(random, 1, 9),
                     id = the.next_id - MIN(back, the.next_id);
            if (ids[id].submission)
                change_at_random(random, ids, id);
            if (g_rand_int_range(random, 0, 6) == 0) {
                disk_is_full = g_rand_boolean(random);
                commit(COMMIT_SYNCED);
            }
        }
    }
    disk_is_full = false;
    ck_assert(commit(COMMIT_SYNCED));
    reopen_database();
    assert_loaded(ids, G_N_ELEMENTS(ids));
    int commands = 0;
    for (size_t id = 0; id < G_N_ELEMENTS(ids); id++)
        commands += ids[id].has_command;
    ck_assert_int_eq(ask("SELECT count(*) FROM commands"), commands);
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

/* By another process: closing a file here would drop SQLite's locks on it. One look may miss a
 * text that a checkpoint is moving from one file to the other. */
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
    WAIT_UNTIL(files_hold("swordfish"));

    for (int i = 0; i < 300; i++)
        if (i % 10)
            the.store->forget_run(the.store, first + i);
    the.store->forget_run(the.store, batch + 1);
    save_submitted(batch, batch + 2, SAVED_FAILED);
    ck_assert(commit(COMMIT_WRITTEN));
    WAIT_UNTIL(!files_hold("swordfish"));
    WAIT_UNTIL(files_hold("halibut"));

    database_set_retention(the.database, 1, 1 << 30);
    WAIT_UNTIL(!files_hold("halibut"));
    WAIT_UNTIL(files_hold("stays"));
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
    tcase_add_test(tests, after_a_restart_commands_are_loaded_on_request);
    tcase_add_test(tests, a_batch_that_was_never_accepted_is_discarded);
    tcase_add_loop_test(tests, changes_take_effect_in_their_order, 0, 2);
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
