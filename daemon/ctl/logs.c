#include "ctl/arguments.h"
#include "ctl/client.h"
#include "ctl/commands.h"
#include "ctl/follow.h"
#include "ctl/stream.h"
#include "ctl/style.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static gboolean follow, raw;

struct log_view {
    json_t *lines; /* with --json and without --follow */
    bool has_rows;
    bool is_mid_line;
};

static void emit_json(struct log_view *view, json_t *object)
{
    if (view->lines) {
        json_array_append(view->lines, object);
        return;
    }
    g_autoptr(GString) text = g_string_new(NULL);
    wire_append(text, object);
    fputs(text->str, stdout);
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
    size_t length;
    g_autofree char *text = wire_to_bytes(json_object_get(row, "text"), &length);
    stream_write(row, stdout, raw && !isatty(STDOUT_FILENO));
    view->is_mid_line = length > 0 && text[length - 1] != '\n';
}

/* Events go to standard error, so that a pipe gets the output alone. */
static void show_event(struct log_view *view, const json_t *row)
{
    g_autofree char *time = style_local(wire_number(row, "time_usec"));
    const char *faint = isatty(STDERR_FILENO) ? tone_colour(TONE_FAINT) : NULL;
    fflush(stdout);
    fprintf(stderr, "%s%s-- %s %s%s\n", view->is_mid_line ? "\n" : "", faint ? faint : "", time,
            wire_text(row, "message"), faint ? "\033[0m" : "");
    view->is_mid_line = false;
}

static void show_row(void *context, json_t *row)
{
    struct log_view *view = context;
    view->has_rows = true;
    if (row_is(row, "gap"))
        stream_warn_of_gap(row);
    else if (row_is(row, "output") && common_options.json)
        emit_json_lines(view, row);
    else if (row_is(row, "output"))
        show_output(view, row);
    else if (row_is(row, "progress") || view->lines)
        return;
    else if (common_options.json)
        emit_json(view, row);
    else
        show_event(view, row);
}

static int show_logs(char **arguments)
{
    g_autoptr(json_t) request = client_request("logs");
    wire_set_flag(request, "follow", follow);
    if (!set_run_or_task(request, arguments[0]))
        return EXIT_USAGE;

    g_autoptr(json_t) lines = common_options.json && !follow ? json_array() : NULL;
    struct log_view view = { .lines = lines };
    g_autoptr(json_t) answer = NULL;
    follow_runs(json_incref(request), true, show_row, &view, &answer);

    int status = client_report(answer);
    if (status == EXIT_SUCCESS && lines)
        command_print_json(lines);
    else if (status == EXIT_SUCCESS && !view.has_rows)
        command_warn("no output yet");
    return status;
}

static const GOptionEntry options[] = {
    FLAG_OPTION("follow", 'f', &follow, "Go on with new output as it comes"),
    FLAG_OPTION("raw", 0, &raw, "To a file or pipe, leave control characters as they are"),
    { 0 },
};

const struct command logs_command = {
    .name = "logs",
    .arguments = "RUN|TASK",
    .summary = "Print the last output of a run or a task",
    .details = "History keeps the end of each run's output. For all of it, use\n"
               "  journalctl TPOOLD_RUN=ID",
    .min_arguments = 1,
    .max_arguments = 1,
    .options = options,
    .run = show_logs,
};
