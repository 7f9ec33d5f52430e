/* Small steps for reading text. Each moves *cursor only if it succeeds. */
#pragma once

#include <glib.h>
#include <stdbool.h>

void scan_blanks(const char **cursor);
bool scan_char(const char **cursor, char expected);

/* Ignores case. */
bool scan_prefix(const char **cursor, const char *prefix);

/* Reads from min_digits to max_digits digits. A value past INT_MAX reads as INT_MAX. */
bool scan_digits(const char **cursor, int min_digits, int max_digits, int *value);
bool scan_number(const char **cursor, int *value);

/* Reads the digits after a decimal point as that part of unit, rounded down. */
bool scan_fraction(const char **cursor, int64_t unit, int64_t *value);

/* Sets *error to a new message, and returns false. */
G_GNUC_PRINTF(2, 3) bool scan_fail(char **error, const char *format, ...);

/* A user's text made fit for a one-line message: in quotes, escaped, and cut if long. */
char *scan_quote(const char *text, size_t length);
