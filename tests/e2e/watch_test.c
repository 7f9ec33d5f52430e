/* `watch`: one run for each complete file. Runs go one at a time and in order here, so a last file
 * that has had its run shows that no other is still to come. */
#include "base/text.h"
#include "e2e/fixture.h"

#include <fcntl.h>
#include <glib/gstdio.h>
#include <sqlite3.h>
#include <sys/stat.h>
#include <unistd.h>

#define WATCH "watch = \"@DIR@/in/*.csv\";"

/* Notes NAME=CONTENT, and a space. */
#define NOTE                                                              \
    "command = \"printf '%%s=%%s ' \\\"${TPOOLD_FILE##*/}\\\" \\\"$(cat " \
    "\\\"$TPOOLD_FILE\\\")\\\" >>@DIR@/ledger\";"
#define INGEST(keys)                                    \
    "pools = ({ name = \"one\"; type = \"single\"; });" \
    "tasks = ({ name = \"ingest\"; pool = \"one\"; " keys " });"

static const char *in(const char *name)
{
    g_autofree char *relative = g_strconcat("in/", name, NULL);
    return rig_path(rig, relative);
}

static int begin_file(const char *name, const char *text)
{
    int fd = open(in(name), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
    ck_assert_int_eq(write(fd, text, strlen(text)), strlen(text));
    return fd;
}

static void drop(const char *name, const char *text)
{
    close(begin_file(name, text));
}

static void make_folder(void)
{
    ck_assert_int_eq(mkdir(rig_path(rig, "in"), 0755), 0);
}

static void start_ingest(void)
{
    make_folder();
    rig_config(rig, INGEST(WATCH NOTE));
    rig_start(rig);
}

static bool is_idle(void)
{
    return !field_number(json_object_get(rig_ctl_json(rig, "status"), "counts"), "unfinished");
}

static void await_note(const char *note)
{
    WAIT_UNTIL(strstr(rig_read(rig, "ledger"), note));
}

/* Drops a last file, and compares what has been noted since the last call, in any order. */
static void assert_notes(const char *const *notes)
{
    static unsigned calls;
    size_t length = 0;
    FOR_EACH_STRING (note, notes) {
        await_note(*note);
        length += strlen(*note) + 1;
    }
    g_autofree char *last = g_strdup_printf("last-%u.csv", calls++);
    drop(last, "");
    await_note(last);
    WAIT_UNTIL(is_idle());
    const char *ledger = rig_read(rig, "ledger");
    ck_assert_msg(strlen(ledger) == length + strlen(last) + 2, "unexpected runs in: %s", ledger);
    g_unlink(rig_path(rig, "ledger"));
}

static int64_t seen_files(void)
{
    sqlite3 *handle;
    sqlite3_stmt *select;
    g_autofree char *path = g_build_filename(rig->state_dir, "state.db", NULL);
    ck_assert_int_eq(sqlite3_open_v2(path, &handle, SQLITE_OPEN_READONLY, NULL), SQLITE_OK);
    sqlite3_busy_timeout(handle, 10000);
    sqlite3_prepare_v2(handle, "SELECT count(*) FROM seen_files", -1, &select, NULL);
    ck_assert_int_eq(sqlite3_step(select), SQLITE_ROW);
    int64_t count = sqlite3_column_int64(select, 0);
    sqlite3_finalize(select);
    sqlite3_close(handle);
    return count;
}

START_TEST(a_file_runs_once_it_is_closed_moved_in_or_linked)
{
    start_ingest();
    int slow = begin_file("slow.csv", "half");
    close(open(in("slow.csv"), O_WRONLY)); /* another writer is done, but not the first */
    drop(".hidden.csv", "temporary");
    drop("other.txt", "no");
    ck_assert_int_eq(mkdir(in("folder.csv"), 0755), 0);
    ck_assert_int_eq(mkfifo(in("pipe.csv"), 0644), 0);
    ck_assert_int_eq(symlink(in("other.txt"), in("symlink.csv")), 0);
    ck_assert_int_eq(rename(rig_write(rig, "outside", "moved"), in("moved.csv")), 0);
    ck_assert_int_eq(link(rig_write(rig, "original", "linked"), in("linked.csv")), 0);
    assert_notes(ARGV("moved.csv=moved", "linked.csv=linked"));

    ck_assert_int_eq(write(slow, "+rest", 5), 5);
    close(slow);
    ck_assert_int_eq(rename(in(".hidden.csv"), in("shown.csv")), 0);
    assert_notes(ARGV("slow.csv=half+rest", "shown.csv=temporary"));
    assert_contains(rig_ctl_ok(rig, "tasks"), "watch /");
    assert_contains(rig_ctl_ok(rig, "show", "ingest"), "waits for a new file");
}
END_TEST

START_TEST(only_a_changed_file_runs_again)
{
    start_ingest();
    drop("same.csv", "1");
    drop("changed.csv", "1");
    assert_notes(ARGV("same.csv=1", "changed.csv=1"));
    close(open(in("same.csv"), O_WRONLY));
    ck_assert_int_eq(chmod(in("same.csv"), 0600), 0);
    drop("changed.csv", "22");
    assert_notes(ARGV("changed.csv=22"));
}
END_TEST

START_TEST(files_that_came_while_it_was_down_run_but_for_an_open_one)
{
    start_ingest();
    drop("old.csv", "1");
    drop("changed.csv", "1");
    assert_notes(ARGV("old.csv=1", "changed.csv=1"));
    (_i ? rig_kill : rig_stop)(rig);

    int slow = begin_file("slow.csv", "half");
    drop("changed.csv", "22");
    drop("new.csv", "3");
    rig_start(rig);
    assert_notes(ARGV("changed.csv=22", "new.csv=3"));
    ck_assert_int_eq(write(slow, "+rest", 5), 5);
    close(slow);
    assert_notes(ARGV("slow.csv=half+rest"));
}
END_TEST

START_TEST(any_name_works_and_is_remembered)
{
    const char *const *names =
        ARGV("a b.csv", "line\nbreak.csv", "\xff\xfe.csv", "caf\xc3\xa9.csv", "-rf.csv",
             "$(touch hurt);'\"`.csv", "*.csv", "a=b\\.csv", "\x1b[2J%s%n.csv");
    g_autofree char *filler = g_strnfill(251, 'x'), *longest = g_strconcat(filler, ".csv", NULL);
    g_autoptr(GPtrArray) notes = g_ptr_array_new_with_free_func(g_free);
    start_ingest();
    rig_ctl_ok(rig, "pause", "ingest");
    FOR_EACH_STRING (name, names) {
        drop(*name, "1");
        g_ptr_array_add(notes, g_strconcat(*name, "=1", NULL));
    }
    drop(longest, "1");
    g_ptr_array_add(notes, g_strconcat(longest, "=1", NULL));
    WAIT_UNTIL(seen_files() == notes->len);
    ck_assert_ptr_null(strchr(rig_ctl_ok(rig, "runs"), '\x1b'));

    rig_kill(rig);
    rig_start(rig);
    rig_ctl_ok(rig, "resume", "ingest");
    g_ptr_array_add(notes, NULL);
    assert_notes((const char *const *)notes->pdata);
    ck_assert_ptr_null(strchr(rig_ctl_ok(rig, "history"), '\x1b'));
    ck_assert_str_eq(g_strstrip(rig->stray->str), "");
}
END_TEST

START_TEST(a_flood_runs_once_through_kills)
{
    enum { FILES = 1200, KILLS = 3 };
    make_folder();
    rig_config(rig, "pools = ({ name = \"p\"; core = 2; queue_size = 5; });"
                    "tasks = ({ name = \"ingest\"; pool = \"p\"; " WATCH
                    "command = \"echo ${TPOOLD_FILE##*/} >>@DIR@/ledger\"; });");
    rig_start(rig);
    for (int i = 0; i < FILES; i++) {
        g_autofree char *name = g_strdup_printf("%d.csv", i);
        drop(name, "");
    }
    for (size_t kills = 0; kills < KILLS; kills++) {
        WAIT_UNTIL(count_lines(rig_read(rig, "ledger")) > kills * FILES / KILLS);
        rig_kill(rig);
        rig_start(rig);
    }
    WAIT_UNTIL(seen_files() == FILES && is_idle());

    g_auto(GStrv) lines = g_strsplit(rig_read(rig, "ledger"), "\n", -1);
    g_autoptr(GHashTable) distinct = g_hash_table_new(g_str_hash, g_str_equal);
    for (char **line = lines; **line; line++)
        ck_assert_msg(g_hash_table_add(distinct, *line), "%s ran twice", *line);
    ck_assert_uint_eq(g_hash_table_size(distinct), FILES);
}
END_TEST

START_TEST(no_file_is_lost_when_the_kernels_queue_overflows)
{
    start_ingest();
    drop("old.csv", "1");
    assert_notes(ARGV("old.csv=1"));

    rig_signal(rig, SIGSTOP);
    const char *names[] = { in("a.tmp"), in("b.tmp") };
    drop("a.tmp", "");
    int64_t most = proc_number("/proc/sys/fs/inotify/max_queued_events", "");
    for (int64_t i = 0; i < most; i++)
        ck_assert_int_eq(rename(names[i % 2], names[1 - i % 2]), 0);
    drop("unreported.csv", "2");
    rig_signal(rig, SIGCONT);
    assert_notes(ARGV("unreported.csv=2"));
}
END_TEST

START_TEST(a_folder_may_be_missing_moved_and_made_again)
{
    rig_config(rig, INGEST(WATCH NOTE));
    rig_start(rig);
    rig_wait(rig, "event=trouble message~'the folder does not exist'");
    make_folder();
    drop("first.csv", "1");
    assert_notes(ARGV("first.csv=1"));
    rig_wait(rig, "message~'is watching'");

    ck_assert_int_eq(rename(rig_path(rig, "in"), rig_path(rig, "away")), 0);
    rig_wait_nth(rig, 2, "event=trouble message~'the folder does not exist'");
    ck_assert_int_eq(rename(rig_path(rig, "away"), rig_path(rig, "in")), 0);
    drop("second.csv", "2");
    assert_notes(ARGV("second.csv=2"));

    ck_assert_int_eq(
        rig_ctl(rig, "submit", "--wait", "--", "rm", "-r", rig_path(rig, "in"))->status, 0);
    make_folder();
    drop("first.csv", "1");
    assert_notes(ARGV("first.csv=1"));
    WAIT_UNTIL(seen_files() == 2);
}
END_TEST

START_TEST(a_folder_that_hangs_holds_up_no_other_and_no_exit)
{
    g_autofree char *asan =
        g_strconcat("ASAN_OPTIONS=verify_asan_link_order=0:", g_getenv("ASAN_OPTIONS"), NULL);
    rig->options.env = ARGV("LD_PRELOAD=" BUILD_DIR "/tests/e2e/hung_folder.so", asan);
    make_folder();
    ck_assert_int_eq(mkdir(rig_path(rig, "hung"), 0755), 0);
    rig_config(rig, "pools = ({ name = \"one\"; type = \"single\"; });"
                    "tasks = ({ name = \"nfs\"; watch = \"@DIR@/hung/*\"; exec = [\"true\"]; },"
                    "{ name = \"ingest\"; pool = \"one\"; " WATCH NOTE " });");
    rig_start(rig);
    WAIT_UNTIL(access(rig_path(rig, "hung/asked"), F_OK) == 0);
    drop("a.csv", "1");
    assert_notes(ARGV("a.csv=1"));

    rig_config(rig, INGEST(WATCH NOTE));
    rig_reload(rig);
    assert_notes(NULL);
    rig_stop(rig);
}
END_TEST

START_TEST(reloads_are_followed)
{
    make_folder();
    drop("a.csv", "1");
    drop("b.txt", "2");
    rig_config(rig, INGEST(NOTE));
    rig_start(rig);
    rig_config(rig, INGEST(WATCH NOTE));
    rig_reload(rig);
    assert_notes(ARGV("a.csv=1"));

    rig_config(rig, INGEST(WATCH NOTE "enabled = false;"));
    rig_reload(rig);
    drop("c.csv", "3");
    rig_config(rig, INGEST("watch = \"@DIR@/in/*\";" NOTE));
    rig_reload(rig);
    assert_notes(ARGV("b.txt=2", "c.csv=3"));

    ck_assert_int_eq(seen_files(), 5);
    g_unlink(in("a.csv"));
    WAIT_UNTIL(seen_files() == 4);
    rig_config(rig, "tasks = ();");
    rig_reload(rig);
    WAIT_UNTIL(seen_files() == 0);
}
END_TEST

START_TEST(failures_pause_the_files_that_are_queued)
{
    make_folder();
    rig_config(rig, INGEST(WATCH "stop_after_failures = 1;"
                                 "command = \"flock -s @DIR@/gate test -e @DIR@/mended\";"));
    rig_start(rig);
    FOR_EACH_STRING (name, ARGV("a.csv", "b.csv", "c.csv"))
        drop(*name, "");
    WAIT_UNTIL(seen_files() == 3);
    rig_open_gate(rig, "gate");
    rig_wait(rig, "event=paused");
    rig_write(rig, "mended", "");
    ck_assert_int_eq(field_number(rig_ctl_json(rig, "show", "ingest"), "waiting"), 2);
    rig_ctl_ok(rig, "resume", "ingest");
    rig_wait_nth(rig, 2, "event=finished result=ok");
    ck_assert_uint_eq(rig_count(rig, "event=finished result=failed"), 1);
}
END_TEST

START_TEST(the_file_reaches_later_steps_and_a_retry)
{
    make_folder();
    rig_config(rig,
               "tasks = ({ name = \"ingest\"; params = { to = \"s3\"; }; " WATCH " },"
               "{ name = \"load\"; after = \"ingest\";"
               "command = \"echo $to $TPOOLD_FILE >>@DIR@/ledger; test -e @DIR@/mended\"; });");
    rig_start(rig);
    drop("\xff.csv", "");
    json_t *failed = rig_wait(rig, "event=finished task=load result=failed");
    rig_write(rig, "mended", "");
    g_autofree char *flow = g_strdup_printf("%" PRId64, field_number(failed, "flow"));
    rig_ctl_ok(rig, "retry", flow);
    rig_wait(rig, "event=finished task=load result=ok");
    g_autofree char *expected = g_strdup_printf("s3 %s\ns3 %s\n", in("\xff.csv"), in("\xff.csv"));
    ck_assert_str_eq(rig_read(rig, "ledger"), expected);
}
END_TEST

START_TEST(a_restore_runs_no_file_again_by_itself)
{
    start_ingest();
    assert_notes(NULL);
    rig_ctl_ok(rig, "backup", "--state-dir", rig->state_dir, "copy.db");
    drop("later.csv", "1");
    await_note("later.csv");
    rig_stop(rig);
    struct program *restore = rig_ctl(rig, "restore", "--state-dir", rig->state_dir, "copy.db");
    g_autofree char *said = g_strconcat(restore->out, restore->err, NULL);
    assert_contains(said, "Tasks with `watch` are paused");

    rig_start(rig);
    WAIT_UNTIL(field_number(rig_ctl_json(rig, "show", "ingest"), "waiting") == 1);
    ck_assert_str_eq(rig_read(rig, "ledger"), "later.csv=1 ");
}
END_TEST

START_TEST(a_bad_watch_is_refused_with_the_reason)
{
    static const char *const cases[][2] = {
        { "watch = \"in/*.csv\";", "starts with /" },
        { "watch = \"/srv/in/\";", "add a pattern" },
        { "watch = \"/srv/*/a.csv\";", "last part only" },
        { "watch = \"/srv/**.csv\";", "last part only" },
        { "watch = \"/srv/*.{csv,tsv}\";", "has no {a,b}" },
        { "watch = \"/srv/*\"; cron = \"@daily\";", "does not go with a schedule" },
        { "watch = \"/srv/*\"; scope = \"fleet\";", "scope" },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        rig_config(rig, "tasks = ({ name = \"a\"; exec = [\"true\"]; %s });", cases[i][0]);
        struct program *check = program_run(ARGV(TPOOLD, "--check", "-c", rig->config), NULL);
        ck_assert_int_ne(check->status, 0);
        assert_contains(check->err, cases[i][1]);
        program_free(check);
    }
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests;
    Suite *suite = suite_with_rig("watch", &tests);
    tcase_add_test(tests, a_file_runs_once_it_is_closed_moved_in_or_linked);
    tcase_add_test(tests, only_a_changed_file_runs_again);
    tcase_add_loop_test(tests, files_that_came_while_it_was_down_run_but_for_an_open_one, 0, 2);
    tcase_add_test(tests, any_name_works_and_is_remembered);
    tcase_add_test(tests, a_flood_runs_once_through_kills);
    tcase_add_test(tests, no_file_is_lost_when_the_kernels_queue_overflows);
    tcase_add_test(tests, a_folder_may_be_missing_moved_and_made_again);
    tcase_add_test(tests, a_folder_that_hangs_holds_up_no_other_and_no_exit);
    tcase_add_test(tests, reloads_are_followed);
    tcase_add_test(tests, failures_pause_the_files_that_are_queued);
    tcase_add_test(tests, the_file_reaches_later_steps_and_a_retry);
    tcase_add_test(tests, a_restore_runs_no_file_again_by_itself);
    tcase_add_test(tests, a_bad_watch_is_refused_with_the_reason);
    return suite;
}
