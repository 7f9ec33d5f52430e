/* The pass that stands between a file and libconfig.
 *
 * libconfig stops at the first fault with the words "syntax error", and misreads some files with
 * no error at all. The guard names those faults and copies the text in a form that is safe to
 * hand on. It builds no values. It also sets each pool and task apart, to be parsed alone: a fault
 * in one then hides nothing in the next, and a large config needs no large tree.
 *
 * Its messages give a column and never quote the text, in which a secret may lie anywhere once a
 * quote is missing. */
#pragma once

#include "config/findings.h"
#include "config/keys.h"

/* Stands in for a value that the guard has reported. */
#define GUARD_PLACEHOLDER "\x01"

enum piece_state {
    PIECE_SOUND,
    PIECE_PATCHED,    /* reported, and patched up so that its other faults can be found */
    PIECE_UNREADABLE, /* reported, and not to be parsed */
};

/* Settings for libconfig to read. */
struct piece {
    enum config_section section;
    enum piece_state state;
    struct position start;
    size_t offset; /* of an entry's text */
};

struct guarded {
    struct piece outline; /* the file, with an empty group in place of each entry */
    GString *outline_text;
    GArray *entries;       /* of struct piece: the pools and tasks */
    GString *entries_text; /* each ends with a NUL */
    bool has_too_many_entries;
};

void guard_text(struct guarded *guarded, const char *text, unsigned file,
                struct findings *findings);
void guarded_clear(struct guarded *guarded);
