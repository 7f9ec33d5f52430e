/* The writer's side of the database: it writes changes, keeps those that failed, and tidies up.
 * It has no thread or lock of its own. Deadlines are on g_get_monotonic_time(). */
#pragma once

#include "output/outputs.h"
#include "store/age_clock.h"
#include "store/changes.h"
#include "store/own_files.h"
#include "store/reserve.h"

struct disk {
    struct own_files files;
    struct reserve reserve;
    struct outputs *outputs;
    struct sql sql; /* opened on first use, and again until that works */
    struct age_clock clock;
    usec_t written_at; /* the age clock's time at the latest commit */
    uint64_t first_id; /* this daemon's: an earlier batch that is not accepted never will be */

    struct changes *unwritten; /* NULL unless a write is under way or has failed */
    char *trouble;             /* from a failure until all is well again */
    char *mended;     /* for the log: what was wrong with the files. The caller frees it. */
    bool lacked_room; /* at the latest failure */
    bool is_damaged;  /* then nothing more is ever written */

    usec_t history_age; /* 0: keep everything */
    uint64_t history_size;
    usec_t tidy_at;
    int log_pages;          /* in the write-ahead log; 0 after a checkpoint */
    bool must_empty_log;    /* it has overgrown, or may still hold a deleted environment */
    bool was_rewritten;     /* or that was tried */
    GArray *unwanted_files; /* struct attempt_key: output that has left history */
};

/* Takes the folder's lock over. */
void disk_init(struct disk *disk, const char *path, int lock, struct outputs *outputs,
               uint64_t first_id);

void disk_close(struct disk *disk);

void disk_set_retention(struct disk *disk, usec_t age, uint64_t size);

/* Takes the changes over. */
void disk_add(struct disk *disk, struct changes *changes);

/* Writes all that was added, in one transaction. Returns false if `trouble` prevents it. */
bool disk_write(struct disk *disk);

/* Changes wait in memory, and not just a submission that is about to be refused. */
bool disk_is_behind(const struct disk *disk);

/* One short step of retrying, filing, pruning or erasing, or a checkpoint. Call it at tidy_at. */
void disk_tidy(struct disk *disk);
