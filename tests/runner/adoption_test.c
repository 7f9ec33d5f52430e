/* What one daemon leaves, and what the next makes of it. */
#include "lab.h"

#include "supervise/record.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>

#define WAITER "command = \"echo $PPID; " UNTIL("go") "; echo bye; exit 7\";"

/* The same without polling, which from many runs would starve a hand-over of its two seconds. */
#define SLEEPER "command = \"echo $PPID; flock -s @DIR@/env echo bye; exit 7\";"

static const struct found_attempt *found_at(const GArray *found, guint index)
{
    ck_assert_uint_gt(found->len, index);
    return &g_array_index(found, struct found_attempt, index);
}

static const GArray *hand_over(void)
{
    lab_leave();
    return lab_return();
}

static void go(void)
{
    lab_write("go", "", 0600);
}

static void assert_waiter_ends(struct attempt *attempt)
{
    ck_assert_int_eq(attempt_join(attempt)->job.outcome.exit_status, 7);
    ck_assert_int_eq(attempt->job.outcome.stopped_as, RESULT_NONE);
    ck_assert_uint_eq(attempt->lines, 2);
    ck_assert(g_str_has_suffix(attempt->out->str, "\nbye\n"));
}

START_TEST(a_running_attempt_is_found_as_it_was_started)
{
    struct attempt *attempt = prepare(WAITER);
    attempt->spec =
        (struct run_spec){ .id = 1, .attempt = 3, .cause = CAUSE_CHAIN, .scheduled = 5 };
    attempt->job.start = (struct job_start){ 0, 11, 12, 13, true };
    attempt->job.deadlines.timeout_at = USEC_NEVER - 1;
    pid_t supervisor = attempt_wait_for(attempt_start(attempt), "\n");
    uint64_t identity = lab.identity;

    hand_over();
    const struct found_attempt *found = found_at(hand_over(), 0);
    ck_assert(identity != 0 && lab.identity == identity);
    ck_assert(found->run == 1 && found->attempt == 3 && found->cause == CAUSE_CHAIN);
    ck_assert(found->scheduled == 5 && !found->has_ended);
    ck_assert_str_eq(found->task, "t");
    ck_assert_str_eq(found->pool, "default");
    ck_assert(found->start.time == attempt->job.start.time && found->start.wall_time == 11);
    ck_assert(found->start.late == 12 && found->start.lease == 13 && found->start.is_outside_pool);
    ck_assert(found->deadlines.timeout_at == USEC_NEVER - 1 && found->deadlines.level == STOP_NONE);

    go();
    assert_waiter_ends(attempt);
    WAIT_UNTIL(!process_is_alive(supervisor));
}

START_TEST(an_end_with_no_daemon_is_kept_and_leaves_no_process)
{
    struct attempt *attempt = start(WAITER);
    pid_t supervisor = attempt_wait_for(attempt, "\n"), parent = lab_parent();
    lab_leave();
    go();
    WAIT_UNTIL(!process_is_alive(supervisor) && !process_is_alive(parent));
    ck_assert(found_at(lab_return(), 0)->has_ended);
    assert_waiter_ends(attempt);
}

START_TEST(every_line_comes_once_through_many_restarts)
{
    struct attempt *attempt = start("command = \"n=0; until [ -e @DIR@/go ]; do echo $((n += 1));"
                                    " sleep 0.001; done\";");
    for (int round = 0; round < 20; round++) {
        unsigned lines = attempt->lines;
        WAIT_UNTIL(attempt->lines > lines);
        hand_over();
    }
    go();
    g_autofree char *count = g_strdup_printf("%u", attempt_join(attempt)->lines);
    g_autoptr(Program) expected = program_run(ARGV("seq", count), NULL);
    assert_prints(attempt, expected->out);
}

START_TEST(an_adopted_run_can_be_stopped)
{
    struct attempt *attempt =
        start("%s", _i ? UNRULY("deaf", "") : "command = \"trap '' TERM; echo $$; sleep 999\";");
    pid_t process = attempt_wait_for(attempt, "\n");
    attempt_stop(attempt, STOP_TERM);
    WAIT_UNTIL(found_at(hand_over(), 0)->deadlines.level == STOP_TERM);
    attempt_stop(attempt, STOP_KILL);
    ck_assert_int_eq(attempt_join(attempt)->job.outcome.stopped_as, RESULT_CANCELLED);
    ck_assert(!process_is_alive(process));
}

START_TEST(a_hosted_run_goes_on_and_an_idle_host_tears_down)
{
    struct attempt *attempt = start(UNRULY("listen", "file = \"@DIR@/go\";"));
    attempt_wait_for(attempt, "listening");
    run(UNRULY("count", "file = \"@DIR@/calls\";"));
    lab_store_ends();
    ck_assert_uint_eq(hand_over()->len, 1);
    WAIT_UNTIL(g_str_equal(lab_read("calls"), "setup\nteardown\n"));
    go();
    assert_prints(attempt_join(attempt), "listening, run 1 of this state\nedition 1\n");
}

