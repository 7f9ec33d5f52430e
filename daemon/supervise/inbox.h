/* What other threads leave for the runner's thread. They may call under any lock. */
#pragma once

#include "plugin/plugin_task.h"
#include "supervise/assignment.h"

#include <pthread.h>

struct inbox {
    pthread_mutex_t lock;
    GQueue assignments; /* new, or with new orders */
    GSList *lookups;    /* those that have finished, the latest first */
    GSList *disposals;
    bool is_asleep;
    int wake_fd; /* an eventfd, which nobody reads */
};

/* Sets errno on failure. Clear it whatever this returns. */
bool inbox_init(struct inbox *inbox);
void inbox_clear(struct inbox *inbox);

/* These are as in struct runner. A start with an error, which it takes, only reports that. */
void inbox_start(struct inbox *inbox, struct job *job, char *error);
void inbox_stop(struct assignment *assignment, enum run_result reason, enum stop_level level);
void inbox_renew(struct assignment *assignment, const struct fleet_lease *lease);

feed_hold inbox_hold;       /* for an assignment */
plugin_defer inbox_dispose; /* for an inbox */
void inbox_add_lookup(struct inbox *inbox, struct pending_lookup *lookup);

/* The rest is for the runner's thread. */

/* Calls `each` for the assignments that are there now, with their orders brought up to date. */
void inbox_take_assignments(struct inbox *inbox, void (*each)(void *context, struct assignment *),
                            void *context);
GSList *inbox_take(struct inbox *inbox, GSList **list);
void inbox_remove(struct assignment *assignment);
void inbox_update_orders(struct assignment *assignment);

/* Returns whether it is empty. If so, whatever comes next writes to wake_fd, until inbox_wake(). */
bool inbox_sleep(struct inbox *inbox);
void inbox_wake(struct inbox *inbox);
