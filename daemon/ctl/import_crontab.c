/* tpoolctl import-crontab: prints a config that does what a crontab did. */
#include "ctl/commands.h"
#include "ctl/crontab.h"

#include <errno.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define READ_LIMIT (CRONTAB_MB_MAX * MEGABYTE + 1)
#define PAM_ENVIRONMENT "/etc/environment"

static gboolean is_system;
static char *user_option;

static const GOptionEntry options[] = {
    FLAG_OPTION("system", 0, &is_system, "The file has a user column, as in /etc/crontab"),
    TEXT_OPTION("user", 0, &user_option, "USER", "The file is this user's crontab"),
    { 0 },
};

/* Returns 0 or an errno value. */
static int read_file(const char *path, GString *text)
{
    FILE *file = strcmp(path, "-") == 0 ? stdin : fopen(path, "re");
    if (!file)
        return errno;
    g_string_set_size(text, fread(text->str, 1, READ_LIMIT, file));
    int error = ferror(file) ? errno : 0;
    fclose(file);
    return error;
}

static bool sets_variables(const char *path)
{
    g_autofree char *text = NULL;
    return g_file_get_contents(path, &text, NULL, NULL) &&
           g_regex_match_simple("^[^#\\n]+=", text, G_REGEX_MULTILINE | G_REGEX_RAW, 0);
}

static bool print_tasks(const struct crontab *crontab)
{
    if (common_options.json) {
        json_t *tasks = crontab_to_json(crontab);
        if (!tasks)
            return false;
        command_print_json(tasks);
        json_decref(tasks);
        return true;
    }
    g_autofree char *config = crontab_to_config(crontab);
    if (config)
        fputs(config, stdout);
    return config;
}

static int import(const char *path, const char *user)
{
    g_autoptr(GString) text = g_string_sized_new(READ_LIMIT);
    int error = read_file(path, text);
    if (error)
        return command_fail("cannot read %s: %s", path, g_strerror(error));

    struct crontab_source source = {
        .path = strcmp(path, "-") == 0 ? "stdin" : path,
        .user = user,
        .env_file = sets_variables(PAM_ENVIRONMENT) ? PAM_ENVIRONMENT : NULL,
    };
    g_autoptr(Crontab) crontab = crontab_read(&source, text->str, text->len);
    for (unsigned i = 0; i < crontab->diagnostics->len; i++)
        command_warn("%s", g_array_index(crontab->diagnostics, struct diagnostic, i).text);
    if (crontab->has_errors)
        return EXIT_FAILURE;
    if (!print_tasks(crontab))
        return command_fail("%s: its config would pass the limit of %d MB", source.path,
                            CONFIG_MB_MAX);
    return EXIT_SUCCESS;
}

static int run(char **arguments)
{
    if (is_system && user_option)
        return command_usage("give --system or --user, not both");
    if (user_option && !crontab_is_user_name(user_option))
        return command_usage("--user takes a user's name");
    if (is_system || user_option)
        return import(arguments[0], user_option);

    /* Guessing would run another user's jobs as root. */
    const struct passwd *self = geteuid() == 0 ? NULL : getpwuid(geteuid());
    if (!self)
        return command_usage("say whose jobs these are: --user USER, or --system for a file with "
                             "a user column");
    g_autofree char *user = g_strdup(self->pw_name);
    return import(arguments[0], user);
}

const struct command import_crontab_command = {
    .name = "import-crontab",
    .arguments = "FILE",
    .summary = "Print a config that does what a crontab did",
    .details = "FILE may be - for standard input. Needs no daemon. Root must give --system or "
               "--user.\nWarnings say where the tasks will differ from cron; after an error, "
               "no config is printed.",
    .min_arguments = 1,
    .max_arguments = 1,
    .options = options,
    .run = run,
};
