#include "control/wire.h"

#include <string.h>
#include <sys/socket.h>

const char *const wire_error_names[] = {
    [WIRE_BAD_REQUEST] = "bad_request",
    [WIRE_TOO_LARGE] = "too_large",
    [WIRE_DENIED] = "denied",
    [WIRE_NOT_FOUND] = "not_found",
    [WIRE_REFUSED] = "refused",
    [WIRE_REJECTED] = "rejected",
    [WIRE_BUSY] = "busy",
    [WIRE_STOPPING] = "stopping",
    [WIRE_RESTARTING] = "restarting",
};

bool wire_address(const char *path, struct sockaddr_un *address, char **error)
{
    *address = (struct sockaddr_un){ .sun_family = AF_UNIX };
    size_t room = sizeof address->sun_path;
    if (*path && g_strlcpy(address->sun_path, path, room) < room)
        return true;
    *error = g_strdup_printf("a socket's path must have 1 to %zu bytes: \"%s\"", room - 1, path);
    return false;
}

json_t *wire_from_bytes(const char *bytes, gssize length)
{
    size_t size = length < 0 ? strlen(bytes) : (size_t)length;
    if (g_utf8_validate_len(bytes, size, NULL))
        return json_stringn_nocheck(bytes, size);
    g_autofree char *encoded = g_base64_encode((const guchar *)bytes, size);
    return json_pack("{ss}", "base64", encoded);
}

json_t *wire_from_strv(const char *const *strings)
{
    json_t *array = json_array();
    for (; *strings; strings++)
        json_array_append_new(array, wire_from_bytes(*strings, -1));
    return array;
}

static char *decode_base64(const char *encoded, size_t *length)
{
    char *bytes = g_strdup(encoded);
    if (strlen(bytes) > 1)
        g_base64_decode_inplace(bytes, length);
    bytes[*length] = '\0';

    /* GLib skips what it cannot read, which would change a command in silence. */
    g_autofree char *again = g_base64_encode((const guchar *)bytes, *length);
    if (!g_str_equal(again, encoded))
        g_clear_pointer(&bytes, g_free);
    return bytes;
}

char *wire_to_bytes(const json_t *value, size_t *length)
{
    size_t size = json_string_length(value);
    const char *encoded = wire_text(value, "base64");
    char *bytes =
        encoded ? decode_base64(encoded, &size) : g_memdup2(json_string_value(value), size + 1);
    if (length)
        *length = size;
    return bytes;
}

static int append_chunk(const char *chunk, size_t size, void *out)
{
    g_string_append_len(out, chunk, (gssize)size);
    return 0;
}

void wire_append(GString *out, const json_t *value)
{
    json_dump_callback(value, append_chunk, out, JSON_COMPACT | JSON_ENSURE_ASCII);
    g_string_append_c(out, '\n');
}

void wire_append_with_text(GString *out, json_t *row, const char *text, size_t length,
                           bool is_binary)
{
    if (!is_binary) {
        json_object_set_new(row, "text", wire_from_bytes(text, (gssize)length));
        wire_append(out, row);
        return;
    }
    g_autoptr(json_t) sized = json_pack("{sI}", "size", (json_int_t)length);
    json_object_update(sized, row);
    wire_append(out, sized);
    g_string_append_len(out, text, (gssize)length);
}

const char *wire_text(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

int64_t wire_number(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

bool wire_flag(const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);
    return json_is_true(value);
}

void wire_set_text(json_t *object, const char *key, const char *text)
{
    if (!text)
        return;
    g_autofree char *valid = g_utf8_make_valid(text, -1);
    json_object_set_new_nocheck(object, key, json_string_nocheck(valid));
}

void wire_set_number(json_t *object, const char *key, int64_t number)
{
    json_object_set_new_nocheck(object, key, json_integer(number));
}

void wire_set_nonzero(json_t *object, const char *key, int64_t number)
{
    if (number)
        wire_set_number(object, key, number);
}

void wire_set_flag(json_t *object, const char *key, bool flag)
{
    json_object_set_new_nocheck(object, key, json_boolean(flag));
}

void wire_put_key(GString *out, const char *key)
{
    if (out->str[out->len - 1] != '{')
        g_string_append_c(out, ',');
    g_string_append(g_string_append_c(out, '"'), key);
    g_string_append_c(g_string_append_c(out, '"'), ':');
}

void wire_put_text(GString *out, const char *key, const char *text)
{
    if (!text)
        return;
    wire_put_key(out, key);
    const char *end = text;
    while (g_ascii_isprint(*end) && *end != '"' && *end != '\\')
        end++;
    if (!*end) {
        g_string_append_c(g_string_append_len(g_string_append_c(out, '"'), text, end - text), '"');
        return;
    }
    g_autofree char *valid = g_utf8_make_valid(text, -1);
    g_autoptr(json_t) string = json_string_nocheck(valid);
    json_dump_callback(string, append_chunk, out, JSON_ENCODE_ANY | JSON_ENSURE_ASCII);
}

void wire_put_number(GString *out, const char *key, uint64_t number)
{
    char digits[24], *end = digits + sizeof digits, *start = end;
    do
        *--start = (char)('0' + number % 10);
    while (number /= 10);
    wire_put_key(out, key);
    g_string_append_len(out, start, end - start);
}

void wire_put_nonzero(GString *out, const char *key, int64_t number)
{
    if (number > 0)
        wire_put_number(out, key, number);
}

void wire_put_flag(GString *out, const char *key, bool flag)
{
    wire_put_key(out, key);
    g_string_append(out, flag ? "true" : "false");
}
