/* Cron expressions. */
#pragma once

#include <glib.h>

/* Immutable and reference-counted. */
struct cron;

#define CRON_SEPARATOR " | "
#define CRON_LIST_MAX 10

/* Reads one expression, or a list with separators between. Refuses an expression that never
 * matches. "@reboot" is not read here: it has no times. Known traps are added to warnings (of
 * strings that it frees), which may be NULL. */
struct cron *cron_parse(const char *text, GPtrArray *warnings, char **error);
struct cron *cron_ref(struct cron *cron);
void cron_unref(struct cron *cron); /* accepts NULL */
