#include "control/peer.h"

#include <glib.h>
#include <sys/socket.h>
#include <unistd.h>

bool peer_identify(int fd, struct peer *peer)
{
    struct ucred credentials;
    socklen_t size = sizeof credentials;
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &credentials, &size) < 0)
        return false;

    /* Given no room, the call says how much it needs. */
    size = 0;
    getsockopt(fd, SOL_SOCKET, SO_PEERGROUPS, NULL, &size);
    gid_t *groups = g_malloc(sizeof *groups + size);
    groups[0] = credentials.gid;
    if (getsockopt(fd, SOL_SOCKET, SO_PEERGROUPS, groups + 1, &size) < 0)
        size = 0;

    *peer = (struct peer){ .uid = credentials.uid,
                           .pid = credentials.pid,
                           .groups = groups,
                           .group_count = 1 + size / sizeof *groups };
    return true;
}

void peer_clear(struct peer *peer)
{
    g_clear_pointer(&peer->groups, g_free);
}

struct peer peer_copy(const struct peer *peer)
{
    struct peer copy = *peer;
    copy.groups = g_memdup2(peer->groups, peer->group_count * sizeof *peer->groups);
    return copy;
}

bool peer_is_in_group(const struct peer *peer, gid_t group)
{
    for (size_t i = 0; i < peer->group_count; i++)
        if (peer->groups[i] == group)
            return true;
    return false;
}

enum access peer_access(const struct peer *peer, gid_t control_group, bool admits_users)
{
    if (peer->uid == 0 || peer->uid == geteuid())
        return ACCESS_FULL;
    if (peer_is_in_group(peer, control_group))
        return ACCESS_READ;
    return admits_users ? ACCESS_OWN : ACCESS_NONE;
}

char *peer_describe(const struct peer *peer, const char *own_user)
{
    return g_strdup_printf("user %s, pid %d", peer->uid == 0 ? "root" : own_user, peer->pid);
}
