#include "sync.h"

#include <errno.h>
#include <sched.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* From <linux/futex.h>, which a libc need not come with. */
enum { FUTEX_WAKE_PRIVATE = 129, FUTEX_WAIT_BITSET_PRIVATE = 137, FUTEX_BITSET_MATCH_ANY = -1 };

#define NAP_TIME (20 * TPOOL_USEC)

enum { PAUSE_ROUNDS = 48, LOCK_LEAST_PAUSES = 16, LOCK_MOST_PAUSES = 256 };

/* On a busy machine a yield gives another process a whole time slice, where a sleeper would be
 * woken at once. A thread that meets two such yields close together does without them for a while:
 * it spins briefly, in case the other thread has a CPU too, and then sleeps. */
enum { YIELDS_TO_FORGET = 64 };
#define SLOW_YIELD (500 * TPOOL_USEC)
#define NO_YIELD_SPIN_TIME (5 * TPOOL_USEC)
#define NO_YIELD_TIME (100 * TPOOL_MSEC)

/* A yield that takes longer has let another thread run. If that is the one being waited for,
 * pausing only keeps it from the CPU. It may be another waiter instead, so now and then pausing is
 * tried again. */
#define EMPTY_YIELD 700
enum { YIELDS_PER_TRIAL = 16 };

static THREAD_LOCAL struct {
    bool shares_cpu;
    unsigned yields;
    int64_t no_yield_until;
    unsigned recently_slow;
} history;

int64_t tpool_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * TPOOL_SEC + now.tv_nsec;
}

long tpool_tick(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    return now.tv_sec ^ now.tv_nsec;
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

/* False, without yielding, if yields have lately been slow to return. */
static bool try_yield(const struct spin *spin)
{
    int64_t now = spin->now;
    _Atomic uint64_t *progress = spin->progress;
    history.shares_cpu = false;
    if (now < history.no_yield_until && !spin->always_yields)
        return false;
    uint64_t before = progress ? load_relaxed(progress) : 0;
    sched_yield();

    int64_t took = tpool_now() - now;
    history.shares_cpu =
        took > EMPTY_YIELD && took < SPIN_TIME && ++history.yields % YIELDS_PER_TRIAL != 0;
    if (took < SLOW_YIELD ||
        (progress && (int64_t)(load_relaxed(progress) - before) / (int64_t)PROGRESS_STEP >=
                         took / TPOOL_USEC)) {
        history.recently_slow -= history.recently_slow > 0;
        return true;
    }
    if (history.recently_slow > 0)
        history.no_yield_until = now + NO_YIELD_TIME;
    history.recently_slow = YIELDS_TO_FORGET;
    return true;
}

void tpool_nap(void)
{
    futex_t never = 0;
    tpool_futex_wait(&never, 0, tpool_now() + NAP_TIME);
}

bool tpool_spin(struct spin *spin)
{
    if (spin->rounds < PAUSE_ROUNDS && !history.shares_cpu) {
        spin->rounds++;
        cpu_relax();
        return true;
    }
    int64_t now = spin->now = tpool_now();
    if (!spin->since)
        spin->since = now;
    int64_t spun = now - spin->since;
    spin->over = spun >= (spin->time ? spin->time : SPIN_TIME) ||
                 (!try_yield(spin) && spun >= NO_YIELD_SPIN_TIME);
    return !spin->over;
}

void tpool_lock_contended(struct lock *lock)
{
    /* Looking rarely leaves the cache line with the holder, who then gets several turns done. */
    for (unsigned pauses = LOCK_LEAST_PAUSES; pauses <= LOCK_MOST_PAUSES; pauses *= 2) {
        cpu_pause(pauses);
        if (load_relaxed(&lock->word) == LOCK_FREE && lock_try(lock))
            return;
    }
    while (atomic_exchange_explicit(&lock->word, LOCK_HAS_SLEEPERS, memory_order_acquire))
        tpool_futex_wait(&lock->word, LOCK_HAS_SLEEPERS, TPOOL_FOREVER);
}
