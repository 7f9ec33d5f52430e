/* Loading the config with its plugins and crontabs, the same way for a check, a start and a reload.
 */
#pragma once

#include "config/load.h"
#include "crontab/set.h"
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

/* The text of the last config that was accepted is kept beside the state, for a start that finds
 * errors in the files. */

/* text is what config_file_load() has read. Call it while the state folder is locked. */
void accepted_config_keep(const struct options *options, const GString *text,
                          struct event_bus *events);

/* NULL if there is none of this config's, or if that has errors too. */
struct config *accepted_config_load(const struct options *options, struct runner *runner,
                                    struct event_bus *events);

/* The same for a daemon that runs on it, and with nothing logged. */
struct config *accepted_config_read(const struct options *options, struct runner *runner);

/* Call the rest on the thread that has the set of crontabs. */

/* Consumes base, which may be NULL, and returns it with the crontabs' tasks. What is wrong with
 * those is logged, and added to diagnostics (unless NULL) as warnings, since it stops no load. */
struct config *crontabs_load(struct crontab_set *set, struct config *base, struct event_bus *events,
                             GPtrArray *diagnostics);

/* When the engine has that config: mails the owners of crontabs that have new errors. */
void crontabs_settle(struct crontab_set *set, struct engine *engine);

/* Gives the engine what has changed. */
void crontabs_follow(struct crontab_set *set, struct engine *engine, struct event_bus *events);
