#include "support/rig.h"

#include "base/text.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

static const char *keep(struct rig *rig, char *text)
{
    const char *kept = g_string_chunk_insert(rig->strings, text);
    g_free(text);
    return kept;
}

static void close_gate_file(void *fd)
{
    close(GPOINTER_TO_INT(fd));
}

struct rig *rig_new(void)
{
    struct rig *rig = g_new0(struct rig, 1);
    rig->strings = g_string_chunk_new(4096);
    rig->stray = g_string_new(NULL);
    rig->programs = g_ptr_array_new_with_free_func((GDestroyNotify)program_free);
    rig->gates = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, close_gate_file);
    rig->events = json_array();
    rig->values = json_array();

    char *dir = g_dir_make_tmp("rig-XXXXXX", NULL);
    ck_assert_ptr_nonnull(dir);
    rig->dir = keep(rig, dir);
    rig->config = rig_write(rig, "tpoold.conf", "");
    rig->log = rig_write(rig, "daemon.log", "");
    rig->state_dir = rig_path(rig, "state");
    rig->socket = rig_path(rig, "control");
    rig->program = TPOOLD;
    return rig;
}

void rig_free(struct rig *rig)
{
    g_hash_table_unref(rig->gates);
    if (rig->daemon)
        rig_stop(rig);
    g_ptr_array_unref(rig->programs);
    program_free(program_run(ARGV("rm", "-rf", rig->dir), NULL));
    json_decref(rig->events);
    json_decref(rig->values);
    g_string_free(rig->stray, TRUE);
    g_string_chunk_free(rig->strings);
    g_free(rig);
}

const char *rig_path(struct rig *rig, const char *name)
{
    return keep(rig, g_build_filename(rig->dir, name, NULL));
}

const char *rig_write(struct rig *rig, const char *name, const char *text)
{
    const char *path = rig_path(rig, name);
    g_autofree char *parent = g_path_get_dirname(path);
    ck_assert_int_eq(g_mkdir_with_parents(parent, 0755), 0);

    g_auto(GStrv) parts = g_strsplit(text, "@DIR@", -1);
    g_autofree char *filled = g_strjoinv(rig->dir, parts);
    ck_assert(
        g_file_set_contents_full(path, filled, -1, G_FILE_SET_CONTENTS_CONSISTENT, 0644, NULL));
    return path;
}

const char *rig_write_script(struct rig *rig, const char *name, const char *commands)
{
    g_autofree char *text = g_strdup_printf("#!/bin/sh\n%s\n", commands);
    const char *path = rig_write(rig, name, text);
    ck_assert_int_eq(chmod(path, 0755), 0);
    return path;
}

const char *rig_read(struct rig *rig, const char *name)
{
    char *text;
    return g_file_get_contents(rig_path(rig, name), &text, NULL, NULL) ? keep(rig, text) : "";
}

void rig_config(struct rig *rig, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    rig_write(rig, "tpoold.conf", text);
}

void rig_close_gate(struct rig *rig, const char *gate)
{
    int fd = open(rig_path(rig, gate), O_RDONLY | O_CREAT | O_CLOEXEC, 0644);
    ck_assert_int_eq(flock(fd, LOCK_EX), 0);
    g_hash_table_insert(rig->gates, g_strdup(gate), GINT_TO_POINTER(fd));
}

void rig_open_gate(struct rig *rig, const char *gate)
{
    ck_assert(g_hash_table_remove(rig->gates, gate));
}

void rig_launch(struct rig *rig)
{
    ck_assert_ptr_null(rig->daemon);
    int log_fd = open(rig->log, O_WRONLY | O_APPEND | O_CLOEXEC);
    ck_assert_int_ge(log_fd, 0);
    struct program_options options = rig->options;
    if (!options.err_fd)
        options.err_fd = log_fd;
    rig->daemon = program_start(ARGV(rig->program, "-c", rig->config, "--log=json", "--state-dir",
                                     rig->state_dir, "--socket", rig->socket),
                                &options);
    close(log_fd);
}

void rig_start(struct rig *rig)
{
    size_t starts = rig_count(rig, "event=ready");
    rig_launch(rig);
    rig_wait_nth(rig, starts + 1, "event=ready");
}

void rig_signal(struct rig *rig, int signal)
{
    ck_assert_msg(rig->daemon && rig->daemon->pid, "the daemon is not running");
    ck_assert_int_eq(kill(rig->daemon->pid, signal), 0);
}

void rig_reload(struct rig *rig)
{
    size_t reloads = rig_count(rig, "event=reloaded");
    rig_signal(rig, SIGHUP);
    rig_wait_nth(rig, reloads + 1, "event=reloaded");
}

int rig_wait_exit(struct rig *rig)
{
    int status = program_wait(rig->daemon);
    g_clear_pointer(&rig->daemon, program_free);
    rig_count(rig, "event=stopping"); /* reads the rest of the log */
    assert_no_report(rig->stray->str);

    /* A kill may have cut the last line, which must not spoil the next start's first. */
    int log_fd = open(rig->log, O_WRONLY | O_APPEND | O_CLOEXEC);
    ck_assert_int_eq(write(log_fd, "\n", 1), 1);
    close(log_fd);
    return status;
}

void rig_stop(struct rig *rig)
{
    rig_signal(rig, SIGTERM);
    int status = rig_wait_exit(rig);
    ck_assert_msg(status == 0, "the daemon ended with status %d", status);
}

void rig_kill(struct rig *rig)
{
    rig_signal(rig, SIGKILL);
    int status = rig_wait_exit(rig);
    ck_assert_int_eq(status, 128 + SIGKILL);
}

void rig_restart(struct rig *rig)
{
    size_t starts = rig_count(rig, "event=ready");
    rig_ctl_ok(rig, "restart");
    rig_wait_nth(rig, starts + 1, "event=ready");
}

struct program *rig_ctl_start(struct rig *rig, const char *input, const char *const *arguments)
{
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    g_strv_builder_add(builder, TPOOLCTL);
    add_strings(builder, arguments);
    g_auto(GStrv) argv = g_strv_builder_end(builder);
    g_autofree char *socket = g_strconcat("TPOOLD_SOCKET=", rig->socket, NULL);

    struct program_options options = { .input = input, .directory = rig->dir, .env = ARGV(socket) };
    struct program *program = program_start((const char *const *)argv, &options);
    g_ptr_array_add(rig->programs, program);
    return program;
}

struct program *rig_ctl_run(struct rig *rig, const char *input, const char *const *arguments)
{
    struct program *program = rig_ctl_start(rig, input, arguments);
    program_wait(program);
    return program;
}

const char *rig_ctl_output(struct rig *rig, const char *const *arguments)
{
    struct program *program = rig_ctl_run(rig, NULL, arguments);
    ck_assert_msg(program->status == 0, "tpoolctl %s ended with status %d: %.1000s", arguments[0],
                  program->status, program->err);
    return program->out;
}

json_t *rig_parse(struct rig *rig, const char *json)
{
    json_error_t error;
    json_t *value = json_loads(json, JSON_ALLOW_NUL, &error);
    ck_assert_msg(value, "not JSON (%s): %.1000s", error.text, json);
    json_array_append_new(rig->values, value);
    return value;
}
