/* A hashed timing wheel with a slot for each millisecond.  Usage: wheel
 * timer_reset|timer_reset_bare The first locks a mutex and reads the clock in each call, as a
 * pool's timers must. */
#include "../bench.h"

#include <pthread.h>

enum { SLOTS = 8192 };
_Static_assert(IDLE_TIME / MS < SLOTS, "no timer has to go round");

static struct timer {
    struct timer *next, **link;
    int64_t deadline;
    void (*fire)(void *arg);
    void *arg;
} timers[IDLE_TIMERS], *slots[SLOTS];

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

static void reset(uint32_t index, int64_t now)
{
    struct timer *timer = &timers[index];
    if (timer->link && (*timer->link = timer->next))
        timer->next->link = timer->link;
    timer->deadline = now + IDLE_TIME;
    timer->link = &slots[(uint64_t)timer->deadline / MS % SLOTS];
    if ((timer->next = *timer->link))
        timer->next->link = &timer->next;
    *timer->link = timer;
}

static void reset_locked(uint32_t index, int64_t made_up)
{
    (void)made_up;
    pthread_mutex_lock(&mutex);
    reset(index, now_ns());
    pthread_mutex_unlock(&mutex);
}

static void expire(int64_t now)
{
    CHECK(!slots[now / MS % SLOTS]);
}

/* Until a process has had a second thread, glibc's mutexes skip their atomic instructions. */
static void *leave(void *unused)
{
    return unused;
}

int main(int argc, char **argv)
{
    CHECK(argc == 2 && pthread_create(&(pthread_t){ 0 }, NULL, leave, NULL) == 0);
    bool bare = is(argv[1], "timer_reset_bare");
    for (uint32_t i = 0; i < IDLE_TIMERS; i++)
        reset(i, bare ? 0 : now_ns());
    bench_begin(argv[1], "wheel", "");
    bench_resets(bare ? reset : reset_locked, bare ? expire : NULL);
}
