#include "store/age_clock.h"

#include "base/clock.h"
#include "store/table.h"

#include <systemd/sd-id128.h>

#define CLOCK(field) .offset = offsetof(struct age_clock, field)

static const struct column columns[] = {
    { "id", COLUMN_INT64, CLOCK(id) },
    { "boot", COLUMN_INT64, CLOCK(boot) },
    { "base", COLUMN_INT64, CLOCK(base) },
    { "saved", COLUMN_INT64, CLOCK(saved) },
    { 0 },
};

static struct table table = { "age_clock", .columns = columns };

void age_clock_complete(struct sql *sql)
{
    table_complete(sql, &table);
}

static usec_t age_clock_now(const struct age_clock *clock)
{
    return clock->base + boot_time();
}

void age_clock_load(struct sql *sql, struct age_clock *clock)
{
    *clock = (struct age_clock){ .saved = 1 };
    table_get(sql, &table, 0, clock);
    sd_id128_t boot = SD_ID128_NULL;
    sd_id128_get_boot(&boot);
    if (!clock->boot || clock->boot != boot.qwords[0] || age_clock_now(clock) < clock->saved) {
        clock->boot = boot.qwords[0];
        clock->base = clock->saved - boot_time();
    }
}

usec_t age_clock_save(struct sql *sql, struct age_clock *clock)
{
    usec_t now = age_clock_now(clock);
    clock->saved = MAX(now, clock->saved + 1);
    table_put(sql, &table, clock);
    return clock->saved;
}

usec_t age_clock_stored(struct sql *sql)
{
    struct age_clock clock = { 0 };
    table_get(sql, &table, 0, &clock);
    return clock.saved;
}
