#include "lab.h"

#include "base/fd.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/stat.h>

struct lab lab;

static struct event_bus *events;
static GPtrArray *attempts, *strings;
static GString *heard;
static struct outputs *outputs;
static GArray *found;
static atomic_int parent_pid, parent_count;
static atomic_bool frozen, is_log_stuck;
static uint64_t latest_serial;

/* The first stands for the engine's. The second guards all output, and the list of attempts. */
static pthread_mutex_t engine_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t output_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t ended = PTHREAD_COND_INITIALIZER;

static const char *keep(char *string)
{
    g_ptr_array_add(strings, string);
    return string;
}

static void collect(struct attempt *attempt, const struct event *event)
{
    if (event->line_length >= 4000 || memchr(event->line, '\n', event->line_length))
        ck_abort_msg("a line of %zu bytes is too long or holds a newline", event->line_length);
    GString *text = event->stream == STREAM_STDOUT ? attempt->out : attempt->err;
    g_string_append_len(text, event->line, event->line_length);
    if (!event->is_partial)
        g_string_append_c(text, '\n');
    attempt->lines++;
    attempt->partial_lines += event->is_partial;
}

static void hear(void *context, const struct event *event)
{
    (void)context;
    while (frozen)
        g_usleep(1000);
    if (is_log_stuck)
        return;
    pthread_mutex_lock(&output_lock);
    struct attempt *attempt = event->kind == EVENT_OUTPUT ? attempts->pdata[event->run - 1] : NULL;
    if (!attempt)
        g_string_append_printf(heard, "%s\n", event->text);
    else if (attempt->has_ended)
        g_string_append_printf(heard, "%s %d %.*s\n", event->task, (int)event->run,
                               (int)event->line_length, event->line);
    else
        collect(attempt, event);
    receipt_sign(event->receipt);
    pthread_mutex_unlock(&output_lock);
}

void lab_stick_log(bool is_stuck)
{
    is_log_stuck = is_stuck;
}

void lab_freeze(bool is_frozen)
{
    frozen = is_frozen;
}

static bool holds(const GString *output, const char *text)
{
    pthread_mutex_lock(&output_lock);
    bool is_held = strstr(output->str, text);
    pthread_mutex_unlock(&output_lock);
    return is_held;
}

bool lab_heard(const char *text)
{
    return holds(heard, text);
}

static void clear_outcome(struct attempt *attempt)
{
    g_free(attempt->job.outcome.error);
    g_bytes_unref(attempt->job.outcome.output);
    attempt->job.outcome = (struct job_outcome){ 0 };
}

static void free_attempt(void *data)
{
    struct attempt *attempt = data;
    clear_outcome(attempt);
    pool_conf_unref(attempt->job.pool);
    run_spec_clear(&attempt->spec);
    g_string_free(attempt->out, true);
    g_string_free(attempt->err, true);
    g_free(attempt);
}

static void close_runner(bool (*way_out)(struct runner *))
{
    if (!lab.runner)
        return;
    ck_assert(way_out(lab.runner));
    for (guint i = 0; i < attempts->len; i++) {
        struct attempt *attempt = attempts->pdata[i];
        task_conf_unref((struct task_conf *)g_steal_pointer(&attempt->job.task));
    }
    g_clear_pointer(&lab.config, config_unref);
    g_clear_pointer(&lab.runner, system_runner_free);
    g_clear_pointer(&outputs, outputs_free);
    g_clear_pointer(&found, g_array_unref);
}

static void place(void *context, pid_t pid)
{
    (void)context;
    parent_pid = pid;
    parent_count++;
}

pid_t lab_parent(void)
{
    return parent_pid;
}

unsigned lab_parent_count(void)
{
    return parent_count;
}

pid_t parent_of(pid_t pid)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/status", pid), *status = NULL;
    ck_assert(g_file_get_contents(path, &status, NULL, NULL));
    return g_ascii_strtoll(strstr(status, "PPid:") + strlen("PPid:"), NULL, 10);
}

static void adopt(const struct found_attempt *left)
{
    struct attempt *attempt = attempts->pdata[left->run - 1];
    clear_outcome(attempt);
    attempt->has_ended = false;
    attempt->job.task = task_conf_new(left->task, left->pool, ARGV("true"));
    attempt->job.handle = left->handle;
    lab.runner->adopt(lab.runner, &attempt->job);
}

static void open_runner(const char *helper_dir)
{
    outputs = outputs_new(lab.dir, events);
    struct runner_options options = {
        .socket_path = lab_expand("@DIR@/socket"),
        .outputs = outputs,
        .events = events,
        .helper_dir = helper_dir,
        .place = place,
    };
    char *error = NULL;
    lab.runner = system_runner_new(&options, &error);
    ck_assert_pstr_eq(error, NULL);
    latest_serial = lab.last_end;
    found = system_runner_open(lab.runner, lab.identity, lab.last_end, &lab.identity);
    for (guint i = 0; i < found->len; i++)
        adopt(&g_array_index(found, struct found_attempt, i));
    ck_assert(system_runner_serve(lab.runner, &error));
}

