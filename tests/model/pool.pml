/* libtpool's protocol for parking, waking, blocking and shutting down, for the Spin model checker.
 *
 * Each inline follows the C function of the same name (lib/ring.h, balance.c, worker_loop.c,
 * admit.c, submit.c, shutdown.c). Every access to a word that is shared outside the lock is a step
 * of its own; Spin's sequential consistency is what the C code asks of those words. Left out:
 * segments, priorities and pausing. The other models here have the deques, timers and waits.
 *
 * Two submitters send tasks to a pool whose queue has one place, waiting for room if they must.
 * Whenever nothing can move any more, the judge at the end checks that nothing was lost.
 *
 * Scenarios, set with -D:
 *   TASKS=n   from 1 to 3; 2 by default
 *   WORKERS=n the pool's max: 2 or 1
 *   HANG      any one task may never return, and must not strand the rest
 *   CORE=n    as WORKERS by default, and prestarted; with 0, workers start on demand and may expire
 *   OFFER     the second submitter uses the backlog, as tpool_offer() does
 *   STOP=s    a third thread moves the pool to DRAINING or STOPPING at any moment
 * Each BREAK_* takes out one step of the protocol, to show that the judge would notice. */

#define PLACES 1
#ifndef WORKERS
#define WORKERS 2
#endif
#ifndef TASKS
#define TASKS 2
#endif
#ifndef CORE
#define CORE WORKERS
#endif

#define RUNNING 0
#define DRAINING 1
#define STOPPING 2
#define TERMINATED 3
#define NOBODY 255

mtype = { STEP_RUN, STEP_SEARCH, STEP_COME_BACK, STEP_EXIT, TAKEN, EMPTY, NEEDS_LOCK };

/* The ring: the head word, the tail word, and the cells (a task's number plus one). */
byte head, searchers;
bool guarded, called;
byte tail, credits;
byte cell[TASKS + 1];

/* Under the lock. */
bool locked;
byte state, workers, away_count, holds, blocked;
byte parked[2], parked_count; /* a stack; the count is also read without the lock */
byte backlog[3], backlog_count;
byte room_signal;

/* Futexes. A wake-up is a step apart from the store before it, and is lost if nobody sleeps. */
bool awake[WORKERS], asleep[WORKERS], submitter_asleep[2];

/* How tpool_worker_add() starts a thread. */
bool alive[2];
byte first_task[2];

/* The lock holder's local variables, kept here and cleared to save states. */
byte seen_waiting, seen_idle, seen_searchers, offered, i;
bool needs_worker;

/* For the judge. */
bool accepted[TASKS], hung;
byte ended[TASKS], submitters_done, terminations;

#define waiting (tail - head + backlog_count)
#define free_places (PLACES + seen_idle > seen_waiting -> PLACES + seen_idle - seen_waiting : 0)
#define dismisses (state >= STOPPING || (state == DRAINING && seen_waiting == 0))

inline pool_load()
{
    atomic {
        seen_waiting = waiting;
        seen_searchers = searchers;
        seen_idle = searchers + parked_count + away_count
    }
}

inline forget_load()
{
    seen_waiting = 0; seen_idle = 0; seen_searchers = 0
}

inline pool_lock()
{
    atomic { !locked -> locked = true };
    credits = 0
}

inline worker_add(task)
{
    atomic {
        i = (alive[0] -> 1 : 0);
        alive[i] = true;
        first_task[i] = task;
        away_count = away_count + (task == 0);
        workers++;
        holds++;
        i = 0
    }
}

inline worker_unpark(worker)
{
    atomic {
        searchers++;
        parked[0] = (parked[0] == worker -> parked[1] : parked[0]);
        parked[1] = 0
    };
    parked_count--;
    awake[worker] = true
}

inline balance_workers()
{
    do
    :: atomic {
           pool_load();
           needs_worker = seen_searchers == 0 && parked_count > 0;
           offered = (state == RUNNING && workers >= CORE && workers > 0 -> free_places : 0);
           if
           :: needs_worker && (called || seen_waiting > 0) ->
              if
              :: wake != NOBODY -> asleep[wake] = false
              :: else
              fi;
              wake = parked[parked_count - 1]
           :: needs_worker && !called && seen_waiting == 0 -> needs_worker = false; offered = 0
           :: else
           fi;
           forget_load()
       };
       if
       :: needs_worker -> worker_unpark(wake)
       :: !needs_worker && offered == 0 -> break
       :: else
       fi;
       atomic { credits = offered; needs_worker = false };
       if
#ifndef BREAK_RECHECK
       :: offered > 0 && searchers == 0 && parked_count > 0 -> credits = 0
#endif
       :: else -> break
       fi
    od
}

