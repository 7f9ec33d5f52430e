#include "plugin/plugin_instance.h"

#include "config/size.h"
#include "schedule/duration.h"

#include <dlfcn.h>
#include <glib.h>
#include <jansson.h>

/* A task's `args`, checked against what its plugin declares. */

/* One for each declared argument, in order. */
struct plugin_value {
    bool is_set;
    union tpoold_value value;
};

struct plugin_args {
    const struct tpoold_arg *declared;
    struct plugin_value *values;
    size_t count;
};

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

/* The argument's place, or args->count. */
static size_t plugin_args_find(const struct plugin_args *args, const char *name)
{
    size_t place = 0;
    while (place < args->count && strcmp(args->declared[place].name, name) != 0)
        place++;
    return place;
}

/* json may be NULL. The error names every fault. Clear args whatever this returns. */
static bool plugin_args_parse(struct plugin_args *args, const struct tpoold_arg *declared,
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

static void plugin_args_clear(struct plugin_args *args)
{
    for (size_t i = 0; i < args->count; i++) {
        if (args->declared[i].type == TPOOLD_STRING)
            g_free((char *)args->values[i].value.string);
        else if (args->declared[i].type == TPOOLD_STRINGS)
            g_strfreev((char **)args->values[i].value.strings);
    }
    g_free(args->values);
}

/* Libraries and their calls */

struct plugin_instance {
    struct tpoold_call call; /* first, so that a cast leads back from it */
    const struct tpoold_plugin *plugin;
    struct plugin_args args;
    struct plugin_port *port; /* NULL in check and teardown */
    char *failure;
};

static char *path_of(int fd)
{
    return g_strdup_printf("/proc/self/fd/%d", fd);
}

static char *find_fault(const struct tpoold_plugin *plugin)
{
    if (!plugin)
        return g_strdup("it has no symbol tpoold_plugin; define it with TPOOLD_PLUGIN = { ... }");
    if (plugin->abi != TPOOLD_PLUGIN_ABI)
        return g_strdup_printf("it has plugin ABI %u, and this tpoold has ABI %u; rebuild it with "
                               ".abi = TPOOLD_PLUGIN_ABI and this version's tpoold_plugin.h",
                               plugin->abi, TPOOLD_PLUGIN_ABI);
    return plugin->run ? NULL : g_strdup("its TPOOLD_PLUGIN has no run function");
}

bool plugin_library_open(struct plugin_library *library, int fd, char **error)
{
    g_autofree char *path = path_of(fd);
    if (!library->handle && !(library->handle = dlopen(path, RTLD_NOW | RTLD_LOCAL))) {
        const char *message = dlerror();
        g_autofree char *prefix = g_strconcat(path, ": ", NULL);
        *error = g_strdup(message + (g_str_has_prefix(message, prefix) ? strlen(prefix) : 0));
        return false;
    }
    const struct tpoold_plugin *plugin = dlsym(library->handle, "tpoold_plugin");
    char *fault = find_fault(plugin);
    if (fault)
        *error = fault;
    else
        library->plugin = plugin;
    return !fault;
}

bool plugin_library_close(struct plugin_library *library, int fd)
{
    if (!library->handle)
        return true;
    dlclose(library->handle);
    g_autofree char *path = path_of(fd);
    return !dlopen(path, RTLD_NOW | RTLD_NOLOAD);
}

static const union tpoold_value *find_arg(struct tpoold_call *call, const char *name,
                                          enum tpoold_type type)
{
    const struct plugin_args *args = &((struct plugin_instance *)call)->args;
    size_t place = plugin_args_find(args, name);
    if (place == args->count || args->declared[place].type != type) {
        tpoold_fail(call, "the plugin reads \"%s\", which its args do not list with that type",
                    name);
        return NULL;
    }
    return args->values[place].is_set ? &args->values[place].value : NULL;
}

G_GNUC_PRINTF(2, 0)
static void log_line(struct tpoold_call *call, const char *format, va_list arguments)
{
    struct plugin_port *port = ((struct plugin_instance *)call)->port;
    if (!port)
        return;
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    if (!text)
        return;
    size_t length = strlen(text);
    if (!g_str_has_suffix(text, "\n"))
        text[length++] = '\n';
    port->write(port, text, length);
}

G_GNUC_PRINTF(2, 0)
static void note_failure(struct tpoold_call *call, const char *format, va_list arguments)
{
    struct plugin_instance *instance = (struct plugin_instance *)call;
    if (!instance->failure)
        instance->failure = g_strdup_vprintf(format, arguments);
}

static bool stop_requested(struct tpoold_call *call)
{
    struct plugin_port *port = ((struct plugin_instance *)call)->port;
    return port && port->stop_requested(port);
}

static const struct tpoold_api api = { find_arg, log_line, note_failure, stop_requested };

static bool invoke(struct plugin_instance *instance, bool (*function)(struct tpoold_call *),
                   struct plugin_port *port, char **error)
{
    if (!function)
        return true;
    if (port) {
        instance->call.run = port->run;
        instance->call.attempt = port->attempt;
        instance->call.input = port->input ? port->input : "";
        instance->call.input_length = port->input_length;
    }
    instance->port = port;
    bool succeeded = function(&instance->call);
    instance->port = NULL;
    if (succeeded && !instance->failure)
        return true;

    *error = instance->failure ? g_steal_pointer(&instance->failure)
                               : g_strdup("the plugin failed without saying why");
    return false;
}

static void dispose(struct plugin_instance *instance)
{
    plugin_args_clear(&instance->args);
    g_free((char *)instance->call.task);
    g_free(instance->failure);
    g_free(instance);
}

static struct plugin_instance *create(const struct tpoold_plugin *plugin, const char *task,
                                      const char *args, char **error)
{
    struct plugin_instance *instance = g_new(struct plugin_instance, 1);
    *instance = (struct plugin_instance){
        .call = { .api = &api, .task = g_strdup(task) },
        .plugin = plugin,
    };
    if (plugin_args_parse(&instance->args, plugin->args, args, error))
        return instance;
    dispose(instance);
    return NULL;
}

bool plugin_check(const struct tpoold_plugin *plugin, const char *args, char **error)
{
    struct plugin_instance *instance = create(plugin, "", args, error);
    if (!instance)
        return false;
    bool is_valid = invoke(instance, plugin->check, NULL, error);
    dispose(instance);
    return is_valid;
}

struct plugin_instance *plugin_instance_new(const struct tpoold_plugin *plugin, const char *task,
                                            const char *args, struct plugin_port *port,
                                            char **error)
{
    struct plugin_instance *instance = create(plugin, task, args, error);
    if (instance && !invoke(instance, plugin->setup, port, error))
        g_clear_pointer(&instance, dispose);
    return instance;
}

bool plugin_instance_run(struct plugin_instance *instance, struct plugin_port *port, char **error)
{
    return invoke(instance, instance->plugin->run, port, error);
}

void plugin_instance_free(struct plugin_instance *instance)
{
    if (!instance)
        return;
    if (instance->plugin->teardown)
        instance->plugin->teardown(&instance->call);
    dispose(instance);
}
