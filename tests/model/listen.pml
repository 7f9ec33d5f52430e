/* A job's listeners and references (lib/job.c), and a follower's claim (follow.c, shutdown.c).
 *
 * A job is published while its owner adds a follower and then releases it. The follower may also be
 * cancelled, and its pool shuts down. The listener must be told once, the job freed once and last,
 * and the follower moved on once, before its pool has terminated.
 *
 * BREAK_LOCK: settling ignores a listener that is being added.
 * BREAK_TIDY: the pool terminates with a follower that someone else has claimed. */

/* The job's word. */
bool pool_holds = true, owner_holds = true, listeners_hold, adding;
bool is_linked;
byte told, freed;

/* The follower, and its pool. */
bool claimed, listed = true, draining, terminated;
byte moved_on;

inline tidy()
{
#ifdef BREAK_TIDY
    terminated = terminated || (draining && claimed)
#else
    terminated = terminated || (draining && !listed)
#endif
}

/* hand_to_pool(), for whoever wins the claim. */
inline move_on()
{
    atomic { won = !claimed; claimed = true };
    if
    :: won -> atomic { assert(!terminated); listed = false; moved_on++; tidy() }
    :: else
    fi
}

inline tell()
{
    atomic { assert(!freed); told++ };
    move_on()
}

active proctype publisher()
{
    bool had_listeners, last, won;
    atomic {
#ifndef BREAK_LOCK
        !adding;
#endif
        pool_holds = false;
        had_listeners = listeners_hold;
        last = !owner_holds && !listeners_hold
    };
    if
    :: had_listeners ->
       if
       :: is_linked -> tell()
       :: else
       fi;
       atomic { listeners_hold = false; last = !owner_holds }
    :: else
    fi;
    atomic { freed = freed + last }
}

active proctype owner()
{
    bool last, won;
    if
    :: atomic { pool_holds -> adding = true; listeners_hold = true };
       is_linked = true;
       adding = false
    :: !pool_holds -> tell()
    fi;
    atomic { assert(!freed); owner_holds = false; last = !pool_holds && !listeners_hold };
    atomic { freed = freed + last }
}

active proctype canceller()
{
    bool won;
    if
    :: move_on()
    :: true
    fi
}

/* tpool_pool_unlock_and_tidy(), once the last worker has gone. */
active proctype stopper()
{
    atomic {
        draining = true;
        if
        :: !claimed -> claimed = true; listed = false; moved_on++
        :: else
        fi;
        tidy()
    }
}

active proctype judge()
{
    timeout;
    assert(told == 1 && freed == 1 && moved_on == 1 && terminated)
}
