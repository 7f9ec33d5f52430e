/* Aligned tables on standard output. Colour and cutting to the width happen only on a terminal. */
#pragma once

#include "ctl/style.h"

struct column {
    const char *title;
    bool is_number;   /* aligned to the right */
    bool may_cut;     /* gives way on a narrow terminal */
    bool is_optional; /* left out if no row has a value for it */
};

struct table;

/* columns ends with a NULL title. */
struct table *table_new(const struct column *columns);

/* Fills the next cell, row by row. Control characters are made visible; NULL shows as "-". */
void table_add(struct table *table, enum tone tone, const char *text);
void table_addf(struct table *table, enum tone tone, const char *format, ...) G_GNUC_PRINTF(3, 4);

/* The same, for a string that it frees; and for a field of a row from the daemon. */
void table_take(struct table *table, enum tone tone, char *text);
void table_add_field(struct table *table, enum tone tone, const json_t *row, const char *key);

/* Prints the table, or if_empty when it has no rows, and frees it. */
void table_finish(struct table *table, const char *if_empty);
