/* What is refused or warned of in a config that reads well. */
#include "config/bounds.h"
#include "fixture.h"

#include <string.h>

#define LINKED(name, keys) "{ name = `" name "`; command = `true`; " keys " },"
#define THEN(keys) "tasks = ({ name = `t`; on_success = `u`; " keys " }," LINKED("u", "") ");"

struct verdict {
    const char *text, *says;
};

static const struct verdict errors[] = {
    { "tasks = (" LINKED("a", "") LINKED("b", "") LINKED("c", "after = [`a`, `b`];") ");",
      "share no starting point" },
    { "tasks = (" LINKED("a", "after = `b`;") LINKED("b", "after = `a`;") ");",
      "after: makes a cycle" },
    { "tasks = (" LINKED("a", "on_success = `b`;") LINKED("b", "after = `a`;") ");",
      "`b` has `after`" },
    { "tasks = (" LINKED("a", "") LINKED("b", "after = [`a`, `a`];") ");", "names `a` twice" },
    { "tasks = (" LINKED("a", "") LINKED("b", "stdin_from = `a`;") ");", "does not follow `a`" },
    { COMMAND("after = `u`;"), "after: there is no task `u`" },
    { COMMAND("params = { a-b = `1`; };"), "a-b: a shell cannot read this name" },
    { COMMAND("locks = `db`; shared_locks = `db`;"), "is in `locks` too" },
    { COMMAND("success_status = 256;"), "takes exit statuses up to 255" },
    { COMMAND("cron = [`@daily`, `@often`];"), "cron: item 2: unknown schedule" },
    { COMMAND("cron = `@daily`; not_during = `mon..sun`;"), "leaves no time to run" },
    { COMMAND("cron = `@daily`; not_during = `/no/such`;"), "/no/such" },
    { "task = ();", "unknown key `task`; did you mean `tasks`?" },
    { TASK("comand = `true`;"), "unknown key `comand`; did you mean `command`?" },
    { COMMAND("schedule = `@daily`;"), "did you mean `cron`?" },
    { COMMAND("memory = `1G`;"), "it belongs in a task's `limits`" },
    { COMMAND("zzzzzz = 1;"), "tpoold.conf(5) lists the keys" },
    { "stop_timeout = 90;", "90 needs a unit and double quotes: `90s` for seconds, `90ms` for" },
    { "history = `30`;", "history: 30 has no unit" },
    { "metrics_file = `m.prom`;", "metrics_file: must be a whole path" },
    { "fleet = { name = `f`; };", "fleet: needs both" },
    { "fleet = { name = `f`; postgres = ``; lease = `2h`; };", "lease: must be at most `1h`" },
    { "fleet = { name = `f`; postgres = ``; };" TASK(
          "plugin = `p`; in_process = true; cron = `@daily`; scope = `fleet`;"),
      "when its lease ends" },
    { "defaults = { name = `x`; };", "name: cannot have a default" },

    { "pools = ({ core = 1; });", "this pool has no name" },
    { "pools = ({ name = `p`; },\n{ name = `p`; });",
      ":2: name: there is already a pool `p`, at t.conf:1" },
    { POOL("core = `2`;"), "core: must be a whole number from 0 to 32767, without quotes" },
    { POOL("core = 2.9;"), "core: must be a whole number" },
    { POOL("prestart = 1;"), "prestart: must be true or false" },
    { POOL("type = ``;"), "is not one of `fixed`, `single`, `cached`, `work_stealing`" },
    { POOL("core = 0;"), "set max as well" },
    { POOL("core = 3; max = 2;"), "max: 2 is below core, 3" },
    { POOL("queue_size = 0;"), "write queue = `direct`" },
    { POOL("queue = `unbounded`; queue_size = 9;"), "queue_size: has no meaning" },
    { POOL("type = `cached`; on_reject = `discard_oldest`;"), "nothing to drop" },
    { POOL("type = `single`; threads = 2;"), "threads: does not go with" },
    { POOL("max = 4; on_reject = `grow`; grow_limit = 3;"), "grow_limit: 3 is below max" },
    { POOL("core_timeout = true; keep_alive = 0;"), "needs a keep_alive above 0" },
    { POOL("stack_size = `1k`;"), "must be at least `64K`" },
    { POOL("cpus = `3-1`;"), "cpus: must name CPUs" },
    { POOL("cpus = 1023;"), "names no CPU that the daemon may use" },

    { TASK(""), "this task has nothing to run" },
    { TASK("command = ` `;"), "command: is empty" },
    { TASK("exec = `ls -l`;"), "goes in `command`" },
    { TASK("exec = [];"), "must start with the program" },
    { "tasks = (" LINKED("@mail", "") ");", "may not start with @" },
    { "tasks = (" LINKED("a\\nb", "") ");", "control character" },
    { COMMAND("exec = [`true`];"), "exec: does not go with `command`; a task has one action" },
    { COMMAND("delay = 0; cron = `@daily`;"), "a task has one schedule" },
    { COMMAND("shell = `/bin/bash -e`;"), "shell: takes options as a list" },
    { TASK("exec = [`true`]; shell = `/bin/sh`;"), "shell: goes with `command` only" },
    { COMMAND("args = {};"), "args: goes with `plugin` only" },
    { COMMAND("fixed_rate = 0;"), "fixed_rate: must be at least `1ms`" },
    { COMMAND("cron = `@daily`; initial_delay = `1s`;"), "initial_delay: goes with" },
    { COMMAND("cron = `0 0 30 2 *`;"), "cron: it never matches" },
    { COMMAND("at = `03/01/2027`;"), "ambiguous" },
    { COMMAND("timezone = `Mars/Olympus`;"), "timezone: unknown time zone" },
    { COMMAND("pool = `defualt`;"), "there is no pool `defualt`; did you mean `default`?" },
    { COMMAND("on_failure = `alert`;"), "on_failure: there is no task `alert`" },
    { COMMAND("retry_delay = `2s`; retry_max_delay = `1s`;"), "is shorter than retry_delay" },
    { COMMAND("umask = 22;"), "umask: must be octal digits" },
    { COMMAND("umask = `088`;"), "umask: must be octal digits" },
    { COMMAND("output_limit = `1,5M`;"), "must be a size" },
    { COMMAND("output_limit = -1;"), "must be a size" },
    { COMMAND("limits = { memory = 512; };"), "memory: must be at least `1M`" },
    { COMMAND("limits = { cpu = 150; };"), "cpu: must be a whole percentage" },
    { COMMAND("limits = { cpu = `0%`; };"), "cpu: must be a whole percentage" },
    { POOL("limits = { open_files = 9; };"), "it belongs in a task's `limits`" },
    { COMMAND("kill_signal = `STOP`;"), "kill_signal: must be one of `SIGHUP`" },
    { COMMAND("systemd = { User = `root`; };"), "User: cannot be set here; use `user`" },
    { COMMAND("systemd = { PrivateTmp = `a\\nb`; };"), "must be one line" },
    { "defaults = { systemd = {}; };" TASK("plugin = `p`;"), "cannot have this sandbox" },
    { TASK("unit = `fstrim`;"), "unit: must be the whole name of a service" },
    { TASK("unit = `a.service`; nice = 1;"), "nice: cannot apply to a task with `unit`" },
    { COMMAND("directory = `~/work`;"), "directory: must be a whole path" },
    { COMMAND("user = `a:b`;"), "separate keys" },
    { COMMAND("env = [`A=b`, `C = d`];"), "env: item 2: " },
    { COMMAND("mail_to = `a@b, c@d`;"), "is not one plain address" },
    { COMMAND("mail_to = `a@b\\nBcc:c@d`;"), "is not one plain address" },
    { COMMAND("mail_to = `-oQ/tmp`;"), "is not one plain address" },
    { COMMAND("mail_to = `|sh`;"), "is not one plain address" },
    { COMMAND("mail_to = `a@`;"), "is not one plain address" },
    { TASK("plugin = `p`; in_process = true; user = `root`;"), "user: cannot apply" },
    { "defaults = { user = `nobody`; };" TASK("plugin = `p`; in_process = true;"),
      "in_process: would run the plugin with the daemon's rights" },
    { POOL("scope = `fleet`; user = `root`;"), "scope: `fleet` needs fleet = {" },
    { "fleet = { name = `f`; postgres = ``; };" POOL("scope = `fleet`;"), "add user = " },
    { POOL("fleet_max = 2;"), "fleet_max: goes with scope = `fleet` only" },
    { COMMAND("cron = `@daily`; scope = `fleet`;"), "scope: `fleet` needs fleet = {" },
    { "fleet = { name = `f`; postgres = ``; };" COMMAND("fixed_delay = `1s`; scope = `fleet`;"),
      "due times that all hosts agree on" },

    { COMMAND("on_success = `t`;"), "makes a cycle: t -> t" },
    { "tasks = (" LINKED("a", "on_success = `b`;")
          LINKED("b", "on_failure = `c`;") "\n" LINKED("c", "on_success = `b`;") ");",
      ":2: on_success: makes a cycle: b -> c -> b" },
    { "defaults = {\npool = `gone`; };\ntasks = (" LINKED("a", "") LINKED("b", "") ");",
      ":2: pool: there is no pool `gone`" },
};

