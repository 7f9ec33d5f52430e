/* Fleet tasks. What ran is judged by a file that the runs themselves write. */
#include "fleet/schema.h"
#include "hosts.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

#define RECORD "echo $TPOOLD_SCHEDULED >>$SHARED/ran"
#define TICK "{ name = 'tick'; fixed_rate = '1s'; command = '" RECORD "'; }"

/* Runs until the gate opens, and leaves a mark if it ever has company. */
#define ALONE                                                                                \
    "flock -n -E 9 $SHARED/alone sh -c \\'echo $$ >$SHARED/pid; exec flock -s $SHARED/gate " \
    "true\\';"                                                                               \
    "test $? != 9 || echo yes >$SHARED/overlapped"

static pid_t pid_of_the_run(void)
{
    WAIT_UNTIL(strchr(rig_read(shared, "pid"), '\n'));
    return (pid_t)strtol(rig_read(shared, "pid"), NULL, 10);
}

/* The seconds that `tick` ran for. None may be there twice. */
static GHashTable *seconds_run(int64_t *first, int64_t *last)
{
    GHashTable *seconds = g_hash_table_new(NULL, NULL);
    g_auto(GStrv) lines = g_strsplit(rig_read(shared, "ran"), "\n", -1);
    *first = INT64_MAX;
    *last = 0;
    for (char **line = lines; *line && **line; line++) {
        g_autoptr(GDateTime) time = g_date_time_new_from_iso8601(*line, NULL);
        int64_t second = g_date_time_to_unix(time);
        ck_assert_msg(g_hash_table_add(seconds, GSIZE_TO_POINTER(second)), "%s ran twice", *line);
        *first = MIN(*first, second);
        *last = MAX(*last, second);
    }
    return seconds;
}

/* An entry that says only that another host had the due time accounts for nothing. */
static void add_explained_seconds(struct rig *host, GHashTable *seconds)
{
    size_t index;
    json_t *event;
    json_t *events = rig_find(host, "task=tick");
    json_array_foreach(events, index, event)
    {
        const char *reason = json_string_value(json_object_get(event, "reason"));
        const char *result = json_string_value(json_object_get(event, "result"));
        if (reason ? g_str_equal(reason, "elsewhere") : g_strcmp0(result, "lost") != 0)
            continue;
        int64_t latest = field_number(event, "scheduled_usec") / G_USEC_PER_SEC;
        for (int64_t i = 0; i < MAX(json_integer_value(json_object_get(event, "count")), 1); i++)
            g_hash_table_add(seconds, GSIZE_TO_POINTER(latest - i));
    }
}

static void assert_every_tick_ran_once_or_is_explained(void)
{
    WAIT_UNTIL(g_str_equal(sql("select count(*) from tpoold_runs where ended is null"), "0"));
    for (int i = 0; i < HOSTS; i++)
        rig_stop(hosts[i]);

    int64_t first, last;
    g_autoptr(GHashTable) seconds = seconds_run(&first, &last);
    ck_assert_int_lt(first, last);
    for (int i = 0; i < HOSTS; i++)
        add_explained_seconds(hosts[i], seconds);
    for (int64_t second = first; second <= last; second++)
        ck_assert_msg(g_hash_table_contains(seconds, GSIZE_TO_POINTER(second)),
                      "nothing accounts for second %d", (int)(second - first));
}

#define TICKED "event=finished task=tick result=ok"

START_TEST(no_due_time_runs_twice_through_a_kill_a_freeze_and_a_database_crash)
{
    lease = "3s";
    start_all("tasks = (" TICK ");");
    wait_for_more(1, TICKED);

    struct rig *first = host_of_rank("tick", 0), *second = host_of_rank("tick", 1);
    rig_kill(first);
    wait_for_more(1, TICKED);
    rig_signal(second, SIGSTOP);
    wait_for_more(2, TICKED);
    rig_start(first);
    rig_signal(second, SIGCONT);
    rig_wait(second, "event=skipped reason=elsewhere message~'other hosts'");

    stop_database(SIGQUIT);
    for (int i = 0; i < HOSTS; i++)
        rig_wait(hosts[i], "message~'database is away'");
    start_database();
    wait_for_more(2, TICKED);
    assert_every_tick_ran_once_or_is_explained();
}

