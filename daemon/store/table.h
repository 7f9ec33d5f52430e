/* A table whose rows are structs. One list of columns creates it, writes it and reads it.
 * A column that joins the list is added to existing files, whose rows then read as zero there. */
#pragma once

#include "store/sql.h"

enum column_type {
    COLUMN_INT64, /* or uint64_t */
    COLUMN_INT,   /* or unsigned */
    COLUMN_BOOL,
    COLUMN_ENUM, /* stored by name; the value whose name is NULL is stored as NULL */
    COLUMN_TEXT,
    COLUMN_STRINGS, /* a char **, as a blob in which each string ends with NUL */
    COLUMN_BYTES,   /* a GBytes * */
    COLUMN_PADDING, /* a page of zeros, with no field: later columns lie on pages of their own */
};

#define TABLE_PAGE_BYTES 2048

struct column {
    const char *name;
    enum column_type type;
    size_t offset;
    const char *const *names; /* ENUM */
};

/* The first column is the primary key. */
struct table {
    const char *name;
    const struct column *columns; /* ends with a NULL name */
    const char *companions; /* SQL for its indexes and triggers, with IF NOT EXISTS; may be NULL */
    _Atomic(const char *) insert, select; /* filled in on first use */
};

/* Creates the table, or the columns that it lacks. Writes nothing if it is complete. */
void table_complete(struct sql *sql, const struct table *table);

/* Replaces a row that has the same key. */
void table_put(struct sql *sql, struct table *table, const void *row);

/* Steps a `SELECT *` and fills a zeroed row, whose pointers are then the caller's. */
bool table_next(struct sql *sql, sqlite3_stmt *select, const struct table *table, void *row);

/* The same for the one row with that key. */
bool table_get(struct sql *sql, struct table *table, int64_t key, void *row);

/* Frees what table_next() put in a row. */
void table_clear_row(const struct table *table, void *row);
