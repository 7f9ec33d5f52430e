/* Tasks that run as another user. */
#include "lab.h"

#include <grp.h>
#include <pwd.h>
#include <signal.h>
#include <sys/prctl.h>

START_TEST(takes_on_the_users_ids_and_none_of_the_daemons)
{
    NEEDS_ROOT;
    ck_assert_int_eq(setgroups(1, &(gid_t){ 4242 }), 0);
    g_autoptr(Program) expected = program_run(ARGV("id", "nobody"), NULL);
    assert_prints(run("exec = [\"id\"]; user = \"nobody\";"), expected->out);
    assert_prints(run("exec = [\"id\"]; user = \"" NOBODY "\";"), expected->out);
    assert_prints(run("command = \"grep -E '^(Uid|CapPrm)' /proc/$$/status\"; user = \"nobody\";"),
                  "Uid:\t65534\t65534\t65534\t65534\nCapPrm:\t0000000000000000\n");
    ck_assert_int_eq(prctl(PR_GET_DUMPABLE), 1);
}

START_TEST(takes_on_a_group)
{
    NEEDS_ROOT;
    assert_prints(run("command = \"id -un; id -Gn\"; user = \"nobody\"; group = \"daemon\";"),
                  "nobody\ndaemon\n");
    assert_prints(run("command = \"id -un; id -gn\"; group = \"daemon\";"), "root\ndaemon\n");
}

START_TEST(starts_at_the_root_when_the_user_has_no_home)
{
    NEEDS_ROOT;
    g_autofree char *expected = g_strdup_printf("/ nobody nobody %s\n", getpwnam("nobody")->pw_dir);
    assert_prints(run("command = \"echo $PWD $USER $LOGNAME $HOME\"; user = \"nobody\";"),
                  expected);
}

START_TEST(opens_only_the_env_file_with_the_daemons_rights)
{
    NEEDS_ROOT;
    lab_write("secret.env", "A=secret\n", 0600);
    lab_write("private", "#!/bin/sh\n", 0700);
    ck_assert_int_eq(g_mkdir_with_parents(lab_expand("@DIR@/closed"), 0700), 0);

    assert_prints(run("command = \"echo $A\"; user = \"nobody\"; env_file = \"@DIR@/secret.env\";"),
                  "secret\n");
    assert_fails(run("exec = [\"@DIR@/private\"]; user = \"nobody\";"), "Permission denied");
    assert_fails(run("exec = [\"true\"]; user = \"nobody\"; directory = \"@DIR@/closed\";"),
                 "cannot enter directory @DIR@/closed: Permission denied");
}

START_TEST(names_a_missing_program)
{
    NEEDS_ROOT;
    struct attempt *attempt = run("exec = [\"no-such-program\"]; user = \"nobody\";");
    assert_fails(attempt, "cannot run no-such-program");
    ck_assert_int_eq(attempt->job.outcome.exit_status, 127);
}

START_TEST(can_reopen_its_standard_streams)
{
    NEEDS_ROOT;
    struct attempt *attempt =
        run("command = \"cat /dev/stdin >/dev/stdout; echo b >/dev/stderr\"; user = \"nobody\";"
            "stdin = \"a\";");
    assert_prints(attempt, "a");
    ck_assert_str_eq(attempt->err->str, "b\n");
}

/* The loader complains once for each program that it starts with this variable. */
START_TEST(the_tasks_environment_acts_only_on_the_task)
{
    NEEDS_ROOT;
    struct attempt *attempt =
        run("exec = [\"true\"]; user = \"nobody\"; env = [\"LD_PRELOAD=/none.so\"];");
    assert_contains(attempt->err->str, "/none.so");
    ck_assert_uint_eq(attempt->lines, 1);
}

START_TEST(works_on_after_the_supervisors_program_is_replaced)
{
    lab_copy(BUILD_DIR "/tpoold-supervisor", "tpoold-supervisor");
    lab_restart(lab.dir);
    ck_assert_int_eq(unlink(lab_expand("@DIR@/tpoold-supervisor")), 0);
    kill(lab_parent(), SIGKILL);
    WAIT_UNTIL(!process_is_alive(lab_parent()));
    assert_prints(run("command = \"echo fine\";"), "fine\n");

    lab_restart(lab.dir);
    struct attempt *attempt = run("exec = [\"id\"];");
    assert_fails(attempt, "cannot run @DIR@/tpoold-supervisor: No such file");
    ck_assert_uint_eq(attempt->lines, 0);
}

START_TEST(an_ordinary_daemon_can_be_only_itself)
{
    lab_become_ordinary();
    struct attempt *other = run("exec = [\"id\"]; user = \"daemon\";");
    assert_fails(other, "cannot take on the user and groups of daemon: Operation not permitted");
    ck_assert_uint_eq(other->lines, 0);
    assert_prints(run("exec = [\"true\"]; user = \"%u\";", getuid()), "");
}

Suite *test_suite(void)
{
    Suite *suite = suite_create("user");
    TCase *tests = lab_case(suite, "user");
    tcase_add_test(tests, an_ordinary_daemon_can_be_only_itself);
    tcase_add_test(tests, takes_on_the_users_ids_and_none_of_the_daemons);
    tcase_add_test(tests, takes_on_a_group);
    tcase_add_test(tests, starts_at_the_root_when_the_user_has_no_home);
    tcase_add_test(tests, opens_only_the_env_file_with_the_daemons_rights);
    tcase_add_test(tests, names_a_missing_program);
    tcase_add_test(tests, can_reopen_its_standard_streams);
    tcase_add_test(tests, the_tasks_environment_acts_only_on_the_task);
    tcase_add_test(tests, works_on_after_the_supervisors_program_is_replaced);
    return suite;
}
