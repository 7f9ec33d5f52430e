/* Fleet pools, and what else holds across a fleet. */
#include "hosts.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>

#define POOL(keys) "pools = ({ name = 'p'; scope = 'fleet'; user = '@USER@'; " keys " });"
#define STARTED "event=started task=@submitted"

static const char *id_from(struct program *ctl)
{
    ck_assert_msg(ctl->status == 0, "%s", ctl->err);
    return g_strchomp(ctl->out);
}

#define submit(host, ...) id_from(rig_ctl(host, "submit", "-p", "p", __VA_ARGS__))

/* The line, so many times. @GATE@ is a command that lasts until the gate opens. */
static const char *submit_batch(struct rig *host, const char *line, int count, const char *option)
{
    g_autoptr(GString) command = g_string_new(line), lines = g_string_new(NULL);
    g_string_replace(command, "@GATE@", "flock -s @SHARED@/gate true", 0);
    g_string_replace(command, "@SHARED@", shared->dir, 0);
    while (count-- > 0)
        g_string_append_printf(lines, "%s\n", command->str);
    return id_from(rig_ctl_run(host, lines->str, ARGV("submit", "-p", "p", "--batch", option)));
}

static const char *plus(const char *id, int more)
{
    g_autofree char *text = g_strdup_printf("%lld", strtoll(id, NULL, 10) + more);
    return g_string_chunk_insert(shared->strings, text);
}

static void wait_for_starts(size_t count)
{
    WAIT_UNTIL(count_all(STARTED) >= count);
}

static struct rig *other_than(const struct rig *host)
{
    return host == hosts[0] ? hosts[1] : hosts[0];
}

START_TEST(each_host_takes_up_to_its_max_and_any_can_list_wait_and_cancel)
{
    start_all(POOL("max = 2;"));
    const char *batch = submit_batch(hosts[0], "echo $TPOOLD_RUN; @GATE@", 9, NULL);
    wait_for_starts(6);
    for (int i = 0; i < HOSTS; i++)
        ck_assert_uint_eq(rig_count(hosts[i], STARTED), 2);
    json_t *runs;
    WAIT_UNTIL(json_array_size(runs = rig_ctl_json(hosts[1], "runs")) == 9);
    ck_assert(g_str_has_prefix(field_text(json_array_get(runs, 5), "host"), g_get_host_name()));
    ck_assert_str_eq(field_text(json_array_get(runs, 6), "state"), "queued");

    rig_ctl_ok(hosts[2], "cancel", plus(batch, 8), plus(batch, 1));
    host_with("event=finished result=cancelled");
    rig_open_gate(shared, "gate");
    struct program *wait = rig_ctl(hosts[1], "wait", batch);
    ck_assert_int_eq(wait->status, 1);
    ck_assert_ptr_nonnull(strstr(wait->err, "7 ok, 2 cancelled"));

    rig_ctl_ok(hosts[2], "retry", "--wait", plus(batch, 8));
    rig_ctl_ok(hosts[0], "retry", "--wait", batch);
    ck_assert_uint_eq(json_array_size(rig_ctl_json(hosts[2], "history", batch)), 11);
    for (int i = 0; i < HOSTS; i++)
        ck_assert(g_str_has_prefix(rig_ctl_ok(hosts[i], "logs", plus(batch, 5)), plus(batch, 5)));
}

START_TEST(priorities_delays_and_after_order_the_queue)
{
    start_all(POOL("max = 1; fleet_max = 1;"));
    const char *ledger = rig_path(shared, "ran");
#define NOTE(word) "--", "sh", "-c", "echo " word " >>$0", ledger
    const char *first = submit_batch(hosts[0], "@GATE@", 1, NULL);
    wait_for_starts(1);
    const char *low = submit(hosts[1], NOTE("low"));
    const char *last = submit(hosts[2], "--priority=9", "--after", low, NOTE("last"));
    submit(hosts[0], "--priority=5", "--after", first, NOTE("high"));
    submit(hosts[0], "--priority=9", "--delay=1h", NOTE("never"));
    const char *failing = submit(hosts[0], "--", "false");
    const char *skipped = submit(hosts[0], "--after", failing, NOTE("never"));
    skipped = submit(hosts[0], "--after", skipped, NOTE("never"));

    rig_open_gate(shared, "gate");
    rig_ctl_ok(hosts[0], "wait", last);
    ck_assert_ptr_nonnull(strstr(rig_ctl(hosts[1], "wait", skipped)->err, "did not succeed"));
    ck_assert_str_eq(rig_read(shared, "ran"), "high\nlow\nlast\n");
    ck_assert_int_ne(rig_ctl(hosts[0], "submit", "-p", "p", "--after", failing, "true")->status, 0);
    submit(hosts[0], "--delay=300ms", "--wait", "--", "true");
}

