/* What a valid config means. */
#include "fixture.h"

#include <string.h>

#define FLEET "fleet = { name = `prod`; postgres = ``; };"
#define DEFAULTS(keys) "defaults = { " keys " };"

struct meaning {
    const char *text, *members;
};

static const struct meaning pools[] = {
    { POOL("core = 3;"), "{`core`:3, `max`:3, `keep_alive`:`1min`, `queue`:`bounded`, "
                         "`queue_size`:1024, `on_reject`:`abort`, `thread_name`:`p`, `nice`:null, "
                         "`cpus`:null, `stack_size`:null}" },
    { POOL("max = 5;"), "{`core`:5, `max`:5}" },
    { POOL("type = `fixed`; threads = 4;"), "{`core`:4, `max`:4}" },
    { POOL("threads = 4; max = 8;"), "{`core`:4, `max`:8}" },
    { POOL("type = `single`;"), "{`core`:1, `max`:1}" },
    { POOL("type = `cached`;"), "{`core`:0, `max`:256, `queue`:`direct`}" },
    { POOL("type = `cached`; max = 9; queue = `priority`;"),
      "{`core`:0, `max`:9, `queue_size`:1024}" },
    { POOL("type = `Work-Stealing`; threads = 3; queue_size = 7;"),
      "{`type`:`work_stealing`, `threads`:3, `queue_size`:7, `core`:3}" },
    { POOL("max = 3; on_reject = `GROW`;"), "{`on_reject`:`grow`, `grow_limit`:12}" },
    { POOL("nice = 0; stack_size = `0.5 MiB`; thread_name = `w`; prestart = true;"),
      "{`nice`:0, `stack_size`:`512K`, `thread_name`:`w`, `prestart`:true}" },
};

START_TEST(pool_keys_mean)
{
    g_autoptr(Loaded) loaded = load_valid(pools[_i].text);
    assert_members(section_describe(SECTION_POOL, pool_named(loaded, "p")), pools[_i].members);
}

START_TEST(cpus_are_a_list_or_ranges)
{
    g_autofree char *text =
        g_strdup_printf(POOL("cpus = [%d, `1000-1002, 1020`];"), sched_getcpu());
    g_autofree char *members = g_strdup_printf("{`cpus`:[%d,1000,1001,1002,1020]}", sched_getcpu());
    g_autoptr(Loaded) loaded = load_valid(text);
    assert_members(section_describe(SECTION_POOL, pool_named(loaded, "p")), members);
}

START_TEST(an_empty_config_has_the_built_in_pools)
{
    g_autoptr(Loaded) loaded = load_valid("");
    cpu_set_t cpus;
    ck_assert_int_eq(sched_getaffinity(0, sizeof cpus, &cpus), 0);
    ck_assert_int_eq(loaded->config->stop_timeout, 90 * USEC_SEC);
    ck_assert_int_eq(loaded->config->history, 30 * USEC_DAY);
    ck_assert_int_eq(loaded->config->fleet.lease, 30 * USEC_SEC);
    assert_members(section_describe(SECTION_POOL, pool_named(loaded, POOL_DEFAULT)),
                   "{`core`:0, `max`:1024, `grow_first`:true, `queue_size`:1024}");
    ck_assert_uint_eq(pool_named(loaded, POOL_SUBMITTED)->max, CPU_COUNT(&cpus));
    ck_assert_uint_eq(pool_named(loaded, POOL_SUBMITTED)->queue_size, 100000);

    g_autoptr(Loaded) own = load_valid("pools = ({ name = `default`; max = 2; });");
    ck_assert_uint_eq(own->config->pool_count, 2);
    ck_assert_uint_eq(pool_named(own, POOL_DEFAULT)->max, 2);
}

