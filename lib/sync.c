#include "sync.h"

#include <errno.h>
#include <linux/futex.h>
#include <sched.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { PAUSE_ROUNDS = 48, LOCK_PAUSE_ROUNDS = 2, LOCK_PAUSES = 16, LOCK_YIELD_ROUNDS = 16 };
#define SPIN_TIME (20 * TPOOL_USEC)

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
    spin->over = now >= spin->end;
    if (!spin->over)
        sched_yield();
    return !spin->over;
}

void tpool_lock_contended(struct lock *lock)
{
    /* Looking rarely leaves the cache line with the holder, who then gets several turns done. */
    for (int round = 0; round < LOCK_PAUSE_ROUNDS + LOCK_YIELD_ROUNDS; round++) {
        if (round < LOCK_PAUSE_ROUNDS)
            cpu_pause(LOCK_PAUSES);
        else
            sched_yield();
        if (load_relaxed(&lock->word) == LOCK_FREE && lock_try(lock))
            return;
    }
    while (atomic_exchange_explicit(&lock->word, LOCK_HAS_SLEEPERS, memory_order_acquire))
        tpool_futex_wait(&lock->word, LOCK_HAS_SLEEPERS, TPOOL_FOREVER);
}
