/* The `crontab` command. Root works on the spool itself, and any other user asks the daemon, so
 * this program needs no rights of its own. */
#include "base/fd.h"
#include "config/paths.h"
#include "crontab/files.h"
#include "crontab/spool.h"
#include "ctl/client.h"
#include "ctl/command.h"
#include "ctl/editor.h"

#include <getopt.h>
#include <pwd.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* How long root waits for the daemon to take a change. */
enum { PATIENCE_SECONDS = 5 };

static const char usage[] = "usage: crontab [-u USER] [-n] [FILE]\n"
                            "       crontab [-u USER] -e | -l | [-i] -r\n"
                            "Installs FILE, or standard input, as the user's crontab.\n"
                            "  -e  edit it\n"
                            "  -l  print it\n"
                            "  -r  remove it; with -i, ask first\n"
                            "  -n  only check FILE\n";

static const char first_text[] =
    "# One job a line: minute, hour, day of month, month, day of week, command.\n"
    "# See crontab(1), and `tpoolctl tasks` once it is installed.\n"
    "#\n"
    "# 30 2 * * mon-fri  $HOME/bin/backup\n";

struct owner {
    char *name;
    uid_t uid;
};

static bool is_root(void)
{
    return geteuid() == 0;
}

/* Consumes request. Sets *answer, which is NULL if the user has no crontab. */
static int ask_daemon(json_t *request, json_t **answer)
{
    int status = client_try(request, NULL, NULL, answer);
    if (!client_error_is(*answer, WIRE_NOT_FOUND))
        return status == EXIT_SUCCESS ? status : client_report(*answer);
    g_clear_pointer(answer, json_decref);
    return EXIT_SUCCESS;
}

static void stop_waiting(G_GNUC_UNUSED int signal)
{
    _exit(EXIT_SUCCESS);
}

/* So that a script's next command finds the jobs. */
static int await_daemon(void)
{
    if (access(common_options.socket, F_OK) < 0)
        return EXIT_SUCCESS;
    signal(SIGALRM, stop_waiting);
    alarm(PATIENCE_SECONDS);
    g_autoptr(json_t) answer = NULL;
    client_try(json_pack("{ss sb}", "command", "crontab", "wait", true), NULL, NULL, &answer);
    alarm(0);
    return EXIT_SUCCESS;
}

/* Not an error of this program's, and so worded as scripts expect it. */
static int say_none(const struct owner *owner)
{
    fprintf(stderr, "no crontab for %s\n", owner->name);
    return EXIT_FAILURE;
}

/* *text is NULL if there is none. */
static int fetch(const struct owner *owner, GString **text)
{
    if (is_root()) {
        g_autofree char *error = NULL;
        *text = spool_read(owner->name, &error);
        return error ? command_fail("%s", error) : EXIT_SUCCESS;
    }
    g_autoptr(json_t) answer = NULL;
    int status = ask_daemon(client_request("crontab"), &answer);
    size_t length;
    g_autofree char *bytes = wire_to_bytes(json_object_get(answer, "text"), &length);
    *text = bytes ? g_string_new_len(bytes, (gssize)length) : NULL;
    return status;
}

static int store(const struct owner *owner, const GString *text)
{
    g_autofree char *error = NULL;
    if (is_root())
        return spool_write(owner->name, owner->uid, text, &error) ? await_daemon()
                                                                  : command_fail("%s", error);
    json_t *request = client_request("crontab");
    json_object_set_new(request, "text", wire_from_bytes(text->str, (gssize)text->len));
    return client_call(request, NULL);
}

static int list(const struct owner *owner)
{
    g_autoptr(GString) text = NULL;
    int status = fetch(owner, &text);
    if (status != EXIT_SUCCESS || !text)
        return status != EXIT_SUCCESS ? status : say_none(owner);

    /* On a terminal, control characters could hide a job from root. */
    bool is_shown = isatty(STDOUT_FILENO);
    for (const char *next = text->str; next < text->str + text->len; next++) {
        if (is_shown && g_ascii_iscntrl(*next) && *next != '\n' && *next != '\t')
            printf("\\x%02x", *next);
        else
            putchar(*next);
    }
    return fflush(stdout) == 0 ? EXIT_SUCCESS : command_fail("%s", g_strerror(errno));
}

static bool confirms_removal(const struct owner *owner)
{
    char reply[64];
    fprintf(stderr, "crontab: really delete %s's crontab? (y/n) ", owner->name);
    return fgets(reply, sizeof reply, stdin) && g_ascii_tolower(reply[0]) == 'y';
}

static int remove_crontab(const struct owner *owner)
{
    if (is_root()) {
        g_autofree char *error = NULL;
        if (spool_remove(owner->name, &error))
            return await_daemon();
        return error ? command_fail("%s", error) : say_none(owner);
    }
    g_autoptr(json_t) answer = NULL;
    int status = ask_daemon(json_pack("{ss sb}", "command", "crontab", "remove", true), &answer);
    return answer ? status : say_none(owner);
}