static const struct meaning tasks[] = {
    { COMMAND(""),
      "{`pool`:`default`, `enabled`:true, `shell`:[`/bin/sh`], `overlap`:`wait`, "
      "`timeout`:`0s`, `kill_after`:`10s`, `retry_delay`:`10s`, `retry_max_delay`:`1h`, "
      "`umask`:`022`, `output_limit`:`1M`, `inherit_env`:false, `limits`:null, "
      "`exec`:null, `args`:null, `cron`:null, `nice`:null}" },
    { COMMAND("cron = `@daily`;"), "{`cron`:`@daily`, `missed`:`skip`, `at`:null}" },
    { COMMAND("fixed_rate = `5s`;"), "{`fixed_rate`:`5s`, `missed`:`run_once`, `delay`:null}" },
    { COMMAND("env = [`A=secret`, `B=`, `A=c`]; inherit_env = [`X`]; mail_to = `root`;"),
      "{`env`:[`A`, `B`], `inherit_env`:[`X`], `mail_to`:[`root`], `mail_on`:`failure`}" },
    { COMMAND("limits = { memory = `1.5g`; cpu_time = `10m`; }; umask = `0077`; nice = -5;"),
      "{`limits`:{`memory`:`1536M`, `cpu_time`:`10min`}, `umask`:`077`, `nice`:-5}" },
    { COMMAND("retry_delay = `2h`;"), "{`retry_delay`:`2h`, `retry_max_delay`:`2h`}" },
    { COMMAND("retry_max_delay = `2s`;"), "{`retry_delay`:`2s`, `retry_max_delay`:`2s`}" },
    { TASK("plugin = `p`; args = { b = (1.5, { c = true; }); a = `x`; };"),
      "{`args`:{`a`:`x`, `b`:[1.5, {`c`:true}]}, `in_process`:false, `shell`:null}" },

    { COMMAND("retries = 1;") DEFAULTS("retries = 3; timezone = `Asia/Tokyo`; user = `root`;"),
      "{`retries`:1, `timezone`:`Asia/Tokyo`, `user`:`root`}" },
    { DEFAULTS("mail_to = `root`; inherit_env = true; limits = { memory = `1G`; };")
          COMMAND("mail_to = []; inherit_env = [`A`]; limits = { open_files = 9; };"),
      "{`mail_to`:null, `inherit_env`:[`A`], `limits`:{`open_files`:9}}" },
    { DEFAULTS("exec = [`true`]; cron = `@daily`;") TASK(""),
      "{`exec`:[`true`], `cron`:`@daily`}" },
    { DEFAULTS("exec = [`true`]; cron = `@daily`;") TASK("plugin = `p`; delay = 0;"),
      "{`exec`:null, `plugin`:`p`, `cron`:null, `delay`:`0`, `missed`:`run_once`}" },
    { DEFAULTS("missed = `run_all`;") COMMAND("cron = `@daily`;"), "{`missed`:`run_all`}" },
    { DEFAULTS("scope = `fleet`;") COMMAND(""), "{`scope`:`host`}" },
    { DEFAULTS("on_failure = `t`; on_success = `t`; pool = `submitted`;") COMMAND(""),
      "{`on_failure`:null, `on_success`:null, `pool`:`default`, `timeout`:`1h`}" },
    { DEFAULTS("on_failure = `t`;") COMMAND("pool = `submitted`; timeout = 0;"),
      "{`pool`:`submitted`, `timeout`:`0s`}" },
    { DEFAULTS("on_success = `t`; pool = `submitted`;") COMMAND(""),
      "{`on_success`:null, `pool`:`submitted`, `timeout`:`0s`}" },
};

START_TEST(task_keys_mean)
{
    g_autoptr(Loaded) loaded = load_valid(tasks[_i].text);
    assert_members(task_conf_describe(task_named(loaded, "t")), tasks[_i].members);
}

