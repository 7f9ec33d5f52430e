/* The store that keeps state and history in SQLite. Errors are freed with g_free(). */
#pragma once

#include "model/event.h"
#include "output/outputs.h"
#include "store/store.h"

struct database;

/* Makes state_dir if need be, locks it against a second daemon, fills saved, and starts the writer
 * thread with every signal blocked. A damaged or newer file is left as it is, and the error says
 * what to do. A backup that was copied into place is restored. A full disk is no error: it is told
 * on the bus, now or later, as is the recovery. */
struct database *database_open(const char *state_dir, struct event_bus *bus,
                               struct outputs *outputs, struct saved *saved, char **error);

/* After a restart, saved lacks the batches' commands, since a million take a while to load. This
 * adds any that are missing. */
bool database_load_commands(struct database *database, struct saved *saved, char **error);

struct store *database_store(struct database *database);

/* For event_bus_add(), with the database as its context. */
void database_history_sink(void *database, const struct event *event);

/* For an ended attempt whose file history may not know of, or not whole. Its row then answers for
 * the file; with no row, that is removed. Never waits. */
output_visitor database_recount_output;

/* How long history is kept, and how many bytes it may take with its output. Nothing is pruned
 * before the first call. Never waits. */
void database_set_retention(struct database *database, usec_t age, uint64_t size);

/* A descriptor that becomes readable when the database's files may have been deleted or replaced,
 * or -1. Call database_check_files() then, which never waits. Each write makes the same check. */
int database_files_watch(const struct database *database);
void database_check_files(struct database *database);

/* NULL while all is well, else a new string that says what is wrong with the disk. */
char *database_trouble(struct database *database);

/* The same, but NULL also while every change that was accepted is still being stored. */
char *database_lag(struct database *database);

/* Waits until everything committed so far has been written, or has failed to be, and its calls back
 * have been made. Not for a call back, a sink, or under the engine's lock. */
void database_flush(struct database *database);

/* The database's file. */
const char *database_path(const struct database *database);

/* Writes everything, makes the last calls back and frees the database. Call it after the engine
 * has stopped and before engine_free(), with the sink off the bus and no query under way. */
void database_close(struct database *database);
