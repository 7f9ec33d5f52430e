/* What both ends of the control socket share. docs/protocol.md describes the protocol. */
#pragma once

#include <glib.h>
#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/un.h>

G_DEFINE_AUTOPTR_CLEANUP_FUNC(json_t, json_decref)

#define REQUEST_MAX_BYTES ((size_t)64 << 20)
#define BATCH_MAX_COMMANDS 1000000
#define REQUEST_MAX_VALUES 1100000 /* the largest batch and its environment */
#define LIST_MAX_ROWS 1000000
#define WIRE_TIME_MAX INT64_C(253402214400000000) /* the last day of the year 9999 */

/* The last line of an answer starts so, and no row does. */
#define WIRE_LAST_LINE "{\"ok\":"

/* Under "binary", a row whose text follows it as plain bytes starts so, and goes on with their
 * count. */
#define WIRE_SIZED_ROW "{\"size\":"

enum wire_error {
    WIRE_BAD_REQUEST,
    WIRE_TOO_LARGE,
    WIRE_DENIED,
    WIRE_NOT_FOUND,
    WIRE_REFUSED,
    WIRE_REJECTED,
    WIRE_BUSY,
    WIRE_STOPPING,
    WIRE_RESTARTING,
    WIRE_ERROR_COUNT,
};

extern const char *const wire_error_names[];

bool wire_address(const char *path, struct sockaddr_un *address, char **error);

/* Any bytes, exactly: a string if they are UTF-8, else {"base64": "..."}.
 * A negative length means that the bytes end with NUL. */
json_t *wire_from_bytes(const char *bytes, gssize length);
json_t *wire_from_strv(const char *const *strings);

/* The bytes again, with a NUL added, or NULL if value has neither form. length may be NULL. */
char *wire_to_bytes(const json_t *value, size_t *length);

/* Appends value and a newline, in ASCII. */
void wire_append(GString *out, const json_t *value);

/* The same for an object, with bytes as its "text" or, if is_binary, after its line. */
void wire_append_with_text(GString *out, json_t *row, const char *text, size_t length,
                           bool is_binary);

/* An object's fields. One that is absent, or of another type, reads as NULL, 0 or false. */
const char *wire_text(const json_t *object, const char *key);
int64_t wire_number(const json_t *object, const char *key);
bool wire_flag(const json_t *object, const char *key);

/* wire_set_text() mends what is not UTF-8, and leaves NULL out; wire_set_nonzero() leaves 0 out. */
void wire_set_text(json_t *object, const char *key, const char *text);
void wire_set_number(json_t *object, const char *key, int64_t number);
void wire_set_nonzero(json_t *object, const char *key, int64_t number);
void wire_set_flag(json_t *object, const char *key, bool flag);

/* The same for an object that is written as text, after its '{'. For the longest lists, where
 * building each row first would take most of the time. wire_put_key() begins any other value. */
void wire_put_key(GString *out, const char *key);
void wire_put_text(GString *out, const char *key, const char *text);
void wire_put_number(GString *out, const char *key, uint64_t number);
void wire_put_nonzero(GString *out, const char *key, int64_t number); /* nor any below 0 */
void wire_put_flag(GString *out, const char *key, bool flag);
