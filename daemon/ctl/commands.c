/* From the command line to the command that it names, and --help. */
#include "ctl/commands.h"

#include "base/text.h"
#include "config/words.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define COMMANDS(...) ((const struct command *const[]){ __VA_ARGS__, NULL })

const struct command_group command_groups[] = {
    { "What is happening",
      COMMANDS(&status_command, &pools_command, &tasks_command, &runs_command, &show_command,
               &alerts_command, &metrics_command, &top_command) },
    { "What happened", COMMANDS(&history_command, &logs_command, &fleet_command) },
    { "Runs", COMMANDS(&run_command, &submit_command, &wait_command, &cancel_command,
                       &retry_command, &backfill_command) },
    { "The daemon",
      COMMANDS(&pause_command, &resume_command, &resize_command, &drain_command, &reload_command,
               &edit_command, &restart_command, &backup_command, &restore_command) },
    { "Planning", COMMANDS(&next_command, &simulate_command, &import_crontab_command) },
    { NULL, NULL },
};

static gboolean wants_help, wants_version;

static const GOptionEntry common_entries[] = {
    { "json", 0, 0, G_OPTION_ARG_NONE, &common_options.json, "Print JSON", NULL },
    { "socket", 0, 0, G_OPTION_ARG_FILENAME, &common_options.socket,
      "The daemon's socket ($TPOOLD_SOCKET)", "PATH" },
    { "help", 'h', 0, G_OPTION_ARG_NONE, &wants_help, "Show this help", NULL },
    { 0 },
};

static const GOptionEntry top_entries[] = {
    { "version", 0, 0, G_OPTION_ARG_NONE, &wants_version, "Show the version", NULL },
    { 0 },
};

static void print_options(const GOptionEntry *entry)
{
    for (; entry && entry->long_name; entry++) {
        g_autofree char *letter = g_strdup_printf("-%c,", entry->short_name);
        g_autofree char *name = g_strjoin(" ", entry->long_name, entry->arg_description, NULL);
        printf("  %3s --%-18s %s\n", entry->short_name ? letter : "", name, entry->description);
    }
}

static int print_overview(void)
{
    puts("Usage: tpoolctl [OPTION...] COMMAND [ARGUMENT...]\n\n"
         "Look at and control a running tpoold. With no command, shows its status.");
    for (const struct command_group *group = command_groups; group->title; group++) {
        printf("\n%s:\n", group->title);
        for (const struct command *const *command = group->commands; *command; command++) {
            g_autofree char *form = g_strjoin(" ", (*command)->name, (*command)->arguments, NULL);
            printf("  %-24s %s\n", form, (*command)->summary);
        }
    }
    puts("\nOptions:");
    print_options(common_entries);
    print_options(top_entries);
    puts("\n'tpoolctl COMMAND --help' shows a command's own options. See also tpoolctl(1).");
    return EXIT_SUCCESS;
}

static int print_help(const struct command *command)
{
    g_autofree char *form = g_strjoin(" ", "[OPTION...]", command->arguments, NULL);
    printf("Usage: tpoolctl %s %s\n\n%s.\n\nOptions:\n", command->name, form, command->summary);
    print_options(command->options);
    print_options(common_entries);
    if (command->details)
        printf("\n%s\n", command->details);
    return EXIT_SUCCESS;
}

/* True if the option, named by a word or else by a letter, is one of entries and takes a value. */
static bool takes_value(const GOptionEntry *entry, const char *name, char letter)
{
    for (; entry && entry->long_name; entry++)
        if (name ? g_str_equal(entry->long_name, name) : entry->short_name == letter)
            return entry->arg != G_OPTION_ARG_NONE;
    return false;
}

/* Where the value starts in an option such as "-n5", at its end if the next word is the value, or
 * NULL if there is none to look for. */
static const char *find_value(const GOptionEntry *entries, const char *word)
{
    if (word[1] == '-') {
        const char *name = word + 2;
        bool takes = takes_value(entries, name, 0) || takes_value(common_entries, name, 0);
        return takes ? name + strlen(name) : NULL;
    }
    for (const char *letter = word + 1; *letter; letter++)
        if (takes_value(entries, NULL, *letter))
            return letter + 1;
    return NULL;
}

