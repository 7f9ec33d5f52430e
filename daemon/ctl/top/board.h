/* What the screen shows of the daemon: the requests for it, and their answers as rows of text. */
#pragma once

#include "ctl/style.h"

/* The last is drawn only while it has items. */
enum panel_kind { PANEL_POOLS, PANEL_RUNS, PANEL_TASKS, PANEL_FAILURES, PANEL_ALERTS, PANEL_COUNT };
enum { CELLS_MAX = 6 };

struct cell {
    char *text;
    enum tone tone;
};

struct item {
    char *key;        /* the same from one refresh to the next, and unique on the board */
    const char *pool; /* only for a pool's own row */
    const char *task; /* may be NULL, and 0 below */
    int64_t run;
    bool is_paused;
    struct cell cells[CELLS_MAX];
    size_t cell_count;
};

struct panel {
    const char *const *titles; /* one for each cell, ending with NULL */
    const char *if_empty;
    GArray *items;
    uint64_t unlisted; /* beyond the items, as far as the daemon says */
};

struct board {
    json_t *answers; /* the items point into it */
    const json_t *status;
    struct panel panels[PANEL_COUNT];
};

/* For ask_daemon(). A read-only client may not list runs or history, and gets what the tasks tell
 * of them. match narrows the tasks by name, and may be empty. */
json_t *board_requests(bool read_only, const char *match);

/* The first of the answers that failed, or NULL. */
const json_t *board_failure(const json_t *answers);

struct board *board_new(json_t *answers, const char *match);
void board_free(struct board *board); /* accepts NULL */