START_TEST(fail_fast_cancels_the_rest_everywhere)
{
    start_all(POOL("max = 1;"));
    const char *batch =
        submit_batch(hosts[0], "mkdir @SHARED@/first && exit 1; @GATE@", 1000, "--fail-fast");
    ck_assert_ptr_nonnull(strstr(rig_ctl(hosts[1], "wait", batch)->err, "1 failed, 999 cancelled"));
}

#define ALONE "flock -n $SHARED/alone sleep 0.02 || echo yes >$SHARED/overlapped"

START_TEST(fleet_max_bounds_submitted_runs_and_tasks_together_and_starves_neither)
{
    start_all(POOL(
        "max = 2; fleet_max = 1;") "tasks = ("
                                   "{ name = 'far'; pool = 'p'; fixed_rate = '1s'; command = "
                                   "'" ALONE "'; },"
                                   "{ name = 'near'; pool = 'p'; scope = 'host'; fixed_rate = '1s';"
                                   "  command = '" ALONE "'; });");
    const char *batch = submit_batch(hosts[0], "SHARED=@SHARED@; " ALONE, 10000, NULL);
    wait_for_more(2, "event=finished task=far");
    for (int i = 0; i < HOSTS; i++)
        rig_wait_nth(hosts[i], 2, "event=finished task=near");
    wait_for_more(5, STARTED);
    rig_ctl_ok(hosts[0], "cancel", batch);
    ck_assert_str_eq(rig_read(shared, "overlapped"), "");
}

START_TEST(a_dead_hosts_run_is_lost_and_can_be_retried_elsewhere)
{
    lease = "3s";
    start_all(POOL("max = 1;"));
    const char *batch = submit_batch(hosts[0], "@GATE@", 1, NULL);
    struct rig *dead = host_with(STARTED), *other = other_than(dead);
    rig_kill(dead);
    ck_assert_ptr_nonnull(strstr(rig_ctl(other, "wait", batch)->err, "1 lost"));
    ck_assert_uint_eq(count_all(STARTED), 1);
    rig_open_gate(shared, "gate");
    rig_ctl_ok(other, "retry", "--wait", batch);
}

START_TEST(a_lost_run_with_retries_goes_again_on_another_host)
{
    lease = "3s";
    start_all(POOL("max = 1;"));
    const char *batch = submit_batch(hosts[0], "@GATE@", 1, "--retries=1");
    struct rig *dead = host_with(STARTED);
    rig_kill(dead);

    /* The wait before a retry is cut short. */
    wait_for_sql("update tpoold_queue set not_before = 1 where not_before > 0 returning attempt",
                 "2");
    sql("select tpoold_notify('test', 'pp')");
    rig_open_gate(shared, "gate");
    rig_ctl_ok(other_than(dead), "wait", batch);
    ck_assert_str_eq(sql("select string_agg(result, ' ' order by serial) from tpoold_ends"),
                     "lost ok");
}

START_TEST(locks_hold_across_the_fleet_and_are_served_in_order)
{
#define HOLDER(name, locks)                                           \
    "{ name = '" name "'; at = '2999-01-01 00:00'; " locks " = 'db';" \
    "  command = 'echo " name " >>$SHARED/ran; flock -s $SHARED/gate true'; },"
    start_all("tasks = (" HOLDER("a", "shared_locks") HOLDER("b", "shared_locks")
                  HOLDER("vacuum", "locks") HOLDER("c", "shared_locks") ");");
    rig_ctl_ok(hosts[0], "run", "a");
    rig_ctl_ok(hosts[1], "run", "b");
    wait_for_sql("select count(*) from tpoold_runs", "2");
    rig_ctl_ok(hosts[2], "run", "vacuum");
    wait_for_sql("select count(*) from tpoold_waiters", "1");
    rig_ctl_ok(hosts[0], "run", "c");
    wait_for_sql("select count(*) from tpoold_waiters", "2");
    ck_assert_uint_eq(count_all("event=started task=vacuum"), 0);

    rig_open_gate(shared, "gate");
    rig_wait(hosts[0], "event=finished task=c");
    ck_assert(g_str_has_suffix(rig_read(shared, "ran"), "vacuum\nc\n"));
}

