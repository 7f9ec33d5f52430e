/* The `crontab` command, and what users may do and see. Only root can be another user. */
#include "crontab/fixture.h"

#include "control/request.h"
#include "crontab/spool.h"

#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#define USER "nobody"
#define OTHER "daemon"
#define QUIET "MAILTO=\"\"\n"

#define crontab_as(rig, user, input, ...) run_as(rig, user, input, ARGV(CRONTAB, __VA_ARGS__))
#define ctl_as(rig, user, ...) run_as(rig, user, NULL, ARGV(TPOOLCTL, __VA_ARGS__))

static const char *ok(const struct program *program)
{
    ck_assert_msg(program->status == 0, "%d: %s", program->status, program->err);
    return program->out;
}

static void assert_refused(const struct program *program, int status, const char *complaint)
{
    assert_has(program->err, complaint);
    ck_assert_int_eq(program->status, status);
}

START_TEST(root_needs_no_daemon)
{
    g_autoptr(Rig) rig = cron_rig_new();
    const char *text = "#Ansible: a\n@daily echo \xe9\n";
    assert_refused(crontab_as(rig, NULL, NULL, "-u", USER, "-l"), 1, "no crontab for " USER "\n");
    ok(crontab_as(rig, NULL, NULL, "-u", USER, rig_write(rig, "new", text)));
    ck_assert_str_eq(ok(crontab_as(rig, NULL, NULL, "-l", "-u", USER)), text);

    struct stat status;
    ck_assert_int_eq(stat(rig_path(rig, SPOOL USER), &status), 0);
    ck_assert_int_eq(status.st_mode & 07777, 0600);
    ck_assert_int_ne(status.st_uid, 0);

    assert_refused(crontab_as(rig, NULL, "61 * * * * a\n", "-u", USER, "-"), 1,
                   "stdin:1: minute 61");
    ok(crontab_as(rig, NULL, "@daily b\n", "-u", USER, "-n", "-"));
    ok(crontab_as(rig, NULL, "n\n", "-u", USER, "-ir"));
    ck_assert_str_eq(ok(crontab_as(rig, NULL, NULL, "-l", "-u", USER)), text);
    ok(crontab_as(rig, NULL, NULL, "-u", USER, "-r"));
    assert_refused(crontab_as(rig, NULL, NULL, "-u", USER, "-r"), 1, "no crontab for");
    assert_refused(crontab_as(rig, USER, NULL, "-l"), 69, "not running");
}
END_TEST

START_TEST(a_user_asks_the_daemon)
{
    g_autoptr(Rig) rig = cron_rig_new();
    rig_start(rig);
    assert_refused(crontab_as(rig, USER, NULL, "-l"), 1, "no crontab for " USER "\n");
    ok(crontab_as(rig, USER, QUIET "# tpoold: name = \"who\";\n@yearly id -un", "-"));
    ck_assert_str_eq(ok(ctl_as(rig, USER, "run", "--wait", "who")), USER "\n");
    assert_refused(crontab_as(rig, USER, NULL, "-u", OTHER, "-l"), 1, "must be privileged");

    json_t *keys = json_object_get(rig_ctl_json(rig, "show", USER "/who"), "config");
    ck_assert_str_eq(field_text(keys, "output_limit"), "32K");

    g_setenv("TMPDIR", rig_path(rig, "tmp"), true);
    ck_assert(mkdir(rig_path(rig, "tmp"), 0) == 0 && chmod(rig_path(rig, "tmp"), 01777) == 0);
    g_setenv("VISUAL", "sed -i s/who/whom/", true);
    ok(crontab_as(rig, USER, NULL, "-e"));
    ck_assert_str_eq(task_names(rig), USER "/whom\n");
    g_setenv("VISUAL", "sed -i s/yearly/never/", true);
    assert_refused(rig_ctl(rig, "edit", USER "/whom"), 1, "is a job of the crontab");
    assert_refused(crontab_as(rig, USER, NULL, "-e"), 1, "your version is in");
    assert_has(ok(crontab_as(rig, USER, NULL, "-l")), "@yearly id -un\n");

    rig_write(rig, "etc/cron.deny", OTHER "\n" USER "\n");
    assert_refused(crontab_as(rig, USER, NULL, "-r"), 1, "not allowed");
    rig_write(rig, "etc/cron.allow", USER "\n");
    assert_refused(crontab_as(rig, OTHER, "@daily a\n", "-"), 1, "not allowed");
    ok(crontab_as(rig, USER, NULL, "-r"));
    ck_assert_str_eq(task_names(rig), "");
}
END_TEST

