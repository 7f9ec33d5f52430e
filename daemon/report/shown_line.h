/* A line of output as a terminal would leave it, in text that cannot steer one. */
#pragma once

#include <glib.h>

/* Applies carriage returns, backspaces and the sequences that erase or move within a line. Other
 * control characters become \xNN. The line has no newline.
 *
 * Colours are dropped if colour is NULL. Otherwise it holds the sequences that are in force, before
 * and after; the text begins by setting them, and the caller resets them if `out` has any. */
void shown_line_append(GString *out, const char *text, size_t length, GString *colour);

/* How much of an unfinished line is left without a last character or sequence that is not whole. */
size_t shown_line_whole_length(const char *line, size_t length);

#define COLOUR_RESET "\033[0m"

/* The same for whole lines, with no colour, each ending with LF. */
void shown_lines_append(GString *out, const char *bytes, size_t length);
