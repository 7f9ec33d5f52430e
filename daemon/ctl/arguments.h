/* From the command line's words to a request's fields. Those that return false have printed a usage
 * error, which names `what`. A NULL text is an option that was not given, and sets nothing. */
#pragma once

#include "control/wire.h"
#include "schedule/usec.h"

bool set_number(json_t *request, const char *key, const char *what, const char *text, int64_t min,
                int64_t max);
bool set_duration(json_t *request, const char *key, const char *what, const char *text);

/* A time in the host's zone, unless it gives an offset. "09:00" is the next such time. */
bool set_time(json_t *request, const char *key, const char *what, const char *text);

/* Reads a time as set_time() does, but "09:00" is the nearest such time to `near`: 1 looks ahead,
 * and -1 back. Prints nothing; *error is to be freed with g_free(). */
bool parse_time_near(const char *text, usec_t near, int direction, usec_t *time, char **error);

/* Like set_time(), or "2h" from now. It must lie ahead. */
bool set_future_time(json_t *request, const char *key, const char *what, const char *text);

/* Like set_time(), looking back; or "2h", "2h ago", "today" or "yesterday". */
bool set_past_time(json_t *request, const char *key, const char *what, const char *text);

bool set_run(json_t *request, const char *key, const char *text);

/* Sets "limit" from -n, where 0 means all. */
bool set_limit(json_t *request, const char *text, int64_t fallback);

/* Whether text, which may be NULL, is all digits. */
bool is_run_id(const char *text);

/* Sets "run" if text is a run id, else "task". */
bool set_run_or_task(json_t *request, const char *text);

/* Whether every word is a run id, so that a slip in the last one stops the first one too. */
bool check_runs(char **words);
