/* tpoold --crontab FILE */
#include "crontab/fixture.h"

#include "crontab/crontab.h"

#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>

static struct program *start(struct rig *rig, const char *const *argv)
{
    g_autofree char *tmp = g_strconcat("TMPDIR=", rig->dir, NULL);
    const char *const *env =
        ARGV(tmp, "PATH=/own:/usr/bin:/bin", "HOME=/own", "A=outer", "B=outer");
    struct program *program =
        program_start(argv, &(struct program_options){ .directory = rig->dir, .env = env });
    g_ptr_array_add(rig->programs, program);
    return program;
}

static void await(struct program *daemon, const char *text)
{
    WAIT_UNTIL(program_poll(daemon) || strstr(daemon->err, text));
    assert_has(daemon->err, text);
}

static void stop(struct program *daemon)
{
    kill(daemon->pid, SIGTERM);
    ck_assert_int_eq(program_wait(daemon), 0);
}

START_TEST(runs_a_crontab_with_no_config)
{
    g_autoptr(Rig) rig = rig_new();
    rig_write(rig, "tab",
              "B=inner\nMAILTO=root\nnonsense\n"
              "@reboot echo $PATH $HOME $A $B 5% $(ls tab)\n"
              "* * * * * * * flock -s gate true\n");
    rig_close_gate(rig, "gate");
    struct program *daemon = start(rig, ARGV(TPOOLD, "--crontab", "tab", "--log", "json"));
    await(daemon, "/own:/usr/bin:/bin /own outer inner 5% tab");
    await(daemon, "tab:3: neither");
    await(daemon, "\"reason\":\"overlap\"");

    g_autofree char *socket = g_strdup_printf("%s/tpoold-%u/control", rig->dir, geteuid());
    assert_has(rig_ctl_ok(rig, "--socket", socket, "tasks"), "echo-");
    rig_open_gate(rig, "gate");
    stop(daemon);
    assert_lacks(daemon->err, "@mail");
}
END_TEST

/* As Kubernetes updates a mounted ConfigMap. */
START_TEST(follows_a_link_that_is_swapped)
{
    g_autoptr(Rig) rig = rig_new();
    ck_assert(mkdir(rig_path(rig, "v1"), 0755) == 0 && mkdir(rig_path(rig, "v2"), 0755) == 0);
    rig_write(rig, "v1/tab", "@daily one\n");
    rig_write(rig, "v2/tab", "@daily two");
    ck_assert(symlink("v1", rig_path(rig, "data")) == 0 &&
              symlink("data/tab", rig_path(rig, "tab")) == 0);
    struct program *daemon = start(rig, ARGV(TPOOLD, "--crontab", "tab"));
    await(daemon, "ready, with 1 task");

    ck_assert_int_eq(symlink("v2", rig_path(rig, "next")), 0);
    ck_assert_int_eq(rename(rig_path(rig, "next"), rig_path(rig, "data")), 0);
    await(daemon, "added task two-");
    rig_write(rig, "v2/tab", "@daily three\n");
    await(daemon, "added task three-");
    stop(daemon);
}
END_TEST

START_TEST(a_check_or_a_missing_file_fails)
{
    g_autoptr(Rig) rig = rig_new();
    ck_assert_int_eq(program_wait(start(rig, ARGV(TPOOLD, "--crontab", "tab"))), 78);
    rig_write(rig, "tab", "@daily a\nCRON_TZ=Mars\n");
    ck_assert_int_eq(program_wait(start(rig, ARGV(TPOOLD, "--crontab", "tab", "--check"))), 78);
    rig_write(rig, "tab", "@daily a\n");
    ck_assert_int_eq(program_wait(start(rig, ARGV(TPOOLD, "--crontab", "tab", "--check"))), 0);
}
END_TEST

START_TEST(reads_seconds_years_and_zones)
{
    /* A line; its command; its first time after 2027 begins in Tokyo. */
    static const char *const lines[][3] = {
        { "*/20 * * * * * * a b", "a b", "2027-01-01T00:00:20+09:00" },
        { "30 2 1 3 * 2031 a", "a", "2031-03-01T02:30:00+09:00" },
        { "5 4 3 2 1 * 2020,2040-2050/5 7z x", "7z x", "2040-01-02T03:04:05+09:00" },
        { "0 0 L 2 * date +%F", "date +%F", "2027-02-28T00:00:00+09:00" },
        { "0 0 * * * 2026 a \t", "a", NULL },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(lines); i++) {
        g_autofree char *text = g_strconcat("CRON_TZ=Asia/Tokyo\n", lines[i][0], NULL);
        struct crontab_source source = { .dialect = DIALECT_CONTAINER, .path = "tab" };
        g_autoptr(Crontab) crontab = crontab_read(&source, text, strlen(text));
        ck_assert_uint_eq(crontab->diagnostics->len, 0);
        const struct crontab_job *job = crontab_job_at(crontab, 0);
        ck_assert_str_eq(job->command, lines[i][1]);

        g_autofree char *error = NULL;
        struct schedule schedule = { .kind = SCHEDULE_CRON,
                                     .cron = job->cron,
                                     .zone = zone_open(job->settings.timezone, &error) };
        usec_t from;
        ck_assert(zone_parse_time(schedule.zone, "2027-01-01", &from, &error));
        usec_t due = schedule_next(&schedule, from);
        g_autofree char *shown = due == USEC_NEVER ? NULL : zone_format_time(schedule.zone, due);
        ck_assert_pstr_eq(shown, lines[i][2]);
        ck_assert_uint_eq(schedule_count(&schedule, from, MIN(due, from * 2)), shown != NULL);
        zone_unref(schedule.zone);
    }
}
END_TEST

Suite *test_suite(void)
{
    return SUITE_OF("container", runs_a_crontab_with_no_config, follows_a_link_that_is_swapped,
                    a_check_or_a_missing_file_fails, reads_seconds_years_and_zones);
}
