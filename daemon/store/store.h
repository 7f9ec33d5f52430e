/* What the engine keeps across restarts, and the interface that it keeps it through. */
#pragma once

#include "model/run_spec.h"
#include "report/view.h"

struct task_record {
    uint64_t schedule;    /* schedule_identity() */
    usec_t position;      /* wall time up to which the schedule is done */
    usec_t high_mark;     /* the latest position ever, in case the clock was set back */
    uint64_t boot;        /* the boot in which an @reboot task last ran */
    usec_t watched_since; /* expect_success counts from here, or from a later success */
    struct task_health health;
};

struct saved_task {
    char *name;
    struct task_record record;
};

enum saved_state {
    SAVED_OWED,    /* goes ahead after a restart */
    SAVED_STARTED, /* is lost after a restart */
    SAVED_FAILED,  /* a submitted run that ended without success: kept for `tpoolctl retry` */
};

struct saved_run {
    char *task;
    enum saved_state state;
    usec_t started; /* STARTED: wall time */
    struct run_spec spec;
};

/* Everything that a starting engine needs. The arrays free what they hold. */
struct saved {
    uint64_t next_id;        /* above every id ever given out, even if the daemon was killed */
    GArray *tasks;           /* struct saved_task */
    GArray *runs;            /* struct saved_run, OWED or STARTED, by id; a batch's runs share
                                one submission */
    GPtrArray *paused_pools; /* names */
};

void saved_clear(struct saved *saved);

enum durability {
    COMMIT_BEHIND,  /* within a second or so */
    COMMIT_WRITTEN, /* at once: survives a kill */
    COMMIT_SYNCED,  /* at once: survives a power cut */
};

/* error is NULL, or says why the changes are not on disk. */
typedef void store_done(void *context, const char *error);

/* The engine calls these under its lock, so none may wait for I/O. Arguments are copied.
 * Changes, and the events that history has been sent, are only staged. commit seals all that is
 * staged as one unit, which is written whole or not at all, and after every earlier unit. */
struct store {
    void (*save_task)(struct store *store, const char *name, const struct task_record *record);
    void (*forget_task)(struct store *store, const char *name);
    void (*save_pool)(struct store *store, const char *name, bool paused);
    void (*save_run)(struct store *store, const char *task, const struct run_spec *spec,
                     enum saved_state state, usec_t started);
    void (*forget_run)(struct store *store, uint64_t id);

    /* next_id is the first id not yet given out. done may be NULL. It is called once, from another
     * thread with no lock held, and may call the engine. A unit that failed is tried again later.
     */
    void (*commit)(struct store *store, uint64_t next_id, enum durability durability,
                   store_done *done, void *context);

    /* For a caller that will wait: commits as above, and returns a ticket for write_through. That
     * one is called without the engine's lock, and returns when the write is done or has failed. */
    uint64_t (*seal)(struct store *store, uint64_t next_id, enum durability durability);
    void (*write_through)(struct store *store, uint64_t ticket);
};
