/* From the command line to the command that it names, and --help. */
#include "ctl/commands.h"

#include "base/text.h"
#include "config/words.h"

#include <errno.h>
#include <stdio.h>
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
    FLAG_OPTION("json", 0, &common_options.json, "Print JSON"),
    TEXT_OPTION("socket", 0, &common_options.socket, "PATH",
                "The daemon's socket ($TPOOLD_SOCKET)"),
    FLAG_OPTION("help", 'h', &wants_help, "Show this help"),
    { 0 },
};

static const GOptionEntry top_entries[] = {
    FLAG_OPTION("version", 0, &wants_version, "Show the version"),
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

static const GOptionEntry *find_option(const GOptionEntry *entry, const char *name, size_t length,
                                       bool is_long)
{
    for (; entry && entry->long_name; entry++)
        if (is_long ? strncmp(entry->long_name, name, length) == 0 && !entry->long_name[length]
                    : entry->short_name == *name)
            return entry;
    return NULL;
}

static void store_value(const GOptionEntry *entry, char *value)
{
    if (entry->arg == G_OPTION_ARG_FILENAME) {
        *(char **)entry->arg_data = value;
        return;
    }
    char ***list = entry->arg_data;
    size_t count = string_count((const char *const *)*list);
    *list = g_renew(char *, *list, count + 2);
    (*list)[count] = value;
    (*list)[count + 1] = NULL;
}

/* Takes "--name", "--name=value" or letters such as "-wn5". If the value is the next word, it moves
 * *word on. Returns NULL, or what is wrong. */
static const char *take_option(const GOptionEntry *own, char ***word)
{
    bool is_long = (**word)[1] == '-';
    for (char *name = **word + 1 + is_long, *rest; *name; name = rest) {
        rest = is_long ? strchrnul(name, '=') : name + 1;
        const GOptionEntry *entry = find_option(own, name, rest - name, is_long);
        if (!entry && !(entry = find_option(common_entries, name, rest - name, is_long)))
            return "Unknown option";
        if (entry->arg != G_OPTION_ARG_NONE) {
            if (!*rest && !(*word)[1])
                return "Missing argument for";
            store_value(entry, *rest ? rest + is_long : *++*word);
            break;
        }
        if (is_long && *rest)
            return "Unexpected value in";
        *(gboolean *)entry->arg_data = TRUE;
    }
    return NULL;
}

/* Leaves in words what is not an option. The first is a name, and goes too. GLib's parser would
 * misread "-n5" and keep some "--", and getopt_long() would take abbreviations. */
static bool parse_options(const GOptionEntry *own, bool stop_at_argument, char **words)
{
    char **kept = words;
    bool are_over = false;
    for (char **word = words + 1; *word; word++) {
        const char *fault;
        if (are_over || **word != '-' || !(*word)[1]) {
            *kept++ = *word;
            are_over |= stop_at_argument;
        } else if (g_str_equal(*word, "--")) {
            are_over = true;
        } else if ((fault = take_option(own, &word))) {
            common_options.json |= g_strv_contains((const char *const *)word, "--json");
            return !command_usage("%s %s", fault, *word);
        }
    }
    *kept = NULL;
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

static int invoke(const struct command *command, char **arguments)
{
    current_command = command;
    if (*arguments && !parse_options(command->options, command->options_end_at_command, arguments))
        return EXIT_USAGE;
    if (wants_help)
        return print_help(command);

    int count = (int)g_strv_length(arguments);
    if (count < command->min_arguments)
        return command_usage("%s needs %s", command->name, command->arguments);
    if (command->max_arguments >= 0 && count > command->max_arguments)
        return command_usage("unexpected argument \"%s\"", arguments[command->max_arguments]);
    return command->run(arguments);
}

static int dispatch(char **arguments)
{
    if (!parse_options(top_entries, true, arguments))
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
    return is_help ? print_help(command) : invoke(command, arguments);
}

int command_main(int argc, char **argv)
{
    int status = argc > 0 ? dispatch(argv) : EXIT_USAGE;
    if (fflush(stdout) == EOF || ferror(stdout))
        return command_fail("cannot write the output: %s", g_strerror(errno));
    return status;
}
