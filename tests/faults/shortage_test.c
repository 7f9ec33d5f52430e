/* The daemon, or a task, runs out of something. */
#include "faults/fixture.h"

#include <sys/resource.h>
#include <unistd.h>

#define HOSTED(name, keys) "{ name = \"" name "\"; plugin = \"@DIR@/bin/unruly.so\"; " keys " }"

#define SPY "{ name = \"spy\"; delay = \"0\"; command = \"cut -d' ' -f4 /proc/$PPID/stat\"; },"

/* The limit on processes does not bind root, so root runs the daemon as nobody, from a copy. */
static const char *as_owner(void)
{
    return geteuid() ? "" : "setpriv --reuid=65534 --regid=65534 --clear-groups";
}

static void shell(const char *script)
{
    g_autoptr(Program) program =
        program_run(ARGV("sh", "-ec", script), &(struct program_options){ .directory = rig->dir });
    ck_assert_msg(program->status == 0, "%s: %s", script, program->err);
}

static void start_unprivileged(void)
{
    shell("mkdir bin; chmod 777 .; cd '" BUILD_DIR "';"
          "install tpoold tpoold-host tpoold-supervisor tests/subjects/unruly.so \"$OLDPWD/bin\"");
    g_autofree char *script = g_strdup_printf("exec %s @DIR@/bin/tpoold \"$@\"", as_owner());
    rig->program = rig_write_script(rig, "start", script);
    rig_start(rig);
}

static void set_limit(const char *resource, rlim_t soft)
{
    g_autofree char *script = g_strdup_printf("%s prlimit --pid %d --%s=%ju:", as_owner(),
                                              rig->daemon->pid, resource, (uintmax_t)soft);
    shell(script);
}

/* For the daemon, the parent of supervisors, which SPY names, and the supervisors. */
static void limit_processes(rlim_t soft)
{
    g_autofree char *script =
        g_strdup_printf("parent=%d; for pid in %d $parent $(cat /proc/$parent/task/*/children); do"
                        "  %s prlimit --pid $pid --nproc=%ju: || [ $pid != $parent ]; done",
                        await_printed_pid("spy"), rig->daemon->pid, as_owner(), (uintmax_t)soft);
    shell(script);
}

static rlim_t usual_limit(int resource)
{
    struct rlimit limit;
    ck_assert_int_eq(getrlimit(resource, &limit), 0);
    return limit.rlim_cur;
}

static void await_another(const char *match)
{
    rig_wait_nth(rig, rig_count(rig, "%s", match) + 1, "%s", match);
}

START_TEST(without_descriptors_runs_fail_and_say_why_and_timeouts_hold)
{
    rig_config(rig, "tasks = (" TICK ","
                    "{ name = \"cron\"; cron = \"* * * * * *\"; exec = [\"true\"]; },"
                    "{ name = \"hung\"; delay = \"0\"; timeout = \"1s\"; kill_after = \"100ms\";"
                    "  command = \"trap '' TERM; sleep 600 & echo $!; wait\"; }," //
               HOSTED("hosted", "fixed_rate = \"50ms\"; args = { do = \"exit\"; };") ");");
    start_unprivileged();
    pid_t child = await_printed_pid("hung");

    /* The hosted task uses up every supervisor, and there is no socket for another. */
    set_limit("nofile", 8);
    rig_wait(rig, "event=finished task=tick result=failed 'error~too many open files'");
    rig_wait(rig, "event=finished task=cron result=failed 'error~too many open files'");
    rig_wait(rig, "event=finished task=hosted result=failed 'error~too many open files'");
    rig_wait(rig, "event=finished task=hung result=timeout");
    WAIT_UNTIL(!process_is_alive(child));

    set_limit("nofile", usual_limit(RLIMIT_NOFILE));
    await_another("event=finished task=cron result=ok");
    close_books();
}

START_TEST(a_reload_short_of_descriptors_is_whole_or_refused)
{
    rig_config(rig, "metrics_file = \"@DIR@/metrics\"; tasks = (" TICK ");");
    rig_write(rig, "tpoold.d/more.conf",
              "tasks = ({ name = \"zoned\"; cron = \"0 0 29 2 *\"; timezone = \"Asia/Tokyo\";"
              "exec = [\"true\"]; }," HOSTED("hosted", "args = { do = \"pid\"; };") ");");
    start_unprivileged();

    size_t asked = 0;
    for (rlim_t limit = 8; rig_count(rig, "event=reloaded") == 0; limit++) {
        set_limit("nofile", limit);
        rig_signal(rig, SIGHUP);
        rig_wait_nth(rig, ++asked, "message~reloaded");
    }
    ck_assert_uint_gt(asked, 1);
    rig_wait(rig, "event=reloaded 'message~nothing changed'");
    json_t *errors = rig_find(rig, "event=config_error");
    for (size_t i = 0; i < json_array_size(errors); i++)
        assert_contains(field_text(json_array_get(errors, i), "message"), "oo many open files");

    set_limit("nofile", usual_limit(RLIMIT_NOFILE));
    close_books();
}

