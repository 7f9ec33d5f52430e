#include "base/thread.h"

#include "base/clock.h"

#include <errno.h>
#include <glib.h>
#include <signal.h>

bool thread_start(pthread_t *id, const char *name, enum thread_signals signals,
                  void *(*body)(void *), void *context, char **error)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, signals == SIGNALS_BLOCKED ? &all : NULL, &before);
    int failure = pthread_create(id, NULL, body, context);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (!failure)
        pthread_setname_np(*id, name);
    else if (error)
        *error = g_strdup_printf("cannot start the %s thread: %s", name, g_strerror(failure));
    errno = failure;
    return !failure;
}

bool cond_wait_until(pthread_cond_t *condition, pthread_mutex_t *lock, usec_t deadline)
{
    if (deadline == USEC_NEVER)
        return pthread_cond_wait(condition, lock) == 0;
    struct timespec until = timespec_of(deadline);
    return pthread_cond_clockwait(condition, lock, CLOCK_MONOTONIC, &until) == 0;
}
