/* Reference-counted memory that any thread may release. It stands in for GLib's atomic rc box,
 * whose count ThreadSanitizer cannot see, so that it takes each last release for a race. */
#pragma once

#include <glib.h>
#include <stdatomic.h>
#include <stddef.h>

struct shared_header {
    _Alignas(max_align_t) atomic_uint references;
};

/* Zeroed, with one reference. */
static inline void *shared_new(size_t size)
{
    struct shared_header *header = g_malloc0(sizeof *header + size);
    atomic_init(&header->references, 1);
    return header + 1;
}

static inline void *shared_ref(void *memory)
{
    atomic_fetch_add(&((struct shared_header *)memory - 1)->references, 1);
    return memory;
}

/* Whether anyone but the caller has a reference. */
static inline bool shared_is_shared(void *memory)
{
    return atomic_load(&((struct shared_header *)memory - 1)->references) > 1;
}

/* Either may be NULL. The last release calls clear, and then frees the memory. */
static inline void shared_unref(void *memory, GDestroyNotify clear)
{
    struct shared_header *header = memory ? (struct shared_header *)memory - 1 : NULL;
    if (!header || atomic_fetch_sub(&header->references, 1) > 1)
        return;
    if (clear)
        clear(memory);
    g_free(header);
}
