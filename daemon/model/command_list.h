/* Submitted commands that are not yet runs, packed so that a million take little memory. */
#pragma once

#include "model/submission.h"

#include <glib.h>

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
