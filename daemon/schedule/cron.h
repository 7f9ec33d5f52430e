/* Cron expressions. */
#pragma once

#include <glib.h>

/* Immutable and reference-counted. */
struct cron;

/* Refuses an expression that never matches. "@reboot" is not read here: it has no times.
 * Known traps are added to warnings (of strings that it frees), which may be NULL. */
struct cron *cron_parse(const char *text, GPtrArray *warnings, char **error);
struct cron *cron_ref(struct cron *cron);
void cron_unref(struct cron *cron); /* accepts NULL */
