#include "lab.h"

#include "base/fd.h"

#include <fcntl.h>
#include <sys/stat.h>

struct lab lab;

static struct event_bus *events;
static GPtrArray *attempts, *strings;
static GString *heard;
static pthread_mutex_t output_lock = PTHREAD_MUTEX_INITIALIZER;

static const char *keep(char *string)
{
    g_ptr_array_add(strings, string);
    return string;
}

static void hear(void *context, const struct event *event)
{
    (void)context;
    pthread_mutex_lock(&output_lock);
    if (event->kind == EVENT_OUTPUT)
        g_string_append_printf(heard, "%s %d %.*s\n", event->task, (int)event->run,
                               (int)event->line_length, event->line);
    pthread_mutex_unlock(&output_lock);
}

static bool holds(const GString *output, const char *text)
{
    pthread_mutex_lock(&output_lock);
    bool found = strstr(output->str, text);
    pthread_mutex_unlock(&output_lock);
    return found;
}

bool lab_heard(const char *text)
{
    return holds(heard, text);
}

static void free_attempt(void *data)
{
    struct attempt *attempt = data;
    task_conf_unref((struct task_conf *)attempt->job.task);
    run_spec_clear(&attempt->spec);
    g_free(attempt->job.outcome.error);
    g_string_free(attempt->out, true);
    g_string_free(attempt->err, true);
    g_free(attempt);
}

static void end_runner(void)
{
    g_ptr_array_set_size(attempts, 0);
    g_clear_pointer(&lab.config, config_unref);
    g_clear_pointer(&lab.runner, system_runner_free);
}

void lab_restart(const char *helper_dir)
{
    end_runner();
    struct runner_options options = {
        .socket_path = "/the/socket",
        .state_dir = lab.dir,
        .events = events,
        .helper_dir = helper_dir,
    };
    char *error = NULL;
    lab.runner = system_runner_new(&options, &error);
    ck_assert_pstr_eq(error, NULL);
    g_array_unref(system_runner_survivors(lab.runner));
}

static void set_up(void)
{
    lab.dir = g_dir_make_tmp("tpoold-runner-XXXXXX", NULL);
    ck_assert_int_eq(chmod(lab.dir, 0755), 0);
    attempts = g_ptr_array_new_with_free_func(free_attempt);
    strings = g_ptr_array_new_with_free_func(g_free);
    heard = g_string_new(NULL);
    events = event_bus_new();
    event_bus_add(events, hear, NULL);
    lab_restart(BUILD_DIR);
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

static void collect(struct job *job, enum output_stream stream, const char *line, size_t length,
                    bool is_partial)
{
    struct attempt *attempt = (struct attempt *)job;
    if (length >= 4000 || memchr(line, '\n', length))
        ck_abort_msg("a line of %zu bytes is too long or holds a newline", length);

    pthread_mutex_lock(&output_lock);
    GString *text = stream == STREAM_STDOUT ? attempt->out : attempt->err;
    g_string_append_len(text, line, length);
    if (!is_partial)
        g_string_append_c(text, '\n');
    attempt->lines++;
    attempt->partial_lines += is_partial;
    pthread_mutex_unlock(&output_lock);
}

struct attempt *attempt_new(size_t task)
{
    struct attempt *attempt = g_new0(struct attempt, 1);
    g_ptr_array_add(attempts, attempt);
    attempt->spec = (struct run_spec){ .id = attempts->len, .attempt = 1 };
    attempt->job.task = task_conf_ref(lab.config->tasks[task]);
    attempt->job.spec = &attempt->spec;
    attempt->job.pool = attempt->job.task->pool;
    attempt->job.output = collect;
    attempt->out = g_string_new(NULL);
    attempt->err = g_string_new(NULL);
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
    lab.runner->execute(lab.runner, &attempt->job);
    attempt->has_ended = true;
    return attempt;
}

static void *work(void *attempt)
{
    return attempt_run(attempt);
}

struct attempt *attempt_start(struct attempt *attempt)
{
    ck_assert_int_eq(pthread_create(&attempt->thread, NULL, work, attempt), 0);
    return attempt;
}

struct attempt *attempt_join(struct attempt *attempt)
{
    pthread_join(attempt->thread, NULL);
    return attempt;
}

void attempt_stop(struct attempt *attempt, enum stop_level level)
{
    lab.runner->stop(lab.runner, &attempt->job, level);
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