START_TEST(is_refused_with_one_error)
{
    g_autoptr(Loaded) loaded = load(errors[_i].text);
    assert_says(loaded, errors[_i].says);
    ck_assert_msg(loaded->errors == 1, "%s", loaded->messages);
}

START_TEST(a_property_is_checked_against_the_hosts_systemd)
{
    g_autoptr(Loaded) loaded = load(COMMAND("systemd = { PrivateTemp = true; };"));
    if (g_file_test("/lib/systemd/systemd", G_FILE_TEST_EXISTS))
        assert_says(loaded, "did you mean `PrivateTmp`?");
    else
        ck_assert_msg(loaded->errors == 0, "%s", loaded->messages);
}

static const struct verdict warnings[] = {
    { "tasks = (" LINKED("a", "on_success = [`b`, `c`];") LINKED("b", "on_success = `d`;")
          LINKED("c", "on_success = `d`;") LINKED("d", "") ");",
      "to run it once, give it after" },
    { POOL("core = 1;\nmax = 8; queue = `unbounded`;"), "t.conf:2: warning: max: does nothing" },
    { POOL("queue = `unbounded`; on_reject = `block`;"), "on_reject: does nothing" },
    { POOL("type = `single`; on_reject = `caller_runs`;"), "one at a time" },
    { POOL("type = `single`; on_reject = `grow`;"), "one at a time" },
    { POOL("grow_limit = 9;"), "grow_limit: does nothing" },
    { COMMAND("cron = `0 0 1-31/2 * 1`;"), "warning: cron: " },
    { COMMAND("cron = `*/90 * * * *`;"), "fixed_rate" },
    { COMMAND("at = `2025-12-31 09:00Z`;"), "is in the past" },
    { COMMAND("jitter = `1s`;"), "jitter: does nothing" },
    { COMMAND("mail_on = `always`;"), "mail_on: does nothing" },
    { COMMAND("priority = 1;"), "priority: does nothing" },
    { COMMAND("user = `no-such-user`;"), "no user `no-such-user`" },
    { COMMAND("group = `no-such-group`;"), "no group `no-such-group`" },
    { "control_group = `no-such-group`;", "no group `no-such-group`" },
    { COMMAND("directory = `/no/such`;"), "no folder `/no/such`" },
    { COMMAND("env_file = `/no/such`;"), "no file `/no/such`" },
    { COMMAND("shell = `/no/such`;"), "shell: the program `/no/such` is missing" },
    { TASK("exec = [`/etc/passwd`];"), "not executable" },
    { TASK("exec = [`ls -l`];"), "give each argument a string of its own" },
    { TASK("exec = [`ls`]; env = `PATH=/no/such`;"), "`ls` is not in the task's PATH" },
    { TASK("command = `no-such-program --all`;"), "is not in the task's PATH" },
    { TASK("exec = [`ls`, `${HOME}/x`];"), "item 2 holds a $NAME" },
    { TASK("command = `true`; env = [`PATH=$PATH:/opt/bin`];"), "PATH holds a $NAME" },
    { TASK("exec = [`ls`, `-l` `-a`];"), "is a comma missing?" },
    { THEN("command = `ls | wc`;"), "pipefail" },
    { "tasks = (" LINKED("7", "") ");", "the number of a run" },
};

