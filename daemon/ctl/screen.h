/* Prints `output` rows for people to read: see report/shown_line.h. */
#pragma once

#include "control/wire.h"

#include <stdio.h>

/* Set the first three, and leave the rest zero. */
struct screen {
    bool has_colour;
    bool has_times;
    bool is_live; /* a terminal, where an unfinished line is shown at once, and drawn again */

    FILE *file;
    int64_t run, time;
    GString *line;   /* as printed by the run */
    GString *shown;  /* what is on the screen of it */
    GString *colour; /* at its start */
};

void screen_write(struct screen *screen, const json_t *row, FILE *file);

/* Prints an unfinished line, with no newline, and frees all. Returns whether there was one. */
bool screen_flush(struct screen *screen);
