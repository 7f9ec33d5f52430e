/* What a plugin host says to its supervisor. It answers each request on its channel with one reply.
 * When the channel is shut, it tears down and exits. This needs only libc. */
#pragma once

#include "schedule/usec.h"

#include <stdbool.h>
#include <sys/resource.h>

enum { HOST_CHANNEL_FD = 3, HOST_PLUGIN_FD };

#define HOST_REPLY_MARK UINT32_C(0x74706c64)

struct host_reply {
    uint32_t mark; /* tells a reply from what a faulty plugin wrote to the socket */
    bool ok;
    bool is_spent; /* the host must not be used again */
    usec_t cpu;
    uint64_t max_rss_kb;
    char message[800]; /* sent only up to its NUL */
};

static inline usec_t usage_cpu(const struct rusage *usage)
{
    return (usage->ru_utime.tv_sec + usage->ru_stime.tv_sec) * USEC_SEC + usage->ru_utime.tv_usec +
           usage->ru_stime.tv_usec;
}
