/* The clients' connections: lines in, answers out, one call at a time each. For the loop alone. */
#pragma once

#include "control/call.h"

struct connections {
    struct calls calls;
    gid_t control_group;
    bool admits_users;
    char *own_user;
    GQueue all; /* the longest silent first */
    bool is_closing;
};

/* Takes over fd, and serves or refuses the client. */
void connections_add(struct connections *connections, int fd);

/* Hangs up on the longest silent client that awaits nothing; false if there is none. */
bool connections_drop_idle(struct connections *connections);

/* Carries on with one call that has returned; false if none has. */
bool connections_collect(struct connections *connections);

/* Lets calls that are away finish, then hangs up on everyone, saying why to those who wait. */
void connections_close(struct connections *connections, enum wire_error why, const char *message);

/* Sends an error if there is room for it, and closes fd. */
void refuse_client(int fd, enum wire_error error, const char *message);
