/* Changes that wait to be written. A later change replaces an earlier one, and history folds once
 * there is much of it, so their size is bounded by the number of tasks and stored runs. */
#pragma once

#include "model/event.h"
#include "store/store.h"

#define CHANGES_EVENTS_UNFOLDED 2000 /* and as many again for failures */

enum change_kind { CHANGE_NONE, CHANGE_SAVE, CHANGE_FORGET };

struct event_change {
    struct event *event;
    uint64_t likeness, count, order;
    struct event_change *older_unlike; /* the task's latest event of another sort */
};

struct task_change {
    struct task_record record;
    struct event_change *latest_events; /* one of each sort: what later events may fold into */
    enum change_kind kind;
    char name[];
};

struct run_change {
    uint64_t id;
    enum change_kind kind;
    struct saved_run run;
};

struct changes {
    uint64_t first_new_id; /* no run from this id on can be on disk yet */
    uint64_t id_limit;     /* if not 0, the id that the next daemon is to begin with */
    bool needs_sync;
    GHashTable *tasks; /* struct task_change, by name */
    GHashTable *runs;  /* struct run_change, by id */
    GHashTable *pools; /* whether paused, by name */
    GPtrArray *events; /* struct event_change */
    uint64_t next_order;
    size_t output_bytes;
    struct task_change *last_task; /* a run's changes come together: saves a look-up */
};

struct changes *changes_new(uint64_t first_new_id);
void changes_free(struct changes *changes); /* accepts NULL */
bool changes_are_empty(const struct changes *changes);

/* A NULL record forgets the task. */
void changes_set_task(struct changes *changes, const char *name, const struct task_record *record);
void changes_set_pool(struct changes *changes, const char *name, bool paused);
void changes_save_run(struct changes *changes, const struct saved_run *run);
void changes_forget_run(struct changes *changes, uint64_t id);
void changes_add_event(struct changes *changes, const struct event *event);

/* Adds later changes, and frees them. */
void changes_merge(struct changes *changes, struct changes *later);

/* Folding leaves `events` out of order. */
void changes_sort_events(struct changes *changes);

/* Frees what a run holds. */
void saved_run_clear(void *run);
