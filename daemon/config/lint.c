#include "base/fd.h"
#include "base/text.h"
#include "config/command_lint.h"
#include "config/loader.h"
#include "config/trust.h"
#include "schedule/duration.h"

#include <errno.h>
#include <grp.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define ACCOUNT_BUFFER_SIZE (16 * 1024)
#define PROGRAM_CHARACTERS G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_./+-"

enum question {
    ASK_PROGRAM,
    ASK_USER,
    ASK_OTHER_USER,
    ASK_GROUP,
    ASK_DIRECTORY,
    ASK_FILE,
    ASK_NOT_BASH
};

/* Of one schedule, and of all in a load. */
enum { DUE_TIMES_SAMPLED = 2000, DUE_TIMES_SAMPLED_IN_ALL = 200000 };

static bool is_number(const char *text)
{
    return text[strspn(text, G_CSET_DIGITS)] == '\0';
}

/* What we may not look at may well be there. */
static bool is_missing(const char *path, mode_t type, mode_t permissions)
{
    struct stat status;
    if (stat(path, &status) < 0)
        return errno != EACCES;
    return (status.st_mode & S_IFMT) != type || !(status.st_mode & permissions);
}

static bool is_missing_program(const char *program, const char *search_path)
{
    if (*program == '/')
        return is_missing(program, S_IFREG, 0111);
    g_auto(GStrv) folders = g_strsplit(search_path, ":", -1);
    for (char **folder = folders; *folder; folder++) {
        g_autofree char *path = g_build_filename(*folder, program, NULL);
        if (**folder != '/' || !is_missing(path, S_IFREG, 0111))
            return false;
    }
    return true;
}

static bool is_other_than_bash(const char *shell)
{
    g_autofree char *real = realpath(shell, NULL);
    return !real || !g_str_has_suffix(real, "/bash");
}

static bool look_up_fault(enum question question, const char *subject, const char *search_path)
{
    char buffer[ACCOUNT_BUFFER_SIZE];
    struct passwd user, *found_user;
    struct group group, *found_group;

    switch (question) {
    case ASK_PROGRAM:
        return is_missing_program(subject, search_path);
    case ASK_USER:
    case ASK_OTHER_USER:
        if (is_number(subject) || getpwnam_r(subject, &user, buffer, sizeof buffer, &found_user))
            return false;
        if (question == ASK_USER)
            return !found_user;
        return found_user && geteuid() != 0 && user.pw_uid != geteuid();
    case ASK_GROUP:
        return !is_number(subject) &&
               getgrnam_r(subject, &group, buffer, sizeof buffer, &found_group) == 0 &&
               !found_group;
    case ASK_DIRECTORY:
        return is_missing(subject, S_IFDIR, 0777);
    case ASK_FILE:
        return is_missing(subject, S_IFREG, 0777);
    case ASK_NOT_BASH:
        return is_other_than_bash(subject);
    }
    return false;
}

static bool host_has_fault(struct loader *loader, enum question question, const char *subject,
                           const char *search_path)
{
    if (loader->findings.warnings > FINDINGS_MAX)
        return false;
    char kind[] = { 'a' + question, '\0' };
    g_autofree char *key = g_strconcat(kind, subject, search_path ? "\n" : NULL, search_path, NULL);
    void *answer;
    if (!g_hash_table_lookup_extended(loader->host_answers, key, NULL, &answer)) {
        answer = GINT_TO_POINTER(look_up_fault(question, subject, search_path));
        g_hash_table_insert(loader->host_answers, g_steal_pointer(&key), answer);
    }
    return answer;
}

void lint_user_exists(struct loader *loader, const struct place *place, unsigned key,
                      const char *user)
{
    if (user && host_has_fault(loader, ASK_USER, user, NULL))
        key_warning(loader, place, key, "this host has no user \"%s\"; create it", user);
    else if (user && host_has_fault(loader, ASK_OTHER_USER, user, NULL))
        key_warning(loader, place, key, "only a daemon that root runs can become \"%s\"", user);
}

void lint_group_exists(struct loader *loader, const struct place *place, unsigned key,
                       const char *group)
{
    if (group && host_has_fault(loader, ASK_GROUP, group, NULL))
        key_warning(loader, place, key, "this host has no group \"%s\"; create it", group);
}

bool lint_lacks_sendmail(struct loader *loader)
{
    return host_has_fault(loader, ASK_PROGRAM, "sendmail", TASK_DEFAULT_PATH);
}

