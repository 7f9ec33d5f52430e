#include "supervise/inbox.h"

#include "base/clock.h"
#include "base/fd.h"

#include <sys/eventfd.h>

bool inbox_init(struct inbox *inbox)
{
    *inbox = (struct inbox){ .lock = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP,
                             .wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK) };
    return inbox->wake_fd >= 0;
}

void inbox_clear(struct inbox *inbox)
{
    fd_close(&inbox->wake_fd);
    pthread_mutex_destroy(&inbox->lock);
}

static void unlock_and_wake(struct inbox *inbox)
{
    bool was_asleep = inbox->is_asleep;
    inbox->is_asleep = false;
    pthread_mutex_unlock(&inbox->lock);
    if (was_asleep)
        eventfd_write(inbox->wake_fd, 1);
}

static struct orders *lock_orders(struct assignment *assignment)
{
    pthread_mutex_lock(&assignment->inbox->lock);
    return &assignment->posted;
}

static void post_and_unlock(struct assignment *assignment)
{
    member_move(&assignment->in_inbox, &assignment->inbox->assignments);
    unlock_and_wake(assignment->inbox);
}

void inbox_start(struct inbox *inbox, struct job *job, char *error)
{
    struct assignment *assignment = job->handle = assignment_new(inbox);
    assignment->job = job;
    assignment->error = error;
    *lock_orders(assignment) = (struct orders){
        .level = job->deadlines.level,
        .reason = job->deadlines.stopped_as,
        .lease_term_at = job->deadlines.lease_term_at,
        .lease_kill_at = job->deadlines.lease_kill_at,
        .hold_position = OUTPUT_POSITION_NONE,
    };
    post_and_unlock(assignment);
}

void inbox_stop(struct assignment *assignment, enum run_result reason, enum stop_level level)
{
    struct orders *orders = lock_orders(assignment);
    if (orders->level == STOP_NONE)
        orders->reason = reason;
    orders->level = MAX(orders->level, level);
    post_and_unlock(assignment);
}

void inbox_renew(struct assignment *assignment, const struct fleet_lease *lease)
{
    struct orders *orders = lock_orders(assignment);
    orders->lease_term_at = lease->term_at;
    orders->lease_kill_at = lease->kill_at;
    post_and_unlock(assignment);
}

void inbox_hold(void *assignment, uint64_t position)
{
    struct orders *orders = lock_orders(assignment);
    orders->hold_position = position;
    orders->hold_renewed = boot_time();
    post_and_unlock(assignment);
}

void inbox_update_orders(struct assignment *assignment)
{
    assignment->orders = *lock_orders(assignment);
    pthread_mutex_unlock(&assignment->inbox->lock);
}

static void add(struct inbox *inbox, GSList **list, void *item)
{
    pthread_mutex_lock(&inbox->lock);
    *list = g_slist_prepend(*list, item);
    unlock_and_wake(inbox);
}

void inbox_dispose(void *inbox, struct plugin_disposal *disposal)
{
    add(inbox, &((struct inbox *)inbox)->disposals, disposal);
}

void inbox_add_lookup(struct inbox *inbox, struct pending_lookup *lookup)
{
    add(inbox, &inbox->lookups, lookup);
}

void inbox_take_assignments(struct inbox *inbox, void (*each)(void *context, struct assignment *),
                            void *context)
{
    pthread_mutex_lock(&inbox->lock);
    for (guint count = inbox->assignments.length; count > 0; count--) {
        struct assignment *assignment = inbox->assignments.head->data;
        member_move(&assignment->in_inbox, NULL);
        assignment->orders = assignment->posted;
        pthread_mutex_unlock(&inbox->lock);
        each(context, assignment);
        pthread_mutex_lock(&inbox->lock);
    }
    pthread_mutex_unlock(&inbox->lock);
}

GSList *inbox_take(struct inbox *inbox, GSList **list)
{
    pthread_mutex_lock(&inbox->lock);
    GSList *items = g_steal_pointer(list);
    pthread_mutex_unlock(&inbox->lock);
    return items;
}

void inbox_remove(struct assignment *assignment)
{
    lock_orders(assignment);
    member_move(&assignment->in_inbox, NULL);
    pthread_mutex_unlock(&assignment->inbox->lock);
}

bool inbox_sleep(struct inbox *inbox)
{
    pthread_mutex_lock(&inbox->lock);
    bool is_empty = !inbox->assignments.head && !inbox->lookups && !inbox->disposals;
    inbox->is_asleep = is_empty;
    pthread_mutex_unlock(&inbox->lock);
    return is_empty;
}

void inbox_wake(struct inbox *inbox)
{
    pthread_mutex_lock(&inbox->lock);
    inbox->is_asleep = false;
    pthread_mutex_unlock(&inbox->lock);
}
