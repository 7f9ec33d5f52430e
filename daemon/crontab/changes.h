/* Hearing from the kernel which crontabs may have changed. */
#pragma once

#include <glib.h>
#include <stdbool.h>

enum crontab_folder { FOLDER_SYSTEM, FOLDER_SPOOL, FOLDER_COUNT };

struct crontab_changes {
    int fd; /* inotify's; -1 hears nothing */
    int folder_watches[FOLDER_COUNT];
    int failure; /* errno of a watch that the system refused */

    /* What was heard. The caller clears these. */
    GHashTable *names[FOLDER_COUNT];
    bool is_folder_stale[FOLDER_COUNT]; /* any of its files may have changed */
    bool has_other;                     /* news of a path from changes_watch_path() */
};

void changes_open(struct crontab_changes *changes, bool listens);
void changes_close(struct crontab_changes *changes);

/* Call these before reading what they watch, and again after has_other. The path need not exist. */
void changes_watch_folder(struct crontab_changes *changes, enum crontab_folder folder,
                          const char *path);
void changes_watch_path(struct crontab_changes *changes, const char *path);
int changes_watch(struct crontab_changes *changes,
                  const char *path); /* itself alone; -1: it is not */

/* Takes in the news, and waits a moment for the rest of an edit that has several steps. */
void changes_gather(struct crontab_changes *changes);
