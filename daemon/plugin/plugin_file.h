/* A plugin as it was when the config was loaded: a sealed copy in memory. Rebuilding the file
 * cannot disturb running code, and nothing runs that was not checked. */
#pragma once

#include "plugin/plugin_instance.h"

struct plugin_file;

/* Copies the open file. Equal copies share one, so a reload loads only what has changed. */
struct plugin_file *plugin_file_read(int fd, char **error);

/* May run the plugin's destructors. Accepts NULL. */
void plugin_file_unref(struct plugin_file *file);

int plugin_file_fd(const struct plugin_file *file);

/* Loads it into this process, unless that is done. */
const struct tpoold_plugin *plugin_file_load(struct plugin_file *file, char **error);