static GString *read_file(const char *path)
{
    GString *text = crontab_read_named(path);
    if (!text)
        command_fail("cannot read %s: %s", path, g_strerror(errno));
    return text;
}

static bool checks(const struct owner *owner, const char *name, const GString *text)
{
    g_autoptr(Crontab) crontab = spool_check(owner->name, owner->uid, name, text);
    for (unsigned i = 0; i < crontab->diagnostics->len; i++)
        command_warn("%s", ((struct diagnostic *)crontab->diagnostics->pdata[i])->text);
    if (crontab->errors)
        command_warn("the crontab has errors, and is not installed");
    return !crontab->errors;
}

static int install(const struct owner *owner, const char *path, bool only_checks)
{
    g_autoptr(GString) text = read_file(path);
    if (!text || !checks(owner, g_str_equal(path, "-") ? "stdin" : path, text))
        return EXIT_FAILURE;
    return only_checks ? EXIT_SUCCESS : store(owner, text);
}

static int replace_unless_changed(const struct owner *owner, const GString *original,
                                  const GString *text)
{
    g_autoptr(GString) present = NULL;
    int status = fetch(owner, &present);
    if (status != EXIT_SUCCESS)
        return status;
    if (original && present ? !g_string_equal(original, present) : original != present)
        return command_fail("the crontab changed while you were editing it");
    command_warn("installing new crontab");
    return store(owner, text);
}

static int edit_copy(const struct owner *owner, const GString *original, const GString *start,
                     const char *copy)
{
    do {
        g_autoptr(GString) text = editor_run(copy) ? read_file(copy) : NULL;
        if (!text)
            return EXIT_FAILURE;
        if (g_string_equal(text, start)) {
            fputs("No modification made\n", stderr);
            return EXIT_SUCCESS;
        }
        if (checks(owner, copy, text))
            return replace_unless_changed(owner, original, text);
    } while (editor_wants_another_go());
    return EXIT_FAILURE;
}

static int edit(const struct owner *owner)
{
    g_autoptr(GString) original = NULL;
    int status = fetch(owner, &original);
    if (status != EXIT_SUCCESS)
        return status;

    /* Editors know the syntax by the file's name. */
    g_autoptr(GString) sample = g_string_new(first_text);
    const GString *start = original ? original : sample;
    g_autoptr(GError) error = NULL;
    g_autofree char *folder = g_dir_make_tmp("crontab.XXXXXX", &error);
    g_autofree char *copy = folder ? g_build_filename(folder, "crontab", NULL) : NULL;
    if (!copy || !g_file_set_contents(copy, start->str, (gssize)start->len, &error))
        return command_fail("cannot make a copy to edit: %s", error->message);

    status = edit_copy(owner, original, start, copy);
    if (status != EXIT_SUCCESS)
        command_warn("your version is in %s", copy);
    else if (unlink(copy) == 0)
        rmdir(folder);
    return status;
}

static int find_owner(const char *name, struct owner *owner)
{
    const struct passwd *user = name ? getpwnam(name) : getpwuid(geteuid());
    if (!user)
        return name ? command_fail("user `%s' unknown", name)
                    : command_fail("your user id has no name on this host");
    if (!is_root() && user->pw_uid != geteuid())
        return command_fail("must be privileged to use -u");
    if (!crontab_is_user_name(user->pw_name) || (is_root() && !spool_admits(user->pw_name)))
        return command_fail("the user %s cannot use this program", user->pw_name);
    *owner = (struct owner){ g_strdup(user->pw_name), user->pw_uid };
    return EXIT_SUCCESS;
}

static int misuse(void)
{
    fputs(usage, stderr);
    return EXIT_FAILURE;
}

int main(int argc, char **argv)
{
    const char *user = NULL;
    int action = 0;
    bool asks = false;
    for (int option; (option = getopt(argc, argv, "u:elrnih")) != -1;) {
        if (option == 'h')
            return fputs(usage, stdout) < 0;
        if (option == 'u')
            user = optarg;
        else if (option == 'i')
            asks = true;
        else if (option == '?' || (action && action != option))
            return misuse();
        else
            action = option;
    }
    if (argc - optind > (!action || action == 'n'))
        return misuse();

    /* Never a user's own daemon, whose socket its tasks are given. */
    g_autofree char *socket =
        g_getenv(CRON_ROOT_VARIABLE) ? default_socket_path() : g_strdup(SYSTEM_SOCKET_PATH);
    common_options.socket = socket;
    command_program = "crontab";

    struct owner owner = { 0 };
    int status = find_owner(user, &owner);
    if (status == EXIT_SUCCESS && action == 'l')
        status = list(&owner);
    else if (status == EXIT_SUCCESS && action == 'e')
        status = edit(&owner);
    else if (status == EXIT_SUCCESS && action == 'r')
        status = !asks || confirms_removal(&owner) ? remove_crontab(&owner) : EXIT_SUCCESS;
    else if (status == EXIT_SUCCESS)
        status = install(&owner, optind < argc ? argv[optind] : "-", action == 'n');
    g_free(owner.name);
    return status;
}
