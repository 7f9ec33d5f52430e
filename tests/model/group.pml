/* A group's count of tasks, with credit (lib/run.h and group.c).
 *
 * Two threads run a tree of tasks. The waiter must return, not before the last task has ended, and
 * nobody may touch the group after that.
 *
 * BREAK_CREDIT: a thread keeps its credit when it finds no task. */

#define TASKS 4
#define CREDIT_STEP 2

byte count = 1, queued = 1, spawned = 1, ended;
bool has_sleepers, asleep, freed;

inline leave()
{
    if
    :: credit > 0 ->
       atomic {
           assert(!freed && count >= credit);
           count = count - credit;
           credit = 0;
           wakes = count == 0 && has_sleepers;
           has_sleepers = has_sleepers && count > 0
       };
       atomic { asleep = asleep && !wakes; wakes = false }
    :: else
    fi
}

inline spawn()
{
    if
    :: credit == 0 -> atomic { assert(!freed); count = count + CREDIT_STEP; credit = CREDIT_STEP }
    :: else
    fi;
    queued++;
    credit--
}

active [2] proctype runner()
{
    byte credit;
    bool wakes;
end_idle:
    atomic { queued > 0 -> queued-- };
    do
    :: atomic { spawned < TASKS -> spawned++ }; spawn()
    :: atomic { ended++; credit++ };
       if
       :: atomic { queued > 0 -> queued-- }
       :: true -> break /* nothing is there, or the queue has its turn */
       fi
    od;
#ifndef BREAK_CREDIT
    leave();
#endif
    goto end_idle
}

active proctype waiter()
{
    byte seen;
    do
    :: atomic { count > 0 -> has_sleepers = true; seen = count };
       atomic { asleep = has_sleepers && count == seen; seen = 0 };
end_asleep:
       !asleep
    :: count == 0 -> break
    od;
    atomic { assert(ended == spawned); freed = true }
}

active proctype judge()
{
    timeout;
    assert(freed)
}