/* GLib does not know "-n5" for "-n 5": it would drop the 5, and take the next word instead. */
static void detach_values(const GOptionEntry *entries, bool stop_at_argument, char ***arguments)
{
    g_autoptr(GStrvBuilder) words = g_strv_builder_new();
    char **word = *arguments;
    g_strv_builder_add(words, *word++);
    for (; *word && !g_str_equal(*word, "--") && (**word == '-' || !stop_at_argument); word++) {
        const char *value = **word == '-' ? find_value(entries, *word) : NULL;
        g_autofree char *option = g_strndup(*word, value ? (size_t)(value - *word) : strlen(*word));
        g_strv_builder_add(words, option);
        if (value && (*value || word[1]))
            g_strv_builder_add(words, *value ? value : *++word);
    }
    add_strings(words, (const char *const *)word);
    g_strfreev(*arguments);
    *arguments = g_strv_builder_end(words);
}

/* Leaves in *arguments what is not an option. The first string is a name, and goes too. */
static bool parse_options(const GOptionEntry *entries, bool stop_at_argument, char ***arguments)
{
    g_autoptr(GOptionContext) context = g_option_context_new(NULL);
    g_option_context_set_help_enabled(context, FALSE);
    g_option_context_set_strict_posix(context, stop_at_argument);
    g_option_context_add_main_entries(context, common_entries, NULL);
    if (entries)
        g_option_context_add_main_entries(context, entries, NULL);

    detach_values(entries, stop_at_argument, arguments);
    g_autoptr(GError) error = NULL;
    if (!g_option_context_parse_strv(context, arguments, &error)) {
        /* A failed parse takes back the options that it had read. */
        common_options.json |= g_strv_contains((const char *const *)*arguments, "--json");
        command_usage("%s", error->message);
        return false;
    }

    /* GLib leaves the "--" in when something like an option follows it. */
    g_autoptr(GStrvBuilder) rest = g_strv_builder_new();
    bool may_be_separator = true;
    for (char **argument = *arguments + 1; *argument; argument++) {
        bool is_separator = may_be_separator && g_str_equal(*argument, "--");
        may_be_separator &= !is_separator && !stop_at_argument;
        if (!is_separator)
            g_strv_builder_add(rest, *argument);
    }
    g_strfreev(*arguments);
    *arguments = g_strv_builder_end(rest);
    return true;
}

/* What other tools call our commands. */
static const char *real_name(const char *name)
{
    static const char *const pairs[][2] = {
        { "ls", "tasks" },
        { "list", "tasks" },
        { "log", "logs" },
        { "kill", "cancel" },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(pairs); i++)
        if (g_str_equal(name, pairs[i][0]))
            return pairs[i][1];
    return name;
}

static const struct command *find_command(const char *name, char **arguments)
{
    struct nearest nearest = { .typed = name };
    for (const struct command_group *group = command_groups; group->title; group++) {
        for (const struct command *const *command = group->commands; *command; command++) {
            if (g_str_equal((*command)->name, real_name(name)))
                return *command;
            nearest_offer(&nearest, (*command)->name);
        }
    }
    common_options.json |= g_strv_contains((const char *const *)arguments, "--json");
    if (nearest.word)
        command_usage("unknown command \"%s\"; did you mean \"%s\"?", name, nearest.word);
    else
        command_usage("unknown command \"%s\"", name);
    return NULL;
}

static int invoke(const struct command *command, char ***arguments)
{
    current_command = command;
    if (**arguments && !parse_options(command->options, command->options_end_at_command, arguments))
        return EXIT_USAGE;
    if (wants_help)
        return print_help(command);

    int count = (int)g_strv_length(*arguments);
    if (count < command->min_arguments)
        return command_usage("%s needs %s", command->name, command->arguments);
    if (command->max_arguments >= 0 && count > command->max_arguments)
        return command_usage("unexpected argument \"%s\"", (*arguments)[command->max_arguments]);
    return command->run(*arguments);
}

static int dispatch(char **argv)
{
    g_auto(GStrv) arguments = g_strdupv(argv);
    if (!parse_options(top_entries, true, &arguments))
        return EXIT_USAGE;
    if (wants_version) {
        puts(common_options.json ? "{\"version\":\"" TPOOLD_VERSION "\"}"
                                 : "tpoolctl " TPOOLD_VERSION);
        return EXIT_SUCCESS;
    }

    bool is_help = arguments[0] && g_str_equal(arguments[0], "help");
    const char *name = arguments[is_help];
    if (!name && (is_help || wants_help))
        return print_overview();
    const struct command *command = name ? find_command(name, arguments) : &status_command;
    if (!command)
        return EXIT_USAGE;
    return is_help ? print_help(command) : invoke(command, &arguments);
}

int command_main(int argc, char **argv)
{
    int status = argc > 0 ? dispatch(argv) : EXIT_USAGE;
    if (fflush(stdout) == EOF || ferror(stdout))
        return command_fail("cannot write the output: %s", g_strerror(errno));
    return status;
}