void lab_leave(void)
{
    close_runner(system_runner_leave);
}

const GArray *lab_return(void)
{
    open_runner(BUILD_DIR);
    return found;
}

void lab_store_ends(void)
{
    pthread_mutex_lock(&engine_lock);
    lab.last_end = latest_serial;
    if (lab.runner)
        lab.runner->forget(lab.runner, lab.last_end);
    pthread_mutex_unlock(&engine_lock);
}

static void end_runner(void)
{
    lab_store_ends();
    close_runner(system_runner_end);
    g_ptr_array_set_size(attempts, 0);
}

void lab_restart(const char *helper_dir)
{
    end_runner();
    open_runner(helper_dir);
    program_free(program_run(ARGV("rm", "-rf", lab_expand("@DIR@/output")), NULL));
}

void lab_become_ordinary(void)
{
    if (geteuid() != 0)
        return;
    lab_copy(BUILD_DIR "/tpoold-supervisor", "tpoold-supervisor");
    end_runner();
    uid_t nobody = g_ascii_strtoll(NOBODY, NULL, 10);
    ck_assert_int_eq(chown(lab.dir, nobody, nobody), 0);
    ck_assert(setresgid(nobody, nobody, nobody) == 0 && setresuid(nobody, nobody, nobody) == 0);
    prctl(PR_SET_DUMPABLE, 1);
    open_runner(lab.dir);
}

static void set_up(void)
{
    lab =
        (struct lab){ .dir = g_dir_make_tmp("tpoold-runner-XXXXXX", NULL), .pool.name = "default" };
    ck_assert_int_eq(chmod(lab.dir, 0755), 0);
    attempts = g_ptr_array_new_with_free_func(free_attempt);
    strings = g_ptr_array_new_with_free_func(g_free);
    heard = g_string_new(NULL);
    events = event_bus_new();
    event_bus_add(events, hear, NULL);
    open_runner(BUILD_DIR);
}

static void tear_down(void)
{
    end_runner();
    event_bus_free(events);
    program_free(program_run(ARGV("rm", "-rf", lab.dir), NULL));
    g_ptr_array_unref(attempts);
    g_ptr_array_unref(strings);
    g_string_free(heard, true);
    g_free(lab.dir);
}

TCase *lab_case(Suite *suite, const char *name)
{
    TCase *tests = tcase_create(name);
    tcase_add_checked_fixture(tests, set_up, tear_down);
    suite_add_tcase(suite, tests);
    return tests;
}

const char *lab_expand(const char *text)
{
    GString *expanded = g_string_new(text);
    g_string_replace(expanded, "@DIR@", lab.dir, 0);
    return keep(g_string_free(expanded, false));
}

static const char *path_of(const char *name)
{
    return keep(g_build_filename(lab.dir, name, NULL));
}

/* In place, as cp does. */
static void write_bytes(const char *name, const char *bytes, size_t length, int mode)
{
    int fd = open(path_of(name), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, mode);
    ck_assert(fd_write_all(fd, bytes, length) && fchmod(fd, mode) == 0);
    close(fd);
}

void lab_write(const char *name, const char *text, int mode)
{
    text = lab_expand(text);
    write_bytes(name, text, strlen(text), mode);
}

void lab_copy(const char *from, const char *name)
{
    g_autofree char *bytes = NULL;
    size_t length;
    ck_assert(g_file_get_contents(from, &bytes, &length, NULL));
    write_bytes(name, bytes, length, 0755);
}

const char *lab_read(const char *name)
{
    char *text;
    return g_file_get_contents(path_of(name), &text, NULL, NULL) ? keep(text) : "";
}

bool lab_has(const char *name)
{
    return access(path_of(name), F_OK) == 0;
}

int lab_await_number(const char *name)
{
    WAIT_UNTIL(strchr(lab_read(name), '\n'));
    return (int)g_ascii_strtoll(lab_read(name), NULL, 10);
}

const char *lab_try_load(const char *tasks)
{
    const char *text = lab_expand(keep(g_strdup_printf("tasks = (%s);\n", tasks)));
    struct load_options options = { .prepare = system_runner_prepare, .context = lab.runner };
    g_autoptr(GPtrArray) diagnostics = NULL;
    struct config *config =
        config_load_text(path_of("t.conf"), text, strlen(text), &options, &diagnostics);
    if (config) {
        config_unref(lab.config);
        lab.config = config;
    }

    GString *errors = g_string_new(NULL);
    for (guint i = 0; i < diagnostics->len; i++) {
        const struct diagnostic *diagnostic = diagnostics->pdata[i];
        if (diagnostic->is_error)
            g_string_append_printf(errors, "%s\n", diagnostic->text);
    }
    return keep(g_string_free(errors, false));
}

