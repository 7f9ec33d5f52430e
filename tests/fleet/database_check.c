/* A database that stalls, is locked, has the wrong time, is switched over or loses its tables. */
#include "fleet/database_clock.h"
#include "hosts.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define TICK "tasks = ({ name = 'tick'; fixed_rate = '200ms'; command = 'true'; });"
#define TICKED "event=finished task=tick result=ok"
#define POOL "pools = ({ name = 'p'; scope = 'fleet'; user = '@USER@'; max = 1; });"

static void start_one(const char *config)
{
    start_database();
    configure_all(config);
    rig_start(hosts[0]);
    rig_wait(hosts[0], "message~'joined fleet'");
}

/* Lets a request that is on its way commit, after its host has given up on it. */
static void commit_unheard(const char *row_that_it_adds)
{
    const char *backend = sql("select pid from pg_stat_activity where application_name = 'tpoold'"
                              " order by backend_start limit 1");
    ck_assert_str_ne(backend, "");
    kill((pid_t)strtol(backend, NULL, 10), SIGSTOP);
    kill(server->pid, SIGSTOP);
    rig_ctl_ok(hosts[0], "resume", "--pool", "p");
    rig_wait(hosts[0], "message~'did not answer in time'");
    rig_signal(hosts[0], SIGSTOP);
    signal_database(SIGCONT);
    wait_for_sql(row_that_it_adds, "1");
    rig_signal(hosts[0], SIGCONT);
}

START_TEST(a_claim_that_had_no_answer_is_taken_back_and_its_due_time_runs)
{
    lease = "1h";
    start_one(POOL);
    rig_ctl_ok(hosts[0], "pause", "--pool", "p");
    configure_all(POOL "tasks = ({ name = 'tick'; pool = 'p'; fixed_rate = '1s';"
                       "           missed = 'run_all'; command = 'true'; });");
    rig_reload(hosts[0]);
    wait_for_sql("select count(*) from tpoold_offers", "1");
    WAIT_UNTIL(field_number(rig_ctl_json(hosts[0], "status"), "waiting") > 0);

    commit_unheard("select count(*) from tpoold_runs");
    json_t *unanswered = rig_wait(hosts[0], "event=skipped reason=no_database");
    rig_wait(hosts[0], TICKED " scheduled_usec=%" G_GINT64_FORMAT,
             field_number(unanswered, "scheduled_usec"));
}

START_TEST(runs_that_were_taken_with_no_answer_go_back_to_the_queue)
{
    lease = "1h";
    start_one(POOL);
    rig_ctl_ok(hosts[0], "pause", "--pool", "p");
    char *id = g_strchomp((char *)rig_ctl_ok(hosts[0], "submit", "-p", "p", "--", "true"));
    commit_unheard("select count(*) from tpoold_taken");
    rig_ctl_ok(hosts[0], "wait", id);
    ck_assert_str_eq(sql("select attempt, result from tpoold_ends"), "1|ok");
}

START_TEST(nothing_local_waits_for_a_database_that_hangs)
{
    lease = "1h";
    start_one(
        "pools = ({ name = 'one'; max = 1; });"
        "tasks = ({ name = 'far'; pool = 'one'; at = '2999-01-01 00:00'; command = 'true'; });");
    signal_database(SIGSTOP);
    rig_ctl_ok(hosts[0], "run", "far");
    for (int i = 0; i < 6; i++)
        rig_ctl_start(hosts[0], NULL, ARGV("fleet"));
    rig_ctl_ok(hosts[0], "submit", "-p", "one", "--wait", "--", "true");
    ck_assert_ptr_nonnull(strstr(rig_ctl(hosts[0], "runs")->err, "only this host's"));
    rig_stop(hosts[0]);

    /* All that came before the claim was given up on. */
    ck_assert_uint_eq(rig_count(hosts[0], "reason=no_database"), 0);
    signal_database(SIGCONT);
    rig_start(hosts[0]);
    rig_wait(hosts[0], "event=finished task=far result=ok");
}

START_TEST(a_lock_that_is_held_piles_up_no_connections)
{
    start_one(TICK);
    G_GNUC_UNUSED g_autoptr(Program) holder =
        program_start(ARGV("psql", "-X", "-h", server_dir, "-U", "postgres", "-c",
                           "lock table tpoold_marks; select pg_sleep(999)"),
                      NULL);
    const char *waiter;
    WAIT_UNTIL(*(waiter = sql("select pid from pg_stat_activity where wait_event = 'relation'")));
    rig_wait(hosts[0], "message~'database is away'");
    WAIT_UNTIL(!process_is_alive((pid_t)strtol(waiter, NULL, 10)));
    sql("select pg_terminate_backend(pid) from pg_stat_activity where wait_event = 'PgSleep'");
    wait_for_more(1, TICKED);
}

static void skew_database_clock(const char *interval)
{
    g_autofree char *statement = g_strdup_printf(
        "create or replace function tpoold_now() returns bigint language sql as"
        " $$ select (extract(epoch from clock_timestamp() + '%s') * 1000000)::bigint $$",
        interval);
    sql(statement);
}

