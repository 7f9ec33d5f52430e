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