START_TEST(a_run_and_its_waiter_outlast_a_restart_or_a_kill)
{
    start_all(POOL("max = 1;"));
    const char *batch = submit_batch(hosts[0], "@GATE@", 1, NULL);
    struct rig *host = host_with(STARTED);
    struct program *wait = rig_ctl_start(host, NULL, ARGV("wait", batch));
    rig_restart(host);
    rig_kill(host);
    rig_start(host);
    rig_open_gate(shared, "gate");
    ck_assert_int_eq(program_wait(wait), 0);
    ck_assert_uint_eq(count_all(STARTED), 1);

    /* The run's id has not moved this host's own. */
    ck_assert_int_lt(strlen(id_from(rig_ctl(host, "submit", "true"))), strlen(batch));
}

START_TEST(a_drained_host_finishes_its_runs_and_takes_no_more)
{
    start_all(
        POOL("max = 1;") "tasks = ({ name = 'tick'; fixed_rate = '200ms'; command = 'true'; });");
    struct rig *host = host_of_rank("tick", 0);
    const char *batch = submit_batch(hosts[0], "@GATE@", 20, NULL);
    wait_for_starts(3);
    ck_assert_ptr_nonnull(strstr(rig_ctl_ok(host, "drain"), "to finish"));
    rig_open_gate(shared, "gate");
    rig_ctl_ok(host, "drain", "--wait");
    rig_ctl_ok(host, "wait", batch);
    rig_stop(host);
    ck_assert_uint_eq(rig_count(host, STARTED), 1);

    rig_start(host);
    rig_wait_nth(host, 2, "message~'joined fleet'");
    wait_for_more(2, "event=finished task=tick");
    size_t starts = rig_count(host, "event=started");
    rig_ctl_ok(host, "wait", submit_batch(host, "true", 20, NULL));
    wait_for_more(3, "event=finished task=tick");
    ck_assert_uint_eq(rig_count(host, "event=started"), starts);
    rig_ctl_ok(host, "drain", "--undo");
    rig_wait_nth(host, starts + 1, "event=started");
}

START_TEST(only_hosts_with_the_pool_take_its_runs_and_only_asked_variables_travel)
{
    start_all("");
    ck_assert_ptr_nonnull(strstr(rig_ctl(hosts[0], "submit", "-p", "p", "true")->err, "no pool"));
    configure_all(POOL("max = 1;"));
    rig_reload(hosts[1]);
    wait_for_sql("select count(*) from tpoold_hosts where 'p' = any (pools)", "1");

    g_setenv("ASKED", "one \xff", TRUE);
    g_setenv("SECRET", "two", TRUE);
    rig_ctl_ok(hosts[1], "pause", "--pool", "p");
    const char *id =
        submit(hosts[0], "--export=ASKED", "--", "sh", "-c", "echo $ASKED $SECRET$USER");
    ck_assert_str_eq(sql("select encode(env, 'escape') from tpoold_submissions"),
                     "ASKED=one \\377\\000");
    rig_ctl_ok(hosts[1], "resume", "--pool", "p");
    g_autofree char *expected = g_strdup_printf("one \xff %s\n", g_get_user_name());
    ck_assert_str_eq(rig_ctl_ok(hosts[2], "wait", "--output", id), expected);
    rig_wait(hosts[1], STARTED);
    ck_assert_str_eq(sql("select env is null from tpoold_submissions"), "t");
}

/* Only the first host takes runs. */
static void start_with_one_taker(void)
{
    start_all(POOL("max = 1;"));
    rig_ctl_ok(hosts[1], "pause", "--pool", "p");
    rig_ctl_ok(hosts[2], "pause", "--pool", "p");
}

static const char *numbers(int first, int last)
{
    g_autoptr(GString) text = g_string_new(NULL);
    for (int i = first; i <= last; i++)
        g_string_append_printf(text, "%d\n", i);
    return g_string_chunk_insert(shared->strings, text->str);
}

#define assert_same(a, b) ck_assert_msg(g_str_equal(a, b), "%.200s differs", a)

