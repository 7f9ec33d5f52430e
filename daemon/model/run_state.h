/* Where a run stands. engine/run.c has the moves between these. */
#pragma once

enum run_state {
    RUN_NEW,
    RUN_AFTER,    /* waits for other runs to succeed */
    RUN_DELAYED,  /* waits for its time: a retry, --delay or --at, or to ask the fleet again */
    RUN_IN_LINE,  /* waits for its task's earlier runs */
    RUN_LOCKING,  /* waits for a lock */
    RUN_READY,    /* has its turn and its locks, and is about to be offered to its pool */
    RUN_BLOCKED,  /* waits for room in its pool */
    RUN_QUEUED,   /* in its pool's queue */
    RUN_CLAIMING, /* has its place in the pool, and waits for the fleet's answer */
    RUN_STARTING, /* waits for its start to reach the disk */
    RUN_RUNNING,
    RUN_KEPT,  /* is stored for the next daemon */
    RUN_ENDED, /* has had its last event; what follows from it is about to happen */
};
