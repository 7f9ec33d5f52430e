#include "store/fixture.h"
#include "store/sql.h"
#include "support/program.h"

#include <errno.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

struct fixture the;
static GPtrArray *submissions;

static void count_reports(void *context, const struct event *event)
{
    struct fixture *fixture = context;
    fixture->troubles += event->kind == EVENT_TROUBLE;
    fixture->recoveries += event->kind == EVENT_NOTICE;
}

void open_database(void)
{
    char *error = NULL;
    the.database = database_open(the.folder, the.bus, the.outputs, &the.saved, &error);
    ck_assert_pstr_eq(error, NULL);
    the.store = database_store(the.database);
    the.next_id = the.saved.next_id;
}

void close_database(void)
{
    g_clear_pointer(&the.database, database_close);
    saved_clear(&the.saved);
}

void reopen_database(void)
{
    close_database();
    open_database();
}

char *open_error(void)
{
    char *error = NULL;
    struct saved saved;
    ck_assert_ptr_null(database_open(the.folder, the.bus, the.outputs, &saved, &error));
    return error;
}

static void release(void *batch)
{
    saved_batch_clear(batch);
    g_free(batch);
}

static void set_up(void)
{
    the = (struct fixture){ .folder = g_dir_make_tmp("tpoold-store-XXXXXX", NULL) };
    the.file = g_build_filename(the.folder, "state.db", NULL);
    the.bus = event_bus_new();
    event_bus_add(the.bus, count_reports, &the);
    the.outputs = outputs_new(the.folder, the.bus);
    submissions = g_ptr_array_new_with_free_func(release);
    open_database();
}

static void tear_down(void)
{
    close_database();
    program_free(program_run(ARGV("rm", "-r", the.folder), NULL));
    g_ptr_array_unref(submissions);
    outputs_free(the.outputs);
    event_bus_free(the.bus);
    g_free(the.file);
    g_free(the.folder);
}

Suite *database_suite(const char *name, TCase *tests)
{
    tcase_add_checked_fixture(tests, set_up, tear_down);
    Suite *suite = suite_create(name);
    suite_add_tcase(suite, tests);
    return suite;
}

void crash_after(void (*work)(void))
{
    close_database();
    pid_t child = check_fork();
    if (child == 0) {
        open_database();
        work();
        raise(SIGKILL);
    }
    int status;
    ck_assert_int_eq(waitpid(child, &status, 0), child);
    ck_assert(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
    open_database();
}

struct answer {
    sem_t given;
    bool is_written;
};

static void answer_commit(void *context, const char *error)
{
    struct answer *answer = context;
    answer->is_written = !error;
    sem_post(&answer->given);
}

bool commit(enum durability durability)
{
    struct answer answer;
    sem_init(&answer.given, 0, 0);
    the.store->commit(the.store, the.next_id, durability, answer_commit, &answer);
    sem_wait(&answer.given);
    return answer.is_written;
}

void commit_behind(void)
{
    the.store->commit(the.store, the.next_id, COMMIT_BEHIND, NULL, NULL);
}

uint64_t submit(int count, const char *variable)
{
    struct submission *submission = submission_new();
    *submission = (struct submission){
        .id = the.next_id,
        .is_batch = count > 1,
        .origin = g_strdup("root, pid 7"),
        .pool = g_strdup("submitted"),
        .priority = -3,
        .timeout = USEC_HOUR,
        .directory = g_strdup("/caf\xe9"),
        .umask = 027,
        .env = g_strdupv((char **)ARGV("HOME=/root", variable)),
    };
    the.next_id += submission->is_batch;
    struct saved_batch batch = { submission, .accepted = true, .commands = command_list_new() };
    for (int i = 0; i < count; i++)
        command_list_add_argv(batch.commands, submission, the.next_id++, 1, (char **)WORDS);
    batch.last_run = the.next_id - 1;
    g_ptr_array_add(submissions, g_memdup2(&batch, sizeof batch));
    the.store->save_batch(the.store, &batch);
    the.store->save_commands(the.store, submission->id, batch.commands, 0, count);
    return submission->id;
}

struct saved_batch *batch_of(uint64_t submission)
{
    for (guint i = 0; i < submissions->len; i++)
        if (((struct saved_batch *)submissions->pdata[i])->submission->id == submission)
            return submissions->pdata[i];
    ck_abort_msg("no such submission");
    return NULL;
}

void save_submitted(uint64_t submission, uint64_t run, enum saved_state state)
{
    struct run_spec spec = {
        .id = run,
        .cause = CAUSE_SUBMISSION,
        .attempt = 1,
        .submission = batch_of(submission)->submission,
        .argv = (char **)WORDS,
    };
    the.store->save_run(the.store,
                        &(struct saved_run){ (char *)TASK_SUBMITTED, state, .spec = spec });
}

void record(struct event event)
{
    database_history_sink(the.database, &event);
    commit_behind();
}

struct event finished(const char *task, uint64_t run, enum run_result result)
{
    return (struct event){
        .kind = EVENT_FINISHED,
        .time = g_get_real_time(),
        .task = task,
        .run = run,
        .result = result,
        .ends_run = true,
    };
}

GPtrArray *list(struct history_query query)
{
    char *error = NULL;
    GPtrArray *events = history_list(the.database, &query, &error);
    ck_assert_pstr_eq(error, NULL);
    return events;
}

uint64_t count_events(struct history_query query)
{
    g_autoptr(GPtrArray) events = list(query);
    uint64_t count = 0;
    for (guint i = 0; i < events->len; i++)
        count += event_count(events->pdata[i]);
    return count;
}

void install_format_1(const char *folder)
{
    g_autofree char *dump = NULL, *path = g_build_filename(folder, "state.db", NULL);
    ck_assert(g_file_get_contents(SOURCE_DIR "/tests/store/format-1.sql", &dump, NULL, NULL));
    g_mkdir_with_parents(folder, 0700);
    unlink(path);
    sqlite3 *handle;
    ck_assert_int_eq(sqlite3_open(path, &handle), SQLITE_OK);
    ck_assert_int_eq(sqlite3_exec(handle, dump, NULL, NULL, NULL), SQLITE_OK);
    sqlite3_close(handle);
}

atomic_bool disk_is_full;
atomic_int writes_left;

static ssize_t write_if_allowed(int fd, const void *bytes, size_t size, off64_t offset)
{
    if (writes_left && --writes_left == 0)
        raise(SIGKILL);
    if (!disk_is_full)
        return pwrite64(fd, bytes, size, offset);
    errno = ENOSPC;
    return -1;
}

/* Through SQLite's own table of system calls, which is there for this purpose. */
void install_disk(void)
{
    sqlite3_vfs *vfs = sqlite3_vfs_find(NULL);
    ck_assert_int_eq(vfs->xSetSystemCall(vfs, "pwrite64", (sqlite3_syscall_ptr)write_if_allowed),
                     0);
}

int64_t ask(const char *text)
{
    struct sql sql;
    sql_open(&sql, the.file, SQLITE_OPEN_READWRITE);
    int64_t answer = sql_number(&sql, text, NULL);
    sql_checkpoint(&sql, the.database ? SQLITE_CHECKPOINT_PASSIVE : SQLITE_CHECKPOINT_TRUNCATE);
    ck_assert_pstr_eq(sql.message, NULL);
    sql_close(&sql);
    return answer;
}