START_TEST(all_output_reaches_another_host_with_its_streams_apart)
{
    const int last = (const int[]){ 3, 3000, 300000 }[_i];
    start_with_one_taker();
    g_autofree char *script = g_strdup_printf("seq 2 >&2; seq %d; seq 3 4 >&2", last);
    struct program *wait = rig_ctl(hosts[1], "submit", "-p", "p", "--wait", "sh", "-c", script);
    ck_assert_int_eq(wait->status, 0);
    assert_same(wait->out, numbers(1, last));
    assert_same(wait->err, numbers(1, 4));
    ck_assert_str_eq(sql("select count(*) > 0 from tpoold_output"), _i ? "t" : "f");

    const char *id = sql("select id from tpoold_submissions");
    assert_same(rig_ctl_ok(hosts[2], "logs", "--stderr", id), numbers(1, 4));
    assert_same(rig_ctl_ok(hosts[2], "logs", "--stderr", "-n3", id), numbers(2, 4));
    assert_same(rig_ctl_ok(hosts[2], "logs", "-n0", id), "");
    g_autofree char *most = g_strdup_printf("-n%d", last - last / 3);
    assert_same(rig_ctl_ok(hosts[2], "logs", "--stdout", most, id), numbers(last / 3 + 1, last));
}

START_TEST(output_is_whole_through_an_outage_and_a_restart)
{
    start_with_one_taker();
    const char *batch = submit_batch(hosts[1], "@GATE@; seq 300000", 1, NULL);
    wait_for_starts(1);
    stop_database(SIGINT);
    rig_open_gate(shared, "gate");
    rig_wait(hosts[0], "event=finished task=@submitted");
    rig_restart(hosts[0]);
    start_database();
    assert_same(rig_ctl_ok(hosts[1], "wait", "--output", batch), numbers(1, 300000));
}

START_TEST(output_that_a_stop_had_no_time_for_follows_at_the_next_start)
{
    start_with_one_taker();
    sql("create function slow() returns trigger language plpgsql"
        " as 'begin perform pg_sleep(0.1); return new; end';"
        "create trigger slow before insert on tpoold_output for each row execute function slow()");
    const char *id = submit(hosts[1], "sh", "-c", "seq 600000; seq 2 >&2");
    rig_wait(hosts[0], "event=finished task=@submitted");
    rig_stop(hosts[0]);
    rig_start(hosts[0]);
    rig_ctl_ok(hosts[1], "wait", id);
    const char *whole = numbers(1, 600000);
    WAIT_UNTIL(g_str_equal(rig_ctl(hosts[1], "logs", "--stdout", id)->out, whole));
    assert_same(rig_ctl_ok(hosts[1], "logs", "--stderr", id), numbers(1, 2));
}

START_TEST(output_goes_by_size_and_age_and_what_is_missing_is_told)
{
    start_with_one_taker();
    const char *old = submit(hosts[1], "seq", "100000");
    rig_ctl_ok(hosts[1], "wait", old);

    /* As if nearly 1 GB had come since. */
    sql("update tpoold_output set total = total + 999900000"
        " where total = (select max(total) from tpoold_output)");
    assert_same(rig_ctl_ok(hosts[1], "submit", "-p", "p", "--wait", "seq", "100000"),
                numbers(1, 100000));
    struct program *wait = rig_ctl(hosts[1], "wait", "--output", old);
    ck_assert_int_eq(wait->status, 1);
    ck_assert_ptr_nonnull(strstr(wait->err, "not in the fleet's database"));
    ck_assert(g_str_has_suffix(numbers(2, 100000), wait->out) && *wait->out);

    sql("update tpoold_output set stored = 1; update tpoold_fleets set tidied = 0;"
        "select tpoold_tidy('test', 'h', 1e9::bigint, null)");
    ck_assert_str_eq(sql("select count(*) from tpoold_output"), "0");
}

START_TEST(runs_that_were_taken_ahead_go_back_when_their_host_slows_down)
{
    start_with_one_taker();
    g_autoptr(GString) lines = g_string_new(NULL);
    for (int i = 0; i < 300; i++)
        g_string_append_printf(lines, i == 100 ? "flock -s %s/gate true\n" : ": %s\n", shared->dir);
    id_from(rig_ctl_run(hosts[0], lines->str, ARGV("submit", "-p", "p", "--batch")));
    wait_for_starts(101);
    rig_ctl_ok(hosts[1], "resume", "--pool", "p");
    wait_for_sql("select unfinished, failed from tpoold_submissions", "1|0");
    WAIT_UNTIL(count_all(STARTED) == 300);
}

