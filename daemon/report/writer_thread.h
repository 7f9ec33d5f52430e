/* A thread that writes for others, with the lock and the condition that it shares with them. */
#pragma once

#include "schedule/usec.h"

#include <pthread.h>
#include <stdbool.h>

struct writer_thread {
    pthread_t id;
    pthread_mutex_t lock;
    pthread_cond_t changed; /* always broadcast: the writer and those who wait for it share it */
};

void writer_thread_init(struct writer_thread *thread);
void writer_thread_destroy(struct writer_thread *thread);

/* The thread has every signal blocked. */
bool writer_thread_start(struct writer_thread *thread, const char *name, void *(*run)(void *),
                         void *context, char **error);

/* Waits, with the lock held, for `changed` or for a deadline on g_get_monotonic_time(), which may
 * be USEC_NEVER. Returns false if the deadline has passed. */
bool writer_thread_wait(struct writer_thread *thread, usec_t deadline);
