/* The files that match one task's `watch`: which have had their runs, and which are in line for
 * one. The kernel's events are only hints of where to look, so none has to arrive, or be fresh. */
#pragma once

#include "engine/engine.h"
#include "store/database.h"

struct file_set;

/* Takes a reference to the task. Returns NULL, with an error, if the store cannot be read. */
struct file_set *file_set_load(struct task_conf *task, struct engine *engine,
                               struct database *database, char **error);
void file_set_free(struct file_set *set); /* accepts NULL */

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

/* Hands the engine one page of files. Returns when to call again, on g_get_monotonic_time(); or
 * USEC_NEVER. Sets *awaits_room if there are files that must wait until a run has ended. */
usec_t file_set_advance(struct file_set *set, bool *awaits_room);
