/* The shipped plugins, through the real daemon. */
#include "support/rig.h"
#include "support/suite.h"

#include <netinet/in.h>
#include <sched.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <unistd.h>

static void configure(struct rig *rig, const char *plugin, const char *args)
{
    rig_config(rig, "tasks = ({ name = \"t\"; delay = 0; plugin = \"%s\"; args = { %s }; });",
               plugin, args);
}

/* Runs the plugin once. Its `finished` event must match. */
static void expect(struct rig *rig, const char *plugin, const char *args, const char *match)
{
    size_t runs = rig_count(rig, "event=finished");
    size_t matches = rig_count(rig, "event=finished %s", match);
    configure(rig, plugin, args);
    rig_start(rig);
    json_t *finished = rig_wait_nth(rig, runs + 1, "event=finished");
    rig_stop(rig);
    ck_assert_msg(rig_count(rig, "event=finished %s", match) == matches + 1, "%s is not %s",
                  field_text(finished, "message"), match);
}

static const char *shell(struct rig *rig, const char *script)
{
    g_autoptr(Program) program =
        program_run(ARGV("sh", "-ec", script), &(struct program_options){ .directory = rig->dir });
    ck_assert_msg(program->status == 0, "%s", program->err);
    return g_string_chunk_insert(rig->strings, program->out);
}

START_TEST(disk_free_compares_share_and_size)
{
    g_autoptr(Rig) rig = rig_new();
    expect(rig, "disk_free", "path = \"@DIR@\"; min_free = \"1K\";", "result=ok");
    rig_wait(rig, "event=output line~'%% free ('");
    expect(rig, "disk_free", "path = \"@DIR@\"; min_percent = 100;", "message~'under 100%'");
    expect(rig, "disk_free", "path = \"@DIR@\"; min_free = \"900T\";", "message~'MiB free, under'");
    expect(rig, "disk_free", "path = \"/none\";", "result=failed message~'/none: No such file'");
}

START_TEST(file_age_wants_every_file_fresh)
{
    g_autoptr(Rig) rig = rig_new();
    shell(rig, "touch new; touch -d '2 hours ago' old");
    expect(rig, "file_age", "path = \"@DIR@/old\"; max_age = \"3h\";", "result=ok");
    expect(rig, "file_age", "path = [\"@DIR@/new\", \"@DIR@/old\"]; max_age = \"1h\";",
           "result=failed message~'/old is stale'");
    expect(rig, "file_age", "path = \"@DIR@/new\"; max_age = \"1h\"; min_size = 1;",
           "message~'has 0 bytes'");
    expect(rig, "file_age", "path = \"@DIR@/none\"; max_age = \"1h\";", "message~'No such file'");
}

START_TEST(tcp_check_tells_refused_open_and_silent_apart)
{
    struct sockaddr_in address = { .sin_family = AF_INET, .sin_addr = { htonl(INADDR_LOOPBACK) } };
    socklen_t size = sizeof address;
    int server = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    ck_assert_int_eq(bind(server, (struct sockaddr *)&address, size), 0);
    ck_assert_int_eq(getsockname(server, (struct sockaddr *)&address, &size), 0);
    g_autofree char *args =
        g_strdup_printf("host = \"127.0.0.1\"; port = %d;", ntohs(address.sin_port));
    g_autofree char *brief = g_strconcat(args, "timeout = \"50ms\";", NULL);

    g_autoptr(Rig) rig = rig_new();
    expect(rig, "tcp_check", args, "result=failed message~'Connection refused'");
    ck_assert_int_eq(listen(server, 0), 0);
    expect(rig, "tcp_check", args, "result=ok");

    /* That connection is never accepted, so the queue is now full. */
    expect(rig, "tcp_check", brief, "result=failed message~'timed out'");
    close(server);
}

#define PRUNE "path = \"@DIR@/top\"; older_than = \"1 day\";"
#define LIST "find top outside ! -type d | LC_ALL=C sort | xargs"

static void plant_files(struct rig *rig)
{
    shell(rig, "mkdir -p top/sub outside; mkfifo top/pipe; touch top/new;"
               "ln -s ../outside top/folder-link; ln -s ../outside/old top/link;"
               "touch top/old top/old.gz top/sub/old.gz outside/old;"
               "touch -h -d '2 days ago' top/old* top/sub/* outside/* top/*link top/pipe");
}

