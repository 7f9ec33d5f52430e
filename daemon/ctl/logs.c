#include "base/text.h"
#include "ctl/arguments.h"
#include "ctl/client.h"
#include "ctl/commands.h"
#include "ctl/follow.h"
#include "ctl/screen.h"
#include "ctl/stream.h"
#include "ctl/style.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static gboolean follow, raw, has_times, no_pager, only_stdout, only_stderr;
static char *line_count;

static GPid pager;
static int terminal;
static bool takes_errors;

struct log_view {
    struct screen screen;
    bool is_raw, is_paged;
    const char *faint; /* may be NULL */
    bool has_rows, has_items;
    bool is_mid_line;
};

static const char *pager_command(void)
{
    const char *chosen = g_getenv("PAGER");
    if (chosen)
        return *chosen ? chosen : NULL;
    g_autofree char *less = g_find_program_in_path("less");
    return less ? "less" : NULL;
}

static bool paging_is_possible(void)
{
    return isatty(STDOUT_FILENO) && g_strcmp0(g_getenv("TERM"), "dumb") != 0 && pager_command();
}

/* The user has left the pager early, and it may still be putting the terminal back. */
static void on_pager_gone(G_GNUC_UNUSED int number)
{
    waitpid(pager, NULL, 0);
    _exit(EXIT_SUCCESS);
}

/* Sends standard output to the pager, and standard error too if it is a terminal. */
static void paging_begin(void)
{
    /* less: quit if one screen is enough, show colours, and leave the text on the screen. */
    g_auto(GStrv) env = g_environ_setenv(g_get_environ(), "LESS", "FRX", FALSE);
    if (g_getenv("SUDO_UID")) /* leave to read logs is not leave to start a shell */
        env = g_environ_setenv(env, "LESSSECURE", "1", TRUE);

    int input;
    if (!g_spawn_async_with_pipes(NULL, (char **)STRING_LIST("/bin/sh", "-c", pager_command()), env,
                                  G_SPAWN_DO_NOT_REAP_CHILD, NULL, NULL, &pager, &input, NULL, NULL,
                                  NULL))
        return;
    signal(SIGINT, SIG_IGN); /* it is the pager's */
    signal(SIGPIPE, on_pager_gone);
    terminal = dup(STDOUT_FILENO);
    dup2(input, STDOUT_FILENO);
    takes_errors = isatty(STDERR_FILENO);
    if (takes_errors)
        dup2(input, STDERR_FILENO);
    close(input);
}

/* Waits until the user has left the pager. Does nothing if none began. */
static void paging_end(void)
{
    if (!pager)
        return;
    fflush(stdout);
    dup2(terminal, STDOUT_FILENO);
    if (takes_errors)
        dup2(terminal, STDERR_FILENO);
    close(terminal);
    waitpid(pager, NULL, 0);
}

/* With --follow one object a line, and else the items of an array. */
static void emit_json(struct log_view *view, json_t *object)
{
    g_autoptr(GString) text = g_string_new(follow ? "" : view->has_items ? ",\n  " : "[\n  ");
    wire_append(text, object);
    fwrite(text->str, 1, text->len - !follow, stdout);
    view->has_items = true;
}

static void emit_json_lines(struct log_view *view, json_t *row)
{
    size_t length;
    g_autofree char *text = wire_to_bytes(json_object_get(row, "text"), &length);
    json_object_del(row, "text");
    json_object_del(row, "position");
    for (const char *line = text, *end = text + length; line < end;) {
        const char *newline = memchr(line, '\n', end - line);
        const char *stop = newline ? newline : end;
        g_autofree char *valid = g_utf8_make_valid(line, stop - line);
        g_autoptr(json_t) object = json_copy(row);
        wire_set_text(object, "line", valid);
        emit_json(view, object);
        line = stop + 1;
    }
}

static void show_output(struct log_view *view, const json_t *row)
{
    if (!view->is_raw) {
        screen_write(&view->screen, row, stdout);
        return;
    }
    const json_t *text = json_object_get(row, "text");
    size_t length = json_string_length(text);
    view->is_mid_line = length && json_string_value(text)[length - 1] != '\n';
    stream_write(row, stdout);
}

