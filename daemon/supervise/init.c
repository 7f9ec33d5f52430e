#include "supervise/init.h"

#include <glib.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <systemd/sd-daemon.h>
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

bool is_served_as_init(void)
{
    g_autofree char *name = NULL;
    return getpid() == 1 ||
           (getppid() == 1 && g_file_get_contents("/proc/1/comm", &name, NULL, NULL) &&
            g_str_equal(name, "tpoold\n"));
}

uint64_t container_start(void)
{
    enum { START_TIME_FIELD = 20 }; /* counted from the end of the name */
    const ino_t hosts_namespace = 0xEFFFFFFC;
    struct stat namespace;
    g_autofree char *status = NULL;
    if (sd_booted() > 0 || stat("/proc/self/ns/pid", &namespace) < 0 ||
        namespace.st_ino == hosts_namespace ||
        !g_file_get_contents("/proc/1/stat", &status, NULL, NULL))
        return 0;
    g_auto(GStrv) fields = g_strsplit(strrchr(status, ')'), " ", START_TIME_FIELD + 2);
    return (uint64_t) namespace.st_ino << 32 ^ g_ascii_strtoull(fields[START_TIME_FIELD], NULL, 10);
}