START_TEST(runs_that_a_killed_daemon_had_not_started_go_back_and_run_once)
{
    enum { RUNS = 200 };
    start_with_one_taker();
    g_autoptr(GString) lines = g_string_new(NULL);
    for (int i = 0; i < RUNS; i++) {
        if (i == RUNS / 2)
            g_string_append_printf(lines, "kill -KILL %d;", hosts[0]->daemon->pid);
        g_string_append_printf(lines, "echo %03d >>%s/ran\n", i, shared->dir);
    }
    id_from(rig_ctl_run(hosts[1], lines->str, ARGV("submit", "-p", "p", "--batch")));
    WAIT_UNTIL(strstr(rig_read(shared, "ran"), "100"));
    rig_kill(hosts[0]);
    rig_start(hosts[0]);
    WAIT_UNTIL(strlen(rig_read(shared, "ran")) >= RUNS * strlen("000\n"));
    wait_for_sql("select count(*) from tpoold_queue", "0");
    rig_stop(hosts[0]);
    const char *ran = rig_read(shared, "ran");
    ck_assert_uint_eq(strlen(ran), RUNS * strlen("000\n"));
    for (int i = 0; i < RUNS; i++) {
        g_autofree char *line = g_strdup_printf("%03d\n", i);
        ck_assert_ptr_nonnull(strstr(ran, line));
    }
}

static int64_t cancel_pool(struct rig *host)
{
    return field_number(json_array_get(rig_ctl_json(host, "cancel", "--pool", "p"), 0), "count");
}

START_TEST(a_pool_is_counted_and_cancelled_as_a_whole_from_any_host)
{
    start_all(POOL("max = 1;"));
    const char *batch = submit_batch(hosts[0], "@GATE@", 5, NULL);
    wait_for_starts(3);
    WAIT_UNTIL(strstr(rig_ctl_ok(hosts[1], "pools"), "fleet: 2, with 3"));
    json_t *shown;
    WAIT_UNTIL(json_array_size(shown = json_object_get(rig_ctl_json(hosts[1], "top"), "runs")) ==
               5);
    ck_assert(g_str_has_prefix(field_text(json_array_get(shown, 2), "host"), g_get_host_name()));
    ck_assert_int_eq(cancel_pool(hosts[1]), 5);
    ck_assert_ptr_nonnull(strstr(rig_ctl(hosts[2], "wait", batch)->err, "5 cancelled"));

    configure_all("");
    rig_reload(hosts[0]);
    ck_assert_int_eq(cancel_pool(hosts[0]), 0);
    ck_assert_ptr_nonnull(strstr(rig_ctl(hosts[0], "cancel", "--pool", "q")->err, "no pool"));
}

START_TEST(a_pool_is_cancelled_a_page_at_a_time)
{
    start_with_one_taker();
    rig_ctl_ok(hosts[0], "pause", "--pool", "p");
    sql("select tpoold_exchange_steps('test', 'h', 1, 1, jsonb_object_agg(n, jsonb_build_object("
        " 'task', 't', 'pool', 'p', 'priority', 0, 'scheduled', 1, 'origin', '')))"
        " from generate_series(1, 1200) n");
    ck_assert_str_eq(sql("select tpoold_cancel('test', '{\"pool\": \"p\"}') -> 'count'"), "500");
    ck_assert_int_eq(cancel_pool(hosts[0]), 700);
    ck_assert_str_eq(sql("select count(*) from tpoold_queue"), "0");
}

START_TEST(an_idle_host_sends_nothing_between_beats)
{
    static const char activity[] = "select max(query_start) from pg_stat_activity"
                                   " where application_name = 'tpoold'";
    lease = "1h";
    start_all(POOL("max = 1;") "tasks = ({ name = 'own'; scope = 'host'; fixed_rate = '100ms';"
                               "           command = 'true'; });");
    wait_for_sql("select max(query_start) < now() - interval '1s' from pg_stat_activity"
                 " where application_name = 'tpoold'",
                 "t");
    const char *before = sql(activity);
    wait_for_more(30, "event=finished task=own");
    ck_assert_str_eq(sql(activity), before);
    submit(hosts[0], "--wait", "--", "true");
}

START_TEST(a_pause_holds_on_every_host_also_one_that_was_down)
{
    start_all("tasks = ({ name = 'tick'; fixed_rate = '200ms'; command = 'true'; });");
    rig_stop(hosts[2]);
    rig_ctl_ok(hosts[0], "pause", "tick");
    rig_wait(hosts[1], "event=paused");
    rig_start(hosts[2]);
    g_autofree char *later_runs =
        g_strdup_printf("select count(*) from tpoold_runs where due > %" G_GINT64_FORMAT,
                        field_number(rig_wait(hosts[2], "event=paused"), "time_usec"));
    wait_for_more(7, "event=skipped reason=paused");
    ck_assert_str_eq(sql(later_runs), "0");

    rig_ctl_ok(hosts[2], "resume", "tick");
    rig_wait(hosts[0], "event=resumed");
    wait_for_more(1, "event=started");
}

