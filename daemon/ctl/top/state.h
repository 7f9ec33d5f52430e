/* All that the live screen knows. Only its own thread touches this. */
#pragma once

#include "ctl/top/board.h"
#include "ctl/top/pager.h"
#include "ctl/top/round_trip.h"

#define NCURSES_WIDECHAR 1
#include <ncurses.h>
#include <wchar.h>

/* The cursor follows an item and not a line, so that a key never acts on a row that has just moved
 * under it. When that item is gone, nothing is chosen until the cursor is moved. */
struct cursor {
    enum panel_kind panel;
    unsigned index; /* where the item was last seen */
    char *key;
};

struct top {
    usec_t interval;
    usec_t refresh_at; /* monotonic, as are the other times */
    usec_t asked_at;   /* 0 if no refresh is under way */
    bool read_only, quits;

    struct board *board; /* the last that came; NULL at first */
    char *outage;        /* why no newer one has, or NULL */
    struct cursor cursor;
    unsigned scroll[PANEL_COUNT], heights[PANEL_COUNT];

    GString *match;
    bool edits_match;
    struct pager *pager; /* covers the board; may be NULL */

    /* An action that awaits a yes */
    json_t *proposal;
    char *question, *proposal_done;

    char *notice;
    enum tone notice_tone;
    usec_t notice_until;
};

/* keys.c */

/* key is a character, or one of curses' KEY_ codes if is_special. */
void top_press(struct top *top, wint_t key, bool is_special);
void top_notice(struct top *top, enum tone tone, const char *format, ...) G_GNUC_PRINTF(3, 4);
void top_drop_proposal(struct top *top);

/* cursor.c */

const struct item *cursor_item(const struct top *top); /* NULL if nothing is chosen */
void cursor_follow(struct top *top);                   /* after a new board has come */
void cursor_move(struct top *top, int rows);           /* across the panels */
void cursor_to_panel(struct top *top, int direction);  /* the next one that has items */

/* draw.c */

void draw_prepare(void);
void draw_screen(struct top *top);
