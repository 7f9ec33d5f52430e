/* Time, futexes, bounded spinning, and the lock that is built from them. */
#pragma once

#include "sanitizer.h"
#include "tpool.h"

#include <limits.h>
#include <stdatomic.h>

#define CACHE_LINE 64
#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define NOINLINE __attribute__((noinline))
#define ALWAYS_INLINE inline __attribute__((always_inline))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))

/* The initial-exec model is faster, but only glibc supports it in a library loaded by dlopen(). */
#ifdef __GLIBC__
#define THREAD_LOCAL _Thread_local __attribute__((tls_model("initial-exec")))
#else
#define THREAD_LOCAL _Thread_local
#endif

#define load_relaxed(object) atomic_load_explicit(object, memory_order_relaxed)
#define load_acquire(object) atomic_load_explicit(object, memory_order_acquire)
#define store_relaxed(object, value) atomic_store_explicit(object, value, memory_order_relaxed)
#define store_release(object, value) atomic_store_explicit(object, value, memory_order_release)

/* A time that is `span` later, saturating. A negative span counts as none. */
static inline int64_t time_after(int64_t time, int64_t span)
{
    int64_t sum;
    return __builtin_add_overflow(time, MAX(span, 0), &sum) ? TPOOL_FOREVER : sum;
}

static inline int64_t deadline_in(int64_t timeout)
{
    return timeout == TPOOL_FOREVER ? TPOOL_FOREVER : time_after(tpool_now(), timeout);
}

static inline int64_t time_left(int64_t deadline)
{
    return deadline == TPOOL_FOREVER ? TPOOL_FOREVER : deadline - tpool_now();
}

static inline bool deadline_passed(int64_t deadline)
{
    return deadline != TPOOL_FOREVER && tpool_now() >= deadline;
}

/* Changes every few milliseconds, and is much cheaper to read than the time. */
long tpool_tick(void);

typedef _Atomic uint32_t futex_t;

/* Sleeps if the word is as expected; may return early. False if the deadline has passed. */
bool tpool_futex_wait(futex_t *word, uint32_t expected, int64_t deadline);

/* Uses only the word's address, so the word may have been freed since it was last written. */
void tpool_futex_wake(futex_t *word, int count);

/* Bumps a counter that sleepers watch, and wakes them all. */
static inline void futex_broadcast(futex_t *counter)
{
    atomic_fetch_add(counter, 1);
    tpool_futex_wake(counter, INT_MAX);
}

static inline void cpu_relax(void)
{
#if defined(__x86_64__) || defined(__i386__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#endif
}

static inline void cpu_pause(unsigned count)
{
    while (count-- > 0)
        cpu_relax();
}

/* A short sleep that nobody ends. */
void tpool_nap(void);

/* A wait that costs less than a sleep and a wake-up would. Starts as all zero. */
struct spin {
    unsigned rounds;
    bool over;
    bool always_yields; /* even on a busy machine, since a sleep costs its waker more */
    int64_t time;       /* how long it may last; 0 is SPIN_TIME */
    int64_t since, now; /* 0 during the first pauses */
    /* May be NULL. A slow yield is no sign of a busy machine if this meanwhile rose by
     * PROGRESS_STEP at least once a microsecond. */
    _Atomic uint64_t *progress;
};

#define PROGRESS_STEP (UINT64_C(1) << 32)
#define SPIN_TIME (20 * TPOOL_USEC)

/* As `rounds`, for a wait that gains by letting others get well ahead. */
#define SPIN_NO_PAUSES UINT_MAX

/* Pauses, or after about a microsecond yields. False once it is time to sleep instead. */
bool tpool_spin(struct spin *spin);

/* For a loop that waits for a few instructions of another thread, which may have lost its CPU. */
static inline void spin_or_nap(struct spin *spin)
{
    if (!tpool_spin(spin))
        tpool_nap();
}

/* A mutex that spins before it sleeps: its holders are quick unless they have lost their CPU. */
struct lock {
    futex_t word;
};

enum { LOCK_FREE, LOCK_HELD, LOCK_HAS_SLEEPERS };

void tpool_lock_contended(struct lock *lock);

static inline bool lock_try(struct lock *lock)
{
    uint32_t expected = LOCK_FREE;
    return atomic_compare_exchange_strong_explicit(&lock->word, &expected, LOCK_HELD,
                                                   memory_order_acquire, memory_order_relaxed);
}

static inline void lock_acquire(struct lock *lock)
{
    if (UNLIKELY(!lock_try(lock)))
        tpool_lock_contended(lock);
    tsan_acquire(lock);
}

static inline void lock_release(struct lock *lock)
{
    tsan_release(lock);
    if (atomic_exchange_explicit(&lock->word, LOCK_FREE, memory_order_release) == LOCK_HAS_SLEEPERS)
        tpool_futex_wake(&lock->word, 1);
}
