/* Asking the daemon. An answer is any number of rows, then one last line that says how it went.
 * These functions consume the request, print any error, and return the exit status. */
#pragma once

#include "control/wire.h"
#include "schedule/usec.h"

/* How a client waits for a daemon that restarts. */
#define RESTART_TIMEOUT (30 * USEC_SEC)
#define RESTART_POLL (20 * USEC_MS)

/* On success *answer is the last line, for the caller to release. answer may be NULL. */
int client_call(json_t *request, json_t **answer);

/* Prints the last line: as it is under --json, and else with print, which may be NULL. */
int client_show(json_t *request, int (*print)(const json_t *answer));

/* On success *rows is a new array of the rows. */
int client_list(json_t *request, json_t **rows);

/* Calls each_row as the rows arrive; a row is good only during the call. */
typedef void row_handler(void *context, json_t *row);
int client_stream(json_t *request, row_handler *each_row, void *context, json_t **answer);

/* A row_handler whose context is an array. */
void client_collect_row(void *rows, json_t *row);

/* Prints the rows as one JSON array, as they came. */
int client_print_list(json_t *request, json_t **answer);

/* Prints the lines before the last as they are. */
int client_print_lines(json_t *request);

/* Like client_stream(), but prints no error, and always sets *answer: when the daemon cannot be
 * reached or hangs up, to a last line of the client's own making. each_row may be NULL. */
int client_try(json_t *request, row_handler *each_row, void *context, json_t **answer);

/* Prints the error in a last line, if it has one, and returns the exit status. */
int client_report(const json_t *answer);

bool client_error_is(const json_t *answer, enum wire_error error);

bool client_found_no_daemon(const json_t *answer);

/* The daemon is away, is restarting, or went without a word. It did not say that it had stopped. */
bool client_lost_daemon(const json_t *answer);

/* {"command": name} */
json_t *client_request(const char *name);
