/* Text that covers the screen and scrolls: the help, or the output of a run or task. */
#pragma once

#include "ctl/style.h"

struct pager {
    char *title;
    json_t *request; /* for newer text; NULL if it never changes */
    GArray *lines;   /* struct cell, printable */
    size_t first;    /* the first row shown, of those that the lines wrap to */
    bool follows;    /* it stays at the end */
};

struct pager *pager_for_help(void);

/* Of the run, or of the task if run is 0. */
struct pager *pager_for_output(const char *name, const char *task, int64_t run);

/* Replaces the text by the answer to the request. */
void pager_fill(struct pager *pager, const json_t *answer);

void pager_scroll(struct pager *pager, int rows);

/* A new array of struct cell: the rows that a window of this size shows. */
GArray *pager_rows(struct pager *pager, size_t width, size_t height);

void pager_free(struct pager *pager);