static const struct {
    const char *text;
    enum schedule_kind kind;
    usec_t period, initial_delay, at;
} schedules[] = {
    { COMMAND(""), SCHEDULE_NONE, 0, 0, 0 },
    { DEFAULTS("initial_delay = `9s`;") COMMAND("delay = `2s`;"), SCHEDULE_DELAY, 0, 2000000, 0 },
    { COMMAND("fixed_rate = `2s`; initial_delay = `1s`;"), SCHEDULE_FIXED_RATE, 2000000, 1000000,
      0 },
    { COMMAND("fixed_delay = `2s`;"), SCHEDULE_FIXED_DELAY, 2000000, 0, 0 },
    { DEFAULTS("fixed_rate = `1s`;") COMMAND("cron = ` @Reboot `;"), SCHEDULE_REBOOT, 0, 0, 0 },
    { COMMAND("cron = `* * * * *`;"), SCHEDULE_CRON, 0, 0, 0 },
    { COMMAND("at = `2026-01-02 09:00`; timezone = `Asia/Tokyo`;"), SCHEDULE_AT, 0, 0,
      TEST_NOW + USEC_DAY },
    { FLEET DEFAULTS("initial_delay = `9s`;") COMMAND("fixed_rate = `2s`; scope = `fleet`;"),
      SCHEDULE_EPOCH_RATE, 2000000, 0, 0 },
};

START_TEST(schedule_keys_mean)
{
    g_autoptr(Loaded) loaded = load_valid(schedules[_i].text);
    const struct schedule *schedule = &task_named(loaded, "t")->schedule;
    ck_assert_int_eq(schedule->kind, schedules[_i].kind);
    ck_assert_int_eq(schedule->period, schedules[_i].period);
    ck_assert_int_eq(schedule->initial_delay, schedules[_i].initial_delay);
    ck_assert_int_eq(schedule->at, schedules[_i].at);
    ck_assert_int_eq(schedule->cron != NULL, schedule->kind == SCHEDULE_CRON);
}

START_TEST(jitter_follows_the_name_of_the_fleet_or_host)
{
    g_autoptr(Loaded) fleet =
        load_valid(COMMAND("cron = `@daily`; jitter = `1h`; scope = `fleet`;") FLEET);
    g_autoptr(Loaded) host = load_valid(COMMAND("cron = `@daily`; jitter = `1h`;") FLEET);
    ck_assert_int_eq(task_named(fleet, "t")->schedule.jitter,
                     schedule_jitter("prod", "t", USEC_HOUR));
    ck_assert_int_eq(task_named(host, "t")->schedule.jitter,
                     schedule_jitter(g_get_host_name(), "t", USEC_HOUR));
}

static void assert_joined(const char *const *strings, const char *expected)
{
    g_autofree char *joined = g_strjoinv("|", (char **)strings);
    ck_assert_str_eq(joined, expected);
}

START_TEST(a_task_outlives_its_config_and_defaults)
{
    struct loaded *loaded =
        load_valid(DEFAULTS("shell = [`/bin/sh`, `-e`]; env = [`A=1`, `B=2`]; stdin = `in`;")
                       COMMAND("env = [`B=3`, `C=4=5`];"));
    struct task_conf *task = task_conf_ref(loaded->config->tasks[0]);
    loaded_free(loaded);
    assert_joined(task->argv, "/bin/sh|-e|-c|true");
    assert_joined(task->env, "A=1|B=3|C=4=5");
    ck_assert_str_eq(task->command, "true");
    ck_assert_str_eq(task->stdin_text, "in");
    task_conf_unref(task);
}

START_TEST(an_in_process_plugin_inherits_no_process_keys)
{
    g_autoptr(Loaded) loaded =
        load_valid(DEFAULTS("env = `A=b`; nice = 1; limits = { memory = `1G`; };")
                       TASK("plugin = `p`; in_process = true;"));
    const struct task_conf *task = task_named(loaded, "t");
    ck_assert(!task->env && !task->has_nice && !task->limits.tree.memory);
}

START_TEST(the_daemons_own_task_has_every_default)
{
    g_autoptr(Loaded) loaded = load_valid(TASK("exec = [`true`, `x`];"));
    struct task_conf *task =
        task_conf_new("t", POOL_DEFAULT, (const char *[]){ "true", "x", NULL });
    ck_assert_pstr_eq(task_conf_diff(task, task_named(loaded, "t")), NULL);
    task_conf_unref(task);
}

