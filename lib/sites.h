/* The functions that a pool has been given, each with the place that submitted it. A cell holds a
 * number from here in place of two pointers, which halves the bytes that pass between CPUs.
 *
 * It is a hash table that only grows. The pool's lock guards adding, and a site's `fn` is released
 * last, so anyone may look. */
#ifndef TPOOL_SITES_H
#define TPOOL_SITES_H

#include "sync.h"

enum {
    SITE_BITS = 9,
    SITE_COUNT = 1 << SITE_BITS,
    SITE_PROBES = 8,
    SITE_OF_JOBS = SITE_COUNT + SITE_PROBES, /* never filled, so its fn is NULL */
    NO_SITE = -1,
};

struct sites {
    struct site {
        _Atomic(tpool_fn *) fn;
        const char *origin;
    } table[SITE_OF_JOBS + 1];
};

static inline int site_home(tpool_fn *fn, const char *origin)
{
    const uint64_t golden_ratio = UINT64_C(0x9e3779b97f4a7c15);
    return ((uintptr_t)fn + (uintptr_t)origin) * golden_ratio >> (64 - SITE_BITS);
}

static inline bool site_is(struct site *site, tpool_fn *fn, const char *origin)
{
    return load_acquire(&site->fn) == fn && site->origin == origin;
}

static inline int sites_find(struct sites *sites, tpool_fn *fn, const char *origin)
{
    if (!fn)
        return SITE_OF_JOBS;
    int home = site_home(fn, origin);
    for (int i = home; i < home + SITE_PROBES; i++)
        if (LIKELY(site_is(&sites->table[i], fn, origin)))
            return i;
    return NO_SITE;
}

/* Needs the lock. NO_SITE if there is no room near its home. */
static inline int sites_add(struct sites *sites, tpool_fn *fn, const char *origin)
{
    int found = sites_find(sites, fn, origin), home = site_home(fn, origin);
    for (int i = home; found == NO_SITE && i < home + SITE_PROBES; i++) {
        if (!load_relaxed(&sites->table[i].fn)) {
            sites->table[i].origin = origin;
            store_release(&sites->table[i].fn, fn);
            found = i;
        }
    }
    return found;
}

#endif
