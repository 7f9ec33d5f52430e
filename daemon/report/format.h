/* Events as text and as JSON. */
#pragma once

#include "model/event.h"

#include <jansson.h>

/* Indexed by the value, and ending with NULL. */
extern const char *const event_kind_names[];
extern const char *const output_stream_names[];

/* A syslog priority. */
int event_priority(const struct event *event);

/* One line for people, safe for a terminal. Free it with g_free(). */
char *event_message(const struct event *event);

/* The event as --log=json prints it: one object in ASCII, with no newline. */
char *event_json_text(const struct event *event);

/* The same object, for a caller that adds to it. */
json_t *event_json(const struct event *event);

/* The same without the message, and with strings of any bytes, which cannot be dumped. */
json_t *event_fields(const struct event *event);

/* Any bytes as UTF-8 that cannot steer a terminal or break a line. Control characters (but not
 * tab), direction overrides and bytes that are not UTF-8 become \xNN. A negative length means that
 * the bytes end with NUL. Free the result with g_free(). */
char *text_printable(const char *bytes, gssize length);
void text_append_printable(GString *out, const char *bytes, gssize length);

/* A command as a shell would take it, with quotes only where they are needed. Not yet printable. */
char *text_from_argv(const char *const *argv);

/* "reached limits.memory (peak 100M)", as a new string; NULL for none. */
char *limit_describe(enum limit_met limit, uint64_t max_rss_kb, uint64_t max_processes);