START_TEST(a_timed_pause_ends_on_every_host_and_what_it_skipped_is_not_made_up)
{
    start_all("tasks = ({ name = 'tick'; fixed_rate = '200ms'; missed = 'run_all';"
              "           command = 'true'; });");
    rig_stop(hosts[2]);
    rig_ctl_ok(hosts[0], "pause", "tick", "--until", "1h");
    rig_wait(hosts[1], "event=paused message~until");
    rig_ctl_ok(hosts[1], "pause", "tick", "--until", "1s");
    rig_wait(hosts[0], "event=resumed");
    rig_wait(hosts[1], "event=resumed");
    wait_for_more(1, "event=started");

    /* A host that was down has no later run to go by. */
    rig_stop(hosts[0]);
    rig_stop(hosts[1]);
    sql("update tpoold_marks set mark = 1; delete from tpoold_runs");
    rig_start(hosts[2]);
    wait_for_sql("select min(due) >= (select (pause -> 'until')::bigint from tpoold_pauses)"
                 " from tpoold_runs",
                 "t");
    ck_assert_uint_eq(rig_count(hosts[2], "event=paused"), 0);
}

#define STEP(name, keys)                                                      \
    "{ name = '" name "'; after = 'first'; pool = 'p'; user = '@USER@';" keys \
    "  command = 'echo $word >>$SHARED/ran; flock -s $SHARED/gate true'; },"
#define FIRST \
    "{ name = 'first'; at = '2999-01-01 00:00'; overlap = 'skip'; params = { word = 'none'; }; },"
#define LAST "{ name = 'last'; after = ['a', 'b', 'c']; command = 'echo last >>$SHARED/ran'; }"
#define FLOW(keys) \
    POOL("max = 1;") "tasks = (" FIRST STEP("a", keys) STEP("b", keys) STEP("c", keys) LAST ");"

START_TEST(a_flows_steps_run_once_on_different_hosts_and_it_keeps_its_turn)
{
    lease = "9s";
    start_all(FLOW(""));
    const char *flow = id_from(rig_ctl(hosts[0], "run", "first", "word=step"));
    for (int i = 0; i < HOSTS; i++)
        rig_wait(hosts[i], STARTED);
    WAIT_UNTIL(g_str_equal(rig_read(shared, "ran"), "step\nstep\nstep\n"));

    /* The restart has the steps stored. By the new config they would stay on their flow's host. */
    rig_restart(hosts[0]);
    rig_kill(hosts[0]);
    configure_all(FLOW("only_if = 'true';"));
    rig_start(hosts[0]);
    rig_restart(hosts[1]);

    wait_for_sql("select lease_until > started + 10000000 from tpoold_runs where ended is null",
                 "t");
    rig_ctl(hosts[2], "run", "first");
    rig_wait(hosts[2], "event=skipped task=first reason=overlap");
    rig_open_gate(shared, "gate");
    rig_ctl_ok(hosts[0], "wait", flow);
    ck_assert_str_eq(rig_read(shared, "ran"), "step\nstep\nstep\nlast\n");
    wait_for_sql("select string_agg(result, ' ' order by id) from tpoold_runs", "ok skipped ok");
    ck_assert_ptr_null(json_object_get(rig_wait(hosts[0], "task=a result=ok"), "error"));
}

START_TEST(cancelling_a_flow_stops_its_steps_on_other_hosts_even_through_a_crash)
{
    start_all(FLOW(""));
    const char *flow = id_from(rig_ctl(hosts[0], "run", "first"));
    wait_for_starts(3);
    if (_i)
        stop_database(SIGINT);
    rig_ctl_ok(hosts[0], "cancel", flow);
    if (_i) {
        rig_kill(hosts[0]);
        start_database();
        rig_start(hosts[0]);
    }
    for (int i = 0; i < HOSTS; i++)
        rig_wait(hosts[i], "event=finished task=@submitted result=cancelled");
    rig_wait(hosts[0], "event=finished task=a result=cancelled");
}

static void wait_for_two_beats(void)
{
    for (int i = 0; i < 2; i++) {
        g_autofree char *all_have_beaten = g_strdup_printf(
            "select min(last_seen) > %s from tpoold_hosts", sql("select tpoold_now()"));
        wait_for_sql(all_have_beaten, "t");
    }
}

