/* What a plugin host says. It answers each request with one reply, on the socket that brought it:
 * its channel to the supervisor, or the shortcut that came with its first request. When the channel
 * is shut, it tears down and exits. This needs only libc. */
#pragma once

#include "schedule/usec.h"

#include <stdbool.h>
#include <stddef.h>
#include <sys/resource.h>
#include <sys/socket.h>

enum { HOST_CHANNEL_FD = 3, HOST_PLUGIN_FD };

#define HOST_REPLY_MARK UINT32_C(0x74706c64)

struct host_reply {
    uint32_t mark; /* tells a reply from what a faulty plugin wrote to the socket */
    uint8_t ok;
    uint8_t is_spent;    /* the host must not be used again */
    uint8_t has_printed; /* there is output that the supervisor has yet to read */
    uint64_t sequence;   /* the request's */
    usec_t ended, cpu;
    uint64_t max_rss_kb;
    char message[512]; /* sent only up to its NUL; a record has room for it */
};

/* Never waits. Returns as recv() does, but 0 also for what is no reply. */
static inline ssize_t host_reply_receive(int socket, struct host_reply *reply)
{
    ssize_t length = recv(socket, reply, sizeof *reply - 1, MSG_DONTWAIT);
    if (length < (ssize_t)offsetof(struct host_reply, message) || reply->mark != HOST_REPLY_MARK)
        return length < 0 ? length : 0;
    size_t end = length - offsetof(struct host_reply, message);
    reply->message[end < sizeof reply->message ? end : sizeof reply->message - 1] = '\0';
    return length;
}

static inline usec_t usage_cpu(const struct rusage *usage)
{
    return (usage->ru_utime.tv_sec + usage->ru_stime.tv_sec) * USEC_SEC + usage->ru_utime.tv_usec +
           usage->ru_stime.tv_usec;
}