START_TEST(a_users_comment_gains_nothing)
{
    static const char *const lines[] = {
        "user = \"root\";",
        "USER = \"root\";",
        "group = \"root\";",
        "nice = -5;",
        "pool = \"default\";",
        "env_file = \"/etc/shadow\";",
        "pam_session = false;",
        "on_success = [\"a\"];",
        "operators = [\"daemon\"];",
        "inherit_env = true;",
        "cron = \"* * * * * *\";",
        "limits = { open_files = 99999; };",
        "retry_delay = \"1s\";",
        "retry_max_delay = \"1ms\";",
        "shared_locks = [];",
        "alerts = false;",
        "keep_output = \"1G\";",
        "}, { name = \"b\"; command = \"c\";",
        "tasks = ({ name = \"b\"; });",
        "@include \"/etc/passwd\"",
    };
    for (size_t i = 0; i < G_N_ELEMENTS(lines); i++) {
        g_autoptr(GString) text = g_string_new(NULL);
        g_string_printf(text, "# tpoold: %s\n@daily a\n", lines[i]);
        g_autoptr(Crontab) crontab = spool_check(USER, 1, "tab", text);
        ck_assert_msg(crontab->errors == 1, "%s", lines[i]);
    }
}
END_TEST

/* Run 1 is of the task "secret", and has ended; run 2 is of "hidden", and is held at a gate. */
static struct rig *rig_with_secrets(void)
{
    struct rig *rig = cron_rig_new();
    rig_close_gate(rig, "gate");
    rig_config(rig,
               "crontabs = true; pools = ({ name = \"secret-pool\"; }); tasks = ("
               "{ name = \"secret\"; command = \"echo secret; false\"; },"
               "{ name = \"secret-step\"; command = \"false\"; after = [\"team\"]; },"
               "{ name = \"hidden\"; command = \"flock -s @DIR@/gate true\"; },"
               "{ name = \"secret-parent\"; command = \"true\"; on_success = [\"team\"]; },"
               "{ name = \"team\"; command = \"echo ours\"; operators = [\"@nogroup\", \"games\"];"
               "  on_failure = [\"secret\"]; });");
    write_file(rig, SPOOL OTHER, 0600, "# tpoold: name = \"secret\";\n@yearly secret\n");
    write_file(rig, SPOOL USER, 0600,
               QUIET "# tpoold: name = \"mine\";\n@yearly echo mine; exec sleep 600\n");
    rig_start(rig);
    rig_ctl(rig, "run", "--wait", "secret");
    rig_ctl_ok(rig, "run", "hidden");
    ck_assert_int_eq(field_number(rig_wait(rig, "event=started task=hidden"), "run"), 2);
    return rig;
}

/* The daemon knows a client by its ids at the time of connecting. */
static int connect_as(struct rig *rig, uid_t uid)
{
    struct sockaddr_un address;
    g_autofree char *error = NULL;
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    ck_assert(wire_address(rig->socket, &address, &error));
    ck_assert_int_eq(seteuid(uid), 0);
    int result = connect(fd, (struct sockaddr *)&address, sizeof address);
    ck_assert(seteuid(0) == 0 && result == 0);
    return fd;
}

