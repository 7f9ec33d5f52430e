#include "sync.h"

#include <errno.h>
#include <linux/futex.h>
#include <sched.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { PAUSE_ROUNDS = 48, LOCK_PAUSE_ROUNDS = 4, LOCK_PAUSES = 16, LOCK_YIELD_ROUNDS = 16 };
#define SPIN_TIME (20 * TPOOL_USEC)
#define NAP_TIME (20 * TPOOL_USEC)
#define FIGHT_TIME (20 * TPOOL_USEC)

/* On a busy machine a yield gives a stranger a whole time slice, where a sleeper would be woken at
 * once. A thread that meets two such yields close together sleeps instead, for a while. */
enum { YIELDS_TO_FORGET = 16 };
#define SLOW_YIELD (500 * TPOOL_USEC)
#define NO_YIELD_TIME (100 * TPOOL_MSEC)

static THREAD_LOCAL struct {
    int64_t no_yield_until;
    unsigned suspicion;
    int64_t last_loss;
} history;

int64_t tpool_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * TPOOL_SEC + now.tv_nsec;
}

bool tpool_futex_wait(futex_t *word, uint32_t expected, int64_t deadline)
{
    /* The system call takes longs, however wide time_t is. */
    long until[2] = { MIN(deadline / TPOOL_SEC, LONG_MAX), deadline % TPOOL_SEC };
    return syscall(SYS_futex, word, FUTEX_WAIT_BITSET_PRIVATE, expected,
                   deadline == TPOOL_FOREVER ? NULL : until, NULL, FUTEX_BITSET_MATCH_ANY) == 0 ||
           errno != ETIMEDOUT;
}

void tpool_futex_wake(futex_t *word, int count)
{
    syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, count, NULL, NULL, 0);
}

/* Yields unless this thread has learnt not to. Returns whether it did. */
static bool try_yield(int64_t now)
{
    if (now < history.no_yield_until)
        return false;
    sched_yield();
    int64_t after = tpool_now();
    if (after - now < SLOW_YIELD) {
        history.suspicion -= history.suspicion > 0;
        return true;
    }
    if (history.suspicion > 0)
        history.no_yield_until = after + NO_YIELD_TIME;
    history.suspicion = YIELDS_TO_FORGET;
    return true;
}

bool tpool_yield(void)
{
    return try_yield(tpool_now());
}

void tpool_nap(void)
{
    futex_t never = 0;
    tpool_futex_wait(&never, 0, tpool_now() + NAP_TIME);
}

void tpool_back_off(void)
{
    int64_t now = tpool_now();
    if (now - history.last_loss < FIGHT_TIME)
        sched_yield();
    history.last_loss = now;
}

bool tpool_spin(struct spin *spin)
{
    if (spin->rounds < PAUSE_ROUNDS) {
        spin->rounds++;
        cpu_relax();
        return true;
    }
    int64_t now = tpool_now();
    if (!spin->end)
        spin->end = now + SPIN_TIME;
    spin->over = now >= spin->end || !try_yield(now);
    return !spin->over;
}

void tpool_lock_contended(struct lock *lock)
{
    /* Looking rarely leaves the cache line with the holder, who then gets several turns done. */
    for (int round = 0; round < LOCK_PAUSE_ROUNDS + LOCK_YIELD_ROUNDS; round++) {
        if (round < LOCK_PAUSE_ROUNDS)
            cpu_pause(LOCK_PAUSES);
        else if (!tpool_yield())
            break;
        if (load_relaxed(&lock->word) == LOCK_FREE && lock_try(lock))
            return;
    }
    while (atomic_exchange_explicit(&lock->word, LOCK_HAS_SLEEPERS, memory_order_acquire))
        tpool_futex_wait(&lock->word, LOCK_HAS_SLEEPERS, TPOOL_FOREVER);
}
