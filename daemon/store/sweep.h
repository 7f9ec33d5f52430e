/* Finds the files of output that a crash has left unknown to history. */
#pragma once

#include "store/database.h"

struct sweep;

/* Works in a thread of its own. Call it once the runner has adopted what it found. Returns NULL if
 * there can be no thread, or if a database that was set aside may need the files. They then wait
 * for the next start. */
struct sweep *sweep_start(struct database *database, struct outputs *outputs);

/* Cuts it short, if need be. Call it before database_close(). Accepts NULL. */
void sweep_free(struct sweep *sweep);