START_TEST(leaving_hands_over_every_job)
{
    enum { COUNT = 30 };
    lab_write("env", "", 0600);
    lab_load("{ name = \"a\"; " SLEEPER " }, { name = \"b\"; env_file = \"@DIR@/env\"; " SLEEPER
             "}");
    int gate = open(lab_expand("@DIR@/env"), O_RDONLY | O_CLOEXEC);
    ck_assert_int_eq(flock(gate, LOCK_EX), 0);
    struct attempt *attempts[COUNT];
    for (int i = 0; i < COUNT; i++)
        attempts[i] = attempt_start(attempt_new(i % 2));
    const GArray *found = hand_over();
    close(gate);
    for (int i = 0; i < COUNT; i++) {
        ck_assert_uint_eq(found_at(found, i)->run, i + 1);
        assert_waiter_ends(attempts[i]);
    }
}

START_TEST(an_offer_that_was_not_taken_never_starts)
{
    pid_t supervisor = attempt_wait_for(run("command = \"echo $PPID\";"), "\n");
    uint64_t identity = lab.identity;
    lab_store_ends();
    kill(supervisor, SIGSTOP);
    start("command = \">@DIR@/ran\";");
    ck_assert_uint_eq(hand_over()->len, 0);
    ck_assert_uint_eq(lab.identity, identity);

    struct attempt *in_its_record = start(WAITER);
    kill(supervisor, SIGCONT);
    WAIT_UNTIL(!process_is_alive(supervisor));
    go();
    assert_waiter_ends(in_its_record);
    ck_assert(!lab_has("ran"));
}

START_TEST(an_end_is_reported_until_the_store_has_it)
{
    uint64_t first = run("command = \"exit 1\";")->job.outcome.serial;
    struct attempt *second = run("command = \"echo once; exit 2\";");
    ck_assert(first > 0 && second->job.outcome.serial > first);

    /* The store has the first, but the runner was not told. */
    lab.last_end = first;
    const GArray *found = hand_over();
    ck_assert(found->len == 1 && found_at(found, 0)->run == 2);
    ck_assert_int_eq(attempt_join(second)->job.outcome.exit_status, 2);
    ck_assert_str_eq(second->out->str, "once\n");
    ck_assert_uint_eq(g_bytes_get_size(second->job.outcome.output), strlen("once\n"));

    lab_store_ends();
    ck_assert_uint_eq(hand_over()->len, 0);
}

START_TEST(lines_of_a_stored_end_that_missed_the_log_are_logged_next_time)
{
    lab_stick_log(true);
    run("command = \"echo owed\";");
    lab_store_ends();
    lab_leave();
    lab_stick_log(false);
    ck_assert_uint_eq(lab_return()->len, 0);
    WAIT_UNTIL(lab_heard("t 1 owed\n"));
}

START_TEST(the_background_is_adopted_and_logged_until_the_stop)
{
    run("command = \"(" UNTIL("go") "; echo late; exec sleep 999) & echo $! >@DIR@/pid\";");
    lab_store_ends();
    lab_leave();
    go();
    ck_assert_uint_eq(lab_return()->len, 0);
    WAIT_UNTIL(lab_heard("t 1 late\n"));
    ck_assert_uint_eq(hand_over()->len, 0);

    pid_t background = lab_await_number("pid");
    ck_assert(process_is_alive(background));
    lab_restart(BUILD_DIR);
    ck_assert(!process_is_alive(background));
    ck_assert(!lab_heard("late\nt 1 late"));
}

START_TEST(a_supervisor_that_died_with_no_daemon_is_lost)
{
    struct attempt *attempt = start(WAITER);
    pid_t supervisor = attempt_wait_for(attempt, "\n");
    lab_leave();
    kill(supervisor, SIGKILL);
    WAIT_UNTIL(kill(supervisor, 0) < 0);
    ck_assert(found_at(lab_return(), 0)->has_ended);
    assert_fails(attempt_join(attempt), "its supervisor died");
    ck_assert_int_eq(attempt->job.outcome.stopped_as, RESULT_LOST);
    ck_assert_uint_eq(attempt->lines, 1);
}

START_TEST(a_supervisor_whose_socket_was_deleted_is_still_followed)
{
    struct attempt *attempt = start(WAITER);
    g_autofree char *socket =
        g_strdup_printf("%s/%d", lab_expand(RUNS_FOLDER), attempt_wait_for(attempt, "\n"));
    ck_assert_int_eq(unlink(socket), 0);
    ck_assert(!found_at(hand_over(), 0)->has_ended);
    if (_i) {
        attempt_stop(attempt, STOP_TERM);
        ck_assert_int_eq(attempt_join(attempt)->job.outcome.signal, SIGTERM);
    } else {
        go();
        assert_waiter_ends(attempt);
    }
}

static void spoil_byte(off_t offset)
{
    int fd = open(lab_expand(RUNS_FOLDER "/" RECORDS_FILE), O_RDWR | O_CLOEXEC);
    char byte = 0;
    ck_assert_int_eq(pread(fd, &byte, 1, offset), 1);
    byte ^= 0x40;
    ck_assert_int_eq(pwrite(fd, &byte, 1, offset), 1);
    close(fd);
}

