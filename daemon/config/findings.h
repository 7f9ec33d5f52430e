/* The errors and warnings of one load. */
#pragma once

#include "config/load.h"

/* Of each kind. Past this many errors a load gives up. */
#define FINDINGS_MAX 1000

struct findings {
    GPtrArray *files; /* names, in the order read */
    GPtrArray *list;
    GHashTable *seen; /* a fault in `defaults` is found once for each task, and told once */
    size_t errors, warnings;
};

struct position {
    unsigned file; /* an index into files */
    unsigned line; /* 0: the file as a whole */
};

void findings_init(struct findings *findings);
unsigned findings_add_file(struct findings *findings, const char *path);
const char *findings_file(const struct findings *findings, struct position at);

G_GNUC_PRINTF(4, 5)
void findings_add(bool is_error, struct findings *findings, struct position at, const char *format,
                  ...);
#define findings_error(...) findings_add(true, __VA_ARGS__)
#define findings_warning(...) findings_add(false, __VA_ARGS__)

bool findings_overflow(const struct findings *findings);

/* Frees everything else, and returns the array of struct diagnostic, in file order. */
GPtrArray *findings_finish(struct findings *findings);