static const char *rest_of_answer(struct rig *rig, int fd)
{
    shutdown(fd, SHUT_WR);
    g_autoptr(GString) answer = g_string_new("");
    char buffer[4096];
    for (ssize_t count; (count = read(fd, buffer, sizeof buffer)) > 0;)
        g_string_append_len(answer, buffer, count);
    close(fd);
    return g_string_chunk_insert(rig->strings, answer->str);
}

static const char *answer_to(struct rig *rig, uid_t uid, const char *request)
{
    int fd = connect_as(rig, uid);
    send(fd, request, strlen(request), MSG_NOSIGNAL);
    return rest_of_answer(rig, fd);
}

static const char *ask_with(struct rig *rig, const char *command, const char *fields)
{
    enum { STRANGER = 54321 };
    g_autofree char *request = g_strdup_printf("{\"command\":\"%s\"%s}\n", command, fields);
    return answer_to(rig, STRANGER, request);
}

static void assert_like_nothing(struct rig *rig, const char *command, const char *key,
                                const char *hidden, const char *missing)
{
    const char *quote = g_str_equal(key, "task") ? "\"" : "";
    g_autofree char *one = g_strdup_printf(",\"%s\":%s%s%s", key, quote, hidden, quote);
    g_autofree char *other = g_strdup_printf(",\"%s\":%s%s%s", key, quote, missing, quote);
    g_autoptr(GString) answer = g_string_new(ask_with(rig, command, one));
    assert_has(answer->str, "{\"ok\":false");
    g_string_replace(answer, hidden, missing, 0);
    ck_assert_str_eq(answer->str, ask_with(rig, command, other));
}

START_TEST(no_command_tells_a_stranger_anything_or_obeys_one)
{
    g_autoptr(Rig) rig = rig_with_secrets();
    const char *const *listings =
        ARGV("status", "pools", "tasks", "metrics", "runs", "history", "alerts");
    const char *const *by_name =
        ARGV("show", "next", "logs", "run", "wait", "cancel", "pause", "resume");
    size_t events = rig_count(rig, "count=1");

    const char *command;
    for (size_t i = 0; (command = request_name(i)); i++) {
        const char *bare = ask_with(rig, command, "");
        assert_lacks(bare, "secret");
        assert_lacks(bare, "hidden");
        assert_has(bare, g_strv_contains(listings, command)  ? "{\"ok\":true"
                         : g_strv_contains(by_name, command) ? "\"bad_request\""
                                                             : "\"denied\"");
        assert_like_nothing(rig, command, "task", "secret", "absent");
        assert_like_nothing(rig, command, "task", OTHER "/secret", OTHER "/absent");
        assert_like_nothing(rig, command, "run", "1", "8");
        assert_like_nothing(rig, command, "run", "2", "9");
        assert_has(ask_with(rig, command, ",\"pool\":\"default\""), "{\"ok\":false");
    }
    assert_has(ask_with(rig, "status", ""), "\"tasks\":0");
    assert_has(ask_with(rig, "status", ""), "\"due\":0");
    ck_assert_uint_eq(rig_count(rig, "count=1"), events);
}
END_TEST

