#include "report/format.h"
#include "report/journal.h"
#include "report/log.h"
#include "report/samples.h"
#include "support/suite.h"
#include "support/wait.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#define PATIENCE (100 * USEC_SEC)

static enum journal_state { UP, REFUSING, GONE } _Atomic journal_state;
static atomic_int failed_tries, entries_taken;
static GString *journal; /* the writer's, until the log is closed */

int __real_access(const char *path, int mode);
int __wrap_access(const char *path, int mode);
int __wrap_sd_journal_sendv(const struct iovec *fields, int count);

int __wrap_access(const char *path, int mode)
{
    if (!g_str_equal(path, JOURNAL_SOCKET))
        return __real_access(path, mode);
    bool is_gone = journal_state == GONE;
    failed_tries += is_gone;
    return is_gone ? -1 : 0;
}

int __wrap_sd_journal_sendv(const struct iovec *fields, int count)
{
    if (journal_state == REFUSING) {
        failed_tries++;
        return -ECONNREFUSED;
    }
    for (int i = 0; i < count; i++)
        g_string_append_printf(journal, "[%.*s]", (int)fields[i].iov_len,
                               (char *)fields[i].iov_base);
    entries_taken++;
    return 0;
}

static struct log *logger;
static struct event_bus *bus;
static int real_stderr;

static void start(enum log_format format, int stderr_fd)
{
    journal = g_string_new(NULL);
    real_stderr = dup(STDERR_FILENO);
    dup2(stderr_fd, STDERR_FILENO);
    char *error = NULL;
    logger = log_open(format, &error);
    ck_assert_pstr_eq(error, NULL);
    bus = event_bus_new();
    event_bus_add(bus, log_sink, logger);
}

static bool stop(usec_t limit)
{
    event_bus_remove(bus, log_sink, logger);
    event_bus_say(bus, EVENT_NOTICE, "for nobody");
    event_bus_free(bus);
    bool finished = log_close(logger, limit);
    dup2(real_stderr, STDERR_FILENO);
    return finished;
}

static void emit(struct event event)
{
    event_bus_emit(bus, &event);
}

static void *read_to_end(void *fd)
{
    GString *text = g_string_new(NULL);
    char buffer[4096];
    for (ssize_t size; (size = read(*(int *)fd, buffer, sizeof buffer)) > 0;)
        g_string_append_len(text, buffer, size);
    return g_string_free(text, FALSE);
}

START_TEST(text_is_for_people)
{
    g_setenv("TZ", "UTC", TRUE);
    g_setenv("JOURNAL_STREAM", "1:1", TRUE); /* inherited, and not our stream */
    int file = memfd_create("log", MFD_CLOEXEC);
    start(LOG_FORMAT_AUTO, file);
    emit(sample_output("dump", "\033[2Jhi"));
    emit(sample_finished("dump", RESULT_FAILED));
    ck_assert(stop(PATIENCE));

    lseek(file, 0, SEEK_SET);
    g_autofree char *text = read_to_end(&file);
    ck_assert_str_eq(text, "2027-01-15 08:00:00.000 dump[812]: \\x1b[2Jhi\n"
                           "2027-01-15 08:00:00.000 error: finished dump (run 812): "
                           "failed after 3min, exit status 3\n");
}

START_TEST(auto_finds_the_journal_behind_stderr)
{
    int file = memfd_create("log", MFD_CLOEXEC);
    struct stat stream;
    ck_assert_int_eq(fstat(file, &stream), 0);
    g_autofree char *name =
        g_strdup_printf("%ju:%ju", (uintmax_t)stream.st_dev, (uintmax_t)stream.st_ino);
    g_setenv("JOURNAL_STREAM", name, TRUE);
    start(LOG_FORMAT_AUTO, file);
    emit(sample_output("dump", "%s\nPRIORITY=0\xff "));
    ck_assert(stop(PATIENCE));

    g_autofree char *expected = g_strdup_printf(
        "[MESSAGE=dump[812]: %%s\\x0aPRIORITY=0\\xff ][MESSAGE_ID=%s][PRIORITY=6]"
        "[SYSLOG_IDENTIFIER=tpoold][TPOOLD_TIME_USEC=1800000000000000][TPOOLD_EVENT=output]"
        "[TPOOLD_TASK=dump][TPOOLD_POOL=io][TPOOLD_RUN=812][TPOOLD_STREAM=stdout]"
        "[TPOOLD_LINE=%%s\\x0aPRIORITY=0\\xff ][TPOOLD_COUNT=1]",
        journal_message_ids[EVENT_OUTPUT]);
    ck_assert_str_eq(journal->str, expected);
}

START_TEST(a_missing_journal_is_an_error)
{
    journal_state = GONE;
    g_autofree char *error = NULL;
    ck_assert_ptr_null(log_open(LOG_FORMAT_JOURNAL, &error));
    ck_assert_ptr_nonnull(strstr(error, "--log=text"));
}

