/* One message about one or more alerts, as JSON or as mail. */
#pragma once

#include "model/alert.h"

#include <glib.h>

struct notice {
    bool is_recovery;
    bool with_output;
    GPtrArray *alerts; /* struct alert_record; not empty */
};

/* "backup: failed", or "12 alerts: recovered". */
char *notice_title(const struct notice *notice);

GBytes *notice_json(const struct notice *notice);
GBytes *notice_mail(const struct notice *notice, const char *const *to);

/* What a notice may quote of a run's output: its last lines, made printable. NULL for NULL. */
char *notice_excerpt(GBytes *output);
