/* Scraps of arithmetic that many folders need. This needs only libc. */
#pragma once

#include <stdint.h>

/* -1, 0 or 1, as a comparison function returns. */
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

/* For uint64_t, or structs that begin with one. */
static inline int compare_ids(const void *a, const void *b)
{
    return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

/* One step of a hash. Some are stored, so it must not change. */
static inline uint64_t hash_mix(uint64_t hash, uint64_t value)
{
    hash = (hash ^ value) * UINT64_C(0x9e3779b97f4a7c15);
    return hash ^ hash >> 32;
}
