/* A thread for what outlives a run. It starts at once, since threads may have run out by the time
 * that it is needed, and sleeps when there is no work. */
#pragma once

#include <stdbool.h>

struct keeper;

/* The caller's, and embedded in whatever it serves. */
struct errand {
    void (*run)(void *context);
    void *context;
    struct errand *next;
};

/* Returns NULL, with errno set, for lack of descriptors or threads. */
struct keeper *keeper_new(void);

/* Ends the thread, and runs the errands that are still deferred. Accepts NULL. */
void keeper_free(struct keeper *keeper);

/* Runs the errand once, soon. Never blocks. */
void keeper_defer(struct keeper *keeper, struct errand *errand);

/* Runs the errand whenever fd is readable. Only an errand may end the watch. */
bool keeper_watch(struct keeper *keeper, int fd, struct errand *errand);
void keeper_unwatch(struct keeper *keeper, int fd);