/* All but output goes to standard error, so that a pipe gets the output alone. Consumes text. */
static void show_note(struct log_view *view, char *text)
{
    view->is_mid_line |= screen_flush(&view->screen);
    fflush(stdout);
    fprintf(stderr, "%s%s-- %s%s\n", view->is_mid_line ? "\n" : "", view->faint ? view->faint : "",
            text, view->faint ? "\033[0m" : "");
    view->is_mid_line = false;
    g_free(text);
}

static void show_row(void *context, json_t *row)
{
    struct log_view *view = context;
    if (row_is(row, "progress") || g_strcmp0(wire_text(row, "reason"), "lines") == 0)
        return;
    if (!view->has_rows && view->is_paged)
        paging_begin();
    view->has_rows = true;

    if (row_is(row, "output") && common_options.json)
        emit_json_lines(view, row);
    else if (row_is(row, "output"))
        show_output(view, row);
    else if (common_options.json && follow)
        emit_json(view, row);
    else if (row_is(row, "gap") || !common_options.json)
        show_note(view, stream_describe(row));
}

static int conclude(struct log_view *view, const json_t *answer)
{
    if (screen_flush(&view->screen) && (view->is_paged || isatty(STDOUT_FILENO)))
        putchar('\n');
    int status = client_report(answer);
    if (status == EXIT_SUCCESS && common_options.json && !follow)
        puts(view->has_items ? "\n]" : "[]");
    else if (status == EXIT_SUCCESS && !view->has_rows)
        command_warn("no output yet");
    if (wire_flag(answer, "more"))
        command_warn("that is the batch's latest 1000 runs; 'tpoolctl history -n 0 BATCH' lists "
                     "all, for 'tpoolctl logs RUN'");
    paging_end();
    return status;
}

static int show_logs(char **arguments)
{
    if (only_stdout && only_stderr)
        return command_usage("give --stdout or --stderr, not both");
    if (raw && has_times)
        return command_usage("give --raw or --timestamps, not both");
    g_autoptr(json_t) request = client_request("logs");
    wire_set_flag(request, "follow", follow);
    wire_set_text(request, "stream", only_stdout ? "stdout" : only_stderr ? "stderr" : NULL);
    if (!set_run_or_task(request, arguments[0]) ||
        !set_number(request, "lines", "-n", line_count, 0, INT64_MAX))
        return EXIT_USAGE;

    bool is_terminal = isatty(STDOUT_FILENO) && !common_options.json;
    struct log_view view = {
        .screen = { .has_colour = tone_colour(TONE_GOOD),
                    .has_times = has_times,
                    .is_live = is_terminal && follow },
        .is_raw = raw && !is_terminal && !common_options.json,
        .is_paged = is_terminal && !follow && !no_pager && paging_is_possible(),
        .faint = isatty(STDERR_FILENO) ? tone_colour(TONE_FAINT) : NULL,
    };
    g_autoptr(json_t) answer = NULL;
    follow_runs(json_incref(request), !view.is_raw && !view.screen.is_live, show_row, &view,
                &answer);
    return conclude(&view, answer);
}

static const GOptionEntry options[] = {
    FLAG_OPTION("follow", 'f', &follow, "Go on with new output as it comes"),
    TEXT_OPTION("lines", 'n', &line_count, "N", "Only the last N lines of each attempt"),
    FLAG_OPTION("stdout", 0, &only_stdout, "Only standard output"),
    FLAG_OPTION("stderr", 0, &only_stderr, "Only standard error"),
    FLAG_OPTION("timestamps", 't', &has_times, "Begin each line with the time it was printed"),
    FLAG_OPTION("raw", 0, &raw, "To a file or pipe, write the bytes as they are"),
    FLAG_OPTION("no-pager", 0, &no_pager, "Use no pager on a terminal"),
    { 0 },
};

const struct command logs_command = {
    .name = "logs",
    .arguments = "RUN|TASK",
    .summary = "Print the output of a run, or of a task's latest",
    .details = "Of output beyond the task's keep_output, the start and the end are kept.",
    .min_arguments = 1,
    .max_arguments = 1,
    .options = options,
    .run = show_logs,
};
