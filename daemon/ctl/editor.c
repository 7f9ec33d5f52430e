#include "ctl/editor.h"

#include "ctl/command.h"

#include <stdio.h>
#include <unistd.h>

bool editor_run(const char *path)
{
    static const char script[] =
        "eval \"${VISUAL:-${EDITOR:-$(command -v editor || echo vi)}}\" '\"$1\"'";
    const char *argv[] = { "/bin/sh", "-c", script, "tpoolctl", path, NULL };
    g_autoptr(GError) error = NULL;
    int status;
    if (g_spawn_sync(NULL, (char **)argv, NULL, G_SPAWN_CHILD_INHERITS_STDIN, NULL, NULL, NULL,
                     NULL, &status, &error) &&
        g_spawn_check_exit_status(status, &error))
        return true;
    command_fail("the editor failed: %s", error->message);
    return false;
}

bool editor_wants_another_go(void)
{
    char reply[64];
    if (!isatty(STDIN_FILENO))
        return false;
    fputs("Edit it again? [Y/n] ", stderr);
    return fgets(reply, sizeof reply, stdin) && g_ascii_tolower(reply[0]) != 'n';
}
