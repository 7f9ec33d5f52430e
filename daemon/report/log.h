/* The sink that writes events to the journal or to standard error, from a thread of its own. */
#pragma once

#include "model/event.h"

enum log_format { LOG_FORMAT_AUTO, LOG_FORMAT_JOURNAL, LOG_FORMAT_TEXT, LOG_FORMAT_JSON };

struct log;

/* Reads a value of --log: auto, journal, text or json. */
bool log_format_parse(const char *name, enum log_format *format);

/* Starts the writer thread, with every signal blocked. AUTO is the journal if that is where
 * standard error leads, else text. JOURNAL is an error on a host that has none. */
struct log *log_open(enum log_format format, char **error);

/* For event_bus_add(), with the log as its context. */
void log_sink(void *context, const struct event *event);

/* For a restart, before log_close(): leaves what it can to the next daemon. */
void log_leave_output(struct log *log);

/* Writes all that is queued or folded, for at most limit, and ends the log. Take it off the bus
 * first. Returns false if time ran out: then the thread is left behind, to die with the process. */
bool log_close(struct log *log, usec_t limit);

/* After log_close() has returned false: the entries that its thread has not begun to write. */
size_t log_backlog(struct log *log);
