/* What tpoolctl's commands share: their table, options, exit statuses and messages. */
#pragma once

#include <glib.h>
#include <jansson.h>
#include <stdbool.h>
#include <stdlib.h>

/* Beside EXIT_SUCCESS and EXIT_FAILURE. */
enum { EXIT_USAGE = 2, EXIT_NO_DAEMON = 69, EXIT_REJECTED = 75 };

struct command {
    const char *name;
    const char *arguments; /* for the usage line: "TASK", "[TASK]", "RUN..." */
    const char *summary;   /* one line, for the list of commands */
    const char *details;   /* ends the command's --help; may be NULL */
    int min_arguments;
    int max_arguments;           /* -1: any number */
    bool options_end_at_command; /* the first argument and all after it are not options */
    const GOptionEntry *options; /* may be NULL; --json, --socket and --help are added */

    /* Gets what is left after the options, ending with NULL. Returns the exit status. */
    int (*run)(char **arguments);
};

/* The options that every command takes. */
struct common_options {
    gboolean json;
    char *socket; /* NULL: the usual one */
};
extern struct common_options common_options;
extern const struct command *current_command; /* NULL until it is known */
extern const char *command_program;           /* starts each message */

/* Prints "tpoolctl: message" on standard error, with control characters made visible, and returns
 * status. Under --json that is one object a line, with the kind if it is an error. */
int command_say(int status, const char *kind, const char *format, ...) G_GNUC_PRINTF(3, 4);
#define command_warn(...) command_say(EXIT_SUCCESS, NULL, __VA_ARGS__)
#define command_fail(...) command_say(EXIT_FAILURE, "failed", __VA_ARGS__)
#define command_usage(...) command_say(EXIT_USAGE, "usage", __VA_ARGS__)

/* Prints the answer to --json. */
void command_print_json(const json_t *value);

/* Prints what config_load() found, on standard error. */
void command_print_diagnostics(const GPtrArray *diagnostics);

/* Rows for a command's options. Text is taken as the bytes that were typed. */
#define FLAG_OPTION(name, letter, variable, help)                \
    {                                                            \
        name, letter, 0, G_OPTION_ARG_NONE, variable, help, NULL \
    }
#define LIST_OPTION(name, letter, variable, placeholder, help)                    \
    {                                                                             \
        name, letter, 0, G_OPTION_ARG_FILENAME_ARRAY, variable, help, placeholder \
    }
#define TEXT_OPTION(name, letter, variable, placeholder, help)              \
    {                                                                       \
        name, letter, 0, G_OPTION_ARG_FILENAME, variable, help, placeholder \
    }
