#include "supervise/init.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static void reap_children(pid_t daemon)
{
    enum { SIGNALLED = 128 };
    int status;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;)
        if (pid == daemon)
            _exit(WIFEXITED(status) ? WEXITSTATUS(status) : SIGNALLED + WTERMSIG(status));
}

void serve_as_init(void)
{
    if (getpid() != 1)
        return;

    sigset_t all, before;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &before);
    signal(SIGCHLD, SIG_DFL);

    pid_t daemon = fork();
    if (daemon < 0) {
        perror("tpoold: cannot fork");
        exit(EXIT_FAILURE);
    }
    if (daemon == 0) {
        sigprocmask(SIG_SETMASK, &before, NULL);
        return;
    }

    for (;;) {
        siginfo_t info;
        int number = sigwaitinfo(&all, &info);
        if (number == SIGCHLD)
            reap_children(daemon);
        else if (number > 0 && info.si_code != SI_KERNEL) /* a terminal's reach both already */
            kill(daemon, number);
    }
}
