/* Who is at the other end of a connection, by the kernel's word. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* OWN is to one's own tasks. READ adds what control_group may see of all. */
enum access { ACCESS_NONE, ACCESS_OWN, ACCESS_READ, ACCESS_FULL };

struct peer {
    uid_t uid;
    pid_t pid;
    gid_t *groups; /* the primary one first */
    size_t group_count;
};

bool peer_identify(int fd, struct peer *peer);
void peer_clear(struct peer *peer);
struct peer peer_copy(const struct peer *peer);
bool peer_is_in_group(const struct peer *peer, gid_t group);
enum access peer_access(const struct peer *peer, gid_t control_group, bool admits_users);

/* "user root, pid 4012". own_user names a peer that is not root. */
char *peer_describe(const struct peer *peer, const char *own_user);
