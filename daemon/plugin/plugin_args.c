#include "plugin/plugin_args.h"

#include "config/size.h"
#include "schedule/duration.h"

#include <glib.h>
#include <jansson.h>

/* Each reader returns what is wrong with the value, or NULL. */

static char *read_strings(const json_t *json, union tpoold_value *value)
{
    size_t count = json_is_array(json) ? json_array_size(json) : 1;
    char **strings = g_new0(char *, count + 1);
    value->strings = (const char *const *)strings;
    for (size_t i = 0; i < count; i++) {
        strings[i] =
            g_strdup(json_string_value(json_is_array(json) ? json_array_get(json, i) : json));
        if (!strings[i])
            return g_strdup("must be an array of strings, such as [\"a\", \"b\"]");
    }
    return NULL;
}

/* Numbers are read as their text, so that they meet the same rules and hints as in any key. */
static char *read_quantity(const json_t *json, enum tpoold_type type, union tpoold_value *value)
{
    g_autofree char *text = json_is_string(json) ? g_strdup(json_string_value(json))
                                                 : json_dumps(json, JSON_ENCODE_ANY);
    g_autofree char *hint = NULL;
    uint64_t size = 0;
    if (type == TPOOLD_DURATION)
        duration_parse(text, &value->integer, &hint);
    else if (size_parse(text, &size, &hint))
        value->integer = MIN(size, INT64_MAX);
    return hint ? g_strconcat("is wrong: ", hint, NULL) : NULL;
}

static char *read_value(const json_t *json, enum tpoold_type type, union tpoold_value *value)
{
    switch (type) {
    case TPOOLD_STRING:
        value->string = g_strdup(json_string_value(json));
        return value->string ? NULL : g_strdup("must be a string in double quotes");
    case TPOOLD_STRINGS:
        return read_strings(json, value);
    case TPOOLD_INTEGER:
        value->integer = json_integer_value(json);
        return json_is_integer(json) ? NULL : g_strdup("must be a whole number, without quotes");
    case TPOOLD_NUMBER:
        value->number = json_number_value(json);
        return json_is_number(json) ? NULL : g_strdup("must be a number, without quotes");
    case TPOOLD_BOOLEAN:
        value->boolean = json_is_true(json);
        return json_is_boolean(json) ? NULL : g_strdup("must be true or false, without quotes");
    case TPOOLD_DURATION:
    case TPOOLD_SIZE:
        return read_quantity(json, type, value);
    }
    return g_strdup("is declared by the plugin with no known type");
}

static void add_fault(char **faults, const char *name, const char *fault)
{
    g_autofree char *earlier = *faults;
    *faults =
        g_strdup_printf("%s%s\"%s\" %s", earlier ? earlier : "", earlier ? "; " : "", name, fault);
}

static char *describe_unknown(const struct plugin_args *args)
{
    GString *text = g_string_new("is unknown (the plugin takes ");
    for (size_t i = 0; i < args->count; i++)
        g_string_append_printf(text, "%s%s", i ? ", " : "", args->declared[i].name);
    g_string_append(text, args->count ? ")" : "no args)");
    return g_string_free(text, false);
}

size_t plugin_args_find(const struct plugin_args *args, const char *name)
{
    size_t place = 0;
    while (place < args->count && strcmp(args->declared[place].name, name) != 0)
        place++;
    return place;
}

bool plugin_args_parse(struct plugin_args *args, const struct tpoold_arg *declared,
                       const char *json, char **error)
{
    static const struct tpoold_arg none[] = { { 0 } };
    declared = declared ? declared : none;
    *args = (struct plugin_args){ .declared = declared };
    while (declared[args->count].name)
        args->count++;
    args->values = g_new0(struct plugin_value, args->count);

    json_error_t problem;
    json_auto_t *object = json_loads(json && *json ? json : "{}", 0, &problem);
    if (!object) {
        *error = g_strdup(problem.text);
        return false;
    }

    char *faults = NULL;
    const char *name;
    json_t *value;
    json_object_foreach(object, name, value)
    {
        size_t place = plugin_args_find(args, name);
        bool is_known = place < args->count;
        g_autofree char *fault =
            is_known ? read_value(value, declared[place].type, &args->values[place].value)
                     : describe_unknown(args);
        if (is_known)
            args->values[place].is_set = true;
        if (fault)
            add_fault(&faults, name, fault);
    }
    for (size_t i = 0; i < args->count; i++)
        if (declared[i].required && !args->values[i].is_set)
            add_fault(&faults, declared[i].name, "is missing");

    if (faults)
        *error = faults;
    return !faults;
}

void plugin_args_clear(struct plugin_args *args)
{
    for (size_t i = 0; i < args->count; i++) {
        if (args->declared[i].type == TPOOLD_STRING)
            g_free((char *)args->values[i].value.string);
        else if (args->declared[i].type == TPOOLD_STRINGS)
            g_strfreev((char **)args->values[i].value.strings);
    }
    g_free(args->values);
}