START_TEST(with_the_database_away_only_host_tasks_run_and_missed_decides_later)
{
    configure_all("tasks = ({ name = 'tick'; fixed_rate = '1s'; missed = 'run_all';"
                  "           command = '" RECORD "'; },"
                  " { name = 'local'; scope = 'host'; fixed_rate = '1s'; command = 'true'; });");
    for (int i = 0; i < HOSTS; i++)
        rig_start(hosts[i]);
    rig_wait(hosts[0], "message~'fleet tasks do not start'");
    int64_t away = g_get_real_time() / G_USEC_PER_SEC;
    rig_wait(hosts[0], "event=finished task=local");
    WAIT_UNTIL(g_get_real_time() / G_USEC_PER_SEC > away + 2);
    ck_assert_uint_eq(count_all("event=started task=tick"), 0);
    ck_assert_ptr_nonnull(strstr(rig_ctl(hosts[0], "status")->out, "fleet tasks do not start"));
    ck_assert_int_ne(rig_ctl(hosts[0], "run", "tick", "--wait")->status, 0);
    rig_wait(hosts[0], "event=skipped reason=no_database");

    start_database();
    g_autofree char *made_up = g_strdup_printf(
        "select count(*) from tpoold_runs where result = 'ok' and due / 1000000 - %" G_GINT64_FORMAT
        " between 1 and 3",
        away);
    wait_for_sql(made_up, "3");
    int64_t first, last;
    g_autoptr(GHashTable) seconds = seconds_run(&first, &last);
    ck_assert(g_hash_table_contains(seconds, GSIZE_TO_POINTER(away + 1)));
}

#define LONG_TASK(keys)                                                          \
    "tasks = ({ name = 'long'; fixed_rate = '1s'; on_failure = ['alert']; " keys \
    "           command = '" ALONE "'; },"                                       \
    "         { name = 'alert'; scope = 'host'; command = 'true'; });"

static void assert_one_on_failure_for(const json_t *lost)
{
    g_autofree char *match =
        g_strdup_printf("event=started task=alert scheduled_usec=%" G_GINT64_FORMAT,
                        field_number(lost, "scheduled_usec"));
    host_with(match);
    wait_for_sql("select count(*) from tpoold_notices", "0");
    ck_assert_uint_eq(count_all(match), 1);
}

START_TEST(a_silent_hosts_run_is_gone_before_another_starts)
{
    lease = "3s";
    const int signal = _i ? SIGKILL : SIGSTOP;
    start_all(LONG_TASK(""));
    struct rig *holder = host_with("event=started task=long");
    pid_t run = pid_of_the_run();
    signal == SIGKILL ? rig_kill(holder) : rig_signal(holder, signal);

    WAIT_UNTIL(count_all("event=started task=long") == 2);
    ck_assert(!process_is_alive(run));
    struct rig *witness = host_with("event=finished task=long result=lost");
    rig_wait(witness, "event=finished task=alert");

    if (signal == SIGSTOP) {
        rig_signal(holder, SIGCONT);
        rig_wait(holder, "event=finished task=long result=lost");
    }
    rig_open_gate(shared, "gate");
    wait_for_more(1, "event=finished task=long result=ok");
    assert_one_on_failure_for(rig_wait(holder, "event=started task=long"));
    ck_assert_str_eq(rig_read(shared, "overlapped"), "");
}

