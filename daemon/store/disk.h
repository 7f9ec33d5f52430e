/* The writer's side of the database: it writes changes, keeps those that failed, and tidies up.
 * It has no thread or lock of its own. Deadlines are on g_get_monotonic_time(). */
#pragma once

#include "output/outputs.h"
#include "store/changes.h"
#include "store/sql.h"

struct disk {
    char *path;
    struct outputs *outputs;
    GArray *unwanted_files;    /* struct attempt_key: output that has left history */
    struct sql sql;            /* opened on first use, and again until that works */
    struct changes *unwritten; /* NULL unless a write is under way or has failed */
    char *trouble;             /* from a failure until all is well again */
    bool is_damaged;           /* then nothing more is ever written */
    bool wal_holds_secrets;    /* a deleted environment may still be in the write-ahead log */
    usec_t retention;          /* 0: keep everything */
    usec_t tidy_at;
    uint64_t first_id; /* this daemon's: an earlier batch that is not accepted never will be */
    bool is_synced;
    int log_pages; /* in the write-ahead log; 0 after a checkpoint */
};

void disk_init(struct disk *disk, const char *path, struct outputs *outputs, uint64_t first_id);

void disk_close(struct disk *disk);

/* Takes the changes over. */
void disk_add(struct disk *disk, struct changes *changes);

/* Writes all that was added, in one transaction. Returns false if `trouble` prevents it. */
bool disk_write(struct disk *disk);

/* One short step of retrying, filing, pruning or erasing, or a checkpoint. Call it at tidy_at. */
void disk_tidy(struct disk *disk);
