#include "control/listener.h"

#include "base/fd.h"
#include "control/wire.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#define SOCKET_TYPE (SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC)

/* A client that connects in a loop keeps this many ahead of every other. */
enum { BACKLOG = 256 };

/* The lock file stays for good: removing it would let two daemons lock two files. */
static const char *take_lock(struct listener *listener, const char *path)
{
    g_autofree char *folder = g_path_get_dirname(path);
    g_autofree char *lock_path = g_strconcat(path, ".lock", NULL);
    if (g_mkdir_with_parents(folder, 0755) < 0)
        return g_strerror(errno);
    listener->lock_fd = open(lock_path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
    if (listener->lock_fd >= 0 && flock(listener->lock_fd, LOCK_EX | LOCK_NB) == 0)
        return NULL;
    return errno == EWOULDBLOCK ? "another tpoold is already running there" : g_strerror(errno);
}

static const char *remove_stale_socket(const struct sockaddr_un *address)
{
    struct stat status;
    if (lstat(address->sun_path, &status) < 0)
        return NULL;
    if (!S_ISSOCK(status.st_mode))
        return "it exists and is not a socket";

    int probe = socket(AF_UNIX, SOCKET_TYPE, 0);
    if (probe < 0)
        return g_strerror(errno);
    bool is_stale = connect(probe, (const struct sockaddr *)address, sizeof *address) < 0 &&
                    errno == ECONNREFUSED;
    close(probe);
    if (!is_stale)
        return "another program is using it";
    return unlink(address->sun_path) < 0 ? g_strerror(errno) : NULL;
}

/* Anyone may connect, and so learn why they are refused: peer credentials decide access. */
static const char *start_listening(struct listener *listener, const struct sockaddr_un *address)
{
    listener->fd = socket(AF_UNIX, SOCKET_TYPE, 0);
    if (listener->fd < 0 ||
        bind(listener->fd, (const struct sockaddr *)address, sizeof *address) < 0)
        return g_strerror(errno);
    if (chmod(listener->path, 0666) < 0 || lstat(listener->path, &listener->file) < 0 ||
        listen(listener->fd, BACKLOG) < 0)
        return g_strerror(errno);
    return NULL;
}

bool listener_renew(struct listener *listener, char **error)
{
    struct sockaddr_un address;
    if (!wire_address(listener->path, &address, error))
        return false;
    fd_close(&listener->fd);
    fd_close(&listener->lock_fd);
    const char *why = take_lock(listener, listener->path);
    if (!why)
        why = remove_stale_socket(&address);
    if (!why)
        why = start_listening(listener, &address);
    if (why)
        *error = g_strdup_printf("cannot listen on %s: %s", listener->path, why);
    return !why;
}

struct listener *listener_open(const char *path, char **error)
{
    struct listener *listener = g_new(struct listener, 1);
    *listener = (struct listener){ .fd = -1, .lock_fd = -1, .path = g_strdup(path) };
    if (!listener_renew(listener, error))
        g_clear_pointer(&listener, listener_close);
    return listener;
}

bool listener_is_in_place(const struct listener *listener)
{
    struct stat file;
    return listener->fd >= 0 && lstat(listener->path, &file) == 0 &&
           file.st_ino == listener->file.st_ino && file.st_dev == listener->file.st_dev;
}

void listener_close(struct listener *listener)
{
    if (!listener)
        return;
    if (listener_is_in_place(listener))
        unlink(listener->path);
    fd_close(&listener->fd);
    fd_close(&listener->lock_fd);
    g_free(listener->path);
    g_free(listener);
}
