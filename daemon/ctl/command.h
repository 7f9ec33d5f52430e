/* What tpoolctl's commands share: their table, options, exit statuses and messages. */
#pragma once

#include <glib.h>
#include <jansson.h>
#include <stdbool.h>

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

/* Each prints "tpoolctl: message" on standard error, with control characters made visible.
 * Under --json that is one object a line, and an error has its kind. */
void command_error(const char *kind, const char *message);
void command_warn(const char *format, ...) G_GNUC_PRINTF(1, 2);
int command_fail(const char *format, ...) G_GNUC_PRINTF(1, 2);  /* returns EXIT_FAILURE */
int command_usage(const char *format, ...) G_GNUC_PRINTF(1, 2); /* returns EXIT_USAGE */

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
