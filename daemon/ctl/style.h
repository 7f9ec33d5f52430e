/* How values look on the screen. Free each returned string with g_free(). */
#pragma once

#include "control/wire.h"
#include "schedule/usec.h"

enum tone { TONE_PLAIN, TONE_GOOD, TONE_WARNING, TONE_BAD, TONE_FAINT };

/* The escape sequence that starts a tone, or NULL where standard output takes no colour. */
const char *tone_colour(enum tone tone);

/* The tone of a state or a result. */
enum tone tone_of(const char *word);

/* Prints text with control characters made visible. */
void print_toned(enum tone tone, const char *text);

/* Prints a line such as "    Pool: io", with the colons of successive lines aligned. */
void print_field(const char *label, enum tone tone, const char *format, ...) G_GNUC_PRINTF(3, 4);

/* The terminal's columns, or 0 if standard output is not one. */
size_t style_screen_width(void);

/* The columns that UTF-8 text takes; and the end of as much of it as fits in width. */
size_t style_width(const char *text);
const char *style_advance(const char *text, size_t width);

/* Any bytes as printable text of at most width columns, which ends with "…" if it was cut. */
char *style_fit(const char *text, size_t width);

/* Each gives NULL for the time 0. */
char *style_relative(usec_t time); /* "3min ago", "in 2h" */
char *style_local(usec_t time);    /* "2027-03-01 09:00:00" */
char *style_moment(usec_t time);   /* "2027-03-01 09:00:00 CET; 3min ago" */

/* "3 ok, 1 failed": those of an object's numbers that keys names and that are not 0; or "". */
char *style_counts(const json_t *counts, const char *const *keys);

/* For style_counts(): every way for a run to end, and the status's tasks that need a look. */
extern const char *const ending_keys[], *const unwell_keys[];

/* The field for a status or a task whose limits the host cannot keep in full. */
void print_weaker_limits(const json_t *row);

/* A pool's use of its limits: "1.2G/2G, 85/100% CPU"; or NULL if it has none. */
char *style_budget(const json_t *pool);

/* What a run is: its command if it was submitted, else its task. */
char *style_run_name(const json_t *row);
char *style_fleet_load(const json_t *pool); /* NULL unless the row has the fleet's counts */

/* Whom an unfinished run waits for: "run 12 (lock db)", or NULL. */
char *style_obstacle(const json_t *run);

/* When an unfinished run started or, if it has not, when it is due. */
char *style_run_time(const json_t *run);

/* Of an event from history: "failed" (which belongs to entry), and "status 3, attempt 2" or NULL.
 */
const char *style_result(const json_t *entry);
char *style_detail(const json_t *entry);
