/* A zone's yearly rule, in the form of a POSIX TZ value: "CET-1CEST,M3.5.0,M10.5.0/3". */
#pragma once

#include "schedule/zone.h"

struct yearly_change {
    enum { DAY_OF_YEAR, DAY_OF_COMMON_YEAR, WEEKDAY_OF_MONTH } form;
    int month, week, day;
    int time;          /* seconds after midnight, on the clock before the change */
    int before, after; /* offsets */
};

struct zone_rule {
    bool has_changes;
    int offset;                      /* if it has none */
    struct yearly_change changes[2]; /* in calendar order */
};

bool zone_rule_parse(const char *text, struct zone_rule *rule);
struct zone_span zone_rule_span(const struct zone_rule *rule, int64_t second);
