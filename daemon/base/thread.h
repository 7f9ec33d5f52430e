/* Starting the daemon's own threads, and waiting in them. */
#pragma once

#include "schedule/usec.h"

#include <pthread.h>
#include <stdbool.h>

/* A pool's workers get the signal mask of the thread that made the pool. */
enum thread_signals { SIGNALS_INHERITED, SIGNALS_BLOCKED };

/* On failure it sets errno and, unless error is NULL, a message to be freed with g_free(). */
bool thread_start(pthread_t *id, const char *name, enum thread_signals signals,
                  void *(*body)(void *), void *context, char **error);

/* Waits, with the lock held, for the condition or for a deadline on g_get_monotonic_time(), which
 * may be USEC_NEVER. Returns false if the deadline has passed. */
bool cond_wait_until(pthread_cond_t *condition, pthread_mutex_t *lock, usec_t deadline);

/* A thread that writes for others, with the lock and the condition that it shares with them. */

struct writer_thread {
    pthread_t id;
    pthread_mutex_t lock;
    pthread_cond_t changed; /* always broadcast: the writer and those who wait for it share it */
};

static inline void writer_thread_init(struct writer_thread *thread)
{
    /* The lock is held for moments, and whoever waits for it may hold the engine's: spin first. */
    *thread = (struct writer_thread){ .lock = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP,
                                      .changed = PTHREAD_COND_INITIALIZER };
}

static inline void writer_thread_destroy(struct writer_thread *thread)
{
    pthread_cond_destroy(&thread->changed);
    pthread_mutex_destroy(&thread->lock);
}

static inline bool writer_thread_wait(struct writer_thread *thread, usec_t deadline)
{
    return cond_wait_until(&thread->changed, &thread->lock, deadline);
}
