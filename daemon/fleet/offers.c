#include "fleet/offers.h"

#include "base/numbers.h"
#include "fleet/encoding.h"
#include "schedule/cron_match.h"

/* By the year 2100, each zone has nothing left but its yearly rule. */
#define FAR_SECOND INT64_C(4102444800)

usec_t schedule_utc_offset(const struct schedule *schedule, usec_t due)
{
    if (schedule->kind != SCHEDULE_AT)
        return zone_span_at(schedule->zone, (due - schedule->jitter) / USEC_SEC).offset * USEC_SEC;

    /* Its text may have an offset of its own. */
    g_autofree char *error = NULL;
    struct zone *utc = zone_open("UTC", &error);
    usec_t reading = schedule->at;
    zone_parse_time(utc, schedule->text, &reading, &error);
    zone_unref(utc);
    return reading - schedule->at;
}

/* Whether it has the due times that it would have in UTC, as "@hourly" has in most zones. */
static bool is_as_in_utc(const struct cron *cron, int offset)
{
    for (; cron; cron = cron->also) {
        bool is_hourly = __builtin_popcount(cron->hours) == 24 &&
                         __builtin_popcount(cron->months) == 12 && !cron->has_years;
        for (int weekday = 0; weekday < WEEKDAY_COUNT; weekday++)
            is_hourly &= __builtin_popcount(cron->days[LONGEST_MONTH - SHORTEST_MONTH][weekday]) ==
                         LONGEST_MONTH;
        int shift = (offset / 60 % 60 + 60) % 60;
        uint64_t shifted = cron->minutes << shift | cron->minutes >> (60 - shift);
        if (!is_hourly || (cron->minutes & ~shifted))
            return false;
    }
    return true;
}

/* Equal for hosts whose zones give the same due times, whatever the zones' names; 0 for UTC. */
static int64_t zone_key(const struct schedule *schedule)
{
    struct zone_span span = zone_span_at(schedule->zone, FAR_SECOND);
    if (schedule->kind == SCHEDULE_AT)
        return schedule_utc_offset(schedule, schedule->at);
    if (!schedule->quiet && is_as_in_utc(schedule->cron, span.offset))
        return 0;
    return span.end == INT64_MAX ? span.offset * USEC_SEC
                                 : (int64_t)hash_mix(span.end, span.offset);
}

char *offers_text(const struct config *config)
{
    json_t *tasks = json_object(), *pools = json_array();
    for (size_t i = 0; i < config->task_count; i++) {
        const struct task_conf *task = config->tasks[i];
        if (task->scope == SCOPE_FLEET && task->enabled)
            json_object_set_new(tasks, task->name, json_integer(zone_key(&task->schedule)));
    }
    for (size_t i = 0; i < config->pool_count; i++)
        if (config->pools[i].scope == SCOPE_FLEET)
            json_array_append_new(pools, json_string(config->pools[i].name));
    return json_to_text(json_pack("{so so}", "tasks", tasks, "pools", pools));
}
