/* Calls into a plugin, the same way in a host and in the daemon. */
#pragma once

#include "plugins/tpoold_plugin.h"

/* Where a call's output goes, and where it hears of a stop. */
struct plugin_port {
    void (*write)(struct plugin_port *port, const char *text, size_t length);
    bool (*stop_requested)(struct plugin_port *port);
    uint64_t run;
    unsigned attempt;
    const char *input;
    size_t input_length;
};

struct plugin_library {
    void *handle;
    const struct tpoold_plugin *plugin;
};

/* The loader knows the library by its descriptor's number. So fd must stay open until the library
 * is closed, and for good if closing returns false: some libraries cannot be unloaded. */
bool plugin_library_open(struct plugin_library *library, int fd, char **error);
bool plugin_library_close(struct plugin_library *library, int fd);

bool plugin_check(const struct tpoold_plugin *plugin, const char *args, char **error);

/* One task's arguments and state, for one thread at a time. */
struct plugin_instance;

struct plugin_instance *plugin_instance_new(const struct tpoold_plugin *plugin, const char *task,
                                            const char *args, struct plugin_port *port,
                                            char **error);
bool plugin_instance_run(struct plugin_instance *instance, struct plugin_port *port, char **error);
void plugin_instance_free(struct plugin_instance *instance); /* accepts NULL */