inline pool_unlock()
{
    pool_load();
    atomic {
#ifdef BREAK_DISMISSAL
        called = backlog_count > 0;
#else
        called = dismisses || backlog_count > 0;
#endif
#ifdef BREAK_ROOM_GUARD
        guarded = called || state != RUNNING;
#else
        guarded = called || state != RUNNING || blocked > 0;
#endif
        forget_load()
    };
    atomic {
        pool_load();
        if
        :: blocked > 0 && state != RUNNING -> release = 2; blocked = 0; room_signal++
        :: blocked > 0 && state == RUNNING && (workers < WORKERS || free_places > 0) ->
           release = 1; blocked--; room_signal++
        :: else
        fi;
        forget_load()
    };
    balance_workers();
    atomic { offered = 0; locked = false };

    if
    :: wake == NOBODY && release == 0
    :: else ->
       atomic {
           if
           :: wake != NOBODY -> asleep[wake] = false
           :: else
           fi;
           if
           :: release == 2 -> submitter_asleep[0] = false; submitter_asleep[1] = false
           :: release == 1 && submitter_asleep[0] -> submitter_asleep[0] = false
           :: release == 1 && submitter_asleep[1] -> submitter_asleep[1] = false
           :: else
           fi;
           wake = NOBODY; release = 0
       }
    fi
}


inline pool_unlock_and_tidy()
{
    atomic {
        if
        :: (state == DRAINING || state == STOPPING) && holds == 0 && workers == 0 ->
           assert(waiting == 0);
           state = TERMINATED;
           terminations++
        :: else
        fi
    };
    pool_unlock()
}

inline take_listed()
{
    task = backlog[0];
    backlog[0] = backlog[1];
    backlog[1] = backlog[2];
    backlog[2] = 0;
    backlog_count--
}

/* tpool_ring_peek(), and then removing that entry. Leaves task 0 if the ring is empty. */
inline remove_from_ring()
{
    if
    :: tail > head ->
       guarded = true;
       if
       :: tail > head -> atomic { cell[head] != 0 -> task = cell[head]; head++ }
       :: else
       fi
    :: else
    fi
}

/* ---- Submitters ---- */

inline queue_add(mine)
{
    if
    :: findable ->
       do
       :: remove_from_ring();
          if
          :: atomic { task != 0 -> backlog[backlog_count] = task; backlog_count++; task = 0 }
          :: else -> break
          fi
       od;
       atomic { backlog[backlog_count] = mine; backlog_count++ }
    :: else ->
       tail++;
       cell[tail - 1] = mine
    fi
}

inline admit_by(mine)
{
    if
    :: atomic { !findable && credits > 0 -> claimed = tail; tail++; credits--;
                accepted[mine - 1] = true };
       atomic { cell[claimed] = mine; claimed = 0 }
    :: true -> /* no credit, or it was revoked a moment later */
       do
       :: pool_lock();
          atomic { pool_load(); no_room = false };
          if
          :: state != RUNNING
          :: state == RUNNING && (workers < CORE || (free_places == 0 && workers < WORKERS)) ->
             accepted[mine - 1] = true;
             worker_add(mine)
          :: state == RUNNING && workers >= CORE && free_places > 0 ->
             accepted[mine - 1] = true;
             if
             :: workers == 0 -> worker_add(0)
             :: else
             fi;
             queue_add(mine)
          :: else -> atomic { no_room = true; blocked++; signal = room_signal }
          fi;
          pool_unlock();
          if
          :: atomic { no_room -> submitter_asleep[me] = (signal == room_signal); signal = 0 };
end_blocked:
             !submitter_asleep[me]
          :: else -> break
          fi
       od
    fi
}

proctype submitter(byte me; byte next; byte last; bool findable)
{
    byte wake = NOBODY, release, claimed, signal, task;
    bool no_room;
    do
    :: next <= last -> admit_by(next); next++
    :: else -> break
    od;
    submitters_done++
}

/* ---- Workers ---- */

inline set_searching(value)
{
    atomic { searchers = searchers + value - searching; searching = value }
}

/* A failed compare-and-swap only tries again, so a take is one step. Finding the cell empty and
 * becoming a searcher are two, since a producer may fill the cell in between. */
inline ring_take()
{
    do
    :: atomic {
           if
           :: (searching && called) || (guarded && (!searching || cell[head] != 0)) ->
              result = NEEDS_LOCK
           :: else ->
              if
              :: cell[head] != 0 ->
                 task = cell[head];
                 head++;
                 last_searcher = searching && searchers == 1;
                 searchers = searchers - searching;
                 searching = false;
                 result = TAKEN
              :: else -> result = EMPTY
              fi
           fi;
           position = head
       };
       if
       :: atomic { result == EMPTY && !searching && head == position && !guarded ->
                   searchers++; searching = true };
          break
       :: result != EMPTY || searching -> break
       :: else
       fi
    od
}

inline hand_over_search()
{
#ifndef BREAK_HAND_OVER
    if
    :: last_searcher && parked_count > 0 ->
       atomic { credits = 0; last_searcher = tail > position };
       if
       :: last_searcher -> pool_lock(); pool_unlock()
       :: else
       fi
    :: else
    fi;
#endif
    last_searcher = false
}

inline retire()
{
    set_searching(false);
    atomic { workers--; alive[me] = false };
    step = STEP_EXIT
}

