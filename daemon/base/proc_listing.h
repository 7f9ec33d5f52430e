/* Lists a folder of /proc without opendir(), whose large buffer would swell a small process. */
#pragma once

#include <dirent.h>
#include <stddef.h>

/* Set fd, and zero the rest. */
struct proc_listing {
    int fd;
    ssize_t next, length;
    _Alignas(struct dirent64) char entries[1024];
};

/* Leaves out "." and "..". Returns NULL at the end. */
static inline const char *proc_listing_next(struct proc_listing *listing)
{
    for (;;) {
        if (listing->next >= listing->length) {
            listing->next = 0;
            listing->length = getdents64(listing->fd, listing->entries, sizeof listing->entries);
        }
        if (listing->length <= 0)
            return NULL;
        const struct dirent64 *entry = (const void *)(listing->entries + listing->next);
        listing->next += entry->d_reclen;
        if (entry->d_name[0] != '.')
            return entry->d_name;
    }
}
