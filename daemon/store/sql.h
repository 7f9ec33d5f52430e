/* A SQLite connection that keeps its statements and remembers its first error. After an error
 * every call does nothing, so a caller checks once, at the end. For one thread at a time. */
#pragma once

#include <glib.h>
#include <sqlite3.h>
#include <stdbool.h>
#include <stdint.h>

struct sql {
    sqlite3 *handle;
    GHashTable *statements;
    int status; /* SQLITE_OK, or the first error's primary code */
    char *message;
};

/* Takes SQLITE_OPEN_* flags. Close it even if this fails. */
void sql_open(struct sql *sql, const char *path, int flags);
void sql_close(struct sql *sql);

/* Both return true while there is no error. */
bool sql_ok(const struct sql *sql);
bool sql_check(struct sql *sql, int status);

void sql_fail(struct sql *sql, int status, const char *message);
bool sql_found_damage(const struct sql *sql);

/* Rolls back and forgets the error. */
void sql_recover(struct sql *sql);

/* Any number of statements, which are not kept. */
void sql_script(struct sql *sql, const char *text);

/* Takes a SQLITE_CHECKPOINT_* mode. Returns false at once, with no error, if a reader is in the
 * way. */
bool sql_checkpoint(struct sql *sql, int mode);

struct sql_value {
    const char *text; /* if NULL, the number is used */
    int64_t number;
};
#define NUMBER(value) ((struct sql_value){ .number = (int64_t)(value) })
#define STRING(value) ((struct sql_value){ .text = (value) })
#define VALUES(...) ((const struct sql_value[]){ __VA_ARGS__ })

/* Statements are kept by the address of their text, which must be a literal or interned.
 * values has one for each parameter, or is NULL to bind none. */
sqlite3_stmt *sql_query(struct sql *sql, const char *text, const struct sql_value *values);

/* Steps to the next row. At the end, the statement is made ready for its next use. */
bool sql_next(struct sql *sql, sqlite3_stmt *statement);

/* Returns how many rows were changed. */
int sql_run(struct sql *sql, const char *text, const struct sql_value *values);

/* The first column of the first row, or 0. */
int64_t sql_number(struct sql *sql, const char *text, const struct sql_value *values);
