#include "plugin/plugin_instance.h"

#include "plugin/plugin_args.h"

#include <dlfcn.h>
#include <glib.h>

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
