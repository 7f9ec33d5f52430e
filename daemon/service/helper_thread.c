#include "service/helper_thread.h"

#include "base/clock.h"
#include "base/thread.h"

#include <glib.h>

bool helper_thread_start(struct helper_thread *thread, const char *name, void *(*body)(void *),
                         void *context, char **error)
{
    *thread = (struct helper_thread){ .lock = PTHREAD_MUTEX_INITIALIZER,
                                      .wake = PTHREAD_COND_INITIALIZER };
    return thread_start(&thread->id, name, SIGNALS_INHERITED, body, context, error);
}

void helper_thread_poke(struct helper_thread *thread)
{
    pthread_mutex_lock(&thread->lock);
    if (!thread->poked && !thread->resting)
        pthread_cond_signal(&thread->wake);
    thread->poked = true;
    pthread_mutex_unlock(&thread->lock);
}

void helper_thread_end(struct helper_thread *thread, usec_t limit)
{
    pthread_mutex_lock(&thread->lock);
    thread->ending = true;
    pthread_cond_signal(&thread->wake);
    pthread_mutex_unlock(&thread->lock);
    if (limit == USEC_NEVER) {
        pthread_join(thread->id, NULL);
        return;
    }
    struct timespec deadline = timespec_of(g_get_real_time() + limit);
    pthread_timedjoin_np(thread->id, NULL, &deadline);
}

bool helper_thread_wait(struct helper_thread *thread, usec_t limit)
{
    usec_t deadline = usec_add(limit, g_get_monotonic_time());
    pthread_mutex_lock(&thread->lock);
    while (!thread->poked && !thread->ending &&
           cond_wait_until(&thread->wake, &thread->lock, deadline))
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
    while (!thread->ending && cond_wait_until(&thread->wake, &thread->lock, deadline))
        continue;
    thread->resting = false;
    pthread_mutex_unlock(&thread->lock);
}