START_TEST(owners_and_operators_see_and_steer_their_own)
{
    g_autoptr(Rig) rig = rig_with_secrets();
    rig_ctl_ok(rig, "run", "secret-parent");
    rig_wait(rig, "event=finished task=team");
    g_autofree char *run = g_strchomp(g_strdup(ok(ctl_as(rig, USER, "run", "mine"))));
    rig_wait(rig, "event=output line=mine");

    static const char *const views[][3] = {
        { "tasks", NULL, USER "/mine" },    { "runs", NULL, USER "/mine" },
        { "history", NULL, "team" },        { "metrics", NULL, "team" },
        { "status", NULL, "\"tasks\": 2" }, { "show", "team", "echo ours" },
        { "logs", "team", "ours" },         { "next", "mine", "-01-01T" },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(views); i++) {
        const char *option = g_str_equal(views[i][0], "metrics") ? NULL : "--json";
        const char *shown = ok(ctl_as(rig, USER, views[i][0], option, views[i][1]));
        assert_has(shown, views[i][2]);
        assert_lacks(shown, "secret");
        assert_lacks(shown, "hidden");
    }

    const struct program *flow = ctl_as(rig, USER, "run", "--wait", "--json", "team");
    assert_has(flow->out, "team");
    assert_lacks(flow->out, "secret");
    assert_lacks(flow->err, "secret");
    ck_assert_int_eq(flow->status, 1);
    g_autofree char *id =
        g_strdup_printf("%" G_GINT64_FORMAT, field_number(rig_parse(rig, flow->out), "run"));
    assert_has(rig_ctl_ok(rig, "show", id), "secret-step");
    assert_has(ok(ctl_as(rig, USER, "show", id)), "team");
    assert_lacks(ok(ctl_as(rig, USER, "show", "--json", id)), "secret");
    ck_assert_str_eq(ok(ctl_as(rig, USER, "logs", run)), "mine\n");
    ok(ctl_as(rig, USER, "cancel", run));
    rig_wait(rig, "event=finished task=" USER "/mine result=cancelled");
    ok(ctl_as(rig, "games", "pause", "team"));
    rig_wait(rig, "event=paused task=team 'message~user games'");
    ok(ctl_as(rig, USER, "resume", "team"));
    ok(ctl_as(rig, USER, "status"));
    assert_refused(ctl_as(rig, OTHER, "pause", "team"), 1, "no task named");
}
END_TEST

static void assert_no_view_has(struct rig *rig, const char *task, const char *text)
{
    const char *const views[][2] = {
        { "tasks" },   { "runs" }, { "history" },    { "history", task }, { "alerts" },
        { "metrics" }, { "top" },  { "show", task }, { "logs", task },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(views); i++)
        assert_lacks(ok(ctl_as(rig, USER, views[i][0], "--json", views[i][1])), text);
}

START_TEST(a_step_tells_nothing_of_the_flow_around_it)
{
    g_autoptr(Rig) rig = cron_rig_new();
    rig_config(rig, "tasks = ({ name = \"secret\"; command = \"test $P = secret-ok\";"
                    "  params = { P = \"secret\"; }; },"
                    "{ name = \"ours\"; command = \"false\"; after = [\"secret\"];"
                    "  operators = [\"" USER "\"]; });");
    rig_start(rig);
    rig_ctl(rig, "run", "--wait", "secret");
    rig_ctl(rig, "run", "--wait", "secret", "P=secret-ok");
    assert_no_view_has(rig, "ours", "secret");
    assert_has(ok(ctl_as(rig, USER, "alerts")), "finished ours (run 4): failed");
    assert_has(ok(ctl_as(rig, USER, "metrics")), "reason=\"failed\"");
    ck_assert_int_eq(
        field_number(rig_parse(rig, ok(ctl_as(rig, USER, "status", "--json"))), "alerts"), 1);
    for (const char *const *id = ARGV("2", "4"); *id; id++) {
        const char *shown = ok(ctl_as(rig, USER, "show", "--json", *id));
        assert_lacks(shown, "secret");
        ck_assert_int_eq(json_array_size(json_object_get(rig_parse(rig, shown), "steps")), 1);
    }
    assert_refused(ctl_as(rig, USER, "show", "3"), 1, "there is no run 3");
}
END_TEST

#define JOB_NAMED_X QUIET "# tpoold: name = \"x\"; overlap = \"skip\";\n@yearly echo mine\n"

/* The name passes in two reloads, in one, or while the daemon is down. */
enum passing { IN_TWO, IN_ONE, WHILE_DOWN };

