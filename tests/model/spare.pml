/* Spare workers (lib/wait.c, balance.c).
 *
 * A pool has two workers. The first waits for a task that the second runs, and the second for one
 * that comes from outside, by a credit or through the lock. Every wait must end.
 *
 * BREAK_CREDIT: credits are granted while every worker sleeps.
 * BREAK_BITS: a sleeper counts as woken by any change to its futex, such as the task's start. */

bool has_credit = true, queued, finished[2];

/* Under the lock. */
bool locked, sleeps[2], changed, has_spare;

#define sleepers (sleeps[0] + sleeps[1])
#ifdef BREAK_BITS
#define will_wake (finished[0] || finished[1] || changed)
#else
#define will_wake (finished[0] || finished[1])
#endif

inline pool_lock()
{
    atomic { !locked -> locked = true };
    has_credit = false
}

inline pool_unlock()
{
    if
    :: sleepers == 2 && !will_wake -> has_spare = has_spare || queued
    :: else
    fi;
#ifdef BREAK_CREDIT
    has_credit = true;
#else
    has_credit = sleepers < 2 || has_spare;
#endif
    locked = false
}

inline sleep_on(me)
{
    pool_lock(); sleeps[me] = true; pool_unlock();
end_asleep:
    finished[me];
    pool_lock(); sleeps[me] = false; pool_unlock()
}

active proctype first()
{
    sleep_on(0)
}

active proctype second()
{
    changed = sleeps[0]; /* it starts the task that the first waits for */
    sleep_on(1);
    finished[0] = true
}

active proctype submitter()
{
    if
    :: atomic { has_credit -> queued = true }
    :: pool_lock(); queued = true; pool_unlock()
    fi
}

active proctype spare()
{
end_unborn:
    atomic { has_spare && queued -> queued = false };
    finished[1] = true
}

active proctype judge()
{
    timeout;
    assert(finished[0] && sleepers == 0)
}
