#include "service/ticker.h"

#include "base/clock.h"
#include "base/fd.h"
#include "base/thread.h"

#include <errno.h>
#include <poll.h>
#include <sys/timerfd.h>

/* When timers are dense, waking for each costs most of a core; this gathers them. */
#define SHORTEST_SLEEP 200

struct ticker {
    struct engine_clock clock; /* first, so that the clock's address is the ticker's */
    struct engine *engine;
    int deadline_fd; /* a timer on the boot clock */
    int step_fd;     /* a timer on the wall clock that never expires, but tells of each step */
    pthread_t thread;
    bool started;
    atomic_bool stopping;
    _Atomic usec_t last_tick;
};

static usec_t elapsed(G_GNUC_UNUSED struct engine_clock *clock)
{
    return boot_time();
}

static usec_t wall(G_GNUC_UNUSED struct engine_clock *clock)
{
    return clock_read(CLOCK_REALTIME);
}

static void wake_at(struct engine_clock *clock, usec_t deadline)
{
    struct ticker *ticker = (struct ticker *)clock;
    /* A time of 0 disarms; the floor below keeps a real deadline from being 0. */
    struct itimerspec when = { 0 };
    if (deadline != USEC_NEVER) {
        usec_t earliest = atomic_load(&ticker->last_tick) + SHORTEST_SLEEP;
        deadline = MAX(deadline, earliest);
        when.it_value = timespec_of(deadline);
    }
    timerfd_settime(ticker->deadline_fd, TFD_TIMER_ABSTIME, &when, NULL);
}

/* If the clock is set meanwhile this fails with ECANCELED, but the timer is armed all the same. */
static void watch_for_steps(struct ticker *ticker)
{
    struct itimerspec never = { .it_value.tv_sec = INT64_C(9000000000) };
    timerfd_settime(ticker->step_fd, TFD_TIMER_ABSTIME | TFD_TIMER_CANCEL_ON_SET, &never, NULL);
}

/* Neither timer is ever read: setting one again clears it, and each tick sets the deadline. */
static void *tick_until_stopped(void *arg)
{
    struct ticker *ticker = arg;
    struct pollfd fds[] = {
        { .fd = ticker->deadline_fd, .events = POLLIN },
        { .fd = ticker->step_fd, .events = POLLIN },
    };
    for (;;) {
        int ready = poll(fds, G_N_ELEMENTS(fds), -1);
        if (atomic_load(&ticker->stopping))
            return NULL;
        if (ready > 0 && fds[1].revents) {
            watch_for_steps(ticker);
            if (atomic_load(&ticker->stopping))
                return NULL; /* that call may have undone ticker_stop()'s wake-up */
            engine_clock_changed(ticker->engine);
        }
        atomic_store(&ticker->last_tick, boot_time());
        engine_tick(ticker->engine);
    }
}

struct ticker *ticker_new(char **error)
{
    struct ticker *ticker = g_new0(struct ticker, 1);
    ticker->clock = (struct engine_clock){ elapsed, wall, wake_at };
    ticker->deadline_fd = timerfd_create(CLOCK_BOOTTIME, TFD_CLOEXEC | TFD_NONBLOCK);
    ticker->step_fd = timerfd_create(CLOCK_REALTIME, TFD_CLOEXEC | TFD_NONBLOCK);
    if (ticker->deadline_fd < 0 || ticker->step_fd < 0) {
        *error = g_strdup_printf("cannot make a timer: %s", g_strerror(errno));
        ticker_free(ticker);
        return NULL;
    }
    watch_for_steps(ticker);
    return ticker;
}

struct engine_clock *ticker_clock(struct ticker *ticker)
{
    return &ticker->clock;
}

bool ticker_start(struct ticker *ticker, struct engine *engine, char **error)
{
    ticker->engine = engine;
    ticker->started = thread_start(&ticker->thread, "timer", SIGNALS_INHERITED, tick_until_stopped,
                                   ticker, error);
    return ticker->started;
}

void ticker_stop(struct ticker *ticker)
{
    if (!ticker->started)
        return;
    /* By the step timer, since the engine may set the other at any moment. */
    struct itimerspec at_once = { .it_value.tv_nsec = 1 };
    atomic_store(&ticker->stopping, true);
    timerfd_settime(ticker->step_fd, TFD_TIMER_ABSTIME, &at_once, NULL);
    pthread_join(ticker->thread, NULL);
    ticker->started = false;
}

void ticker_free(struct ticker *ticker)
{
    if (!ticker)
        return;
    fd_close(&ticker->deadline_fd);
    fd_close(&ticker->step_fd);
    g_free(ticker);
}
