#include "schedule/zone_table.h"

#include "schedule/calendar.h"
#include "schedule/shared.h"
#include "schedule/zone_rule.h"

#include <glib.h>
#include <string.h>

#define HEADER_SIZE 44
#define TYPE_SIZE 6
#define MAX_OFFSET (26 * SECONDS_PER_HOUR)

struct zone_change {
    int64_t second;
    int offset;
};

struct zone {
    char *name;
    struct zone_change *changes; /* ascending; the first is at INT64_MIN */
    size_t count;
    struct zone_rule rule; /* holds after the last change */
};

/* A file holds its data twice: with 4-byte times, and then with 8-byte ones. */
struct block {
    uint64_t time_count, type_count, leap_count;
    const uint8_t *times, *type_indexes, *types, *end;
};

static uint64_t big_endian(const uint8_t *bytes, int size)
{
    uint64_t value = 0;
    for (int i = 0; i < size; i++)
        value = value << 8 | bytes[i];
    return value;
}

static bool find_block(const uint8_t *start, const uint8_t *end, int time_size, struct block *block)
{
    if (end - start < HEADER_SIZE || memcmp(start, "TZif", 4) != 0)
        return false;
    uint64_t flag_count = big_endian(start + 20, 4) + big_endian(start + 24, 4);
    block->leap_count = big_endian(start + 28, 4);
    block->time_count = big_endian(start + 32, 4);
    block->type_count = big_endian(start + 36, 4);
    uint64_t size = HEADER_SIZE + block->time_count * (time_size + 1) +
                    block->type_count * TYPE_SIZE + big_endian(start + 40, 4) +
                    block->leap_count * (time_size + 4) + flag_count;
    if (size > (uint64_t)(end - start))
        return false;

    block->times = start + HEADER_SIZE;
    block->type_indexes = block->times + block->time_count * time_size;
    block->types = block->type_indexes + block->time_count;
    block->end = start + size;
    return true;
}

static bool read_type(const struct block *block, unsigned index, int *offset)
{
    if (index >= block->type_count)
        return false;
    *offset = (int32_t)big_endian(block->types + index * TYPE_SIZE, 4);
    return *offset >= -MAX_OFFSET && *offset <= MAX_OFFSET;
}

static bool read_changes(const struct block *block, struct zone *zone)
{
    struct zone_change *last = zone->changes = g_new(struct zone_change, block->time_count + 1);
    last->second = INT64_MIN;
    if (!read_type(block, 0, &last->offset))
        return false;

    for (uint64_t i = 0; i < block->time_count; i++) {
        struct zone_change change = { .second = (int64_t)big_endian(block->times + i * 8, 8) };
        if (!read_type(block, block->type_indexes[i], &change.offset) ||
            change.second <= last->second)
            return false;
        /* The final entry counts even if only a name changes: the rule holds from there. */
        if (change.offset != last->offset || i + 1 == block->time_count)
            *++last = change;
    }
    zone->count = last - zone->changes + 1;
    return true;
}

static bool read_footer(const uint8_t *start, const uint8_t *end, struct zone *zone)
{
    if (end - start < 2 || *start != '\n')
        return false;
    const uint8_t *close = memchr(start + 1, '\n', end - start - 1);
    if (!close)
        return false;

    g_autofree char *text = g_strndup((const char *)start + 1, close - start - 1);
    return *text == '\0' || zone_rule_parse(text, &zone->rule);
}

static struct zone *zone_new(const char *name)
{
    struct zone *zone = shared_new(sizeof *zone);
    zone->name = g_strdup(name);
    return zone;
}

struct zone *zone_from_data(const char *name, const void *data, size_t size, const char **problem)
{
    const uint8_t *end = (const uint8_t *)data + size;
    struct block old, block = { 0 };
    g_autoptr(Zone) zone = zone_new(name);
    if (!find_block(data, end, 4, &old))
        *problem = "is not a zone file";
    else if (find_block(old.end, end, 8, &block) && block.leap_count > 0)
        *problem = "counts leap seconds, which the system clock does not";
    else if (!block.end || !read_changes(&block, zone) || !read_footer(block.end, end, zone))
        *problem = "is damaged";
    else
        return g_steal_pointer(&zone);
    return NULL;
}

struct zone *zone_from_rule(const char *name, const char *rule)
{
    g_autoptr(Zone) zone = zone_new(name);
    if (!zone_rule_parse(rule, &zone->rule))
        return NULL;
    zone->count = 1;
    zone->changes =
        g_memdup2(&(struct zone_change){ INT64_MIN, zone->rule.offset }, sizeof *zone->changes);
    return g_steal_pointer(&zone);
}

struct zone *zone_ref(struct zone *zone)
{
    return shared_ref(zone);
}

static void zone_clear(void *zone)
{
    g_free(((struct zone *)zone)->name);
    g_free(((struct zone *)zone)->changes);
}

void zone_unref(struct zone *zone)
{
    shared_unref(zone, zone_clear);
}

const char *zone_name(const struct zone *zone)
{
    return zone->name;
}

struct zone_span zone_span_at(const struct zone *zone, int64_t second)
{
    const struct zone_change *change = zone->changes;
    for (size_t count = zone->count; count > 1; count -= count / 2)
        change += change[count / 2].second <= second ? count / 2 : 0;

    struct zone_span span = {
        .start = change->second,
        .end = INT64_MAX,
        .offset = change->offset,
        .previous_offset = change > zone->changes ? change[-1].offset : change->offset,
    };
    if (change + 1 < zone->changes + zone->count) {
        span.end = change[1].second;
    } else if (zone->rule.has_changes) {
        struct zone_span ruled = zone_rule_span(&zone->rule, second);
        if (ruled.start > span.start)
            return ruled;
        span.end = ruled.end;
    }
    return span;
}