START_TEST(a_run_outlives_its_first_lease_but_not_a_long_outage)
{
    lease = "3s";
    start_all(LONG_TASK("overlap = 'skip';"));
    struct rig *holder = host_with("event=started task=long");
    WAIT_UNTIL(
        g_str_equal(sql("select bool_or(lease_until > started + 6000000) from tpoold_runs"), "t"));
    ck_assert_uint_eq(count_all("event=started task=long"), 1);
    ck_assert_uint_gt(count_all("event=skipped task=long reason=overlap"), 0);

    stop_database(SIGINT);
    rig_wait(holder, "event=finished task=long result=lost");
    ck_assert(!process_is_alive(pid_of_the_run()));

    /* The others are kept from noticing first. */
    for (int i = 0; i < HOSTS; i++)
        if (hosts[i] != holder)
            rig_stop(hosts[i]);
    rig_open_gate(shared, "gate");
    start_database();
    json_t *lost = rig_wait(holder, "event=finished task=long result=lost");
    assert_one_on_failure_for(lost);
    rig_wait(holder, "task=alert origin='long (run %d)'", (int)field_number(lost, "run"));
}

#define REQUESTED_TASK                                                           \
    "tasks = ({ name = 'long'; at = '2999-01-01 00:00'; on_failure = ['alert'];" \
    "           command = '" ALONE "'; },"                                       \
    "         { name = 'alert'; scope = 'host'; command = 'true'; });"

static void wait_for_renewal(void)
{
    g_autofree char *statement = g_strdup_printf("select lease_until > %s from tpoold_runs",
                                                 sql("select lease_until from tpoold_runs"));
    wait_for_sql(statement, "t");
}

START_TEST(a_run_keeps_its_lease_through_a_restart_or_a_kill)
{
    lease = "9s";
    start_all(REQUESTED_TASK);
    rig_ctl_ok(hosts[0], "run", "long");
    pid_t run = pid_of_the_run();
    if (_i) {
        rig_kill(hosts[0]);
        rig_start(hosts[0]);
    } else {
        rig_restart(hosts[0]);
    }
    rig_ctl_ok(hosts[1], "run", "long");

    /* Past the time at which the first daemon's lease would have stopped the run. */
    wait_for_sql("select lease_until > started + 16000000 from tpoold_runs", "t");
    ck_assert(process_is_alive(run));
    rig_open_gate(shared, "gate");
    rig_wait(hosts[0], "event=finished task=long run=1 result=ok");
    wait_for_sql("select string_agg(result, ' ') from tpoold_runs", "ok ok");
    ck_assert_str_eq(rig_read(shared, "overlapped"), "");
    ck_assert_uint_eq(count_all("task=alert"), 0);
}

START_TEST(a_run_that_ends_with_no_daemon_is_released_by_the_next)
{
    start_all(REQUESTED_TASK);
    rig_ctl_ok(hosts[0], "run", "long");
    pid_t run = pid_of_the_run();
    rig_kill(hosts[0]);
    rig_open_gate(shared, "gate");
    WAIT_UNTIL(!process_is_alive(run));
    rig_start(hosts[0]);
    wait_for_sql("select result from tpoold_runs", "ok");
}

START_TEST(with_no_daemon_a_run_is_killed_before_its_lease_runs_out)
{
    lease = "3s";
    start_all(REQUESTED_TASK);
    rig_ctl_ok(hosts[0], "run", "long");
    pid_t run = pid_of_the_run();
    wait_for_renewal();
    rig_kill(hosts[0]);
    wait_for_sql("select result from tpoold_runs", "lost");
    ck_assert(!process_is_alive(run));
    rig_start(hosts[0]);
    rig_wait(hosts[0], "event=finished task=long run=1 result=lost");
}

START_TEST(a_failure_that_was_taken_for_a_loss_has_no_second_on_failure)
{
    lease = "3s";
    start_all("tasks = ({ name = 't'; at = '2999-01-01 00:00'; on_failure = ['alert'];"
              "           command = 'echo $$ >$SHARED/pid; flock -s $SHARED/gate false'; },"
              "         { name = 'alert'; scope = 'host'; command = 'true'; });");
    rig_ctl_ok(hosts[0], "run", "t");
    pid_of_the_run();
    rig_kill(hosts[0]);
    rig_open_gate(shared, "gate");
    host_with("event=finished task=alert");
    rig_start(hosts[0]);
    wait_for_sql("select ended > lease_until from tpoold_runs", "t");
    wait_for_sql("select count(*) from tpoold_notices", "0");
    ck_assert_uint_eq(count_all("event=started task=alert"), 1);
}

