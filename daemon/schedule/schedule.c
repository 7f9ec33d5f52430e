/* A cron schedule is worked out one span of its zone at a time. Within a span the clock runs
 * evenly, so due times are matching readings less the offset. Only the start of a span is special,
 * and only for a fixed-time schedule: it carries on from the reading where the last span ended. So
 * readings that were skipped fall due at once, as one, and those that come again are passed over.
 */
#include "schedule/schedule.h"

#include "schedule/cron_match.h"
#include "schedule/duration.h"

/* The calendar repeats after this long, and so does a zone's yearly rule. */
#define SEARCH_SECONDS (INT64_C(146097) * SECONDS_PER_DAY)

#define COUNTED_SINGLY 2000

#define FIRST_USEC (CALENDAR_FIRST_SECOND * USEC_SEC)
#define LAST_USEC (CALENDAR_LAST_SECOND * USEC_SEC)

bool schedule_follows_wall_clock(const struct schedule *schedule)
{
    return schedule->kind == SCHEDULE_AT || schedule->kind == SCHEDULE_CRON ||
           schedule->kind == SCHEDULE_EPOCH_RATE;
}

bool schedule_is_fixed_time(const struct schedule *schedule)
{
    for (const struct cron *cron = schedule->cron; cron; cron = cron->also)
        if (schedule->kind == SCHEDULE_CRON && cron->fixed_time)
            return true;
    return schedule->kind == SCHEDULE_AT;
}

static usec_t without_jitter(const struct schedule *schedule, usec_t time)
{
    return CLAMP(time, FIRST_USEC + schedule->jitter, LAST_USEC + schedule->jitter) -
           schedule->jitter;
}

static int64_t second_after(const struct schedule *schedule, usec_t time)
{
    return floor_div(without_jitter(schedule, time), USEC_SEC) + 1;
}

/* The earliest reading that can fall due at or after a second of a span. */
static int64_t first_reading(const struct cron *cron, const struct zone_span *span, int64_t second)
{
    if (!cron->fixed_time || span->start == INT64_MIN)
        return second + span->offset;
    int64_t carried_on = span->start + span->previous_offset;
    return second == span->start ? carried_on : MAX(carried_on, second + span->offset);
}

static usec_t cron_next(const struct schedule *schedule, const struct cron *cron, usec_t after)
{
    int64_t second = second_after(schedule, after);
    int64_t limit = MIN(second + SEARCH_SECONDS, CALENDAR_LAST_SECOND);
    while (second <= limit) {
        struct zone_span span = zone_span_at(schedule->zone, second);
        int64_t from = first_reading(cron, &span, second);
        int64_t due = cron_first_match(cron, from) - span.offset;
        if (due > limit && cron->has_years)
            break;
        if (due < span.end && due <= limit)
            return MAX(due, second) * USEC_SEC + schedule->jitter;
        second = span.end;
    }
    return USEC_NEVER;
}

static uint64_t cron_count(const struct schedule *schedule, const struct cron *cron, usec_t after,
                           usec_t until)
{
    uint64_t count = 0;
    int64_t end = second_after(schedule, until);
    for (int64_t second = second_after(schedule, after); second < end;) {
        struct zone_span span = zone_span_at(schedule->zone, second);
        int64_t from = first_reading(cron, &span, second);
        int64_t following = second + span.offset + 1;
        /* A gap's readings share the span's first second with that second's own. */
        count += cron_count_matches(cron, from, following) > 0;
        second = MIN(span.end, end);
        count += cron_count_matches(cron, MAX(from, following), second + span.offset);
    }
    return count;
}

static int64_t periods_until(const struct schedule *schedule, usec_t time)
{
    return floor_div(without_jitter(schedule, time), schedule->period);
}

usec_t schedule_next(const struct schedule *schedule, usec_t after)
{
    usec_t due = USEC_NEVER;
    if (schedule->kind == SCHEDULE_CRON) {
        for (const struct cron *cron = schedule->cron; cron; cron = cron->also) {
            usec_t next = cron_next(schedule, cron, after);
            due = MIN(due, next);
        }
        return due;
    }
    if (schedule->kind == SCHEDULE_AT)
        due = usec_add(schedule->at, schedule->jitter);
    else if (schedule->kind == SCHEDULE_EPOCH_RATE)
        due = (periods_until(schedule, after) + 1) * schedule->period + schedule->jitter;
    return due > after ? due : USEC_NEVER;
}

/* A search with schedule_next(), so that the rules need no mirror image. */
usec_t schedule_previous(const struct schedule *schedule, usec_t until)
{
    until = without_jitter(schedule, until) + schedule->jitter;
    usec_t found = USEC_NEVER, latest = until; /* nothing is due in (latest, until] */
    for (usec_t reach = USEC_SEC; found > until; reach *= 8) {
        if (latest < FIRST_USEC)
            return INT64_MIN;
        found = schedule_next(schedule, until - reach);
        if (found > until)
            latest = until - reach;
    }

    for (usec_t next; (next = schedule_next(schedule, found)) <= until;) {
        usec_t middle = next + (latest - next) / 2;
        found = schedule_next(schedule, middle);
        if (found > until) {
            found = next;
            latest = middle;
        }
    }
    return found;
}

