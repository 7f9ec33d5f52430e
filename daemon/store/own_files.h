/* Whether the files that the writer has open are still the ones that the next daemon would find. */
#pragma once

#include "schedule/usec.h"
#include "store/sql.h"

#include <sys/stat.h>

enum { OWN_FILE_COUNT = 3 }; /* the database, its log and the log's index */

struct own_files {
    char *path; /* the database's */
    int lock;   /* the folder */
    int watch;  /* inotify: readable when a file of the folder has been removed or renamed */
    struct stat seen[OWN_FILE_COUNT];
    usec_t file_time; /* the age clock's, in the database without its log */
};

/* Takes the folder's lock over. */
void own_files_init(struct own_files *files, const char *path, int lock);
void own_files_clear(struct own_files *files);

/* Call it when the writer has opened the files, and after each of its checkpoints. */
void own_files_note(struct own_files *files, bool are_new);

/* And after each commit, with the pages that the log now has. */
void own_files_note_commit(struct own_files *files, int log_pages);

enum files_state {
    FILES_INTACT,
    FILES_MOVED,       /* deleted, renamed or replaced: what is open is still whole */
    FILES_OVERWRITTEN, /* in place */
};

/* written is the age clock's time at the latest commit. */
enum files_state own_files_check(struct own_files *files, usec_t written);

/* After FILES_MOVED: puts a copy of what sql has open in their place, and closes sql. A database
 * that has taken their place is set aside, as *aside. */
bool own_files_mend(struct own_files *files, struct sql *sql, char **aside, char **error);
