/* Asking the daemon. An answer is any number of rows, then one last line that says how it went.
 * These functions consume the request, print any error, and return the exit status. */
#pragma once

#include "control/wire.h"

/* On success *answer is the last line, for the caller to release. answer may be NULL. */
int client_call(json_t *request, json_t **answer);

/* On success *rows is a new array of the rows. */
int client_list(json_t *request, json_t **rows);

/* Calls each_row as the rows arrive; a row is good only during the call. */
typedef void row_handler(void *context, json_t *row);
int client_stream(json_t *request, row_handler *each_row, void *context, json_t **answer);