START_TEST(records_that_are_gone_or_of_another_boot_give_another_identity)
{
    uint64_t identity = lab.identity;
    if (_i == 0)
        program_free(program_run(ARGV("rm", "-r", lab_expand(RUNS_FOLDER)), NULL));
    assert_prints(run("command = \"echo fine\";"), "fine\n");
    lab_leave();
    if (_i == 1)
        spoil_byte(offsetof(struct records_header, boot_id));
    if (_i == 2)
        spoil_byte(offsetof(struct records_header, version));
    ck_assert_uint_eq(lab_return()->len, 0);
    ck_assert(lab.identity != 0 && lab.identity != identity);
}

static off_t size_of_records(void)
{
    struct stat status;
    ck_assert_int_eq(stat(lab_expand(RUNS_FOLDER "/" RECORDS_FILE), &status), 0);
    return status.st_size;
}

/* A limit on the size of files stands in for a full folder. The records in memory are a file too.
 */
START_TEST(a_run_with_no_room_for_its_record_runs_and_is_never_taken_for_unstarted)
{
    uint64_t identity = lab.identity;
    struct rlimit plenty;
    getrlimit(RLIMIT_FSIZE, &plenty);
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){ size_of_records(), plenty.rlim_max });
    prepare("exec = [\"true\"];");
    guint recorded = 0;
    struct attempt *attempt;
    while ((attempt = attempt_run(attempt_new(0)))->job.outcome.serial)
        recorded++;
    setrlimit(RLIMIT_FSIZE, &plenty);

    assert_prints(attempt, "");
    ck_assert(lab_heard("cannot add to"));
    ck_assert_uint_eq(hand_over()->len, recorded);
    ck_assert(lab.identity != 0 && lab.identity != identity);
}

START_TEST(runs_go_ahead_without_the_folder)
{
    lab_leave();
    program_free(program_run(ARGV("rm", "-r", lab_expand(RUNS_FOLDER)), NULL));
    ck_assert_int_eq(symlink(lab.dir, lab_expand(RUNS_FOLDER)), 0);
    lab_return();
    ck_assert_uint_eq(lab.identity, 0);
    ck_assert(lab_heard("runs will not outlive the daemon"));
    assert_prints(run("command = \"echo fine\";"), "fine\n");
}

START_TEST(forgotten_records_are_used_again)
{
    off_t size = size_of_records();
    prepare("exec = [\"true\"];");
    for (off_t i = 0; i < 2 * size / RECORD_SIZE; i++) {
        attempt_run(attempt_new(0));
        lab_store_ends();
    }
    ck_assert_int_eq(size_of_records(), size);
}

START_TEST(a_stop_leaves_only_ends_that_the_store_lacks)
{
    pid_t supervisor = attempt_wait_for(run("command = \"echo $PPID\";"), "\n");
    if (_i)
        lab_store_ends();
    ck_assert(system_runner_end(lab.runner));
    WAIT_UNTIL(!process_is_alive(supervisor) && !process_is_alive(lab_parent()));
    lab_leave();
    ck_assert_int_eq(lab_has("socket.runs"), !_i);
    ck_assert_uint_eq(lab_return()->len, !_i);
}

Suite *test_suite(void)
{
    Suite *suite = suite_create("adoption");
    TCase *tests = lab_case(suite, "adoption");
    tcase_add_checked_fixture(tests, lab_add_plugin, NULL);
    tcase_add_test(tests, a_running_attempt_is_found_as_it_was_started);
    tcase_add_test(tests, an_end_with_no_daemon_is_kept_and_leaves_no_process);
    tcase_add_test(tests, every_line_comes_once_through_many_restarts);
    tcase_add_loop_test(tests, an_adopted_run_can_be_stopped, 0, 2);
    tcase_add_test(tests, a_hosted_run_goes_on_and_an_idle_host_tears_down);
    tcase_add_test(tests, leaving_hands_over_every_job);
    tcase_add_test(tests, an_offer_that_was_not_taken_never_starts);
    tcase_add_test(tests, an_end_is_reported_until_the_store_has_it);
    tcase_add_test(tests, lines_of_a_stored_end_that_missed_the_log_are_logged_next_time);
    tcase_add_test(tests, the_background_is_adopted_and_logged_until_the_stop);
    tcase_add_test(tests, a_supervisor_that_died_with_no_daemon_is_lost);
    tcase_add_loop_test(tests, a_supervisor_whose_socket_was_deleted_is_still_followed, 0, 2);
    tcase_add_loop_test(tests, records_that_are_gone_or_of_another_boot_give_another_identity, 0,
                        3);
    tcase_add_test(tests, a_run_with_no_room_for_its_record_runs_and_is_never_taken_for_unstarted);
    tcase_add_test(tests, runs_go_ahead_without_the_folder);
    tcase_add_test(tests, forgotten_records_are_used_again);
    tcase_add_loop_test(tests, a_stop_leaves_only_ends_that_the_store_lacks, 0, 2);
    return suite;
}
