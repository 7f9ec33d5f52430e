#include "support/program.h"

#include "support/wait.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static int memory_file(const char *text)
{
    int fd = memfd_create("program", MFD_CLOEXEC);
    ck_assert_int_ge(fd, 0);
    ck_assert_int_eq(pwrite(fd, text, strlen(text), 0), (ssize_t)strlen(text));
    ck_assert_int_eq(fcntl(fd, F_SETFL, O_APPEND), 0);
    return fd;
}

static size_t read_whole(int fd, char **text)
{
    struct stat status;
    ck_assert_int_eq(fstat(fd, &status), 0);
    *text = g_realloc(*text, status.st_size + 1);
    ck_assert_int_eq(pread(fd, *text, status.st_size, 0), status.st_size);
    (*text)[status.st_size] = '\0';
    return status.st_size;
}

static char **change_environment(char **env, const char *const *changes)
{
    for (; changes && *changes; changes++) {
        g_auto(GStrv) pair = g_strsplit(*changes, "=", 2);
        env = pair[1] ? g_environ_setenv(env, pair[0], pair[1], TRUE)
                      : g_environ_unsetenv(env, pair[0]);
    }
    return env;
}

struct program *program_start(const char *const *argv, const struct program_options *options)
{
    const struct program_options given = options ? *options : (struct program_options){ 0 };

    /* GLib's slice allocator would hide leaks from ASan, and its locks from TSan. */
    g_auto(GStrv) env = change_environment(
        g_get_environ(), ARGV("G_SLICE=always-malloc", "NOTIFY_SOCKET", "WATCHDOG_USEC",
                              "JOURNAL_STREAM", "INVOCATION_ID", "STATE_DIRECTORY"));
    env = change_environment(env, given.env);

    struct program *program = g_new0(struct program, 1);
    program->out_fd = memory_file("");
    program->err_fd = memory_file("");
    int in_fd = memory_file(given.input ? given.input : "");
    GError *error = NULL;
    if (!g_spawn_async_with_pipes_and_fds(given.directory, argv, (const char *const *)env,
                                          G_SPAWN_SEARCH_PATH | G_SPAWN_DO_NOT_REAP_CHILD, NULL,
                                          NULL, in_fd, program->out_fd,
                                          given.err_fd ? given.err_fd : program->err_fd, NULL, NULL,
                                          0, &program->pid, NULL, NULL, NULL, &error))
        ck_abort_msg("%s", error->message);
    close(in_fd);
    return program;
}

void assert_no_report(const char *text)
{
    if (strstr(text, "Sanitizer") || strstr(text, "runtime error:") ||
        strstr(text, "-CRITICAL **")) {
        fputs(text, stderr);
        ck_abort_msg("a program printed the report above");
    }
}

bool program_poll(struct program *program)
{
    int status;
    if (program->pid && waitpid(program->pid, &status, WNOHANG) == program->pid) {
        program->pid = 0;
        program->status = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
    }
    program->out_length = read_whole(program->out_fd, &program->out);
    read_whole(program->err_fd, &program->err);
    if (!program->pid)
        assert_no_report(program->err);
    return !program->pid;
}

int program_wait(struct program *program)
{
    for (int64_t deadline = wait_deadline(); !program_poll(program);)
        ck_assert_msg(wait_more(deadline), "a program did not end; it said: %.1000s", program->err);
    return program->status;
}

struct program *program_run(const char *const *argv, const struct program_options *options)
{
    struct program *program = program_start(argv, options);
    program_wait(program);
    return program;
}

void program_free(struct program *program)
{
    if (!program)
        return;
    if (program->pid)
        kill(program->pid, SIGKILL);
    program_wait(program);
    close(program->out_fd);
    close(program->err_fd);
    g_free(program->out);
    g_free(program->err);
    g_free(program);
}

GArray *process_children(pid_t pid)
{
    GArray *children = g_array_new(FALSE, FALSE, sizeof(pid_t));
    g_autofree char *threads = g_strdup_printf("/proc/%d/task", pid);
    g_autoptr(GDir) dir = g_dir_open(threads, 0, NULL);
    for (const char *thread; dir && (thread = g_dir_read_name(dir));) {
        g_autofree char *path = g_build_filename(threads, thread, "children", NULL);
        g_autofree char *text = NULL;
        if (!g_file_get_contents(path, &text, NULL, NULL))
            continue;
        char *rest = text;
        for (pid_t child; (child = (pid_t)g_ascii_strtoll(rest, &rest, 10)) > 0;)
            g_array_append_val(children, child);
    }
    return children;
}

bool process_is_alive(pid_t pid)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/stat", pid);
    g_autofree char *stat = NULL;
    if (!g_file_get_contents(path, &stat, NULL, NULL))
        return false;
    const char *after_name = strrchr(stat, ')');
    return after_name && after_name[2] != 'Z';
}