/* Returns false if no reading matches both. */
static bool intersect(struct cron *cron, const struct cron *other)
{
    uint32_t any_day = 0;
    for (size_t length = 0; length < G_N_ELEMENTS(cron->days); length++)
        for (int weekday = SUNDAY; weekday <= SATURDAY; weekday++)
            any_day |= cron->days[length][weekday] &= other->days[length][weekday];
    for (size_t year = 0; other->has_years && year < G_N_ELEMENTS(cron->years); year++)
        cron->years[year] = other->years[year] && (cron->years[year] || !cron->has_years);
    cron->has_years |= other->has_years;
    cron->fixed_time |= other->fixed_time;
    return any_day && (cron->seconds &= other->seconds) && (cron->minutes &= other->minutes) &&
           (cron->hours &= other->hours) && (cron->months &= other->months);
}

/* Each expression's own times, less those that a later one has too. within may be NULL. */
static int64_t count_union(const struct schedule *schedule, const struct cron *list,
                           const struct cron *within, usec_t after, usec_t until)
{
    int64_t count = 0;
    for (; list; list = list->also) {
        struct cron part = *list;
        if (!within || intersect(&part, within))
            count += (int64_t)cron_count(schedule, &part, after, until) -
                     count_union(schedule, list->also, &part, after, until);
    }
    return count;
}

/* Where a change of offset moves times of two expressions to one second, the sum is one too high.
 * So the first times, which may each get a run, are counted one by one. */
static uint64_t cron_list_count(const struct schedule *schedule, usec_t after, usec_t until)
{
    for (uint64_t count = 0; count < COUNTED_SINGLY; count++)
        if ((after = schedule_next(schedule, after)) > until)
            return count;
    return COUNTED_SINGLY + count_union(schedule, schedule->cron, NULL, after, until);
}

uint64_t schedule_count(const struct schedule *schedule, usec_t after, usec_t until)
{
    if (after >= until)
        return 0;
    if (schedule->kind == SCHEDULE_CRON)
        return schedule->cron->also ? cron_list_count(schedule, after, until)
                                    : cron_count(schedule, schedule->cron, after, until);
    if (schedule->kind == SCHEDULE_EPOCH_RATE)
        return periods_until(schedule, until) - periods_until(schedule, after);
    usec_t due = schedule_next(schedule, after);
    return due != USEC_NEVER && due <= until;
}

/* Our own hash, since a library's may change. */
static uint64_t mix(uint64_t hash, uint64_t value)
{
    hash = (hash ^ value) * UINT64_C(0x9e3779b97f4a7c15);
    return hash ^ hash >> 29;
}

static uint64_t mix_text(uint64_t hash, const char *text)
{
    for (; *text; text++)
        hash = mix(hash, (unsigned char)*text);
    return mix(hash, 0);
}

static uint64_t mix_cron(uint64_t hash, const struct cron *cron)
{
    hash = mix(mix(hash, cron->seconds), cron->minutes);
    hash = mix(mix(mix(hash, cron->hours), cron->months), cron->fixed_time);
    for (size_t length = 0; length < G_N_ELEMENTS(cron->days); length++)
        for (int weekday = SUNDAY; weekday <= SATURDAY; weekday++)
            hash = mix(hash, cron->days[length][weekday]);
    for (size_t year = 0; cron->has_years && year < G_N_ELEMENTS(cron->years); year++)
        hash = mix(hash, cron->years[year]);
    return cron->also ? mix_cron(hash, cron->also) : hash;
}

static uint64_t mix_kind(uint64_t hash, const struct schedule *schedule)
{
    switch (schedule->kind) {
    case SCHEDULE_DELAY:
        return mix(mix(hash, 'd'), schedule->initial_delay);
    case SCHEDULE_FIXED_RATE:
        return mix(mix(mix(hash, 'r'), schedule->period), schedule->initial_delay);
    case SCHEDULE_FIXED_DELAY:
        return mix(mix(mix(hash, 'f'), schedule->period), schedule->initial_delay);
    case SCHEDULE_REBOOT:
        return mix(hash, 'b');
    case SCHEDULE_AT:
        return mix(mix(hash, 'a'), schedule->at);
    case SCHEDULE_CRON:
        return mix_text(mix_cron(mix(hash, 'c'), schedule->cron), zone_name(schedule->zone));
    case SCHEDULE_EPOCH_RATE:
        return mix(mix(hash, 'e'), schedule->period);
    case SCHEDULE_NONE:
        break;
    }
    return hash;
}

uint64_t schedule_identity(const struct schedule *schedule)
{
    return mix(mix_kind(1, schedule), schedule->jitter) | 1;
}

usec_t schedule_jitter(const char *host, const char *task, usec_t limit)
{
    return limit > 0 ? (usec_t)(mix_text(mix_text(1, host), task) % (uint64_t)limit) : 0;
}

static char *describe_duration(const char *before, usec_t duration, const char *after)
{
    g_autofree char *text = duration_format(duration);
    return g_strconcat(before, text, after, NULL);
}

char *schedule_describe(const struct schedule *schedule)
{
    switch (schedule->kind) {
    case SCHEDULE_DELAY:
        return describe_duration("once, ", schedule->initial_delay, " after start");
    case SCHEDULE_FIXED_RATE:
    case SCHEDULE_EPOCH_RATE:
        return describe_duration("every ", schedule->period, "");
    case SCHEDULE_FIXED_DELAY:
        return describe_duration("", schedule->period, " after each run");
    case SCHEDULE_REBOOT:
        return g_strdup("once per boot");
    case SCHEDULE_AT: {
        g_autofree char *time = zone_format_time(schedule->zone, schedule->at);
        return g_strconcat("at ", time, NULL);
    }
    case SCHEDULE_CRON:
        return g_strdup_printf("%s (%s)", schedule->text, zone_name(schedule->zone));
    case SCHEDULE_NONE:
        break;
    }
    return g_strdup("on demand");
}
