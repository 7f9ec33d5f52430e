/* The daemon's values as the JSON that the database's functions take and give. */
#pragma once

#include "engine/fleet.h"
#include "model/submission.h"

#include <jansson.h>

/* A field that is absent, or of another type, reads as NULL or 0. */

static inline const char *text_at(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

static inline int64_t number_at(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

/* Consumes json. */
char *json_to_text(json_t *json);

json_t *json_from_names(const char *const *names);

/* Mends what is not UTF-8. NULL gives NULL. */
json_t *json_from_text(const char *text);

/* In base64. */
json_t *json_from_bytes(const void *bytes, size_t size);
GString *bytes_from_base64(const char *text); /* NULL gives no bytes */

json_t *pause_json(const struct fleet_pause *pause);
struct fleet_pause pause_from_json(const json_t *json); /* points into json */

/* One that comes back has no `after` and no retries, since the database sees to those. */
json_t *submission_json(const struct submission *submission);
struct submission *submission_from_json(const json_t *json);

/* A new array for a command in base64. It has at least one word, whatever the database held. */
char **argv_from_base64(const char *command, bool is_batch);

/* A `finished` event as an end for send_output(), and then tpoold_exchange_runs(). */
json_t *end_json(const struct event *finished);

/* A new event for an end that tpoold_describe_end() gave. */
struct event *event_from_end(const json_t *end);