/* Sets `timed_out` if it comes back holding the lock. */
inline sleep_parked()
{
    atomic { awake[me] = false; parked[parked_count] = me; parked_count++ };
    set_searching(false);
    pool_unlock();
    do
    :: awake[me] -> break
    :: !awake[me] ->
       asleep[me] = !awake[me];
end_parked:
       if
       :: !asleep[me]
       :: atomic { may_expire -> asleep[me] = false; timed_out = true };
          pool_lock();
          if
          :: !awake[me] -> worker_unpark(me)
          :: else
          fi;
          break
       fi
    od;
    searching = true
}

inline visit()
{
    pool_lock();
    if
    :: step == STEP_COME_BACK -> away_count--; set_searching(true)
    :: else
    fi;
    do
    :: if
       :: atomic { state >= STOPPING || (state == DRAINING && waiting == 0) } -> retire(); break
       :: else
       fi;
       atomic {
           if
           :: backlog_count > 0 -> take_listed()
           :: backlog_count == 0 && cell[head] != 0 -> task = cell[head]; head++
           :: else
           fi;
           step = (task != 0 -> STEP_RUN : STEP_SEARCH)
       };
       set_searching((task == 0));
       if
       :: task != 0 || !may_park -> break
       :: else
       fi;
       if
       :: atomic { waiting > 0 -> awaits_producer = true }; break
       :: atomic { waiting == 0 -> may_expire = workers > CORE }
       fi;
       if
       :: may_expire && timed_out -> retire(); break
       :: else -> timed_out = false
       fi;
       sleep_parked();
       if
       :: !timed_out -> goto unlocked
       :: else
       fi
    od;
    pool_unlock();
unlocked:
    atomic {
        /* The short sleep, repeated until that producer has filled its cell. */
        !awaits_producer || cell[head] != 0 || head == tail || called;
        awaits_producer = false; may_expire = false; timed_out = false; may_park = false
    }
}

inline run_work()
{
    atomic { ended[task - 1]++; task = 0 };
#ifdef HANG
    if
    :: atomic { !hung -> hung = true };
end_hung:
       false
    :: true
    fi
#endif
}

proctype worker(byte me)
{
    byte wake = NOBODY, release, task, position;
    bool searching, last_searcher, may_park, may_expire, timed_out, awaits_producer;
    mtype step, result;

end_unborn:
    atomic {
        alive[me] -> task = first_task[me]; first_task[me] = 0;
        step = (task != 0 -> STEP_RUN : STEP_COME_BACK)
    };
    do
    :: step == STEP_EXIT -> break
    :: else ->
       if
       :: step == STEP_RUN -> run_work()
       :: else
       fi;
       if
       :: step == STEP_COME_BACK -> result = NEEDS_LOCK
       :: else -> ring_take()
       fi;
       if
       :: result == TAKEN -> hand_over_search(); step = STEP_RUN
       :: result == EMPTY && step == STEP_RUN -> step = STEP_SEARCH
       :: else ->
          /* A searcher that finds nothing goes to park: spinning only repeats the look. */
          atomic { may_park = step == STEP_SEARCH; position = 0; result = 0 };
          visit()
       fi;
       atomic { position = 0; result = 0 }
    od;

    /* leave() in thread.c. The process then stands for the next thread to start. */
    pool_lock();
    holds--;
    pool_unlock_and_tidy();
    goto end_unborn
}

/* ---- Shutdown, and the judge ---- */

#ifdef STOP
proctype stopper()
{
    byte wake = NOBODY, release, task;
    pool_lock();
    guarded = true;
    atomic { state = STOP; holds++ };
    do
    :: state == STOPPING ->
       if
       :: atomic { backlog_count > 0 -> take_listed() }
       :: else -> remove_from_ring()
       fi;
       if
       :: task == 0 -> break
       :: else -> pool_unlock(); atomic { ended[task - 1]++; task = 0 }; pool_lock()
       fi
    :: else -> break
    od;
    holds--;
    pool_unlock_and_tidy()
}
#endif

#ifdef OFFER
#define SECOND_IS_FINDABLE true
#else
#define SECOND_IS_FINDABLE false
#endif

init
{
    atomic {
        do
        :: workers < CORE -> worker_add(0)
        :: else -> break
        od;
        run worker(0);
#if WORKERS > 1
        run worker(1);
#endif
        run submitter(0, 1, TASKS - 1, false);
        run submitter(1, TASKS, TASKS, SECOND_IS_FINDABLE);
#ifdef STOP
        run stopper()
#endif
    };

    timeout;
    atomic {
        pool_load();
        assert(seen_waiting == 0 || (hung && seen_idle == 0));
        assert(submitters_done == 2 || (hung && free_places == 0 && workers == WORKERS));
        for (i : 0 .. TASKS - 1) {
            assert(ended[i] <= accepted[i]);
            assert(hung || ended[i] == 1 || (!accepted[i] && state != RUNNING))
        };
#ifdef STOP
        assert(terminations == 1 && workers == 0)
#endif
    }
}
