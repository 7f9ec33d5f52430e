#include "ctl/command.h"

#include "config/load.h"

#include "base/text.h"
#include "report/format.h"

#include <stdio.h>
#include <stdlib.h>

struct common_options common_options;
const char *command_program = "tpoolctl";

const struct command *current_command;

/* A NULL kind is for what is no error. */
void command_error(const char *kind, const char *message)
{
    g_autofree char *printable = text_printable(message, -1);
    json_auto_t *object = json_pack("{ss* ss}", "error", kind, "message", printable);
    g_autofree char *json = json_dumps(object, JSON_COMPACT | JSON_ENSURE_ASCII);
    fflush(stdout);
    if (common_options.json)
        fprintf(stderr, "%s\n", json);
    else
        fprintf(stderr, "%s: %s\n", command_program, printable);
}

G_GNUC_PRINTF(2, 0) static void say(const char *kind, const char *format, va_list arguments)
{
    g_autofree char *message = g_strdup_vprintf(format, arguments);
    command_error(kind, message);
}

void command_warn(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    say(NULL, format, arguments);
    va_end(arguments);
}

int command_fail(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    say("failed", format, arguments);
    va_end(arguments);
    return EXIT_FAILURE;
}

int command_usage(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    say("usage", format, arguments);
    va_end(arguments);
    if (!common_options.json)
        fprintf(stderr, "Try 'tpoolctl %s%s--help'.\n",
                current_command ? current_command->name : "", current_command ? " " : "");
    return EXIT_USAGE;
}

void command_print_json(const json_t *value)
{
    json_dumpf(value, stdout, JSON_INDENT(2) | JSON_ENSURE_ASCII);
    putchar('\n');
}

void command_print_diagnostics(const GPtrArray *diagnostics)
{
    for (guint i = 0; i < diagnostics->len; i++) {
        const struct diagnostic *diagnostic = diagnostics->pdata[i];
        g_autofree char *line = text_printable(diagnostic->text, -1);
        if (common_options.json)
            command_error(diagnostic->is_error ? "config" : NULL, line);
        else
            fprintf(stderr, "%s\n", line);
    }
}