#define SLOW_FLOW(keys)                                                                            \
    POOL("max = 2;")                                                                               \
    "tasks = (" FIRST "{ name = 'slow'; after = 'first'; scope = 'host'; " keys                    \
    "  command = 'echo $word >>$SHARED/ran; flock -s $SHARED/gate true; echo end >>$SHARED/ran'; " \
    "});"
#define IN_THE_POOL "pool = 'p'; user = '@USER@';"

START_TEST(a_step_on_its_flows_host_is_gone_before_another_flow_starts)
{
    lease = "3s";
    start_all(SLOW_FLOW(""));
    rig_ctl_ok(hosts[0], "run", "first", "word=old");
    WAIT_UNTIL(g_str_equal(rig_read(shared, "ran"), "old\n"));
    rig_kill(hosts[0]);
    host_with("event=finished task=first result=lost");

    const char *flow = id_from(rig_ctl(hosts[1], "run", "first", "word=new"));
    rig_open_gate(shared, "gate");
    rig_ctl_ok(hosts[1], "wait", flow);
    rig_start(hosts[0]);
    rig_wait(hosts[0], "event=finished task=slow result=lost");
    ck_assert_str_eq(rig_read(shared, "ran"), "old\nnew\nend\n");
}

START_TEST(a_step_on_another_host_keeps_the_turn_of_a_silent_hosts_flow)
{
    lease = "3s";
    start_all(SLOW_FLOW(IN_THE_POOL));
    rig_ctl_ok(hosts[0], "pause", "--pool", "p");
    const char *flow = id_from(rig_ctl(hosts[0], "run", "first", "word=old"));
    wait_for_starts(1);
    rig_kill(hosts[0]);
    wait_for_sql("select lease_until < tidied from tpoold_runs, tpoold_fleets", "t");
    rig_ctl(hosts[1], "run", "first", "word=new");
    rig_wait(hosts[1], "event=skipped task=first reason=overlap");

    rig_start(hosts[0]);
    wait_for_sql("select lease_until > tpoold_now() from tpoold_runs where ended is null", "t");
    rig_open_gate(shared, "gate");
    rig_ctl_ok(hosts[0], "wait", flow);
    ck_assert_str_eq(rig_read(shared, "ran"), "old\nend\n");
    ck_assert_uint_eq(count_all("result=lost"), 0);
}

START_TEST(a_flow_without_its_turn_waits_for_a_newer_one_and_takes_it_back)
{
    lease = "6s";
    start_all(_i ? SLOW_FLOW(IN_THE_POOL) : SLOW_FLOW(""));
    const char *old = id_from(rig_ctl(hosts[0], "run", "first", "word=old"));
    WAIT_UNTIL(g_str_equal(rig_read(shared, "ran"), "old\n"));
    rig_ctl_ok(hosts[0], "cancel", old);
    wait_for_sql("select count(*) from tpoold_runs where ended is null", "0");
    rig_ctl_ok(hosts[1], "run", "first", "word=new");
    WAIT_UNTIL(g_str_equal(rig_read(shared, "ran"), "old\nnew\n"));

    rig_ctl_ok(hosts[0], "retry", old);
    wait_for_two_beats();
    rig_open_gate(shared, "gate");
    rig_ctl_ok(hosts[0], "wait", old);
    ck_assert_str_eq(rig_read(shared, "ran"), "old\nnew\nend\nold\nend\n");
    wait_for_sql("select string_agg(result, ' ' order by id) from tpoold_runs where task = 'first'",
                 "failed ok ok");
}

#define PAGER "{ name = 'page'; scope = 'host'; command = 'cat >>$SHARED/pages'; }"

static size_t pages_with(const char *text)
{
    g_auto(GStrv) pieces = g_strsplit(rig_read(shared, "pages"), text, -1);
    return MAX(g_strv_length(pieces), 1) - 1;
}

static size_t alerts_on(struct rig *host)
{
    return json_array_size(rig_ctl_json(host, "alerts"));
}

