#include "report/writer_thread.h"

#include <glib.h>
#include <signal.h>

void writer_thread_init(struct writer_thread *thread)
{
    /* The lock is held for moments, and whoever waits for it may hold the engine's: spin first. */
    thread->lock = (pthread_mutex_t)PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP;

    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&thread->changed, &attributes);
    pthread_condattr_destroy(&attributes);
}

void writer_thread_destroy(struct writer_thread *thread)
{
    pthread_cond_destroy(&thread->changed);
    pthread_mutex_destroy(&thread->lock);
}

bool writer_thread_start(struct writer_thread *thread, const char *name, void *(*run)(void *),
                         void *context, char **error)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int failure = pthread_create(&thread->id, NULL, run, context);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (failure) {
        *error = g_strdup_printf("cannot start the %s thread: %s", name, g_strerror(failure));
        return false;
    }
    pthread_setname_np(thread->id, name);
    return true;
}

bool writer_thread_wait(struct writer_thread *thread, usec_t deadline)
{
    if (deadline == USEC_NEVER)
        return pthread_cond_wait(&thread->changed, &thread->lock) == 0;
    struct timespec until = { deadline / USEC_SEC, deadline % USEC_SEC * 1000 };
    return pthread_cond_timedwait(&thread->changed, &thread->lock, &until) == 0;
}
