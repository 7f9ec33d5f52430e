/* Reading and matching the events in a rig's log. */
#include "support/rig.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Declares `text`, formatted from a variadic function's last named parameter. */
#define FORMAT_MATCH(text, format)                                   \
    va_list arguments;                                               \
    va_start(arguments, format);                                     \
    g_autofree char *(text) = g_strdup_vprintf((format), arguments); \
    va_end(arguments)

static void read_log(struct rig *rig)
{
    FILE *log = fopen(rig->log, "re");
    ck_assert_ptr_nonnull(log);
    fseek(log, (long)rig->log_offset, SEEK_SET);

    char *line = NULL;
    size_t room = 0;
    for (ssize_t length; (length = getline(&line, &room, log)) > 0 && line[length - 1] == '\n';) {
        rig->log_offset += length;
        json_t *event = json_loadb(line, length, JSON_ALLOW_NUL, NULL);
        if (event)
            json_array_append_new(rig->events, event);
        else
            g_string_append(rig->stray, line);
    }
    free(line);
    fclose(log);
}

static char *value_as_text(const json_t *value)
{
    if (json_is_string(value))
        return g_strdup(json_string_value(value));
    return value ? json_dumps(value, JSON_ENCODE_ANY) : NULL;
}

static bool term_holds(const char *term, const json_t *event)
{
    size_t length = strcspn(term, "=~");
    if (!term[length])
        ck_abort_msg("not FIELD=VALUE or FIELD~TEXT: %s", term);
    g_autofree char *name = g_strndup(term, length);
    g_autofree char *value = value_as_text(json_object_get(event, name));
    if (!value)
        return false;
    const char *wanted = term + length + 1;
    return term[length] == '=' ? g_str_equal(value, wanted) : strstr(value, wanted) != NULL;
}

/* The next matching event from *position on, which moves past it. */
static json_t *next_match(struct rig *rig, const char *match, size_t *position)
{
    g_auto(GStrv) terms = NULL;
    if (!g_shell_parse_argv(match, NULL, &terms, NULL))
        ck_abort_msg("cannot split the match: %s", match);

    while (*position < json_array_size(rig->events)) {
        json_t *event = json_array_get(rig->events, (*position)++);
        char **term = terms;
        while (*term && term_holds(*term, event))
            term++;
        if (!*term)
            return event;
    }
    return NULL;
}

static size_t weight(const json_t *event)
{
    return MAX(json_integer_value(json_object_get(event, "count")), 1);
}

static json_t *wait_nth(struct rig *rig, size_t nth, const char *match)
{
    size_t position = 0, seen = 0;
    for (int64_t deadline = wait_deadline();;) {
        bool is_down = !rig->daemon || program_poll(rig->daemon);
        read_log(rig);
        for (json_t *event; (event = next_match(rig, match, &position));)
            if ((seen += weight(event)) >= nth)
                return event;
        if (is_down || !wait_more(deadline))
            ck_abort_msg("saw %zu of %zu events with %s%s; see %s", seen, nth, match,
                         is_down ? ", and the daemon has ended" : "", rig->log);
    }
}

static json_t *find(struct rig *rig, const char *match)
{
    read_log(rig);
    json_t *found = json_array();
    size_t position = 0;
    for (json_t *event; (event = next_match(rig, match, &position));)
        json_array_append(found, event);
    json_array_append_new(rig->values, found);
    return found;
}

json_t *rig_wait(struct rig *rig, const char *match, ...)
{
    FORMAT_MATCH(text, match);
    return wait_nth(rig, 1, text);
}

json_t *rig_wait_nth(struct rig *rig, size_t nth, const char *match, ...)
{
    FORMAT_MATCH(text, match);
    return wait_nth(rig, nth, text);
}

json_t *rig_find(struct rig *rig, const char *match, ...)
{
    FORMAT_MATCH(text, match);
    return find(rig, text);
}

size_t rig_count(struct rig *rig, const char *match, ...)
{
    FORMAT_MATCH(text, match);
    json_t *found = find(rig, text);
    size_t count = 0;
    for (size_t i = 0; i < json_array_size(found); i++)
        count += weight(json_array_get(found, i));
    return count;
}

const char *rig_values(struct rig *rig, const char *field, const char *match, ...)
{
    FORMAT_MATCH(text, match);
    json_t *found = find(rig, text);
    g_autoptr(GString) values = g_string_new(NULL);
    for (size_t i = 0; i < json_array_size(found); i++) {
        g_autofree char *value = value_as_text(json_object_get(json_array_get(found, i), field));
        g_string_append_printf(values, "%s%s", i ? " " : "", value ? value : "-");
    }
    return g_string_chunk_insert(rig->strings, values->str);
}

size_t rig_position(struct rig *rig, const json_t *event)
{
    size_t position = 0;
    while (position < json_array_size(rig->events) &&
           json_array_get(rig->events, position) != event)
        position++;
    ck_assert_uint_lt(position, json_array_size(rig->events));
    return position;
}

const char *field_text(const json_t *object, const char *field)
{
    const char *text = json_string_value(json_object_get(object, field));
    ck_assert_msg(text, "no text field %s in %.1000s", field, json_dumps(object, 0));
    return text;
}

int64_t field_number(const json_t *object, const char *field)
{
    const json_t *number = json_object_get(object, field);
    ck_assert_msg(json_is_integer(number), "no number field %s in %.1000s", field,
                  json_dumps(object, 0));
    return json_integer_value(number);
}
