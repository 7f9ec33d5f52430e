/* Who is at the other end of a connection, by the kernel's word. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

enum access { ACCESS_NONE, ACCESS_READ, ACCESS_FULL };

struct peer {
    uid_t uid;
    pid_t pid;
    gid_t *groups; /* the primary one first */
    size_t group_count;
};

bool peer_identify(int fd, struct peer *peer);
void peer_clear(struct peer *peer);
enum access peer_access(const struct peer *peer, gid_t control_group);

/* For a peer with full access: "user root, pid 4012". own_user names the daemon's user. */
char *peer_describe(const struct peer *peer, const char *own_user);