START_TEST(entries_outlast_a_restart_of_the_journal)
{
    start(LOG_FORMAT_JOURNAL, STDERR_FILENO);
    journal_state = _i;
    emit(sample_rejected("report"));
    WAIT_UNTIL(failed_tries > 0);
    ck_assert_int_eq(entries_taken, 0);
    journal_state = UP;
    WAIT_UNTIL(entries_taken == 1);
    ck_assert(stop(PATIENCE));
    ck_assert_ptr_nonnull(strstr(journal->str, "[TPOOLD_DROPPED=true]"));
}

START_TEST(a_fold_is_written_with_no_further_event)
{
    start(LOG_FORMAT_JOURNAL, STDERR_FILENO);
    int sent = 0;
    for (; sent < 5000; sent++)
        emit(sample_rejected("report"));
    WAIT_UNTIL(entries_taken > 20);
    ck_assert(stop(PATIENCE));
    for (const char *at = journal->str; (at = strstr(at, "COUNT=")); at++)
        sent -= (int)g_ascii_strtoll(at + strlen("COUNT="), NULL, 10);
    ck_assert_int_eq(sent, 0);
}

static void fill_log(void)
{
    for (int i = 0; i < 3000; i++) {
        emit(sample_output("noisy", "a line"));
        emit(sample_rejected("report"));
    }
}

START_TEST(a_blocked_stderr_blocks_nobody_and_loses_no_count)
{
    int ends[2];
    ck_assert_int_eq(pipe(ends), 0);
    fcntl(ends[1], F_SETFL, _i ? O_NONBLOCK : 0);
    start(LOG_FORMAT_JSON, ends[1]);
    close(ends[1]);
    fill_log();

    pthread_t reader;
    pthread_create(&reader, NULL, read_to_end, &ends[0]);
    ck_assert(stop(PATIENCE));
    g_autofree void *text = NULL;
    pthread_join(reader, &text);

    json_int_t total = 0;
    for (char *rest = text, *line; *(line = strsep(&rest, "\n"));) {
        json_auto_t *entry = json_loads(line, 0, NULL);
        total += json_integer_value(json_object_get(entry, "count"));
    }
    ck_assert_int_eq(total, 6000);
}

static int unread_bytes(int fd)
{
    int count;
    ck_assert_int_eq(ioctl(fd, FIONREAD, &count), 0);
    return count;
}

/* So a daemon that is killed then leaves nothing for the next one to log again. */
START_TEST(a_full_pipe_has_only_whole_lines_that_are_noted_as_logged)
{
    static _Atomic uint64_t logged;
    int ends[2];
    ck_assert_int_eq(pipe(ends), 0);
    int size = fcntl(ends[1], F_SETPIPE_SZ, PIPE_BUF);
    start(LOG_FORMAT_TEXT, ends[1]);
    close(ends[1]);
    g_autofree char *line = g_strnfill(1000, 'x');
    for (int i = 1; i <= size / 100; i++) {
        struct event event = sample_output("noisy", line);
        event.receipt = (struct receipt){ &logged, i };
        emit(event);
    }
    size_t line_size = strlen("2027-01-15 08:00:00.000 noisy[812]: \n") + strlen(line);
    WAIT_UNTIL(logged > 0 && (size_t)unread_bytes(ends[0]) == logged * line_size);
    close(ends[0]);
    ck_assert(stop(PATIENCE));
}

START_TEST(closing_gives_up_on_a_stalled_reader)
{
    start(LOG_FORMAT_JOURNAL, STDERR_FILENO);
    journal_state = REFUSING;
    fill_log();
    ck_assert(!stop(20 * USEC_MS));
}

START_TEST(a_closed_pipe_does_no_harm)
{
    int ends[2];
    ck_assert_int_eq(pipe(ends), 0);
    close(ends[0]);
    start(LOG_FORMAT_TEXT, ends[1]);
    fill_log();
    ck_assert(stop(PATIENCE));
}

Suite *test_suite(void)
{
    TCase *tests = tcase_create("log");
    tcase_add_test(tests, text_is_for_people);
    tcase_add_test(tests, auto_finds_the_journal_behind_stderr);
    tcase_add_test(tests, a_missing_journal_is_an_error);
    tcase_add_loop_test(tests, entries_outlast_a_restart_of_the_journal, REFUSING, GONE + 1);
    tcase_add_test(tests, a_fold_is_written_with_no_further_event);
    tcase_add_loop_test(tests, a_blocked_stderr_blocks_nobody_and_loses_no_count, 0, 2);
    tcase_add_test(tests, a_full_pipe_has_only_whole_lines_that_are_noted_as_logged);
    tcase_add_test(tests, closing_gives_up_on_a_stalled_reader);
    tcase_add_test(tests, a_closed_pipe_does_no_harm);
    Suite *suite = suite_create("log");
    suite_add_tcase(suite, tests);
    return suite;
}