/* NULL if it cannot be known before the run. */
static const char *search_path_of(const struct task_conf *task)
{
    FOR_EACH_STRING (item, task->env)
        if (g_str_has_prefix(*item, "PATH="))
            return *item + strlen("PATH=");
    return task->env_file ? NULL : TASK_DEFAULT_PATH;
}

static void lint_program(struct loader *loader, const struct place *place, unsigned key,
                         const struct task_conf *task, const char *program)
{
    bool is_searched = !strchr(program, '/');
    const char *search_path = is_searched ? search_path_of(task) : NULL;
    bool has_space = key == KEY_EXEC && strchr(program, ' ');
    bool is_known = *program == '/' || search_path;
    if (is_known ? !host_has_fault(loader, ASK_PROGRAM, program, search_path) : !has_space)
        return;

    if (has_space)
        key_warning(loader, place, key,
                    "the program is not found, and its name has a space; "
                    "give each argument a string of its own");
    else if (is_searched)
        key_warning(loader, place, key,
                    "the program \"%s\" is not in the task's PATH; install it, or give its path",
                    program);
    else
        key_warning(loader, place, key, "the program \"%s\" is missing or not executable", program);
}

static bool is_shell_word(const char *word)
{
    static const char *const words[] = {
        ".",       "alias",    "break",   "builtin", "case",   "cd",        "command",  "continue",
        "coproc",  "declare",  "echo",    "eval",    "exec",   "exit",      "export",   "false",
        "for",     "function", "getopts", "hash",    "if",     "kill",      "let",      "local",
        "mapfile", "printf",   "pushd",   "pwd",     "read",   "readarray", "readonly", "return",
        "select",  "set",      "shift",   "shopt",   "source", "test",      "time",     "times",
        "trap",    "true",     "type",    "typeset", "ulimit", "umask",     "unset",    "until",
        "wait",    "while",    NULL,
    };
    return g_strv_contains(words, word);
}

static bool is_bourne_shell(const char *shell)
{
    static const char *const names[] = { "sh", "dash", "bash", NULL };
    const char *slash = strrchr(shell, '/');
    return g_strv_contains(names, slash ? slash + 1 : shell);
}

static bool mentions_pipefail(const char *const *argv)
{
    while (*argv && !strstr(*argv, "pipefail"))
        argv++;
    return *argv;
}

static void lint_lookalike(struct loader *loader, const struct place *place, unsigned key,
                           const char *text)
{
    gunichar character = text ? find_lookalike(text) : 0;
    if (character)
        key_warning(loader, place, key, LOOKALIKE_WARNING, character);
}

static void lint_percent(struct loader *loader, const struct place *place, unsigned key,
                         const char *text)
{
    if (strstr(text, "\\%"))
        key_warning(loader, place, key,
                    "\\%% is needed only in a crontab, and within quotes its backslash stays; "
                    "write a plain %%");
}

static void lint_command(struct loader *loader, const struct place *place,
                         const struct task_conf *task)
{
    lint_percent(loader, place, KEY_COMMAND, task->command);
    if (!is_bourne_shell(task->shell[0]))
        return;
    g_autofree char *syntax = shell_syntax(task->command);
    lint_lookalike(loader, place, KEY_COMMAND, syntax);

    const char *bashism =
        g_str_has_suffix(task->shell[0], "bash") ? NULL : syntax_find_bashism(syntax);
    if (bashism && host_has_fault(loader, ASK_NOT_BASH, task->shell[0], NULL))
        key_warning(loader, place, KEY_COMMAND,
                    "`%s` is bash's, and %s is not bash; set shell = \"/bin/bash\"", bashism,
                    task->shell[0]);
    if (task->on_success && syntax_has_pipeline(syntax) && !mentions_pipefail(task->argv))
        key_warning(loader, place, KEY_COMMAND,
                    "a pipeline succeeds if its last program does, so on_success may follow a "
                    "failure; set shell = [\"/bin/bash\", \"-o\", \"pipefail\"]");
}

/* Only a plain first word: anything more is the shell's to understand. */
static void lint_first_word(struct loader *loader, const struct place *place,
                            const struct task_conf *task)
{
    const char *start = task->command + strspn(task->command, " \t\n");
    size_t length = strspn(start, PROGRAM_CHARACTERS);
    if (length == 0 || !strchr(" \t\n;|&", start[length]) ||
        start[length + strspn(start + length, " \t")] == '(')
        return;
    g_autofree char *word = g_strndup(start, length);
    if (*word == '/' || !is_shell_word(word))
        lint_program(loader, place, KEY_COMMAND, task, word);
}

