/* The listening socket, and the lock that keeps a second daemon off it. */
#pragma once

#include <stdbool.h>
#include <sys/stat.h>

struct listener {
    int fd, lock_fd;
    char *path;
    struct stat file;
};

struct listener *listener_open(const char *path, char **error);

/* False once the socket has been deleted or replaced. */
bool listener_is_in_place(const struct listener *listener);

/* Makes the socket and the lock anew, with new descriptors. */
bool listener_renew(struct listener *listener, char **error);

/* Removes the socket. Accepts NULL. */
void listener_close(struct listener *listener);
