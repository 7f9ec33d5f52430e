/* What the timeline shows, in the terminal and as an SVG: a bounded choice of lanes, and an axis.
 */
#pragma once

#include "ctl/simulate/forecast.h"
#include "ctl/style.h"

struct chart_group {
    const struct pool_forecast *pool;
    GPtrArray *tasks; /* struct task_forecast, in config order */
};

struct chart {
    GArray *groups; /* struct chart_group, in config order */
    char *left_out; /* a sentence, or NULL if every lane is there */
    unsigned marks; /* all that occur in the lanes */
};

/* Keeps the pools and tasks that most need a look. */
void chart_init(struct chart *chart, const struct forecast *forecast, size_t pool_limit,
                size_t task_limit);
void chart_clear(struct chart *chart);

struct tick {
    double position; /* from 0 to 1 */
    char label[24];
};

/* A new array of at most limit struct tick, at round local times. */
GArray *chart_ticks(const struct scenario *scenario, unsigned limit);

/* "1d from 2027-03-01 00:00:00 CET". Free it with g_free(). */
char *chart_period(const struct scenario *scenario);

struct look {
    enum mark mark;
    const char *meaning, *symbol, *colour;
    enum tone tone;
};

/* From the least important mark to the most, ending with a mark of 0. */
extern const struct look looks[];

/* The look of the most important of these marks, or NULL for none. */
const struct look *look_of(unsigned marks);