/* What follows a -c is a script, whose shell will expand it. */
static void lint_variables(struct loader *loader, const struct place *place,
                           const struct task_conf *task)
{
    for (const char *const *argument = task->argv; *argument; argument++) {
        const char *text = *argument;
        if (text[0] == '-' && text[1] != '-' && g_str_has_suffix(text, "c"))
            return;
        for (const char *dollar = text; (dollar = strchr(dollar, '$')); dollar++) {
            if (g_ascii_isalpha(dollar[1]) || dollar[1] == '_' || dollar[1] == '{') {
                key_warning(loader, place, KEY_EXEC,
                            "item %td holds a $NAME, which is passed on as written; "
                            "use `command` to have a shell expand it",
                            argument - task->argv + 1);
                return;
            }
        }
    }
}

static void lint_env(struct loader *loader, const struct place *place, const struct task_conf *task)
{
    FOR_EACH_STRING (entry, task->env)
        if (g_str_has_prefix(*entry, "PATH=") && strchr(*entry, '$'))
            key_warning(loader, place, KEY_ENV,
                        "PATH holds a $NAME, which is not expanded; write every folder out");
}

static void lint_env_file(struct loader *loader, const struct place *place,
                          const struct task_conf *task)
{
    g_autofree char *key = g_strjoin("\n", "trust", task->env_file, task->user, NULL);
    if (!g_hash_table_add(loader->host_answers, g_steal_pointer(&key)))
        return;
    char buffer[ACCOUNT_BUFFER_SIZE];
    struct passwd entry, *found = NULL;
    if (task->user &&
        (getpwnam_r(task->user, &entry, buffer, sizeof buffer, &found) != 0 || !found))
        return;

    g_autofree char *distrust = NULL;
    int fd =
        trusted_open(task->env_file,
                     found ? &(struct task_user){ entry.pw_uid, entry.pw_gid } : NULL, &distrust);
    fd_close(&fd);
    if (distrust)
        key_warning(loader, place, KEY_ENV_FILE, "runs will fail: %s", distrust);
}

/* A gap between two due times of at least `span`, within about a year; or 0. */
static usec_t find_long_gap(struct loader *loader, const struct schedule *schedule, usec_t span)
{
    if (schedule->kind != SCHEDULE_CRON)
        return schedule->period >= span ? schedule->period : 0;
    usec_t now = loader->options->now, due = schedule_next(schedule, now);
    for (int i = 0; i < DUE_TIMES_SAMPLED && due - now < 400 * USEC_DAY &&
                    loader->due_times_sampled++ < DUE_TIMES_SAMPLED_IN_ALL;
         i++) {
        usec_t last = schedule_previous(schedule, usec_add(due, span - 1));
        if (last == due)
            return schedule_next(schedule, due) - due;
        due = last;
    }
    return 0;
}

static void lint_expect_success(struct loader *loader, const struct place *place,
                                const struct task_conf *task)
{
    usec_t gap = find_long_gap(loader, &task->schedule, task->expect_success);
    g_autofree char *text = gap ? duration_format(gap) : NULL;
    if (gap)
        key_warning(loader, place, KEY_EXPECT_SUCCESS,
                    "the schedule leaves %s between two runs, so the task will be overdue though "
                    "nothing fails; allow more than that",
                    text);
}

static void lint_host(struct loader *loader, const struct place *place,
                      const struct task_conf *task)
{
    if (task->action == ACTION_EXEC) {
        lint_program(loader, place, KEY_EXEC, task, task->argv[0]);
    } else if (task->action == ACTION_COMMAND) {
        if (place_sets(place, KEY_SHELL))
            lint_program(loader, place, KEY_SHELL, task, task->shell[0]);
        if (is_bourne_shell(task->shell[0]))
            lint_first_word(loader, place, task);
    }

    lint_env(loader, place, task);
    lint_user_exists(loader, place, KEY_USER, task->user);
    lint_group_exists(loader, place, KEY_GROUP, task->group);
    FOR_EACH_STRING (name, task->operators)
        if (**name == '@')
            lint_group_exists(loader, place, KEY_OPERATORS, *name + 1);
        else if (host_has_fault(loader, ASK_USER, *name, NULL))
            key_warning(loader, place, KEY_OPERATORS,
                        "this host has no user \"%s\"; create it, or write \"@%s\" for a group",
                        *name, *name);
    if (task->directory && host_has_fault(loader, ASK_DIRECTORY, task->directory, NULL))
        key_warning(loader, place, KEY_DIRECTORY, "there is no folder \"%s\"; create it",
                    task->directory);
    if (task->env_file && host_has_fault(loader, ASK_FILE, task->env_file, NULL))
        key_warning(loader, place, KEY_ENV_FILE, "there is no file \"%s\"; create it",
                    task->env_file);
    else if (task->env_file)
        lint_env_file(loader, place, task);
    if (task->mail_to && lint_lacks_sendmail(loader))
        key_warning(loader, place, KEY_MAIL_TO, NO_SENDMAIL);
}