#define FAILING_TASK(keys)                                                           \
    "tasks = ({ name = 't'; at = '2999-01-01 00:00'; stop_after_failures = 3; " keys \
    "           command = 'flock -s $SHARED/gate test -s $SHARED/well'; });"

static void run_on(int host, bool succeeds)
{
    rig_write(shared, "well", succeeds ? "yes" : "");
    ck_assert_int_eq(rig_ctl(hosts[host], "run", "t", "--wait")->status, !succeeds);
    wait_for_sql("select count(*) from tpoold_runs where ended is null", "0");
}

static bool is_paused_on(int host)
{
    json_t *task = json_array_get(rig_ctl_json(hosts[host], "tasks"), 0);
    return g_str_equal(field_text(task, "state"), "paused");
}

START_TEST(failures_in_a_row_are_counted_across_the_fleet)
{
    start_all(FAILING_TASK("retries = 1; retry_delay = '1ms';"));
    rig_open_gate(shared, "gate");
    run_on(0, false);
    run_on(0, false);
    run_on(1, true);
    run_on(0, false);
    ck_assert(!is_paused_on(0));
    run_on(1, false);
    ck_assert(!is_paused_on(1));
    run_on(2, false);
    ck_assert(is_paused_on(2));

    rig_wait(hosts[0], "event=paused reason=failures");
    rig_ctl_ok(hosts[0], "resume", "t");
    rig_wait(hosts[1], "event=resumed");
    run_on(1, false);
    ck_assert(!is_paused_on(1));
}

START_TEST(a_lost_run_counts_as_one_failure)
{
    lease = "3s";
    start_all(FAILING_TASK(""));
    rig_open_gate(shared, "gate");
    run_on(0, false);
    run_on(0, false);
    rig_close_gate(shared, "gate");
    rig_ctl_ok(hosts[0], "run", "t");
    rig_wait_nth(hosts[0], 3, "event=started task=t");
    WAIT_UNTIL(g_str_equal(sql("select lease_until > started + 3500000 from tpoold_runs"
                               " where ended is null"),
                           "t"));
    rig_kill(hosts[0]);
    rig_wait(hosts[1], "event=paused reason=failures");

    rig_ctl_ok(hosts[1], "resume", "t");
    wait_for_sql("select failures from tpoold_marks", "0");
    rig_start(hosts[0]);
    rig_wait(hosts[0], "event=finished task=t result=lost");
    rig_open_gate(shared, "gate");
    run_on(0, false);
    ck_assert_uint_eq(rig_count(hosts[0], "event=paused"), 0);
    ck_assert_str_eq(sql("select failures from tpoold_marks"), "1");
}

START_TEST(a_release_waits_through_a_restart_for_the_database)
{
    start_all(REQUESTED_TASK);
    rig_ctl_ok(hosts[0], "run", "long");
    pid_of_the_run();
    stop_database(SIGINT);
    rig_open_gate(shared, "gate");
    rig_wait(hosts[0], "event=finished task=long result=ok");
    rig_restart(hosts[0]);
    start_database();
    wait_for_sql("select result from tpoold_runs", "ok");
    WAIT_UNTIL(!*rig_read(hosts[0], "state/fleet-outbox"));
}

START_TEST(a_restart_does_not_wait_for_a_database_that_hangs)
{
    g_autofree char *settings =
        g_strdup_printf("host=%s user=postgres connect_timeout=0", server_dir);
    configure(hosts[0], settings, "");
    start_database();
    kill(server->pid, SIGSTOP);
    rig_start(hosts[0]);
    rig_restart(hosts[0]);
    kill(server->pid, SIGCONT);
    rig_wait(hosts[0], "message~'joined fleet'");
}

static int64_t due_total(struct rig *host)
{
    static const char name[] = "task_due_total{task=\"tick\"} ";
    const char *line = strstr(rig_ctl_ok(host, "metrics"), name);
    ck_assert_ptr_nonnull(line);
    return strtol(line + strlen(name), NULL, 10);
}

