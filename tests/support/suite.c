/* Runs outlive a daemon by design, and so would outlive a test that fails or kills its daemon. So a
 * suite runs below a process that inherits all its orphans, and ends them. */
#include "support/suite.h"

#include "support/program.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

static int run_tests(void)
{
    /* Tests wait on conditions, so the time-out only has to catch a hang on a loaded machine. */
    setenv("CK_DEFAULT_TIMEOUT", "120", 0);

    SRunner *runner = srunner_create(test_suite());
    srunner_run_all(runner, CK_ENV);
    int failed = srunner_ntests_failed(runner);
    srunner_free(runner);
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}

/* Any signal but SIGCHLD ends the wait, as a failure. */
static int reap_until_end_of(pid_t tests, const sigset_t *signals)
{
    for (int number, status; sigwait(signals, &number) == 0 && number == SIGCHLD;)
        for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;)
            if (pid == tests)
                return status == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
    return EXIT_FAILURE;
}

static void end_descendants(void)
{
    do {
        g_autoptr(GArray) children = process_children(getpid());
        for (guint i = 0; i < children->len; i++)
            kill(g_array_index(children, pid_t, i), SIGKILL);
    } while (wait(NULL) > 0);
}

int main(void)
{
    sigset_t signals, before;
    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    sigprocmask(SIG_BLOCK, &signals, &before);
    prctl(PR_SET_CHILD_SUBREAPER, 1);

    pid_t tests = fork();
    if (tests == 0) {
        sigprocmask(SIG_SETMASK, &before, NULL);
        return run_tests();
    }
    int status = tests < 0 ? EXIT_FAILURE : reap_until_end_of(tests, &signals);
    end_descendants();
    return status;
}
