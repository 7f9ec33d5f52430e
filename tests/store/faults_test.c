#include "store/backup.h"
#include "store/changes.h"
#include "store/fixture.h"
#include "store/state_folder.h"
#include "store/table.h"
#include "support/wait.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

static void withdraw(uint64_t id)
{
    struct command_list *commands = batch_of(id)->commands;
    the.store->forget_commands(the.store, id, commands, 0, commands->items->len);
}

START_TEST(a_full_disk_is_told_and_nothing_is_lost)
{
    disk_is_full = true;
    uint64_t refused = submit(1, "A=b");
    ck_assert(!commit(COMMIT_SYNCED));
    withdraw(refused);
    for (int i = 1; i <= 10000; i++) {
        record(finished("tick", the.next_id++, RESULT_OK));
        the.store->save_task(the.store, "tick", &(struct task_record){ .position = i });
        if (i % 100 == 0)
            ck_assert(!commit(COMMIT_WRITTEN));
    }
    g_autofree char *trouble = database_trouble(the.database);
    ck_assert_ptr_nonnull(strstr(trouble, "the disk is full"));
    ck_assert_uint_eq(count_events((struct history_query){ 0 }), 0);

    disk_is_full = false;
    WAIT_UNTIL(the.recoveries == 1);
    ck_assert_int_eq(the.troubles, 2); /* the refusal, and that changes wait */
    ck_assert_ptr_null(database_trouble(the.database));
    g_autoptr(GPtrArray) held = list((struct history_query){ 0 });
    ck_assert_uint_le(held->len, CHANGES_EVENTS_UNFOLDED);
    ck_assert_uint_gt(event_count(held->pdata[0]), 10000 - CHANGES_EVENTS_UNFOLDED);
    ck_assert_int_eq(ask("SELECT position FROM tasks"), 10000);
    ck_assert_int_eq(ask("SELECT count(*) FROM submissions"), 0);
}

static off_t reserve_size(void)
{
    g_autofree char *path = g_build_filename(the.folder, "reserve", NULL);
    struct stat file;
    return stat(path, &file) == 0 ? file.st_size : 0;
}

static off_t full_reserve;
static _Atomic off_t used;

/* As a disk whose only room is what the reserve has given up. */
static ssize_t write_into_reserve(int fd, const void *bytes, size_t size, off64_t offset)
{
    off_t growth = offset + (off_t)size - lseek(fd, 0, SEEK_END);
    if (growth > 0 && used + growth > full_reserve - reserve_size()) {
        errno = ENOSPC;
        return -1;
    }
    used += MAX(growth, 0);
    return pwrite64(fd, bytes, size, offset);
}

static void work_on_a_full_disk(void)
{
    uint64_t batch = submit(200, "A=b");
    ck_assert(commit(COMMIT_SYNCED));
    database_set_retention(the.database, USEC_DAY, 1 << 30);
    WAIT_UNTIL((full_reserve = reserve_size()) > 0);
    sqlite3_vfs *vfs = sqlite3_vfs_find(NULL);
    vfs->xSetSystemCall(vfs, "pwrite64", (sqlite3_syscall_ptr)write_into_reserve);

    uint64_t refused = submit(20000, "A=b");
    ck_assert(!commit(COMMIT_SYNCED));
    ck_assert_int_eq(reserve_size(), full_reserve);
    withdraw(refused);
    for (uint64_t run = batch + 1; run <= batch + 200; run++) {
        save_submitted(batch, run, SAVED_STARTING);
        ck_assert(commit(COMMIT_SYNCED));
        the.store->forget_run(the.store, run);
        record(finished(TASK_SUBMITTED, run, RESULT_OK));
        used = full_reserve - reserve_size(); /* another program takes what is left over */
    }
    ck_assert(commit(COMMIT_SYNCED));
    ck_assert_int_gt(reserve_size(), full_reserve / 2);
}

START_TEST(the_reserve_is_for_accepted_work_on_a_full_disk)
{
    crash_after(work_on_a_full_disk);
    ck_assert_uint_eq(the.saved.batches->len, 0);
    ck_assert_uint_eq(count_events((struct history_query){ 0 }), 200);
}

static void refuse_and_recover(void)
{
    disk_is_full = true;
    uint64_t refused = submit(1, "A=b");
    ck_assert(!commit(COMMIT_SYNCED));
    g_usleep(200 * USEC_MS); /* so that the retry falls due well before the write behind */
    withdraw(refused);
    commit_behind();
    disk_is_full = false;
    WAIT_UNTIL(the.recoveries == 1);
}

START_TEST(a_refused_submission_does_not_come_back)
{
    crash_after(refuse_and_recover);
    ck_assert_uint_eq(the.saved.batches->len, 0);
}

START_TEST(the_daemon_starts_on_a_full_disk)
{
    bool is_first_start = _i;
    submit(1, "A=b");
    commit_behind();
    close_database();
    if (is_first_start)
        unlink(the.file);

    disk_is_full = true;
    open_database();
    ck_assert_uint_eq(the.saved.batches->len, !is_first_start);
    ck_assert_int_eq(the.troubles, 1);

    disk_is_full = false;
    submit(1, "A=b");
    ck_assert(commit(COMMIT_SYNCED));
    reopen_database();
    ck_assert_uint_eq(the.saved.batches->len, 1 + !is_first_start);
}

static GBytes *contents(void)
{
    char *bytes;
    size_t size;
    ck_assert(g_file_get_contents(the.file, &bytes, &size, NULL));
    return g_bytes_new_take(bytes, size);
}