void task_lint(struct loader *loader, const struct place *place, const struct task_conf *task)
{
    if (task->name && is_number(task->name))
        key_warning(loader, place, KEY_NAME,
                    "tpoolctl may take \"%s\" for the number of a run; add a letter", task->name);
    if (task->action == ACTION_COMMAND)
        lint_command(loader, place, task);
    else if (task->action == ACTION_EXEC)
        lint_variables(loader, place, task);
    for (size_t i = 0; task->action == ACTION_EXEC && task->argv[i]; i++) {
        lint_percent(loader, place, KEY_EXEC, task->argv[i]);
        lint_lookalike(loader, place, KEY_EXEC, task->argv[i]);
    }
    lint_lookalike(loader, place, KEY_NAME, task->name);
    if (task->expect_success)
        lint_expect_success(loader, place, task);
    if (task->enabled)
        lint_host(loader, place, task);
}

char *describe_weaker_limits(unsigned controllers)
{
    if (!controllers)
        return NULL;
    GString *text = g_string_new("no cgroup controller is delegated, so");
    if (controllers & CONTROLLER_MEMORY)
        g_string_append(text, " memory bounds each process's allocations, not their sum;");
    if (controllers & CONTROLLER_CPU)
        g_string_append(text, " cpu is rounded up to whole CPUs, for each run;");
    if (controllers & CONTROLLER_PIDS)
        g_string_append(text, " processes counts all of the user's, and does not bind root;");
    return g_string_free(g_string_truncate(text, text->len - 1), false);
}

/* Once for each controller, since the host is the cause and not the task. */
static void lint_controllers(struct loader *loader, const struct place *place, unsigned key,
                             const struct tree_limits *limits, unsigned *untold)
{
    g_autofree char *text = describe_weaker_limits(controllers_for(limits) & *untold);
    if (text)
        key_warning(loader, place, key, "here and in other limits: %s", text);
    *untold &= ~controllers_for(limits);
}

static void lint_budget(struct loader *loader, const struct place *place,
                        const struct task_conf *task)
{
    size_t index;
    if (!task->pool || !find_index(loader->pool_indexes, task->pool, &index) ||
        !controllers_for(&g_array_index(loader->pools, struct pool_conf, index).limits))
        return;
    if (task->action == ACTION_UNIT || (task->action == ACTION_PLUGIN && task->in_process))
        key_warning(loader, place, task->action == ACTION_UNIT ? KEY_UNIT : KEY_IN_PROCESS,
                    "the limits of pool \"%s\" do not hold for this task", task->pool);
    FOR_EACH_STRING (property, task->sandbox)
        if (g_str_has_prefix(*property, "Slice="))
            key_warning(loader, place, KEY_SYSTEMD,
                        "with a Slice of its own, the limits of pool \"%s\" bound each run of this "
                        "task apart from the pool's other runs",
                        task->pool);
}

void limits_lint(struct loader *loader)
{
    unsigned untold = loader->options->missing_controllers;
    for (guint i = 0; i < loader->pool_places->len; i++)
        lint_controllers(loader, &g_array_index(loader->pool_places, struct place, i),
                         POOL_KEY_LIMITS, &g_array_index(loader->pools, struct pool_conf, i).limits,
                         &untold);
    for (guint i = 0; i < loader->tasks->len; i++) {
        const struct task_conf *task = task_at(loader, i);
        const struct place *place = place_at(loader, i);
        lint_budget(loader, place, task);
        if (!task->sandbox)
            lint_controllers(loader, place, KEY_LIMITS, &task->limits.tree, &untold);
        if (loader->options->lacks_systemd && (task->sandbox || task->action == ACTION_UNIT))
            key_warning(loader, place, task->sandbox ? KEY_SYSTEMD : KEY_UNIT,
                        "runs will fail, as systemd does not run this host");
    }
}
