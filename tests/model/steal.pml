/* How work on a deque, or a timer, finds a worker (lib/steal.c, worker_loop.c, balance.c, watch.c).
 *
 * There are two workers, which search or are parked. Another thread pushes two items, and whoever
 * takes an item never returns. Once nothing can move, no worker may be parked while an item waits,
 * unless a guest has its place.
 *
 *   GUEST  the pusher is a guest, and may leave at the end
 *   TIMER  one item is pushed after a timer is added; a parked worker must then be watching it
 * Each BREAK_* takes out one step of the protocol. */

#define NOBODY 2

byte items, searchers = 2, guests, thieves; /* the last is task_thieves */
bool guarded;

/* Under the lock. */
bool locked, parked[2], has_timer;
byte watcher = NOBODY;

#define parked_count (parked[0] + parked[1])

inline pool_lock()
{
    atomic { !locked -> locked = true }
}

inline tell_lock_free_side()
{
#ifndef BREAK_GUARD
    guarded = has_timer && parked_count > 0 && watcher == NOBODY;
#endif
    thieves = parked_count
}

inline unpark(worker)
{
    atomic { searchers++; parked[worker] = false; watcher = (watcher == worker -> NOBODY : watcher) }
}

inline pool_unlock()
{
    do
    :: tell_lock_free_side();
       if
       :: searchers == 0 && parked_count > 0 ->
          if
          :: items > 0 -> needed = thieves > guests
          :: else
          fi;
          needed = needed || (has_timer && watcher == NOBODY)
       :: else
       fi;
       if
       :: needed && parked[0] -> unpark(0); needed = false
       :: needed && parked[1] -> unpark(1); needed = false
       :: else -> break
       fi
    od;
    locked = false
}

/* Four loads, each a step of its own. */
inline call_thief()
{
    if
    :: searchers == 0 ->
       if
       :: items > 0 ->
          seen = thieves;
          if
          :: seen > guests -> seen = 0; pool_lock(); pool_unlock()
          :: else -> seen = 0
          fi
       :: else
       fi
    :: else
    fi
}

inline push()
{
    items++;
    seen = thieves;
    if
    :: seen > guests -> seen = 0; call_thief()
    :: else -> seen = 0
    fi
}

active [2] proctype worker()
{
    byte seen;
    bool needed, was_last;
    do
    :: atomic { items > 0 -> items-- }; break
    :: items == 0 ->
       pool_lock();
       atomic { parked[_pid] = true; watcher = (has_timer && watcher == NOBODY -> _pid : watcher) };
       searchers--;
       pool_unlock();
end_parked:
       !parked[_pid]
    od;

    /* turn_searcher_into_thief() */
    if
    :: atomic { !guarded -> was_last = searchers == 1; searchers-- };
#ifndef BREAK_HAND_OVER
       if
       :: was_last -> call_thief()
       :: else
       fi
#endif
    :: guarded -> pool_lock(); searchers--; pool_unlock()
    fi
}

active proctype pusher()
{
    byte seen;
    bool needed;
#ifdef GUEST
    guests++;
#endif
#ifdef TIMER
    pool_lock(); has_timer = true; pool_unlock();
#else
    push();
#endif
    push();
#ifdef GUEST
    if
    :: guests--;
#ifndef BREAK_STAND_UP
       call_thief()
#endif
    :: true
    fi
#endif
}

active proctype judge()
{
    timeout;
    assert(items == 0 || parked_count <= guests);
    assert(!has_timer || parked_count == 0 || watcher != NOBODY)
}
