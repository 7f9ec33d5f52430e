/* A list from the daemon, printed as a table or, with --json, as an array. */
#pragma once

#include "ctl/table.h"

struct list_view {
    const struct column *columns;
    void (*add_row)(void *table, json_t *row);
    const char *if_empty;
    const char *if_more; /* said when the daemon has more rows than were asked for */
};

/* Consumes request, and returns the exit status. */
int print_list(const struct list_view *view, json_t *request);

extern const struct list_view pools_view, history_view, alerts_view;
