/* A thread that sleeps until it is poked, for work that must stay off the main loop. */
#pragma once

#include "schedule/usec.h"

#include <pthread.h>
#include <stdbool.h>

struct helper_thread {
    pthread_t id;
    pthread_mutex_t lock;
    pthread_cond_t wake;
    bool poked, ending; /* under lock */
    bool resting;       /* under lock: a poke need not wake it */
};

/* The thread inherits the caller's signal mask. */
bool helper_thread_start(struct helper_thread *thread, const char *name, void *(*body)(void *),
                         void *context, char **error);

/* Safe from any thread. Pokes that come before the thread looks count as one. */
void helper_thread_poke(struct helper_thread *thread);

/* Asks the body to return, and waits until it has, at most limit (or USEC_NEVER). */
void helper_thread_end(struct helper_thread *thread, usec_t limit);

/* For the body: waits for a poke, at most limit (or USEC_NEVER). False when it should return. */
bool helper_thread_wait(struct helper_thread *thread, usec_t limit);

/* For the body: lets time pass, unless it should return. Pokes are kept for the next wait. */
void helper_thread_rest(struct helper_thread *thread, usec_t time);
