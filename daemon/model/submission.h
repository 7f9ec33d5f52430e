/* What the runs of one `tpoolctl submit` share. Strings are bytes, not always UTF-8. */
#pragma once

#include "schedule/usec.h"

#include <glib.h>
#include <stdbool.h>

/* The task that submitted runs belong to. */
#define TASK_SUBMITTED "@submitted"

/* Reference-counted, and immutable once the engine has it. It owns its strings. */
struct submission {
    uint64_t id; /* the run's own id or, for a batch, the batch id; ids are one series */
    bool is_batch;
    bool fail_fast;
    char *origin; /* the client's user and process */
    char *name;   /* may be NULL */
    char **after; /* the ids, in decimal, of the runs and batches that must succeed first */
    unsigned retries;
    char *pool;
    int priority;
    usec_t timeout; /* 0: none */
    usec_t delay;   /* 0: none. Unlike a time to start at, it counts elapsed time. */
    char *directory;
    unsigned umask;
    char **env;
};

struct submission *submission_new(void);
struct submission *submission_ref(struct submission *submission);
void submission_unref(struct submission *submission); /* accepts NULL */

/* One item of `after`. */
uint64_t submission_parent(const char *item);

/* Submitted commands that are not yet runs, packed so that a million take little memory. */

struct queued_command {
    uint64_t id;      /* the run's; 0 until the engine has given it one */
    unsigned attempt; /* the one that it will make */
    unsigned size;
    const char *text; /* a batch's line for the shell, or else an argv; each string ends with NUL */
};

/* Reference-counted, and constant once it is shared. */
struct command_list {
    GArray *items; /* struct queued_command, by id */
    GStringChunk *texts;
};

struct command_list *command_list_new(void);
struct command_list *command_list_ref(struct command_list *list);
void command_list_unref(struct command_list *list); /* accepts NULL */

/* Copies the text. */
void command_list_add(struct command_list *list, struct queued_command command);

/* For a batch, only argv's last word counts: it is the line. */
void command_list_add_argv(struct command_list *list, const struct submission *submission,
                           uint64_t id, unsigned attempt, char *const *argv);

static inline struct queued_command *command_list_at(const struct command_list *list, size_t index)
{
    return &g_array_index(list->items, struct queued_command, index);
}

/* A new array. */
char **queued_command_argv(const struct queued_command *command,
                           const struct submission *submission);
