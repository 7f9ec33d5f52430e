#include "service/helper_thread.h"

#include <glib.h>

bool helper_thread_start(struct helper_thread *thread, const char *name, void *(*body)(void *),
                         void *context, char **error)
{
    *thread = (struct helper_thread){ .lock = PTHREAD_MUTEX_INITIALIZER,
                                      .wake = PTHREAD_COND_INITIALIZER };
    int failure = pthread_create(&thread->id, NULL, body, context);
    if (failure) {
        *error = g_strdup_printf("cannot start the %s thread: %s", name, g_strerror(failure));
        return false;
    }
    pthread_setname_np(thread->id, name);
    return true;
}

void helper_thread_poke(struct helper_thread *thread)
{
    pthread_mutex_lock(&thread->lock);
    if (!thread->poked && !thread->resting)
        pthread_cond_signal(&thread->wake);
    thread->poked = true;
    pthread_mutex_unlock(&thread->lock);
}

void helper_thread_end(struct helper_thread *thread)
{
    pthread_mutex_lock(&thread->lock);
    thread->ending = true;
    pthread_cond_signal(&thread->wake);
    pthread_mutex_unlock(&thread->lock);
    pthread_join(thread->id, NULL);
}

/* Returns false at the deadline. */
static bool sleep_until(struct helper_thread *thread, usec_t deadline)
{
    if (deadline == USEC_NEVER)
        return pthread_cond_wait(&thread->wake, &thread->lock) == 0;
    struct timespec time = { deadline / USEC_SEC, deadline % USEC_SEC * 1000 };
    return pthread_cond_clockwait(&thread->wake, &thread->lock, CLOCK_MONOTONIC, &time) == 0;
}

bool helper_thread_wait(struct helper_thread *thread, usec_t limit)
{
    usec_t deadline = usec_add(limit, g_get_monotonic_time());
    pthread_mutex_lock(&thread->lock);
    while (!thread->poked && !thread->ending && sleep_until(thread, deadline))
        continue;
    thread->poked = false;
    bool goes_on = !thread->ending;
    pthread_mutex_unlock(&thread->lock);
    return goes_on;
}

void helper_thread_rest(struct helper_thread *thread, usec_t time)
{
    usec_t deadline = usec_add(time, g_get_monotonic_time());
    pthread_mutex_lock(&thread->lock);
    thread->resting = true;
    while (!thread->ending && sleep_until(thread, deadline))
        continue;
    thread->resting = false;
    pthread_mutex_unlock(&thread->lock);
}
