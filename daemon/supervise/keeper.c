#include "supervise/keeper.h"

#include "base/fd.h"
#include "base/thread.h"

#include <glib.h>
#include <pthread.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

struct keeper {
    int epoll_fd, wake_fd;
    pthread_t thread;
    bool has_thread;

    pthread_mutex_t lock; /* guards the rest */
    struct errand *deferred;
    bool is_ending;
};

static void run_deferred(struct keeper *keeper)
{
    for (;;) {
        pthread_mutex_lock(&keeper->lock);
        struct errand *errand = keeper->deferred;
        if (errand)
            keeper->deferred = errand->next;
        pthread_mutex_unlock(&keeper->lock);
        if (!errand)
            return;
        errand->run(errand->context);
    }
}

static void *serve(void *argument)
{
    struct keeper *keeper = argument;
    for (;;) {
        /* One at a time, since an errand may free another that is ready. */
        struct epoll_event event;
        if (epoll_wait(keeper->epoll_fd, &event, 1, -1) != 1)
            continue;

        struct errand *errand = event.data.ptr;
        eventfd_t count;
        if (!errand)
            eventfd_read(keeper->wake_fd, &count);

        pthread_mutex_lock(&keeper->lock);
        bool is_ending = keeper->is_ending;
        pthread_mutex_unlock(&keeper->lock);
        if (is_ending)
            return NULL;

        if (errand)
            errand->run(errand->context);
        else
            run_deferred(keeper);
    }
}

bool keeper_watch(struct keeper *keeper, int fd, struct errand *errand)
{
    struct epoll_event event = { .events = EPOLLIN, .data.ptr = errand };
    return epoll_ctl(keeper->epoll_fd, EPOLL_CTL_ADD, fd, &event) == 0;
}

struct keeper *keeper_new(void)
{
    struct keeper *keeper = g_new0(struct keeper, 1);
    pthread_mutex_init(&keeper->lock, NULL);
    keeper->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    keeper->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    keeper->has_thread =
        keeper->epoll_fd >= 0 && keeper->wake_fd >= 0 &&
        keeper_watch(keeper, keeper->wake_fd, NULL) &&
        thread_start(&keeper->thread, "tpoold-keeper", SIGNALS_BLOCKED, serve, keeper, NULL);
    if (keeper->has_thread)
        return keeper;
    keeper_free(keeper);
    return NULL;
}

void keeper_free(struct keeper *keeper)
{
    if (!keeper)
        return;
    pthread_mutex_lock(&keeper->lock);
    keeper->is_ending = true;
    pthread_mutex_unlock(&keeper->lock);
    if (keeper->has_thread) {
        eventfd_write(keeper->wake_fd, 1);
        pthread_join(keeper->thread, NULL);
    }
    run_deferred(keeper);

    fd_close(&keeper->epoll_fd);
    fd_close(&keeper->wake_fd);
    pthread_mutex_destroy(&keeper->lock);
    g_free(keeper);
}

void keeper_defer(struct keeper *keeper, struct errand *errand)
{
    pthread_mutex_lock(&keeper->lock);
    errand->next = keeper->deferred;
    keeper->deferred = errand;
    if (!errand->next)
        eventfd_write(keeper->wake_fd, 1);
    pthread_mutex_unlock(&keeper->lock);
}

void keeper_unwatch(struct keeper *keeper, int fd)
{
    epoll_ctl(keeper->epoll_fd, EPOLL_CTL_DEL, fd, NULL);
}
