/* The writer's side of the database: it writes changes, keeps those that failed, and tidies up.
 * It has no thread or lock of its own. Deadlines are on g_get_monotonic_time(). */
#pragma once

#include "store/changes.h"
#include "store/sql.h"

struct disk {
    char *path;
    struct sql sql;            /* opened on first use, and again until that works */
    struct changes *unwritten; /* NULL unless a write is under way or has failed */
    char *trouble;             /* from a failure until all is well again */
    bool is_damaged;           /* then nothing more is ever written */
    bool wal_holds_secrets;    /* a deleted environment may still be in the write-ahead log */
    usec_t retention;          /* 0: keep everything */
    usec_t tidy_at;
    int rows_behind; /* written while filing was already behind: the next step takes them on */
};

void disk_init(struct disk *disk, const char *path);

void disk_close(struct disk *disk);

/* Takes the changes over. */
void disk_add(struct disk *disk, struct changes *changes);

/* Writes all that was added, in one transaction. Returns false if `trouble` prevents it. */
bool disk_write(struct disk *disk);

/* One short step of retrying, filing, pruning or erasing. Call it when tidy_at has come. */
void disk_tidy(struct disk *disk);
