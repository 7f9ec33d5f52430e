/* Loading the config with its plugins, the same way for a check, a start and a reload. */
#pragma once

#include "engine/engine.h"
#include "service/options.h"

/* As config_load(), without the crontabs. */
struct config *config_file_load(const struct options *options, struct runner *runner,
                                GPtrArray **diagnostics);

/* Emits each diagnostic as a config_error or a config_warning. */
void config_file_report(struct event_bus *events, const GPtrArray *diagnostics);

/* Raises the config's alert, with its first error or else with `error`; with neither, ends it. */
void config_file_alert(struct engine *engine, const GPtrArray *diagnostics, const char *error);

/* `tpoold --check`. Returns the exit status. */
int config_file_check(const struct options *options);
