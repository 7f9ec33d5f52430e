/* A deque of tasks (lib/deque.h and deque.c). Its owner pushes, extracts any one task, and pops the
 * rest, while two thieves steal. Each task must be taken exactly once.
 *
 * BREAK_CLAIM: the owner reads the top before it lowers the bottom. */

#define TASKS 4

short top, bottom;
byte slot[TASKS], taken[TASKS + 1];

inline claim_top(seen, won)
{
    atomic { won = top == seen; top = top + won }
}

/* tpool_tasks_extract(). With the last index, it is tasks_pop(). */
inline extract(index)
{
    task = slot[index];
    last = bottom - 1;
#ifdef BREAK_CLAIM
    seen = top;
    bottom = index;
#else
    bottom = index;
    seen = top;
#endif
    won = seen < index;
    if
    :: seen == index -> claim_top(seen, won); bottom = last + 1
    :: seen > index -> bottom = last + 1
    :: seen < index ->
       low = index; high = last;
       do
       :: low < high -> spare = slot[low]; slot[low] = slot[high]; slot[high] = spare; low++; high--
       :: else -> break
       od;
       bottom = last
    fi;
    atomic { taken[task] = taken[task] + won }
}

active proctype owner()
{
    short index, last, seen, low, high;
    byte task, spare;
    bool won;
    for (task : 1 .. TASKS) { slot[bottom] = task; bottom++ };
    select (index : 0 .. TASKS - 1);
    extract(index);
    do
    :: bottom > top -> index = bottom - 1; extract(index)
    :: else -> break
    od
}

active [2] proctype thief()
{
    short seen;
    byte task, tries;
    bool won;
    for (tries : 1 .. 2) {
        seen = top;
        if
        :: seen < bottom ->
           task = slot[seen];
           claim_top(seen, won);
           atomic { taken[task] = taken[task] + won; task = 0; won = false; seen = 0 }
        :: else -> seen = 0
        fi
    }
}

active proctype judge()
{
    byte task;
    timeout;
    atomic { for (task : 1 .. TASKS) { assert(taken[task] == 1) } }
}
