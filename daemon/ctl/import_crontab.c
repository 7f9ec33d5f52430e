/* tpoolctl import-crontab: prints a config that does what a crontab did. */
#include "crontab/files.h"
#include "ctl/commands.h"
#include "ctl/crontab_write.h"

#include <errno.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define PAM_ENVIRONMENT "/etc/environment"

static gboolean is_system;
static char *user_option;

static const GOptionEntry options[] = {
    FLAG_OPTION("system", 0, &is_system, "The file has a user column, as in /etc/crontab"),
    TEXT_OPTION("user", 0, &user_option, "USER", "The file is this user's crontab"),
    { 0 },
};

static bool is_in(const char *path, const char *cron_folder)
{
    g_autofree char *folder = g_path_get_dirname(path);
    g_autofree char *real = realpath(folder, NULL);
    g_autofree char *named = cron_path(cron_folder);
    g_autofree char *wanted = realpath(named, NULL);
    return real && g_strcmp0(real, wanted) == 0;
}

/* How the daemon names the jobs of the system crontab at path; NULL if there is none there. */
static char *system_prefix(const char *path)
{
    g_autofree char *name = g_path_get_basename(path);
    if (!g_str_equal(path, "-") && is_in(path, CRON_SYSTEM_FOLDER))
        return g_strconcat(SYSTEM_FOLDER_PREFIX, name, "/", NULL);
    return is_in(path, "/etc") && g_str_equal(name, "crontab") ? g_strdup(SYSTEM_FILE_PREFIX)
                                                               : NULL;
}

/* Else the import would start jobs that cron does not trust. */
static GString *read_trusted(const char *path, const char *user, char **refusal)
{
    g_autofree char *name = g_path_get_basename(path);
    bool is_named = !g_str_equal(path, "-");
    if (is_named && is_in(path, CRON_SYSTEM_FOLDER) && !cron_reads_name(name)) {
        *refusal = g_strdup("cron reads only names made of letters, digits, - and _");
        return NULL;
    }
    g_autofree char *prefix = system_prefix(path);
    if (prefix)
        return crontab_file_read(path, TRUST_SYSTEM, 0, refusal);
    if (is_named && is_in(path, CRON_SPOOL)) {
        const struct passwd *owner = getpwnam(user ? user : name);
        return crontab_file_read(path, TRUST_SPOOL, owner ? owner->pw_uid : 0, refusal);
    }

    struct stat status;
    if (is_named && stat(path, &status) == 0 && S_ISREG(status.st_mode) &&
        (status.st_mode & S_IWOTH)) {
        *refusal = g_strdup("any user may write to it; check it, then run chmod o-w");
        return NULL;
    }
    return crontab_read_named(path);
}

static bool sets_variables(const char *path)
{
    g_autofree char *text = NULL;
    return g_file_get_contents(path, &text, NULL, NULL) &&
           g_regex_match_simple("^[^#\\n]+=", text, G_REGEX_MULTILINE | G_REGEX_RAW, 0);
}

static bool print_tasks(const struct import *import)
{
    if (common_options.json) {
        json_t *tasks = import_to_json(import);
        if (!tasks)
            return false;
        command_print_json(tasks);
        json_decref(tasks);
        return true;
    }
    g_autofree char *config = import_to_config(import);
    if (config)
        fputs(config, stdout);
    return config;
}

static int report_and_print(const struct import *import)
{
    const struct crontab *crontab = import->crontab;
    for (unsigned i = 0; i < crontab->diagnostics->len; i++)
        command_warn("%s", ((struct diagnostic *)crontab->diagnostics->pdata[i])->text);
    if ((crontab->jobs->len || !crontab->errors) && !print_tasks(import))
        return command_fail("%s: its config would pass the limit of %d MB", crontab->source.path,
                            CONFIG_MB_MAX);
    return crontab->errors ? EXIT_FAILURE : EXIT_SUCCESS;
}

static int import_file(const char *path, const char *user)
{
    g_autofree char *refusal = NULL;
    g_autoptr(GString) text = read_trusted(path, user, &refusal);
    if (!text)
        return command_fail("cannot import %s: %s", path, refusal ? refusal : g_strerror(errno));

    g_autofree char *search_path = cron_search_path();
    struct crontab_source source = {
        .dialect = DIALECT_IMPORT,
        .path = strcmp(path, "-") == 0 ? "stdin" : path,
        .user = user,
        .is_restricted = user && !g_str_equal(user, "root"),
        .search_path = search_path,
    };
    g_autoptr(Crontab) crontab = import_read(&source, text->str, text->len);
    g_autofree char *prefix = user ? g_strconcat(user, "/", NULL) : system_prefix(path);
    struct import import = { crontab, prefix, .opens_sessions = geteuid() == 0 };
    if (!import.opens_sessions && sets_variables(PAM_ENVIRONMENT))
        import.env_file = PAM_ENVIRONMENT;
    return report_and_print(&import);
}

static int run(char **arguments)
{
    if (is_system && user_option)
        return command_usage("give --system or --user, not both");
    if (user_option && !crontab_is_user_name(user_option))
        return command_usage("--user takes a user's name");
    if (is_system || user_option)
        return import_file(arguments[0], user_option);

    /* Guessing would run another user's jobs as root. */
    const struct passwd *self = geteuid() == 0 ? NULL : getpwuid(geteuid());
    if (!self)
        return command_usage("say whose jobs these are: --user USER, or --system for a file with "
                             "a user column");
    g_autofree char *user = g_strdup(self->pw_name);
    return import_file(arguments[0], user);
}

const struct command import_crontab_command = {
    .name = "import-crontab",
    .arguments = "FILE",
    .summary = "Print a config that does what a crontab did",
    .details = "FILE may be - for standard input. Needs no daemon. Root must give --system or "
               "--user.\nWarnings say where the tasks will differ from cron; a line with an "
               "error is left out.",
    .min_arguments = 1,
    .max_arguments = 1,
    .options = options,
    .run = run,
};
