/* The files that match one task's `watch`: which have had their runs, and which are in line for
 * one. The kernel's events are only hints of where to look, so none has to arrive, or be fresh.
 * For one thread at a time. */
#pragma once

#include "engine/engine.h"
#include "store/database.h"

struct file_set;

/* Takes a reference to the task. Returns NULL, with an error, if the store cannot be read. */
struct file_set *file_set_load(struct task_conf *task, struct database *database, char **error);
void file_set_free(struct file_set *set); /* accepts NULL */

/* These three use the file system, which may hang, and nothing else. */

enum file_hint {
    HINT_NONE,
    HINT_CREATED,
    HINT_COMPLETE, /* closed after writing, or moved in */
    HINT_GONE,
};

/* Passes over a name that does not match. */
void file_set_note(struct file_set *set, const char *name, enum file_hint hint);

/* Compares the set with the folder. Returns false, with errno set, if that cannot be read. */
bool file_set_scan(struct file_set *set);

/* Finds out which of the first files in line are complete, `room` at most. */
void file_set_check(struct file_set *set, size_t room);

/* When that next has something to do, on g_get_monotonic_time(); or USEC_NEVER. */
usec_t file_set_next_check(const struct file_set *set);

/* Whether any file was found complete or gone, and the engine has not been told. */
bool file_set_has_news(const struct file_set *set);

/* Tells it of one page of them. Returns false if it takes no more: the daemon is leaving, or a
 * reload is on its way. */
bool file_set_hand_over(struct file_set *set, struct engine *engine);