/* A claim is made to hang until the database goes away under it. */
START_TEST(a_run_whose_claim_finds_the_database_away_has_a_last_event)
{
    g_autofree char *settings = g_strdup_printf("host=%s user=postgres", server_dir);
    configure(hosts[0], settings, "tasks = (" TICK ");");
    start_database();
    rig_start(hosts[0]);
    rig_wait(hosts[0], TICKED);
    sql("create function hang() returns trigger language plpgsql"
        " as 'begin perform pg_sleep(999); end';"
        "create trigger hang after insert on tpoold_runs for each row execute function hang()");
    wait_for_sql("select count(*) from pg_stat_activity where wait_event = 'PgSleep'", "1");
    g_autofree char *run = g_strdup_printf(
        "%d", (int)field_number(json_array_get(rig_ctl_json(hosts[0], "runs"), 0), "run"));
    int64_t due = due_total(hosts[0]);

    stop_database(SIGQUIT);
    rig_wait(hosts[0], "event=skipped run=%s", run);
    ck_assert_int_ne(rig_ctl(hosts[0], "wait", run)->status, 0);
    ck_assert_int_ge(due_total(hosts[0]), due);
}

START_TEST(replace_stops_the_run_on_another_host)
{
    start_all("tasks = ({ name = 'long'; at = '2999-01-01 00:00'; overlap = 'replace';"
              "           command = '" ALONE "'; });");
    rig_ctl_ok(hosts[0], "run", "long");
    pid_of_the_run();
    rig_ctl_ok(hosts[1], "run", "long");
    rig_wait(hosts[1], "event=started task=long");
    rig_wait(hosts[0], "event=finished task=long result=cancelled");
    rig_open_gate(shared, "gate");
    rig_wait(hosts[1], "event=finished task=long result=ok");
    ck_assert_str_eq(rig_read(shared, "overlapped"), "");
}

static void fill_pool(struct rig *host)
{
    const char *gate = rig_path(shared, "gate");
    WAIT_UNTIL(rig_ctl(host, "submit", "-p", "p", "--", "flock", "-s", gate, "true")->status == 0);
}

START_TEST(a_host_with_a_full_pool_leaves_the_run_to_the_others_and_the_last_raises_the_alarm)
{
    start_all("pools = ({ name = 'p'; max = 1; queue = 'direct'; });"
              "tasks = ({ name = 'tick'; pool = 'p'; fixed_rate = '1s'; on_failure = ['alert'];"
              "           missed = 'run_all'; command = 'true'; },"
              "         { name = 'alert'; scope = 'host'; command = 'true'; });");
    struct rig *full = host_of_rank("tick", 0);

    /* It hears of its duties no later than of a pause. */
    rig_ctl_ok(host_of_rank("tick", 1), "pause", "tick");
    rig_wait(full, "event=paused");
    rig_ctl_ok(full, "resume", "tick");
    fill_pool(full);
    json_t *rejected = rig_wait(full, "event=rejected task=tick");
    g_autofree char *same_time = g_strdup_printf("event=started scheduled_usec=%" G_GINT64_FORMAT,
                                                 field_number(rejected, "scheduled_usec"));
    ck_assert_ptr_ne(host_with(same_time), full);
    ck_assert_uint_eq(rig_count(full, "task=alert"), 0);

    json_t *report = rig_ctl_json(hosts[0], "fleet", "tick");
    ck_assert_uint_eq(json_array_size(json_object_get(report, "hosts")), HOSTS);
    ck_assert_str_eq(field_text(json_array_get(json_object_get(report, "runs"), 0), "task"),
                     "tick");
    ck_assert_ptr_nonnull(strstr(rig_ctl_ok(hosts[0], "fleet"), g_get_host_name()));

    fill_pool(host_of_rank("tick", 1));
    struct rig *last = host_of_rank("tick", 2);
    fill_pool(last);
    rig_wait(last, "event=finished task=alert");
    ck_assert_ptr_nonnull(strstr(rig_ctl_ok(last, "alerts", "--json"), "tick"));
    rig_open_gate(shared, "gate");
}

