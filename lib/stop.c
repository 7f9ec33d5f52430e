/* Requests to stop, and the waits that they cut short. */
#include "pool.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

/* A thread in tpool_wait_fd(). */
struct poller {
    struct link link;
    const struct run *root;
    int wake_fd;
};

static bool is_stopped(const struct run *root)
{
    return atomic_load(&root->pool->stops_all) ||
           (root->job && atomic_load(&root->job->word) & JOB_STOP) ||
           (root->group && group_is_cancelled(root->group));
}

bool tpool_stop_requested(void)
{
    return tpool_current_run && is_stopped(tpool_current_run->root);
}

void tpool_wake_stopped(struct tpool *pool)
{
    pool_notice_fork(pool);
    futex_broadcast(&pool->stop_requests);
    lock_acquire(&pool->pollers_lock);
    for (struct link *link = pool->pollers.next; link != &pool->pollers; link = link->next) {
        struct poller *poller = CONTAINER_OF(link, struct poller, link);
        if (is_stopped(poller->root))
            eventfd_write(poller->wake_fd, 1);
    }
    lock_release(&pool->pollers_lock);
}

int tpool_sleep(int64_t duration)
{
    futex_t never = 0;
    futex_t *requests = tpool_current_run ? &tpool_current_run->root->pool->stop_requests : &never;
    for (int64_t deadline = deadline_in(duration);;) {
        uint32_t seen = atomic_load(requests);
        if (tpool_stop_requested())
            return -ECANCELED;
        if (deadline_passed(deadline))
            return 0;
        tpool_futex_wait(requests, seen, deadline);
    }
}

/* A wake_fd of -1 is none. */
static int poll_until(int fd, int events, int wake_fd, int64_t deadline)
{
    struct pollfd fds[] = { { .fd = fd, .events = events }, { .fd = wake_fd, .events = POLLIN } };
    while (!tpool_stop_requested()) {
        int64_t left = time_left(deadline);
        left = MIN(MAX(left, 0), INT32_MAX * TPOOL_SEC);
        struct timespec timeout = { .tv_sec = left / TPOOL_SEC, .tv_nsec = left % TPOOL_SEC };
        if (ppoll(fds, 2, deadline == TPOOL_FOREVER ? NULL : &timeout, NULL) < 0 && errno != EINTR)
            return -errno;
        if (fds[0].revents)
            return fds[0].revents & POLLNVAL ? -EBADF : fds[0].revents;
        if (!fds[1].revents && deadline_passed(deadline))
            return -ETIMEDOUT;
    }
    return -ECANCELED;
}

int tpool_wait_fd(int fd, int events, int64_t timeout)
{
    if (fd < 0)
        return -EBADF;
    int64_t deadline = deadline_in(timeout);
    int r = poll_until(fd, events, -1, tpool_current_run ? 0 : deadline);
    if (r != -ETIMEDOUT || !tpool_current_run || deadline_passed(deadline))
        return r;

    struct poller poller = { .root = tpool_current_run->root, .wake_fd = eventfd(0, EFD_CLOEXEC) };
    if (poller.wake_fd < 0)
        return -errno;
    struct tpool *pool = poller.root->pool;
    pool_notice_fork(pool);
    lock_acquire(&pool->pollers_lock);
    list_append(&pool->pollers, &poller.link);
    lock_release(&pool->pollers_lock);

    r = poll_until(fd, events, poller.wake_fd, deadline);

    lock_acquire(&pool->pollers_lock);
    list_remove(&poller.link);
    lock_release(&pool->pollers_lock);
    close(poller.wake_fd);
    return r;
}
