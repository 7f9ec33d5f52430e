/* A file that names the main process of every run, so that the next daemon can find those that
 * outlive a crash. Each process writes its own entry before it executes anything. An entry is
 * never erased: it stops counting when its process ends. */
#pragma once

#include "model/job.h"

#include <sys/types.h>

/* As stored. Entries of another boot, or of another layout, have another epoch. */
struct ledger_entry {
    uint64_t epoch;
    uint64_t run;
    usec_t started;   /* wall time */
    usec_t signed_at; /* since boot: any later process with this id starts after it */
    int32_t pid;
    uint32_t cgroup; /* 0: none */
    uint32_t place;
    char task[468];
};

struct ledger;

struct ledger *ledger_new(const char *state_dir);

/* Opens and reads the file, before the first run. Returns NULL, or why the file cannot be written;
 * runs then go ahead unrecorded. */
char *ledger_load(struct ledger *ledger);
void ledger_free(struct ledger *ledger);

void ledger_reserve(struct ledger *ledger, struct ledger_entry *entry, const struct job *job);

/* Called by the new process. It only makes system calls. */
void ledger_sign(const struct ledger *ledger, struct ledger_entry *entry, pid_t pid);

/* For when the entry's process has ended. */
void ledger_release(struct ledger *ledger, const struct ledger_entry *entry);

/* A new array of struct survivor. */
GArray *ledger_survivors(const struct ledger *ledger);
const struct ledger_entry *ledger_find(const struct ledger *ledger,
                                       const struct survivor *survivor);

bool ledger_entry_is_running(const struct ledger_entry *entry);