/* For a task "t"; due is in seconds from a fixed moment, an hour ago. */
static const char *claim(int due, const char *overlap)
{
    static int64_t base;
    base = base ? base : g_get_real_time() - 3600 * (int64_t)G_USEC_PER_SEC;
    g_autofree char *statement = g_strdup_printf(
        "select o_verdict from tpoold_exchange_claims('test', 'h', 1e9::bigint, null, 1, '[]',"
        " '[{\"task\": \"t\", \"run\": 1, \"due\": %" G_GINT64_FORMAT ", \"overlap\": \"%s\"}]')",
        base + (int64_t)due * G_USEC_PER_SEC, overlap);
    return sql(statement);
}

static void release_all(void)
{
    sql("select tpoold_exchange_claims('test', 'h', 1, null, 1, jsonb_agg(r), '[]')"
        " from (select id as lease, 'ok' as result from tpoold_runs where ended is null) r");
}

START_TEST(the_mark_follows_the_databases_clock_and_outlives_pruning)
{
    lease = "3s";
    start_all("");
    ck_assert_str_eq(claim(7200, "allow"), "early");
    ck_assert_str_eq(claim(2, "allow"), "won");
    ck_assert_str_eq(claim(2, "allow"), "taken");
    ck_assert_str_eq(claim(1, "allow"), "superseded");

    /* One waiter runs when the way is clear; what fell due while it waited is skipped. */
    ck_assert_str_eq(claim(3, "wait"), "busy");
    release_all();
    ck_assert_str_eq(claim(3, "wait"), "won");
    release_all();
    ck_assert_str_eq(claim(4, "wait"), "overlapped");
    ck_assert_str_eq(claim(5, "turn"), "won");
    release_all();

    sql("update tpoold_runs set started = 1, ended = 1");
    WAIT_UNTIL(g_str_equal(sql("select count(*) from tpoold_runs"), "0"));
    ck_assert_str_eq(claim(5, "allow"), "superseded");
}

static const char *claim_only_place(const char *host, const char *task)
{
    g_autofree char *statement = g_strdup_printf(
        "select o_verdict from tpoold_exchange_claims('test', '%s', 1e9::bigint, null, 1, '[]',"
        " jsonb_build_array(jsonb_build_object('task', '%s', 'run', 1, 'due', 1, 'overlap', 'wait',"
        " 'pool', 'p', 'fleet_max', 1, 'is_limited', true)))",
        host, task);
    return sql(statement);
}

START_TEST(a_claim_that_another_host_has_won_leaves_the_line)
{
    start_all("");
    ck_assert_str_eq(claim_only_place("h", "first"), "won");
    ck_assert_str_eq(claim_only_place("two", "t"), "busy");
    sql("insert into tpoold_runs (fleet, task, due, host, run, started, lease_until)"
        " values ('test', 't', 1, 'one', 1, 1, 1); update tpoold_marks set mark = 1");
    ck_assert_str_eq(claim_only_place("two", "t"), "taken");
    ck_assert_str_eq(sql("select count(*) from tpoold_waiters"), "0");
}

START_TEST(a_success_on_one_host_counts_on_all)
{
    lease = "3s";
    start_all("tasks = ({ name = 'rare'; at = '2999-01-01 00:00'; expect_success = '1ms';"
              "           command = 'true'; });");
    struct rig *watcher = host_with("event=overdue");
    rig_ctl_ok(watcher == hosts[0] ? hosts[1] : hosts[0], "run", "rare", "--wait");
    WAIT_UNTIL(
        json_object_get(json_array_get(rig_ctl_json(watcher, "tasks"), 0), "last_success_usec"));
}

static void start_in_zone(struct rig *host, const char *zone)
{
    size_t joins = rig_count(host, "message~'joined fleet'");
    g_setenv("TZ", zone, TRUE);
    rig_start(host);
    rig_wait_nth(host, joins + 1, "message~'joined fleet'");
}

