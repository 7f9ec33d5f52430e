/* The mail that tells of a run. */
#pragma once

#include "model/event.h"

/* The whole message, for `sendmail -t -i`, about a finished, rejected or overdue event.
 * output may be NULL. Does no I/O. */
GBytes *mail_compose(const struct task_conf *task, const struct event *event, GBytes *output);

/* The same for any subject and body. */
GBytes *mail_compose_text(const char *const *to, const char *subject, const char *body);