START_TEST(is_accepted_with_one_warning)
{
    g_autoptr(Loaded) loaded = load_valid(warnings[_i].text);
    assert_says(loaded, warnings[_i].says);
    ck_assert_msg(loaded->warnings == 1, "%s", loaded->messages);
}

static const char *const harmless[] = {
    POOL("core = 1; max = 8; queue = `unbounded`; grow_first = true;"),
    POOL("queue = `direct`; queue_size = 0;"),
    TASK("exec = [`sh`, `-ec`, `echo $HOME`];"),
    TASK("exec = [`grep`, `a$`, `$1`];"),
    TASK("exec = [`/no/such`]; enabled = false;"),
    TASK("command = `cd /; ./run`;"),
    TASK("command = `A=b run`;"),
    TASK("command = `greet () { :; }; greet`;"),
    TASK("command = `ls | wc`;"),
    THEN("command = `ls '|' \\| || true`;"),
    THEN("command = `set -o pipefail; ls | wc`;"),
    "defaults = { shell = `/bin/sh`; jitter = `1s`; mail_on = `always`; };" TASK("exec = [`ls`];"),
    "tasks = (" LINKED("a", "on_success = [`b`, `c`];") LINKED("b", "on_failure = `c`;")
        LINKED("c", "") ");",
};