START_TEST(prune_deletes_only_what_it_is_told_to)
{
    g_autoptr(Rig) rig = rig_new();
    plant_files(rig);
    const char *all = shell(rig, LIST);
    expect(rig, "prune", PRUNE "dry_run = true;", "result=ok");
    ck_assert_uint_eq(rig_count(rig, "line~'would delete /'"), 3);
    ck_assert_str_eq(shell(rig, LIST), all);

    expect(rig, "prune", PRUNE "pattern = \"*.gz\"; recursive = false;", "result=ok");
    ck_assert_str_eq(shell(rig, LIST), "outside/old top/folder-link top/link top/new top/old "
                                       "top/pipe top/sub/old.gz\n");
    expect(rig, "prune", PRUNE, "result=ok");
    ck_assert_str_eq(shell(rig, LIST), "outside/old top/folder-link top/link top/new top/pipe\n");
    rig_wait(rig, "line~'deleted 2 files'");
}

START_TEST(prune_refuses_a_path_through_a_link)
{
    g_autoptr(Rig) rig = rig_new();
    plant_files(rig);
    shell(rig, "ln -s top alias");
    const char *all = shell(rig, LIST);
    expect(rig, "prune", "path = \"@DIR@/alias/\"; older_than = \"1h\";", "message~symbolic");
    expect(rig, "prune", "path = \"@DIR@/alias/sub\"; older_than = \"1h\";", "message~symbolic");
    ck_assert_str_eq(shell(rig, LIST), all);
}

START_TEST(prune_crosses_no_mount)
{
    if (unshare(CLONE_NEWNS) < 0) {
        puts("SKIPPED (needs a mount namespace): prune and mounts");
        return;
    }
    ck_assert_int_eq(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL), 0);
    g_autoptr(Rig) rig = rig_new();
    plant_files(rig);
    shell(rig, "mount --bind outside top/sub");
    expect(rig, "prune", PRUNE, "result=ok");
    shell(rig, "umount top/sub; test -e outside/old; test ! -e top/old");
}

static const char *const bad_args[][3] = {
    { "disk_free", "path = \"/\"; min_percent = 101;", "from 0 to 100" },
    { "file_age", "path = []; max_age = \"1h\";", "at least one file" },
    { "tcp_check", "port = 70000;", "from 1 to 65535" },
    { "prune", "path = \"/.\"; older_than = \"1h\";", "and not /" },
    { "prune", "path = \"logs\"; older_than = \"1h\";", "absolute" },
    { "prune", "path = \"@DIR@/a/..\"; older_than = \"1h\";", "\"..\"" },
    { "prune", "path = \"@DIR@\"; older_than = 0;", "more than 0" },
};

START_TEST(check_refuses_bad_args)
{
    g_autoptr(Rig) rig = rig_new();
    configure(rig, bad_args[_i][0], bad_args[_i][1]);
    g_autoptr(Program) check = program_run(ARGV(TPOOLD, "--check", "-c", rig->config), NULL);
    g_autofree char *said = g_strconcat(check->out, check->err, NULL);
    ck_assert_int_eq(check->status, 78);
    ck_assert_msg(strstr(said, ".conf:1: ") && strstr(said, bad_args[_i][2]), "%s", said);
}

Suite *test_suite(void)
{
    Suite *suite = suite_create("shipped plugins");
    TCase *tests = tcase_create("shipped");
    tcase_add_test(tests, disk_free_compares_share_and_size);
    tcase_add_test(tests, file_age_wants_every_file_fresh);
    tcase_add_test(tests, tcp_check_tells_refused_open_and_silent_apart);
    tcase_add_test(tests, prune_deletes_only_what_it_is_told_to);
    tcase_add_test(tests, prune_refuses_a_path_through_a_link);
    tcase_add_test(tests, prune_crosses_no_mount);
    tcase_add_loop_test(tests, check_refuses_bad_args, 0, G_N_ELEMENTS(bad_args));
    suite_add_tcase(suite, tests);
    return suite;
}
