#include "config/trust.h"

#include "base/fd.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <pthread.h>
#include <stdbool.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#define READING (O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY)
enum { LINKS_MOST = 40 };

/* Whoever can replace the running program is root in all but name, as in a build folder. */
static struct {
    char *path;
    struct stat status;
} program;

struct walk {
    const struct task_user *user;
    int folder;
    GString *reached; /* the folder's path, with no link in it; "" for the root */
    GString *rest;
    int links;
    bool met_user;         /* the way has led through something that the user may change */
    bool was_sent_by_user; /* and then through a link */
    char *distrust;
};

static void find_program(void)
{
    program.path = g_file_read_link("/proc/self/exe", NULL);
    stat("/proc/self/exe", &program.status);
}

static bool is_above_program(const char *folder)
{
    return program.path && g_str_has_prefix(program.path, folder) &&
           program.path[strlen(folder)] == '/';
}

static bool refuse(struct walk *walk, const char *path, const char *fault, const char *fix)
{
    g_autofree char *quoted = g_shell_quote(path);
    walk->distrust = g_strdup_printf("%s %s, so root does not trust it; fix that with: %s %s", path,
                                     fault, fix, quoted);
    errno = EPERM;
    return false;
}

static bool check_owner(struct walk *walk, const char *path, const struct stat *status)
{
    if (status->st_uid == 0 || status->st_uid == program.status.st_uid)
        return true;
    if (walk->user && status->st_uid == walk->user->uid) {
        walk->met_user = true;
        return true;
    }
    g_autofree char *fault = g_strdup_printf("belongs to user %u", (unsigned)status->st_uid);
    return refuse(walk, path, fault, S_ISLNK(status->st_mode) ? "chown -h root" : "chown root");
}

static bool check_writers(struct walk *walk, const char *path, const struct stat *status)
{
    if (status->st_mode & S_IWOTH)
        return refuse(walk, path, "may be written by any user", "chmod o-w");
    if (!(status->st_mode & S_IWGRP))
        return true;

    /* With an ACL, the group's bits are the most that any of its entries grants. */
    if (lgetxattr(path, "system.posix_acl_access", NULL, 0) > 0)
        return refuse(walk, path, "has an ACL that may let others write", "chmod g-w");
    if (status->st_gid == 0 || (program.status.st_uid && status->st_gid == program.status.st_gid))
        return true;
    if (walk->user && status->st_gid == walk->user->gid) {
        walk->met_user = true;
        return true;
    }
    g_autofree char *fault =
        g_strdup_printf("may be written by group %u", (unsigned)status->st_gid);
    return refuse(walk, path, fault, "chmod g-w");
}

/* In a sticky folder such as /tmp, only an entry's owner can replace it, and that one is checked.
 */
static bool check_on_the_way(struct walk *walk, const char *path, const struct stat *status)
{
    if (S_ISDIR(status->st_mode) && is_above_program(path))
        return true;
    return check_owner(walk, path, status) &&
           (S_ISLNK(status->st_mode) || (status->st_mode & S_ISVTX) ||
            check_writers(walk, path, status));
}

/* The user must not get to see, through the daemon, what they could not read themselves. */
static bool check_no_secret(struct walk *walk, const char *path, const struct stat *status)
{
    if (!walk->met_user || status->st_uid == walk->user->uid)
        return true;
    bool may_read = (status->st_mode & S_IROTH) ||
                    ((status->st_mode & S_IRGRP) && status->st_gid == walk->user->gid);
    if (may_read && !walk->was_sent_by_user)
        return true;
    walk->distrust =
        g_strdup_printf("%s is not the task's user's own, but that user may change the way to it; "
                        "keep it in a folder that only root may write to, and name it by that path",
                        path);
    errno = EPERM;
    return false;
}

static void start_at_root(struct walk *walk)
{
    fd_close(&walk->folder);
    walk->folder = open("/", O_PATH | O_CLOEXEC);
    g_string_truncate(walk->reached, 0);
}

static bool follow_link(struct walk *walk, int link)
{
    char target[PATH_MAX];
    ssize_t length = readlinkat(link, "", target, sizeof target);
    if (length < 0)
        return false;
    if (++walk->links > LINKS_MOST) {
        errno = ELOOP;
        return false;
    }
    walk->was_sent_by_user |= walk->met_user;
    g_string_prepend_len(walk->rest, target, length);
    if (*target == '/')
        start_at_root(walk);
    return true;
}

static char *take_name(GString *rest)
{
    size_t start = strspn(rest->str, "/"), length = strcspn(rest->str + start, "/");
    char *name = length ? g_strndup(rest->str + start, length) : g_strdup(".");
    g_string_erase(rest, 0, (gssize)(start + length));
    return name;
}

static int open_end(struct walk *walk, const char *name, const char *path)
{
    struct stat status;
    int fd = openat(walk->folder, name, READING | O_NOFOLLOW);
    if (fd >= 0 && !(fstat(fd, &status) == 0 && check_owner(walk, path, &status) &&
                     check_writers(walk, path, &status) && check_no_secret(walk, path, &status)))
        fd_close(&fd);
    return fd;
}

/* Takes one name. Returns false when the walk is over, with *result set if it has succeeded. */
static bool step(struct walk *walk, int *result)
{
    g_autofree char *name = take_name(walk->rest);
    g_autofree char *joined = g_strconcat(walk->reached->str, "/", name, NULL);
    g_autofree char *path = g_canonicalize_filename(joined, NULL);
    struct stat status;
    int fd = openat(walk->folder, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    bool goes_on = fd >= 0 && fstat(fd, &status) == 0;

    if (goes_on && S_ISLNK(status.st_mode)) {
        goes_on = check_on_the_way(walk, path, &status) && follow_link(walk, fd);
    } else if (goes_on && walk->rest->len) {
        goes_on = check_on_the_way(walk, path, &status);
        g_string_assign(walk->reached, path[1] ? path : "");
        fd_close(&walk->folder);
        walk->folder = fd;
        return goes_on;
    } else if (goes_on) {
        /* Merely to open a device may do something. */
        errno = EINVAL;
        if (!S_ISCHR(status.st_mode) && !S_ISBLK(status.st_mode))
            *result = open_end(walk, name, path);
        else
            walk->distrust = g_strconcat(path, " is not a regular file", NULL);
        goes_on = false;
    }
    fd_close(&fd);
    return goes_on;
}

int trusted_open(const char *path, const struct task_user *user, char **distrust)
{
    if (geteuid() != 0)
        return open(path, READING);
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_program);

    g_autofree char *here = g_path_is_absolute(path) ? g_strdup("") : g_get_current_dir();
    g_autoptr(GString) reached = g_string_new(NULL), rest = g_string_new(here);
    g_string_append(g_string_append_c(rest, '/'), path);
    struct walk walk = { user, .folder = -1, .reached = reached, .rest = rest };
    start_at_root(&walk);

    int fd = -1;
    while (walk.folder >= 0 && step(&walk, &fd))
        continue;
    fd_close(&walk.folder);
    if (walk.distrust)
        *distrust = walk.distrust;
    return fd;
}