START_TEST(a_clock_that_was_wrong_is_shown_and_stops_nothing)
{
    lease = "6s";
    start_all(POOL TICK);
    char *id = g_strchomp((char *)rig_ctl_ok(hosts[0], "submit", "-p", "p", "--", "flock", "-s",
                                             rig_path(shared, "gate"), "true"));
    host_with("event=started task=@submitted");
    skew_database_clock(_i ? "1 hour" : "-1 hour");
    for (int i = 0; i < HOSTS; i++)
        rig_wait(hosts[i], "event=trouble message~'%s'", _i ? "ahead of" : "behind");
    skew_database_clock("0");
    rig_wait(hosts[0], "message~'the right time again'");

    wait_for_more(3, TICKED);
    rig_open_gate(shared, "gate");
    rig_ctl_ok(hosts[1], "wait", id);
    ck_assert_uint_eq(count_all("message~lost"), 0);
}

START_TEST(times_that_a_wrong_clock_wrote_are_mended)
{
    lease = "3s";
    start_one(TICK);
    wait_for_more(1, TICKED);
    rig_kill(hosts[0]);
    sql("update tpoold_marks set mark = mark + 9e10, skip_until = mark + 9e10,"
        " last_ended = mark + 9e10;"
        "update tpoold_runs set ended = null, result = null, lease_until = lease_until + 9e10");
    rig_start(hosts[1]);
    rig_wait_nth(hosts[1], 3, TICKED);
}

START_TEST(a_reading_that_jumps_is_believed_once_it_has_stood_for_a_lease)
{
    const usec_t length = 30 * USEC_SEC, jump = USEC_HOUR;
    struct database_clock clock = { .offset = 7 };
    database_clock_note(&clock, 1100, 90, 100, length);
    ck_assert_int_eq(clock.offset, 1000);
    for (usec_t now = USEC_SEC; now <= USEC_SEC + length; now += 5 * USEC_SEC) {
        database_clock_note(&clock, now + jump, now, now, length);
        ck_assert_int_eq(clock.offset, 1000);
    }
    database_clock_note(&clock, 2 * length + jump, 2 * length, 2 * length, length);
    ck_assert_int_eq(clock.offset, jump);
}

static bool is_ready(const char *dir)
{
    g_autoptr(Program) probe = program_run(ARGV("pg_isready", "-h", dir, "-U", "postgres"), NULL);
    return probe->status == 0;
}

START_TEST(of_two_servers_the_one_that_can_be_written_is_used)
{
    start_database();
    g_autofree char *other = g_build_filename(server_dir, "other", NULL);
    chmod(server_dir, 0755);
    g_mkdir_with_parents(other, 0755);
    g_autoptr(Program) standby = program_start(
        ARGV(SOURCE_DIR "/tests/fleet/postgres", other, "--default_transaction_read_only=on"),
        NULL);
    WAIT_UNTIL(is_ready(other));
    g_autofree char *settings = g_strdup_printf("host=%s,%s user=postgres", other, server_dir);
    configure(hosts[0], settings, TICK);
    rig_start(hosts[0]);
    rig_wait(hosts[0], TICKED);
    kill(standby->pid, SIGINT);
    program_wait(standby);
}

START_TEST(what_is_dropped_is_made_again)
{
    static const char *const drops[] = {
        "drop table tpoold_marks, tpoold_runs, tpoold_hosts, tpoold_schema",
        "drop table tpoold_runs",
        "drop schema public cascade; create schema public",
    };
    start_one(TICK);
    for (size_t i = 0; i < G_N_ELEMENTS(drops); i++) {
        g_autofree char *statement = g_strconcat(drops[i], "; select 1", NULL);
        wait_for_sql(statement, "1");
        wait_for_sql("select count(*) > 0 from tpoold_runs where result = 'ok'", "t");
    }
}

Suite *test_suite(void)
{
    Suite *suite = suite_create("fleet: database");
    TCase *tests = fleet_case(suite);
    tcase_add_test(tests, a_claim_that_had_no_answer_is_taken_back_and_its_due_time_runs);
    tcase_add_test(tests, runs_that_were_taken_with_no_answer_go_back_to_the_queue);
    tcase_add_test(tests, nothing_local_waits_for_a_database_that_hangs);
    tcase_add_test(tests, a_lock_that_is_held_piles_up_no_connections);
    tcase_add_loop_test(tests, a_clock_that_was_wrong_is_shown_and_stops_nothing, 0, 2);
    tcase_add_test(tests, times_that_a_wrong_clock_wrote_are_mended);
    tcase_add_test(tests, a_reading_that_jumps_is_believed_once_it_has_stood_for_a_lease);
    tcase_add_test(tests, of_two_servers_the_one_that_can_be_written_is_used);
    tcase_add_test(tests, what_is_dropped_is_made_again);
    return suite;
}
