/* Changes that wait to be written. A later change replaces an earlier one, and history folds once
 * there is much of it, so their size is bounded by the number of tasks and stored runs. */
#pragma once

#include "output/outputs.h"
#include "store/store.h"

#define CHANGES_EVENTS_UNFOLDED 2000 /* and as many again for failures */

enum change_kind { CHANGE_NONE, CHANGE_SAVE, CHANGE_FORGET };

struct event_change {
    struct event *event;
    uint64_t likeness, count, order;
    bool has_output; /* and so a file, even if the event has had to do without its own copy */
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
    bool keeps_command; /* one of its id was saved after it */
    struct saved_run run;
};

/* Saves `count` commands of the list from index `first` on or, with no list, forgets the commands
 * of `count` ids from `first` on. */
struct command_change {
    uint64_t submission;
    struct command_list *list;
    uint64_t first, count;
};

struct file_change {
    char *task, *path;
    uint64_t stamp; /* 0 forgets it */
};

struct changes {
    uint64_t first_new_id; /* no run from this id on can be on disk yet */
    uint64_t id_limit;     /* if not 0, the id that the next daemon is to begin with */
    bool needs_sync;
    bool has_marks;
    struct saved_marks marks;
    GHashTable *batches;    /* struct saved_batch, by its submission's id */
    GArray *commands;       /* struct command_change, in order; they are written before the runs */
    GHashTable *tasks;      /* struct task_change, by name */
    GHashTable *runs;       /* struct run_change, by id */
    GHashTable *pools;      /* struct pool_record, or NULL to forget it, by name */
    GHashTable *alerts;     /* struct alert_record, or NULL to forget it, by name */
    GHashTable *files;      /* a set of struct file_change */
    GPtrArray *events;      /* struct event_change */
    GArray *folded_outputs; /* struct attempt_key: files whose events have been folded away */
    GArray *uncounted_outputs; /* struct attempt_key: files that have changed since their events */
    uint64_t next_order;
    size_t output_bytes;
    struct task_change *last_task; /* a run's changes come together: saves a look-up */
};

struct changes *changes_new(uint64_t first_new_id);
void changes_free(struct changes *changes); /* accepts NULL */
bool changes_are_empty(const struct changes *changes);

bool changes_save_any_command(const struct changes *changes);

/* Writing more than this at once would hold up a start. */
bool changes_are_large(const struct changes *changes);

/* A NULL record forgets the task. */
void changes_set_task(struct changes *changes, const char *name, const struct task_record *record);
void changes_set_pool(struct changes *changes, const char *name, const struct pool_record *record);
void changes_set_alert(struct changes *changes, const char *name,
                       const struct alert_record *record);
void changes_set_file(struct changes *changes, const char *task, const struct seen_file *file);
void changes_set_marks(struct changes *changes, const struct saved_marks *marks);
void changes_save_batch(struct changes *changes, const struct saved_batch *batch);
void changes_save_commands(struct changes *changes, uint64_t submission, struct command_list *list,
                           size_t first, size_t count);
void changes_forget_commands(struct changes *changes, uint64_t submission,
                             const struct command_list *list, size_t first, size_t count);
void changes_save_run(struct changes *changes, const struct saved_run *run);
void changes_forget_run(struct changes *changes, uint64_t id);
void changes_add_event(struct changes *changes, const struct event *event);

/* Adds later changes, and frees them. */
void changes_merge(struct changes *changes, struct changes *later);

/* Folding leaves `events` out of order. */
void changes_sort_events(struct changes *changes);

/* A new array of a table's changes. In key order, a large write touches each page once. */
GPtrArray *changes_in_order(GHashTable *table, GCompareFunc compare);