void lab_load(const char *tasks)
{
    ck_assert_str_eq(lab_try_load(tasks), "");
}

static void on_ended(struct job *job)
{
    pthread_mutex_lock(&engine_lock);
    if (job->outcome.serial && job->outcome.serial <= lab.last_end)
        ck_abort_msg("a serial number has been used again");
    if (!is_log_stuck)
        receipt_sign(job->outcome.receipt);
    latest_serial = MAX(latest_serial, job->outcome.serial);
    ((struct attempt *)job)->has_ended = true;
    pthread_cond_broadcast(&ended);
    pthread_mutex_unlock(&engine_lock);
}

struct attempt *attempt_new(size_t task)
{
    struct attempt *attempt = g_new0(struct attempt, 1);
    attempt->spec = (struct run_spec){ .id = attempts->len + 1, .attempt = 1 };
    attempt->job = (struct job){
        .task = task_conf_ref(lab.config->tasks[task]),
        .spec = &attempt->spec,
        .pool = pool_conf_copy(&lab.pool),
        .deadlines = { USEC_NEVER, USEC_NEVER, USEC_NEVER, .kill_after = USEC_HOUR },
        .ended = on_ended,
    };
    attempt->out = g_string_new(NULL);
    attempt->err = g_string_new(NULL);
    pthread_mutex_lock(&output_lock);
    g_ptr_array_add(attempts, attempt);
    pthread_mutex_unlock(&output_lock);
    return attempt;
}

struct attempt *prepare(const char *keys, ...)
{
    va_list arguments;
    va_start(arguments, keys);
    const char *text = keep(g_strdup_vprintf(keys, arguments));
    va_end(arguments);
    lab_load(keep(g_strdup_printf("{ name = \"t\"; %s }", text)));
    return attempt_new(0);
}

struct attempt *attempt_run(struct attempt *attempt)
{
    return attempt_join(attempt_start(attempt));
}

struct attempt *attempt_start(struct attempt *attempt)
{
    pthread_mutex_lock(&engine_lock);
    attempt->is_started = true;
    attempt->job.start.time = boot_time();
    (lab.runner->start)(lab.runner, &attempt->job);
    pthread_mutex_unlock(&engine_lock);
    return attempt;
}

struct attempt *attempt_join(struct attempt *attempt)
{
    pthread_mutex_lock(&engine_lock);
    while (!attempt->has_ended)
        pthread_cond_wait(&ended, &engine_lock);
    pthread_mutex_unlock(&engine_lock);
    return attempt;
}

void attempt_stop(struct attempt *attempt, enum stop_level level)
{
    pthread_mutex_lock(&engine_lock);
    if (!attempt->is_started)
        deadlines_stop(&attempt->job.deadlines, RESULT_CANCELLED, level, boot_time());
    else if (!attempt->has_ended)
        lab.runner->stop(lab.runner, &attempt->job, RESULT_CANCELLED, level);
    pthread_mutex_unlock(&engine_lock);
}

void attempt_renew(struct attempt *attempt, usec_t lease_end)
{
    pthread_mutex_lock(&engine_lock);
    if (!attempt->is_started)
        attempt->job.deadlines.lease_term_at = attempt->job.deadlines.lease_kill_at = lease_end;
    else if (!attempt->has_ended)
        lab.runner->renew(lab.runner, &attempt->job,
                          &(struct fleet_lease){ 1, lease_end, lease_end });
    pthread_mutex_unlock(&engine_lock);
}

int attempt_wait_for(struct attempt *attempt, const char *text)
{
    WAIT_UNTIL(holds(attempt->out, text));
    pthread_mutex_lock(&output_lock);
    int number = (int)g_ascii_strtoll(attempt->out->str, NULL, 10);
    pthread_mutex_unlock(&output_lock);
    return number;
}

void assert_prints(const struct attempt *attempt, const char *out)
{
    const struct job_outcome *outcome = &attempt->job.outcome;
    ck_assert_msg(outcome->ok, "status %d, signal %d: %s; %.500s", outcome->exit_status,
                  outcome->signal, outcome->error ? outcome->error : "", attempt->err->str);
    ck_assert_str_eq(attempt->out->str, lab_expand(out));
}

void assert_fails(const struct attempt *attempt, const char *why)
{
    ck_assert(!attempt->job.outcome.ok);
    assert_contains(attempt->job.outcome.error, lab_expand(why));
}

void lab_add_plugin(void)
{
    lab_copy(SUBJECT("unruly"), "unruly.so");
}
