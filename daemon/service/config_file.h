/* Loading the config with its plugins, the same way for a check, a start and a reload. */
#pragma once

#include "config/load.h"
#include "engine/engine.h"
#include "service/options.h"

struct load_options config_file_options(const struct options *options, struct runner *runner);

/* As config_load(), without the crontabs. `text` gets what accepted_config_keep() takes, unless it
 * is NULL. */
struct config *config_file_load(const struct options *options, struct runner *runner, GString *text,
                                GPtrArray **diagnostics);

/* Emits each diagnostic as a config_error or a config_warning. */
void config_file_report(struct event_bus *events, const GPtrArray *diagnostics);

/* Raises the config's alert, with its first error or else with `error`; with neither, ends it. */
void config_file_alert(struct engine *engine, const GPtrArray *diagnostics, const char *error);
