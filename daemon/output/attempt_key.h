/* What names an attempt, for tables of things that begin with one. */
#pragma once

#include <glib.h>
#include <stdint.h>

struct attempt_key {
    uint64_t run;
    unsigned attempt;
};

static inline int attempt_key_compare(const struct attempt_key *a, const struct attempt_key *b)
{
    if (a->run != b->run)
        return a->run < b->run ? -1 : 1;
    return (a->attempt > b->attempt) - (a->attempt < b->attempt);
}

static inline guint attempt_key_hash(const void *key)
{
    return (guint)((const struct attempt_key *)key)->run * 31 +
           ((const struct attempt_key *)key)->attempt;
}

static inline gboolean attempt_key_equal(const void *a, const void *b)
{
    return attempt_key_compare(a, b) == 0;
}

/* A set, for g_hash_table_add(). */
static inline GHashTable *attempt_table_new(GDestroyNotify free_item)
{
    return g_hash_table_new_full(attempt_key_hash, attempt_key_equal, free_item, NULL);
}
