/* What the daemon tells systemd. Without systemd there is no notifier, and every call accepts
 * NULL. Sending is safe from any thread. */
#pragma once

#include "report/view.h"

struct notifier;

/* NULL, with *error unset, if nobody is listening. */
struct notifier *notifier_new(char **error);
void notifier_free(struct notifier *notifier);

/* As sd_notifyf(). */
void notify(struct notifier *notifier, const char *format, ...) G_GNUC_PRINTF(2, 3);

void notify_reloading(struct notifier *notifier); /* READY=1 must follow */

/* Asks for this long, from now, before a time-out or the watchdog strikes. */
void notify_patience(struct notifier *notifier, usec_t time);

/* The line that `systemctl status` shows. */
void notify_status(struct notifier *notifier, const struct status_view *status);
