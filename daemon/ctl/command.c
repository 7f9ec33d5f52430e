#include "ctl/command.h"

#include "config/load.h"
#include "report/format.h"

#include <stdio.h>

struct common_options common_options;
const char *command_program = "tpoolctl";

const struct command *current_command;

int command_say(int status, const char *kind, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *message = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_autofree char *printable = text_printable(message, -1);
    json_auto_t *object = json_pack("{ss* ss}", "error", kind, "message", printable);
    g_autofree char *json = json_dumps(object, JSON_COMPACT | JSON_ENSURE_ASCII);
    fflush(stdout);
    if (common_options.json)
        fprintf(stderr, "%s\n", json);
    else
        fprintf(stderr, "%s: %s\n", command_program, printable);
    if (!common_options.json && g_strcmp0(kind, "usage") == 0)
        fprintf(stderr, "Try 'tpoolctl %s%s--help'.\n",
                current_command ? current_command->name : "", current_command ? " " : "");
    return status;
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
            command_say(0, diagnostic->is_error ? "config" : NULL, "%s", line);
        else
            fprintf(stderr, "%s\n", line);
    }
}
