#include "ctl/paging.h"

#include "base/text.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static GPid pager;
static int terminal;
static bool takes_errors;

static const char *pager_command(void)
{
    const char *chosen = g_getenv("PAGER");
    if (chosen)
        return *chosen ? chosen : NULL;
    g_autofree char *less = g_find_program_in_path("less");
    return less ? "less" : NULL;
}

bool paging_is_possible(void)
{
    return isatty(STDOUT_FILENO) && g_strcmp0(g_getenv("TERM"), "dumb") != 0 && pager_command();
}

/* The user has left the pager early, and it may still be putting the terminal back. */
static void on_pager_gone(G_GNUC_UNUSED int number)
{
    waitpid(pager, NULL, 0);
    _exit(EXIT_SUCCESS);
}

void paging_begin(void)
{
    /* less: quit if one screen is enough, show colours, and leave the text on the screen. */
    g_auto(GStrv) env = g_environ_setenv(g_get_environ(), "LESS", "FRX", FALSE);
    if (g_getenv("SUDO_UID")) /* leave to read logs is not leave to start a shell */
        env = g_environ_setenv(env, "LESSSECURE", "1", TRUE);

    int input;
    if (!g_spawn_async_with_pipes(NULL, (char **)STRING_LIST("/bin/sh", "-c", pager_command()), env,
                                  G_SPAWN_DO_NOT_REAP_CHILD, NULL, NULL, &pager, &input, NULL, NULL,
                                  NULL))
        return;
    signal(SIGINT, SIG_IGN); /* it is the pager's */
    signal(SIGPIPE, on_pager_gone);
    terminal = dup(STDOUT_FILENO);
    dup2(input, STDOUT_FILENO);
    takes_errors = isatty(STDERR_FILENO);
    if (takes_errors)
        dup2(input, STDERR_FILENO);
    close(input);
}

void paging_end(void)
{
    if (!pager)
        return;
    fflush(stdout);
    dup2(terminal, STDOUT_FILENO);
    if (takes_errors)
        dup2(terminal, STDERR_FILENO);
    close(terminal);
    waitpid(pager, NULL, 0);
}