static void overwrite_page(int64_t page)
{
    g_autofree char *junk = g_strnfill(TABLE_PAGE_BYTES, 'x');
    int fd = open(the.file, O_WRONLY | O_CLOEXEC);
    ck_assert(pwrite(fd, junk, TABLE_PAGE_BYTES, (page - 1) * TABLE_PAGE_BYTES) > 0);
    close(fd);
}

static int64_t history_page(void)
{
    return ask("SELECT rootpage FROM sqlite_master WHERE name = 'history'");
}

enum spoiling { NEWER, FOREIGN, BAD_HEADER, BAD_PAGE, BAD_ROW, CUT_SHORT, ONE_BYTE, SPOILINGS };

/* Returns what the error has to say. */
static const char *spoil(enum spoiling spoiling)
{
    if (spoiling == NEWER)
        return ask("PRAGMA user_version = 99"), "Install the newer tpoold";
    if (spoiling == FOREIGN)
        return ask("PRAGMA application_id = 5"), "not a database of tpoold's";
    if (spoiling == BAD_ROW)
        ask("DELETE FROM submissions");
    else if (spoiling == BAD_HEADER || spoiling == BAD_PAGE)
        overwrite_page(spoiling == BAD_HEADER ? 1 : history_page());
    else
        ck_assert_int_eq(truncate(the.file, spoiling == ONE_BYTE ? 1 : 3 * TABLE_PAGE_BYTES), 0);
    return "restore it from a backup";
}

START_TEST(an_unusable_file_is_refused_and_left_alone)
{
    submit(1, "A=b");
    commit_behind();
    close_database();
    const char *advice = spoil(_i);
    g_autoptr(GBytes) before = contents();

    g_autofree char *error = open_error();
    ck_assert_msg(strstr(error, the.file) && strstr(error, advice), "%s", error);
    g_autoptr(GBytes) after = contents();
    ck_assert(g_bytes_equal(before, after));
}

START_TEST(a_log_without_its_database_is_kept)
{
    close_database();
    g_autofree char *wal = g_strconcat(the.file, "-wal", NULL);
    ck_assert_int_eq(rename(the.file, wal), 0);
    g_autofree char *error = open_error();
    ck_assert_ptr_nonnull(strstr(error, "damaged"));
    ck_assert(g_file_test(wal, G_FILE_TEST_EXISTS));
}

START_TEST(a_file_over_4_gib_is_loaded)
{
    submit(1, "A=b");
    ck_assert(commit(COMMIT_SYNCED));
    close_database();
    ck_assert_int_eq(truncate(the.file, INT64_C(1) << 32), 0);
    open_database();
    ck_assert_uint_eq(the.saved.batches->len + the.saved.runs->len, 1);
}

START_TEST(a_file_that_cannot_be_looked_at_is_not_taken_for_absent)
{
    close_database();
    ck_assert(unlink(the.file) == 0 && symlink(the.file, the.file) == 0);
    g_autofree char *error = open_error(), *aside = NULL, *refusal = NULL;
    ck_assert_ptr_nonnull(strstr(error, g_strerror(ELOOP)));
    ck_assert(!state_file_set_aside(the.file, &aside, &refusal));
    ck_assert(g_file_test(the.file, G_FILE_TEST_IS_SYMLINK));
}

START_TEST(a_backup_that_is_copied_over_a_new_file_is_noticed)
{
    g_autofree char *copy = g_build_filename(the.folder, "copy", NULL), *error = NULL;
    ck_assert(backup_write(the.folder, copy, &error));
    disk_is_full = true; /* so that no checkpoint writes over the copy meanwhile */
    g_autoptr(Program) cp = program_run(ARGV("cp", copy, the.file), NULL);
    g_autoptr(Program) touch = program_run(ARGV("touch", "-d", "@1", the.file), NULL);
    ck_assert(cp->status == 0 && touch->status == 0);
    disk_is_full = false;
    submit(1, "A=b");
    ck_assert(!commit(COMMIT_SYNCED));
}

START_TEST(damage_found_later_ends_all_writing)
{
    reopen_database(); /* so that no page has a newer copy in the log */
    overwrite_page(history_page());
    ask("UPDATE ids SET next = next + 1"); /* makes the writer drop its cache */
    g_autoptr(GBytes) before = contents();

    record(finished("tick", the.next_id++, RESULT_OK));
    commit(COMMIT_WRITTEN);
    WAIT_UNTIL(the.troubles == 1);
    g_autofree char *trouble = database_trouble(the.database);
    ck_assert_ptr_nonnull(strstr(trouble, "is damaged"));
    submit(1, "A=b");
    ck_assert(!commit(COMMIT_SYNCED));
    close_database();
    g_autoptr(GBytes) after = contents();
    ck_assert(g_bytes_equal(before, after));
}

Suite *test_suite(void)
{
    TCase *tests = tcase_create("faults");
    tcase_add_checked_fixture(tests, install_disk, NULL);
    tcase_add_test(tests, a_full_disk_is_told_and_nothing_is_lost);
    tcase_add_test(tests, the_reserve_is_for_accepted_work_on_a_full_disk);
    tcase_add_test(tests, a_refused_submission_does_not_come_back);
    tcase_add_loop_test(tests, the_daemon_starts_on_a_full_disk, 0, 2);
    tcase_add_loop_test(tests, an_unusable_file_is_refused_and_left_alone, 0, SPOILINGS);
    tcase_add_test(tests, a_log_without_its_database_is_kept);
    tcase_add_test(tests, a_file_over_4_gib_is_loaded);
    tcase_add_test(tests, a_file_that_cannot_be_looked_at_is_not_taken_for_absent);
    tcase_add_test(tests, a_backup_that_is_copied_over_a_new_file_is_noticed);
    tcase_add_test(tests, damage_found_later_ends_all_writing);
    return database_suite("faults", tests);
}