#define ON_DUTY(task) "select count(rank) from tpoold_offers where task = '" task "'"

START_TEST(a_task_runs_in_one_zone_until_no_host_has_that)
{
    start_database();
    configure_all("tasks = ({ name = 'daily'; cron = '0 3 * * *'; command = 'true'; },"
                  " { name = 'once'; at = '2999-01-01 00:00'; command = 'true'; },"
                  " { name = 'hourly'; cron = '@hourly'; command = 'true'; },"
                  " { name = 'often'; cron = '*/10 * * * *'; command = 'true'; },"
                  " { name = 'set'; cron = '0 3 * * *'; timezone = 'UTC'; command = 'true'; },"
                  " { name = 'exact'; at = '2999-01-01 00:00Z'; command = 'true'; });");
    start_in_zone(hosts[0], "CET-1CEST,M3.5.0,M10.5.0/3");
    start_in_zone(hosts[1], "IST-5:30");
    start_in_zone(hosts[2], "MEZ-1MESZ,M3.5.0,M10.5.0/3");
    ck_assert_str_eq(sql("select string_agg(task || n, ' ' order by task) from"
                         " (select task, count(rank) n from tpoold_offers group by task) t"),
                     "daily2 exact3 hourly2 often3 once2 set3");
    g_autofree char *left_out =
        g_strdup_printf("reason=fleet-zone message~'%s does not run'", hosts[1]->socket);
    host_with(left_out);

    rig_stop(hosts[0]);
    start_in_zone(hosts[0], "IST-5:30");
    ck_assert_str_eq(sql(ON_DUTY("daily")), "1");
    rig_stop(hosts[2]);
    wait_for_sql(ON_DUTY("daily"), "2");
    start_in_zone(hosts[2], "IST-5:30");
    ck_assert_str_eq(sql(ON_DUTY("daily")), "3");
}

/* The second host's clock is 3 s behind the first's. */
START_TEST(a_time_of_day_runs_once_whether_or_not_the_first_zone_is_left)
{
    start_database();
    configure_all("");
    start_in_zone(hosts[0], "UTC");
    start_in_zone(hosts[1], "WEST0:00:03");
    start_in_zone(hosts[2], "UTC");
    g_autoptr(GDateTime) due =
        g_date_time_new_from_unix_utc(g_get_real_time() / G_USEC_PER_SEC + 8);
    g_autofree char *config = g_date_time_format(
        due, "tasks = ({ name = 't'; cron = '%S %M %H * * *'; missed = 'run_once';"
             "           command = 'true'; });");
    configure_all(config);
    rig_reload(hosts[0]);
    wait_for_sql(ON_DUTY("t"), "1");
    rig_reload(hosts[1]);
    rig_wait(hosts[0], "event=finished task=t");
    if (_i)
        WAIT_UNTIL(g_get_real_time() / G_USEC_PER_SEC > g_date_time_to_unix(due) + 5);
    rig_stop(hosts[0]);
    rig_wait(hosts[1], "event=skipped task=t reason=elsewhere");
    ck_assert_uint_eq(count_all("event=started task=t"), 1);
}

START_TEST(tables_of_a_later_version_are_left_alone)
{
    start_all("tasks = (" TICK ");");
    sql("update tpoold_schema set version = 99");
    rig_stop(hosts[0]);
    rig_start(hosts[0]);
    rig_wait(hosts[0], "message~'upgrade tpoold'");
    ck_assert_str_eq(sql("select version from tpoold_schema"), "99");
}

static void install_version_1(void)
{
    start_database();
    g_autoptr(Program) psql =
        program_run(ARGV("psql", "-Xq1", "-v", "ON_ERROR_STOP=1", "-h", server_dir, "-U",
                         "postgres", "-f", SOURCE_DIR "/tests/fleet/version-1.sql"),
                    NULL);
    ck_assert_msg(psql->status == 0, "%s", psql->err);
}