START_TEST(without_threads_and_processes_each_kind_of_run_says_why_and_recovers)
{
    static const char *const tasks[] = { "tick", "hosted", "inside", "looked-up" };
    rig_write(rig, "env", "A=1\n");
    rig_config(rig, "tasks = (" TICK "," SPY                                                  //
                    "{ name = \"looked-up\"; env_file = \"@DIR@/env\"; exec = [\"true\"]; }," //
               HOSTED("hosted", "args = { do = \"pid\"; };") ","                              //
               HOSTED("inside", "in_process = true; args = { do = \"pid\"; };") ");");
    shell("chmod 644 env");
    start_unprivileged();

    limit_processes(0);
    for (size_t i = 0; i < G_N_ELEMENTS(tasks); i++) {
        if (i > 0)
            rig_ctl_ok(rig, "run", tasks[i]);
        rig_wait(rig, "event=finished task=%s result=failed 'error~too many processes'", tasks[i]);
    }
    limit_processes(usual_limit(RLIMIT_NPROC));
    for (size_t i = 1; i < G_N_ELEMENTS(tasks); i++)
        rig_ctl_ok(rig, "run", "--wait", tasks[i]);
    await_another("event=finished task=tick result=ok");
    close_books();
}

/* When one task has used up TasksMax=, its administrator must be able to find and stop it. */
START_TEST(without_threads_a_run_can_be_found_and_cancelled)
{
    rig_config(rig, "tasks = (" TICK "," SPY "{ name = \"culprit\"; delay = \"0\";"
                    "command = \"echo; exec sleep 600\"; });");
    start_unprivileged();
    rig_wait(rig, "event=output task=culprit");

    limit_processes(0);
    assert_contains(rig_ctl_ok(rig, "status"), "default");
    assert_contains(rig_ctl_ok(rig, "runs"), "culprit");
    rig_ctl_ok(rig, "history");
    rig_ctl_ok(rig, "pause", "culprit");
    rig_ctl_ok(rig, "reload");
    rig_ctl_ok(rig, "cancel", rig_values(rig, "run", "event=started task=culprit"));
    rig_wait(rig, "event=finished task=culprit result=cancelled");

    limit_processes(usual_limit(RLIMIT_NPROC));
    close_books();
}

START_TEST(without_threads_a_background_process_is_still_heard)
{
    rig_close_gate(rig, "later");
    rig_config(rig, "tasks = (" TICK "," SPY "{ name = \"parent\"; delay = \"0\"; command = \""
                    "flock -s @DIR@/later echo heard & echo; flock -s @DIR@/gate true\"; });");
    start_unprivileged();
    rig_wait(rig, "event=output task=parent");

    limit_processes(0);
    rig_open_gate(rig, "gate");
    rig_wait(rig, "event=finished task=parent result=ok");
    rig_open_gate(rig, "later");
    rig_wait(rig, "event=output task=parent line=heard");

    limit_processes(usual_limit(RLIMIT_NPROC));
    close_books();
}

/* The kernel's OOM killer does nothing but send SIGKILL. */
START_TEST(a_task_that_is_killed_or_out_of_memory_fails_alone)
{
    rig_config(
        rig, "tasks = (" TICK ","
             "{ name = \"glutton\"; delay = \"0\"; limits = { memory = \"16M\"; };"
             "  exec = [\"tail\", \"/dev/zero\"]; on_failure = \"alert\"; },"
             "{ name = \"command\"; delay = \"0\"; command = \"echo $$; exec sleep 600\";"
             "  on_failure = \"alert\"; },"
             "{ name = \"alert\"; exec = [\"true\"]; }," //
        HOSTED("hosted", "delay = \"0\"; args = { do = \"hang\"; }; on_failure = \"alert\";") ");");
    start_unprivileged();
    kill(await_printed_pid("command"), SIGKILL);
    kill(await_printed_pid("hosted"), SIGKILL);
    rig_wait(rig, "event=finished task=command result=failed signal=9 error~memory");
    rig_wait(rig, "event=finished task=hosted result=failed 'message~killed by SIGKILL'");
    rig_wait(rig, "event=finished task=glutton result=failed");
    rig_wait_nth(rig, 3, "event=finished task=alert result=ok");
    close_books();
}

Suite *test_suite(void)
{
    TCase *tests;
    Suite *suite = suite_with_rig("shortage", &tests);
    tcase_add_test(tests, without_descriptors_runs_fail_and_say_why_and_timeouts_hold);
    tcase_add_test(tests, a_reload_short_of_descriptors_is_whole_or_refused);
    tcase_add_test(tests, without_threads_and_processes_each_kind_of_run_says_why_and_recovers);
    tcase_add_test(tests, without_threads_a_run_can_be_found_and_cancelled);
    tcase_add_test(tests, without_threads_a_background_process_is_still_heard);
    tcase_add_test(tests, a_task_that_is_killed_or_out_of_memory_fails_alone);
    return suite;
}