START_TEST(an_alert_and_its_recovery_are_each_sent_by_one_host)
{
    lease = "3s";
    start_all("alerts = { task = 'page'; }; tasks = (" PAGER ","
              "{ name = 'job'; at = '2999-01-01 00:00'; command = 'test -e $SHARED/well'; });");
    for (int i = 0; i < HOSTS; i++)
        ck_assert_int_eq(rig_ctl(hosts[i], "run", "job", "--wait")->status, 1);
    rig_wait(hosts[0], "event=finished task=page");
    rig_write(shared, "well", "");
    rig_ctl_ok(hosts[1], "run", "job", "--wait");
    rig_wait_nth(hosts[0], 2, "event=finished task=page");
    WAIT_UNTIL(alerts_on(hosts[2]) == 0);
    ck_assert_uint_eq(count_all("event=started task=page"), 2);
    ck_assert_uint_gt(pages_with("succeeded on another host"), 0);
}

START_TEST(a_batch_that_fails_on_every_host_has_one_alert)
{
    start_all(POOL("max = 1;"));
    const char *batch = submit_batch(hosts[0], "@GATE@; test -e @SHARED@/well", 3, NULL);
    wait_for_starts(3);
    rig_open_gate(shared, "gate");
    ck_assert_int_eq(rig_ctl(hosts[0], "wait", batch)->status, 1);
    wait_for_sql("select count(*) from tpoold_notices", "0");
    ck_assert_uint_eq(alerts_on(hosts[0]) + alerts_on(hosts[1]) + alerts_on(hosts[2]), 1);
    rig_write(shared, "well", "");
    rig_ctl_ok(hosts[0], "retry", "--wait", batch);
    WAIT_UNTIL(alerts_on(hosts[0]) + alerts_on(hosts[1]) + alerts_on(hosts[2]) == 0);
}

Suite *test_suite(void)
{
    Suite *suite = suite_create("fleet: pools");
    TCase *tests = fleet_case(suite);
    tcase_add_test(tests, each_host_takes_up_to_its_max_and_any_can_list_wait_and_cancel);
    tcase_add_test(tests, priorities_delays_and_after_order_the_queue);
    tcase_add_test(tests, fail_fast_cancels_the_rest_everywhere);
    tcase_add_test(tests, fleet_max_bounds_submitted_runs_and_tasks_together_and_starves_neither);
    tcase_add_test(tests, a_dead_hosts_run_is_lost_and_can_be_retried_elsewhere);
    tcase_add_test(tests, a_run_and_its_waiter_outlast_a_restart_or_a_kill);
    tcase_add_test(tests, a_drained_host_finishes_its_runs_and_takes_no_more);
    tcase_add_test(tests, only_hosts_with_the_pool_take_its_runs_and_only_asked_variables_travel);
    tcase_add_loop_test(tests, all_output_reaches_another_host_with_its_streams_apart, 0, 3);
    tcase_add_test(tests, output_is_whole_through_an_outage_and_a_restart);
    tcase_add_test(tests, output_that_a_stop_had_no_time_for_follows_at_the_next_start);
    tcase_add_test(tests, output_goes_by_size_and_age_and_what_is_missing_is_told);
    tcase_add_test(tests, runs_that_were_taken_ahead_go_back_when_their_host_slows_down);
    tcase_add_test(tests, runs_that_a_killed_daemon_had_not_started_go_back_and_run_once);
    tcase_add_test(tests, a_pool_is_counted_and_cancelled_as_a_whole_from_any_host);
    tcase_add_test(tests, a_pool_is_cancelled_a_page_at_a_time);
    tcase_add_test(tests, a_timed_pause_ends_on_every_host_and_what_it_skipped_is_not_made_up);
    tcase_add_test(tests, an_idle_host_sends_nothing_between_beats);
    tcase_add_test(tests, a_pause_holds_on_every_host_also_one_that_was_down);
    tcase_add_test(tests, an_alert_and_its_recovery_are_each_sent_by_one_host);
    tcase_add_test(tests, a_batch_that_fails_on_every_host_has_one_alert);
    tcase_add_test(tests, a_lost_run_with_retries_goes_again_on_another_host);
    tcase_add_test(tests, locks_hold_across_the_fleet_and_are_served_in_order);
    tcase_add_test(tests, a_flows_steps_run_once_on_different_hosts_and_it_keeps_its_turn);
    tcase_add_loop_test(
        tests, cancelling_a_flow_stops_its_steps_on_other_hosts_even_through_a_crash, 0, 2);
    tcase_add_test(tests, a_step_on_its_flows_host_is_gone_before_another_flow_starts);
    tcase_add_test(tests, a_step_on_another_host_keeps_the_turn_of_a_silent_hosts_flow);
    tcase_add_loop_test(tests, a_flow_without_its_turn_waits_for_a_newer_one_and_takes_it_back, 0,
                        2);
    return suite;
}
