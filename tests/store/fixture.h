/* A database in a temporary folder, and the calls that an engine would make. */
#pragma once

#include "store/history.h"
#include "support/program.h"
#include "support/suite.h"

#include <stdatomic.h>

/* The argv of each submitted command. Of a batch's, the last word is the line. */
#define WORDS ARGV("echo", "", "\xff")

extern struct fixture {
    char *folder, *file;
    struct event_bus *bus;
    struct outputs *outputs;
    struct database *database;
    struct store *store;
    struct saved saved;
    uint64_t next_id;
    atomic_int troubles, recoveries;
} the;

/* A suite whose tests each begin with an open, empty database. */
Suite *database_suite(const char *name, TCase *tests);

void open_database(void);
void close_database(void);
void reopen_database(void);

/* The error of an attempt to open that must fail. */
char *open_error(void);

/* Runs work on the open database in another process, which is then killed; opens what is left. */
void crash_after(void (*work)(void));

/* Commits, and waits for the call back. Returns whether the changes are on disk. */
bool commit(enum durability durability);
void commit_behind(void);

/* Stages the commands of a new submission. A batch's runs follow the id returned. */
uint64_t submit(int count, const char *variable);
struct saved_batch *batch_of(uint64_t submission); /* as submit() made it */
void save_submitted(uint64_t submission, uint64_t run, enum saved_state state);

void record(struct event event);
struct event finished(const char *task, uint64_t run, enum run_result result);
GPtrArray *list(struct history_query query);

/* How many events the entries stand for. */
uint64_t count_events(struct history_query query);

/* Puts what tpoold 0.1.0 wrote in the place of a closed database. */
void install_format_1(const char *folder);

/* From now on, SQLite's writes fail if disk_is_full, and the process is killed at a write when
 * writes_left has counted down from above 0. */
extern atomic_bool disk_is_full;
extern atomic_int writes_left;
void install_disk(void);

/* A statement on a connection of the test's own; the first value that it gives. */
int64_t ask(const char *text);
