/* Aligned tables on standard output. Colour and cutting to the width happen only on a terminal. */
#pragma once

#include <glib.h>
#include <stdbool.h>

enum tone { TONE_PLAIN, TONE_GOOD, TONE_WARNING, TONE_BAD, TONE_FAINT };

struct column {
    const char *title;
    bool is_number; /* aligned to the right */
    bool may_cut;   /* gives way on a narrow terminal */
};

struct table;

/* columns ends with a NULL title. */
struct table *table_new(const struct column *columns);

/* Fills the next cell, row by row. Control characters are made visible; NULL shows as "-". */
void table_add(struct table *table, enum tone tone, const char *text);
void table_addf(struct table *table, enum tone tone, const char *format, ...) G_GNUC_PRINTF(3, 4);

/* Prints the table, or if_empty when it has no rows, and frees it. */
void table_finish(struct table *table, const char *if_empty);
