/* Descriptors. -1 stands for none. */
#pragma once

#include <errno.h>
#include <poll.h>
#include <stdbool.h>
#include <unistd.h>

static inline void fd_close(int *fd)
{
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}

static inline bool fd_wait_readable(int fd, int timeout_ms)
{
    return poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, timeout_ms) > 0;
}

static inline bool fd_write_all(int fd, const char *data, size_t length)
{
    while (length > 0) {
        ssize_t written = TEMP_FAILURE_RETRY(write(fd, data, length));
        if (written < 0)
            return false;
        data += written;
        length -= written;
    }
    return true;
}
