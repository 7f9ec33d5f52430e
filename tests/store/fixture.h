/* A database in a temporary folder, and the calls that an engine would make. */
#pragma once

#include "store/history.h"
#include "support/suite.h"

#include <stdatomic.h>

extern struct fixture {
    char *folder, *file;
    struct event_bus *bus;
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

/* Stages the runs of a new submission. A batch's runs follow the id returned. */
uint64_t submit(int count, const char *variable);
void save_submitted(uint64_t submission, uint64_t run, enum saved_state state);

void record(struct event event);
struct event finished(const char *task, uint64_t run, enum run_result result);
GPtrArray *list(struct history_query query);

/* How many events the entries stand for. */
uint64_t count_events(struct history_query query);

/* A statement on a connection of the test's own; the first value that it gives. */
int64_t ask(const char *text);