START_TEST(is_accepted_in_silence)
{
    g_autoptr(Loaded) loaded = load_valid(harmless[_i]);
    ck_assert_str_eq(loaded->messages, "");
}

/* In item, each % stands for its number and each ^ for the next. */
static struct loaded *load_repeated(const char *head, const char *item, int count, const char *tail)
{
    g_autoptr(GString) text = g_string_new(head);
    for (int i = 0; i < count; i++) {
        for (const char *next = item; *next; next++) {
            if (*next == '%' || *next == '^')
                g_string_append_printf(text, "%d", i + (*next == '^'));
            else
                g_string_append_c(text, *next);
        }
    }
    return load(g_string_append(text, tail)->str);
}

static const struct {
    const char *head, *item;
    int count;
    const char *tail, *says;
} excesses[] = {
    { "tasks = (", "{},", TASKS_MAX + POOLS_MAX + 1, ");", "limit of 200000 tasks" },
    { "pools = (", "{name=`p%`},", POOLS_MAX + 1, ");", "limit of 1000 pools" },
    { "", "k%=1;", GROUP_MEMBERS_MAX + 1, "", "limit of 256 keys" },
    { "a = ", "(", 6000, "", "nested more than 16 deep" },
    { "a = (", "1,", VALUES_MAX, ");", "limit of 100000 values" },
    { "defaults = { exec = [", "`a`,", LIST_MAX + 1, "]; };", "limit of 4096 items" },
    { "defaults = { command = `", "x", ARGUMENT_BYTES_MAX + 1, "`; };", "limit of 131071 bytes" },
    { "tasks = (", "{k%=1},", 2000, ");", "too many errors" },
};

START_TEST(excess_is_refused)
{
    g_autoptr(Loaded) loaded =
        load_repeated(excesses[_i].head, excesses[_i].item, excesses[_i].count, excesses[_i].tail);
    ck_assert_ptr_null(loaded->config);
    assert_says(loaded, excesses[_i].says);
}

START_TEST(defaults_cannot_multiply_without_end)
{
    g_autofree char *script = g_strnfill(ARGUMENT_BYTES_MAX, '#');
    g_autofree char *head = g_strdup_printf("defaults = { command = `%s`; }; tasks = (", script);
    g_autoptr(Loaded) loaded = load_repeated(head, "{name=`t%`},", 10000, ");");
    assert_says(loaded, "limit of 256 MB");
}

START_TEST(a_long_chain_loads_with_room_for_each_task)
{
    g_autoptr(Loaded) loaded =
        load_repeated("defaults = { exec = [`true`]; }; tasks = (",
                      "{name=`t%`;on_success=`t^`},\n", 70000, "{name=`t70000`});");
    ck_assert_str_eq(task_named(loaded, "t70000")->origin, "t.conf:70001");
    ck_assert_uint_eq(pool_named(loaded, POOL_DEFAULT)->queue_size, 70001);
}

Suite *test_suite(void)
{
    Suite *suite = suite_create("config rules");
    TCase *cases = tcase_create("rules");
    ADD_TABLE_TEST(cases, is_refused_with_one_error, errors);
    tcase_add_test(cases, a_property_is_checked_against_the_hosts_systemd);
    ADD_TABLE_TEST(cases, is_accepted_with_one_warning, warnings);
    ADD_TABLE_TEST(cases, is_accepted_in_silence, harmless);
    ADD_TABLE_TEST(cases, excess_is_refused, excesses);
    tcase_add_test(cases, defaults_cannot_multiply_without_end);
    tcase_add_test(cases, a_long_chain_loads_with_room_for_each_task);
    suite_add_tcase(suite, cases);
    return suite;
}
