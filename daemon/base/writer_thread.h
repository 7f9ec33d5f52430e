/* A thread that writes for others, with the lock and the condition that it shares with them. */
#pragma once

#include "base/thread.h"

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