START_TEST(tables_of_version_1_keep_their_marks_and_runs)
{
    install_version_1();
    const char *mark = sql("select mark from tpoold_marks where task = 'once'");
    configure_all("tasks = (" TICK ");");
    rig_start(hosts[0]);
    rig_wait(hosts[0], TICKED);
    ck_assert_int_eq(strtol(sql("select version from tpoold_schema"), NULL, 10), SCHEMA_VERSION);
    ck_assert_int_gt(strtol(mark, NULL, 10), 0);
    ck_assert_str_eq(sql("select mark from tpoold_marks where task = 'once'"), mark);
    ck_assert_ptr_nonnull(strstr(rig_ctl_ok(hosts[0], "fleet", "once"), "old-host"));
}

START_TEST(a_misread_connection_string_is_not_quoted)
{
    static const char *const settings[] = {
        "host=/nonexistent password=two " PASSWORD,
        "postgresql://user:one@" PASSWORD "@%2Fnonexistent/db",
        "postgresql://user:" PASSWORD "/one@%2Fnonexistent/db",
        "postgresql://user:" PASSWORD "%@%2Fnonexistent/db",
    };
    for (size_t i = 0; i < G_N_ELEMENTS(settings); i++) {
        configure(hosts[0], settings[i], "");
        rig_start(hosts[0]);
        rig_wait_nth(hosts[0], i + 1, "message~'not a libpq connection string'");
        ck_assert_ptr_null(strstr(rig_ctl(hosts[0], "fleet")->err, PASSWORD));
        ck_assert_ptr_null(strstr(rig_ctl(hosts[0], "status")->out, PASSWORD));
        rig_stop(hosts[0]);
    }
}

Suite *test_suite(void)
{
    Suite *suite = suite_create("fleet: tasks");
    TCase *tests = fleet_case(suite);
    tcase_add_test(tests, no_due_time_runs_twice_through_a_kill_a_freeze_and_a_database_crash);
    tcase_add_test(tests, with_the_database_away_only_host_tasks_run_and_missed_decides_later);
    tcase_add_loop_test(tests, a_silent_hosts_run_is_gone_before_another_starts, 0, 2);
    tcase_add_test(tests, a_run_outlives_its_first_lease_but_not_a_long_outage);
    tcase_add_loop_test(tests, a_run_keeps_its_lease_through_a_restart_or_a_kill, 0, 2);
    tcase_add_test(tests, a_run_that_ends_with_no_daemon_is_released_by_the_next);
    tcase_add_test(tests, with_no_daemon_a_run_is_killed_before_its_lease_runs_out);
    tcase_add_test(tests, a_failure_that_was_taken_for_a_loss_has_no_second_on_failure);
    tcase_add_test(tests, failures_in_a_row_are_counted_across_the_fleet);
    tcase_add_test(tests, a_lost_run_counts_as_one_failure);
    tcase_add_test(tests, a_release_waits_through_a_restart_for_the_database);
    tcase_add_test(tests, a_restart_does_not_wait_for_a_database_that_hangs);
    tcase_add_test(tests, a_run_whose_claim_finds_the_database_away_has_a_last_event);
    tcase_add_test(tests, replace_stops_the_run_on_another_host);
    tcase_add_test(
        tests, a_host_with_a_full_pool_leaves_the_run_to_the_others_and_the_last_raises_the_alarm);
    tcase_add_test(tests, the_mark_follows_the_databases_clock_and_outlives_pruning);
    tcase_add_test(tests, a_claim_that_another_host_has_won_leaves_the_line);
    tcase_add_test(tests, a_success_on_one_host_counts_on_all);
    tcase_add_test(tests, a_task_runs_in_one_zone_until_no_host_has_that);
    tcase_add_loop_test(tests, a_time_of_day_runs_once_whether_or_not_the_first_zone_is_left, 0, 2);
    tcase_add_test(tests, tables_of_a_later_version_are_left_alone);
    tcase_add_test(tests, tables_of_version_1_keep_their_marks_and_runs);
    tcase_add_test(tests, a_misread_connection_string_is_not_quoted);
    return suite;
}
