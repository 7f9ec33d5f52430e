#include "cgroup/files.h"

#include "base/fd.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Of the kernel's period, which is 100 ms. */
#define QUOTA_PER_CENT USEC_MS

bool cgroup_write(int folder, const char *file, const char *text)
{
    int fd = openat(folder, file, O_WRONLY | O_TRUNC | O_CLOEXEC);
    bool is_written = fd >= 0 && fd_write_all(fd, text, strlen(text));
    fd_close(&fd);
    return is_written;
}

bool cgroup_read(int folder, const char *file, char *text, size_t size)
{
    int fd = openat(folder, file, O_RDONLY | O_CLOEXEC);
    ssize_t length = fd >= 0 ? read(fd, text, size - 1) : -1;
    text[length > 0 ? length : 0] = '\0';
    fd_close(&fd);
    return length >= 0;
}

uint64_t cgroup_count(int folder, const char *file, const char *key)
{
    char text[4096];
    cgroup_read(folder, file, text, sizeof text);
    uint64_t sum = 0;
    size_t length = strlen(key);
    for (const char *word = text; *word; word += strspn(word, " \n")) {
        if (strncmp(word, key, length) == 0)
            sum += strtoull(word + length, NULL, 10);
        word += strcspn(word, " \n");
    }
    return sum;
}

static bool write_limit(int folder, const char *file, uint64_t limit)
{
    char text[24];
    snprintf(text, sizeof text, "%" PRIu64, limit);
    return cgroup_write(folder, file, limit ? text : "max");
}

/* The kernel counts swap apart, so only a ban on it keeps the sum within the limit. A kernel
 * without swap has no such file. */
static bool set_memory_limit(int folder, uint64_t limit)
{
    return (cgroup_write(folder, "memory.swap.max", limit ? "0" : "max") || errno == ENOENT) &&
           write_limit(folder, "memory.max", limit);
}

bool cgroup_set_limits(int folder, const struct tree_limits *limits, unsigned controllers)
{
    return (!(controllers & CONTROLLER_MEMORY) || set_memory_limit(folder, limits->memory)) &&
           (!(controllers & CONTROLLER_CPU) ||
            write_limit(folder, "cpu.max", limits->cpu * QUOTA_PER_CENT)) &&
           (!(controllers & CONTROLLER_PIDS) || write_limit(folder, "pids.max", limits->processes));
}
