/* The text of the last config that was accepted, kept beside the state for a start that finds
 * errors in the files. */
#pragma once

#include "model/event.h"
#include "model/job.h"
#include "service/options.h"

/* text is what config_file_load() has read. Call it while the state folder is locked. */
void accepted_config_keep(const struct options *options, const GString *text,
                          struct event_bus *events);

/* NULL if there is none of this config's, or if that has errors too. */
struct config *accepted_config_load(const struct options *options, struct runner *runner,
                                    struct event_bus *events);

/* The same for a daemon that runs on it, and with nothing logged. */
struct config *accepted_config_read(const struct options *options, struct runner *runner);