static void pass_name_on(enum passing how)
{
    g_autoptr(Rig) rig = cron_rig_new();
    rig_close_gate(rig, "gate");
    rig_config(rig, "crontabs = true; tasks = ({ name = \"" USER "/x\"; overlap = \"allow\";"
                    "  params = { GATE = \"open\"; };"
                    "  command = \"echo secret; flock -s @DIR@/$GATE true; exit 77\"; });");
    if (how != IN_TWO)
        write_file(rig, SPOOL USER, 0600, JOB_NAMED_X);
    rig_start(rig);
    rig_ctl(rig, "run", "--wait", USER "/x");
    rig_ctl_ok(rig, "run", USER "/x", "GATE=gate");
    rig_wait_nth(rig, 2, "event=output line=secret");
    rig_ctl_ok(rig, "pause", USER "/x");

    rig_config(rig, "crontabs = true;");
    if (how == WHILE_DOWN)
        rig_restart(rig);
    else
        rig_ctl_ok(rig, "reload");
    if (how == IN_TWO)
        ok(crontab_as(rig, USER, JOB_NAMED_X, "-"));
    for (int starts = 1; starts <= 2; starts++) {
        json_t *task = rig_parse(rig, ok(ctl_as(rig, USER, "show", "--json", "x")));
        ck_assert_str_eq(field_text(task, "state"), "idle");
        assert_no_view_has(rig, "x", "secret");
        assert_no_view_has(rig, "x", "\"run\":");
        for (const char *const *command = ARGV("logs", "wait", "show", "cancel"); *command;
             command++) {
            assert_refused(ctl_as(rig, USER, *command, "1"), 1, "there is no run");
            assert_refused(ctl_as(rig, USER, *command, "2"), 1, "there is no run");
        }
        if (starts == 1)
            rig_restart(rig);
    }
    assert_refused(rig_ctl(rig, "retry", "1"), 1, "an earlier task");

    ck_assert_str_eq(ok(ctl_as(rig, USER, "run", "--wait", "x")), "mine\n");
    rig_open_gate(rig, "gate");
    ck_assert_int_eq(rig_ctl(rig, "wait", "2")->status, 77);
    assert_no_view_has(rig, "x", "\"exit_status\":77");
    assert_has(ok(ctl_as(rig, USER, "alerts")), "Nothing is wrong");
    assert_has(ok(ctl_as(rig, USER, "history")), " ok ");
    ck_assert_str_eq(rig_ctl_ok(rig, "logs", "1"), "secret\n");
}

START_TEST(a_name_passes_on_without_its_past)
{
    pass_name_on(IN_TWO);
    pass_name_on(IN_ONE);
    pass_name_on(WHILE_DOWN);
}
END_TEST

static void set_uid_of_ann(struct rig *rig, unsigned uid)
{
    g_autofree char *line = g_strdup_printf("ann:x:%u:1::/:/bin/sh\n", uid);
    write_file(rig, "etc/passwd", 0644, uid ? line : "");
    rig_ctl_ok(rig, "reload");
}

START_TEST(a_user_who_is_made_again_starts_afresh)
{
    g_autoptr(Rig) rig = cron_rig_new();
    const char *history = "{\"command\":\"history\"}\n";
    write_file(rig, SPOOL "ann", 0600, JOB_NAMED_X);
    rig_start(rig);
    static const unsigned uids[] = { 54321, 54322, 0, 54322 };
    for (size_t i = 0; i < G_N_ELEMENTS(uids); i++) {
        set_uid_of_ann(rig, uids[i]);
        if (!uids[i])
            continue;
        assert_lacks(answer_to(rig, uids[i], history), "ann/x");
        ck_assert_str_eq(field_text(rig_ctl_json(rig, "show", "ann/x"), "state"), "idle");
        rig_ctl(rig, "run", "--wait", "ann/x");
        rig_ctl_ok(rig, "pause", "ann/x");
        assert_has(answer_to(rig, uids[i], history), "ann/x");
    }
    rig_restart(rig);
    assert_has(answer_to(rig, 54322, history), "ann/x");
}
END_TEST

