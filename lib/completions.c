/* Settled futures for an event loop. The eventfd is written when the list gains its first, and read
 * when it loses its last, both under the lock, so a burst costs two system calls. */
#include "pool.h"

#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

struct tpool_completions {
    struct lock lock; /* guards the rest */
    int fd;           /* -1 once destroyed */
    size_t unsettled;
    struct link settled;
};

struct completion {
    struct listener listener;
    struct link link;
    struct tpool_completions *completions;
    struct tpool_future *future;
    void *tag;
};

int tpool_completions_create(struct tpool_completions **completions)
{
    struct tpool_completions *created = calloc(1, sizeof *created);
    if (!created)
        return -ENOMEM;
    created->fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (created->fd < 0) {
        int r = -errno;
        free(created);
        return r;
    }
    list_init(&created->settled);
    *completions = created;
    return 0;
}

static void unlock_or_free(struct tpool_completions *completions)
{
    bool unused = completions->fd < 0 && completions->unsettled == 0;
    lock_release(&completions->lock);
    if (unused)
        free(completions);
}

int tpool_completions_fd(const struct tpool_completions *completions)
{
    return completions->fd;
}

static struct tpool_future *tell_loop(struct listener *listener, struct tpool_future *job)
{
    struct completion *completion = CONTAINER_OF(listener, struct completion, listener);
    struct tpool_completions *completions = completion->completions;
    lock_acquire(&completions->lock);
    bool open = completions->fd >= 0;
    if (open && list_is_empty(&completions->settled))
        eventfd_write(completions->fd, 1);
    if (open)
        list_append(&completions->settled, &completion->link);
    completions->unsettled--;
    unlock_or_free(completions);
    if (!open) {
        free(completion);
        tpool_future_release(job);
    }
    return NULL;
}

int tpool_completions_add(struct tpool_completions *completions, struct tpool_future *future,
                          void *tag)
{
    tpool_future_check(future);
    struct completion *completion = malloc(sizeof *completion);
    if (!completion)
        return -ENOMEM;
    *completion = (struct completion){
        .listener.tell = tell_loop, .completions = completions, .future = future, .tag = tag
    };
    lock_acquire(&completions->lock);
    completions->unsettled++;
    lock_release(&completions->lock);
    tpool_job_listen(future, &completion->listener);
    return 0;
}

struct tpool_future *tpool_completions_take(struct tpool_completions *completions, void **tag)
{
    struct completion *first = NULL;
    lock_acquire(&completions->lock);
    if (!list_is_empty(&completions->settled)) {
        first = CONTAINER_OF(completions->settled.next, struct completion, link);
        list_remove(&first->link);
        if (list_is_empty(&completions->settled) && completions->fd >= 0)
            eventfd_read(completions->fd, &(eventfd_t){ 0 });
    }
    lock_release(&completions->lock);
    if (!first)
        return NULL;

    struct tpool_future *future = first->future;
    if (tag)
        *tag = first->tag;
    free(first);
    return future;
}

void tpool_completions_destroy(struct tpool_completions *completions)
{
    if (!completions)
        return;
    lock_acquire(&completions->lock);
    close(completions->fd);
    completions->fd = -1;
    completions->unsettled++; /* so that it outlasts the loop below */
    lock_release(&completions->lock);

    for (struct tpool_future *future; (future = tpool_completions_take(completions, NULL));)
        tpool_future_release(future);
    lock_acquire(&completions->lock);
    completions->unsettled--;
    unlock_or_free(completions);
}