static const struct {
    const char *before, *after, *keys;
} changes[] = {
    { COMMAND("fixed_rate = `60s`;"), "\n" COMMAND("fixed_rate = `1min`; retries = 0;"), NULL },
    { TASK("plugin = `p`; args = { a = 1; b = 2; };"),
      TASK("plugin = `p`; args = { b = 2; a = 1; };"), NULL },
    { COMMAND(""), TASK("command = `false`; timeout = `1s`;"), "command, timeout" },
    { COMMAND("fixed_rate = `1s`;"), COMMAND("fixed_delay = `1s`;"), "fixed_rate, fixed_delay" },
    { COMMAND("delay = `1s`;"), COMMAND("delay = `2s`;"), "delay" },
    { COMMAND("cron = `35 5 * * *`;"), COMMAND("cron = `35 6 * * *`;"), "cron" },
    { COMMAND("timezone = `UTC`;"), COMMAND("timezone = `Asia/Tokyo`;"), "timezone" },
    { COMMAND("env = `A=1`;"), COMMAND("env = `A=2`;"), "env" },
    { COMMAND(""), COMMAND("nice = 0; inherit_env = true;"), "nice, inherit_env" },
    { COMMAND(""), COMMAND("limits = { open_files = 9; };"), "limits" },
    { COMMAND(""), TASK("exec = [`true`];"), "command, exec" },
    { POOL("type = `single`;"), POOL("max = 1;"), NULL },
    { POOL("threads = 2;"), POOL("threads = 3;"), "core, max" },
    { POOL(""), POOL("queue = `direct`; cpus = `0-1023`;"), "queue, queue_size, cpus" },
};

START_TEST(a_diff_names_the_keys_that_changed)
{
    g_autoptr(Loaded) before = load_valid(changes[_i].before);
    g_autoptr(Loaded) after = load_valid(changes[_i].after);
    g_autofree char *keys = before->config->task_count
                                ? task_conf_diff(task_named(before, "t"), task_named(after, "t"))
                                : pool_conf_diff(pool_named(before, "p"), pool_named(after, "p"));
    ck_assert_pstr_eq(keys, changes[_i].keys);
}

static void count_release(void *releases)
{
    ++*(int *)releases;
}

static void prepare_and_complain(void *releases, struct config *config,
                                 void (*complain)(void *loader, const struct task_conf *task,
                                                  const char *key, const char *message),
                                 void *loader)
{
    config->tasks[0]->prepared = releases;
    config->tasks[0]->release_prepared = count_release;
    complain(loader, config->tasks[0], "args", "too few");
    complain(loader, config->tasks[0], "plugin", "missing");
}

START_TEST(a_plugins_fault_points_at_its_key)
{
    int releases = 0;
    struct load_options options = { .prepare = prepare_and_complain, .context = &releases };
    g_autofree char *text = requote(DEFAULTS("\nplugin = `p`;\n") TASK("\n\nargs = {};"));
    GPtrArray *diagnostics;
    struct config *config = config_load_text("t.conf", text, strlen(text), &options, &diagnostics);
    g_autoptr(Loaded) loaded = loaded_new(config, diagnostics);
    ck_assert_str_eq(loaded->messages, "t.conf:2: plugin: missing\nt.conf:5: args: too few\n");
    ck_assert_int_eq(releases, 1);
}

Suite *test_suite(void)
{
    Suite *suite = suite_create("config model");
    TCase *cases = tcase_create("model");
    ADD_TABLE_TEST(cases, pool_keys_mean, pools);
    tcase_add_test(cases, cpus_are_a_list_or_ranges);
    tcase_add_test(cases, an_empty_config_has_the_built_in_pools);
    ADD_TABLE_TEST(cases, task_keys_mean, tasks);
    ADD_TABLE_TEST(cases, schedule_keys_mean, schedules);
    tcase_add_test(cases, jitter_follows_the_name_of_the_fleet_or_host);
    tcase_add_test(cases, a_task_outlives_its_config_and_defaults);
    tcase_add_test(cases, an_in_process_plugin_inherits_no_process_keys);
    tcase_add_test(cases, the_daemons_own_task_has_every_default);
    ADD_TABLE_TEST(cases, a_diff_names_the_keys_that_changed, changes);
    tcase_add_test(cases, a_plugins_fault_points_at_its_key);
    suite_add_tcase(suite, cases);
    return suite;
}