START_TEST(following_ends_when_a_task_is_taken_away)
{
    g_autoptr(Rig) rig = cron_rig_new();
    rig_config(rig,
               "tasks = ({ name = \"a\"; command = \"echo ours\"; operators = [\"daemon\"]; });");
    rig_start(rig);
    rig_ctl_ok(rig, "run", "--wait", "a");
    int fd = connect_as(rig, 1);
    const char *request = "{\"command\":\"logs\",\"task\":\"a\",\"follow\":true}\n";
    send(fd, request, strlen(request), MSG_NOSIGNAL);
    ck_assert_int_eq(read(fd, &(char){ 0 }, 1), 1);

    rig_config(rig,
               "tasks = ({ name = \"a\"; command = \"echo secret\"; operators = [\"games\"]; });");
    rig_ctl_ok(rig, "reload");
    rig_ctl_ok(rig, "run", "--wait", "a");
    const char *rest = rest_of_answer(rig, fd);
    assert_lacks(rest, "secret");
    assert_has(rest, "no task named");
}
END_TEST

START_TEST(one_user_cannot_use_up_connections_or_changes)
{
    g_autoptr(Rig) rig = rig_with_secrets();
    const char *pause = "{\"command\":\"pause\",\"task\":\"absent\"}\n";
    WAIT_UNTIL(strstr(answer_to(rig, 1, pause), "too many changes"));
    assert_has(answer_to(rig, 2, pause), "not_found");

    int fds[32];
    for (size_t i = 0; i < G_N_ELEMENTS(fds); i++)
        fds[i] = connect_as(rig, 3);
    assert_has(answer_to(rig, 3, ""), "too many connections");
    ok(ctl_as(rig, USER, "tasks"));
    for (size_t i = 0; i < G_N_ELEMENTS(fds); i++)
        close(fds[i]);
}
END_TEST

START_TEST(a_users_jobs_take_turns_past_their_limit)
{
    g_autoptr(Rig) rig = cron_rig_new();
    g_autoptr(GString) text = g_string_new(QUIET);
    for (int i = 0; i <= USER_RUNS_MAX; i++)
        g_string_append_printf(text, "@reboot exec flock -s @DIR@/gate true %d\n", i);
    rig_close_gate(rig, "gate");
    ck_assert_int_eq(chmod(rig_path(rig, "gate"), 0644), 0);
    write_file(rig, SPOOL USER, 0600, text->str);
    write_file(rig, SPOOL OTHER, 0600, QUIET "@yearly echo other\n");
    rig_start(rig);

    rig_wait_nth(rig, USER_RUNS_MAX, "event=started");
    ck_assert_str_eq(output_of(rig, OTHER), "other\n");
    ck_assert_int_eq(field_number(rig_ctl_json(rig, "status"), "waiting"), 1);
    const char *waiting =
        field_text(json_array_get(rig_ctl_json(rig, "runs"), USER_RUNS_MAX), "task");
    rig_ctl(rig, "run", waiting);
    rig_wait(rig, "event=skipped reason=overlap task=%s", waiting);
    rig_open_gate(rig, "gate");
    rig_wait_nth(rig, USER_RUNS_MAX + 1, "event=finished result=ok task~" USER);
}
END_TEST

Suite *test_suite(void)
{
    return SUITE_OF(
        "users", a_users_comment_gains_nothing, geteuid() == 0 ? root_needs_no_daemon : NULL,
        a_user_asks_the_daemon, no_command_tells_a_stranger_anything_or_obeys_one,
        owners_and_operators_see_and_steer_their_own, one_user_cannot_use_up_connections_or_changes,
        a_users_jobs_take_turns_past_their_limit, a_step_tells_nothing_of_the_flow_around_it,
        a_name_passes_on_without_its_past, a_user_who_is_made_again_starts_afresh,
        following_ends_when_a_task_is_taken_away);
}
