/* The listening socket, and the lock that keeps a second daemon off it. */
#pragma once

struct listener {
    int fd, lock_fd;
    char *path;
};

struct listener *listener_open(const char *path, char **error);

/* Removes the socket. Accepts NULL. */
void listener_close(struct listener *listener);
