/* What the engine keeps across restarts, and the interface that it keeps it through. */
#pragma once

#include "model/run_spec.h"
#include "model/submission.h"
#include "report/view.h"

/* What is remembered of a watched file, so that it gets no second run. */
struct seen_file {
    const char *path;
    uint64_t stamp; /* of the file as it was when it got its run; 0: forget it */
};

typedef void seen_file_found(void *context, const struct seen_file *file);

struct task_record {
    uint64_t schedule;      /* schedule_identity() */
    usec_t position;        /* wall time up to which the schedule is done */
    usec_t high_mark;       /* the latest position ever, in case the clock was set back */
    usec_t stretch_ends[3]; /* the due time that ran last, then the last before earlier jumps */
    uint64_t boot;          /* the boot in which an @reboot task last ran */
    usec_t watched_since;   /* expect_success counts from here, or from a later success */
    struct task_health health;
    struct task_tenure tenure;
    usec_t usual_duration; /* of a success; 0: not known */
};

struct saved_task {
    char *name;
    struct task_record record;
};

/* What has been asked of a pool. */
struct pool_record {
    bool paused;
    usec_t until;                             /* wall time, or 0 */
    unsigned core, max;                       /* 0 unless it has been resized */
    unsigned configured_core, configured_max; /* what its config said then */
};

struct saved_pool {
    char *name;
    struct pool_record record;
};

enum saved_state {
    SAVED_OWED,     /* goes ahead after a restart */
    SAVED_STARTING, /* may have started: the supervisors' records say, if they are still there */
    SAVED_STARTED,  /* has started inside the daemon, and is lost with it */
    SAVED_ENDED,    /* a step of a flow that has not ended */
    SAVED_FAILED,   /* a submitted run that ended without success: kept for `tpoolctl retry` */
};

struct saved_run {
    char *task;
    enum saved_state state;
    usec_t started; /* STARTING, STARTED: wall time; 0 if it was recorded ahead */
    bool cancelled;
    bool is_handed_off;             /* OWED: a step that is in a fleet pool's queue */
    uint64_t lease;                 /* the fleet's, or 0 */
    char **locks, **shared_locks;   /* STARTING: those that it holds */
    bool has_succeeded, fails_flow; /* ENDED */
    uint64_t printed;               /* ENDED */
    struct run_spec spec;
};

/* Frees what a run holds. */
void saved_run_clear(void *run);
struct saved_run saved_run_copy(const struct saved_run *run);

/* What holds for the commands of a submission, single or batch, that are not yet runs. It is
 * forgotten, with the submission, when none of its commands or runs is left. */
struct saved_batch {
    struct submission *submission;
    uint64_t last_run; /* its runs have the ids from the submission's up to this */
    usec_t scheduled, not_before;
    uint64_t failed_parent; /* the one of the submission's `after` that has failed, or 0 */
    bool accepted;          /* if not, the client got no answer: the next start discards it all */
    char *cancelled_by;     /* set while it is being cancelled */
    struct command_list *commands; /* only when loaded; may be empty; NULL: some are yet to load */
};

/* Frees what a batch holds. */
void saved_batch_clear(void *batch);

/* How the store stands to the supervisors' records. */
struct saved_marks {
    uint64_t records;    /* the identity of the records that SAVED_STARTING refers to; 0: none */
    uint64_t last_end;   /* the ends up to this serial number are in the store */
    usec_t restarted_at; /* wall time, if the last daemon left for a restart; else 0 */
};

/* Everything that a starting engine needs. The arrays free what they hold. */
struct saved {
    uint64_t next_id; /* above every id ever given out, even if the daemon was killed */
    struct saved_marks marks;
    GArray *tasks;   /* struct saved_task */
    GArray *runs;    /* struct saved_run, all but FAILED, by id */
    GArray *batches; /* struct saved_batch, by id: those with a command or such a run */
    GArray *alerts;  /* struct alert_record */
    GArray *pools;   /* struct saved_pool */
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
    void (*save_pool)(struct store *store, const char *name,
                      const struct pool_record *record); /* NULL forgets it */
    void (*save_marks)(struct store *store, const struct saved_marks *marks);

    /* Both also remove the command of that id, if there is one. */
    void (*save_run)(struct store *store, const struct saved_run *run);
    void (*forget_run)(struct store *store, uint64_t id);

    /* batch->commands is ignored. */
    void (*save_batch)(struct store *store, const struct saved_batch *batch);
    /* Adds or removes `count` commands from index `first` on. Takes a reference to the list. A
     * command for a retry stands beside its FAILED run. */
    void (*save_commands)(struct store *store, uint64_t submission, struct command_list *commands,
                          size_t first, size_t count);
    void (*forget_commands)(struct store *store, uint64_t submission, struct command_list *commands,
                            size_t first, size_t count);

    /* A NULL record forgets the alert. */
    void (*save_alert)(struct store *store, const char *name, const struct alert_record *record);

    /* A task's files are also forgotten with the task. */
    void (*save_file)(struct store *store, const char *task, const struct seen_file *file);

    /* next_id is the first id not yet given out. done may be NULL. It is called once, after those
     * of earlier commits, from another thread with no lock held, and may call the engine. A unit
     * that failed is tried again later.
     */
    void (*commit)(struct store *store, uint64_t next_id, enum durability durability,
                   store_done *done, void *context);
};
