/* No controller is enabled, so the daemon itself may stay in the delegated cgroup. */
#include "supervise/cgroups.h"

#include "base/fd.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <sys/xattr.h>

#define NAME_PREFIX "run-"
enum { NAME_SIZE = 16, SPARES_KEPT = 32, SPARES_TRIED = 3 };

struct cgroups {
    int fd;
    atomic_uint last_number;
    pthread_mutex_t lock; /* guards spares */
    GPtrArray *spares;    /* longest unused first; some are not empty yet */
};

/* In the hybrid hierarchy the version 2 tree is mounted one level down. */
static char *own_cgroup_path(void)
{
    g_autofree char *text = NULL;
    if (!g_file_get_contents("/proc/self/cgroup", &text, NULL, NULL))
        return NULL;

    struct statfs mount;
    bool is_unified = statfs("/sys/fs/cgroup", &mount) == 0 && mount.f_type == CGROUP2_SUPER_MAGIC;
    g_auto(GStrv) lines = g_strsplit(text, "\n", 0);
    for (char **line = lines; *line; line++)
        if (g_str_has_prefix(*line, "0::/"))
            return g_strconcat(is_unified ? "/sys/fs/cgroup" : "/sys/fs/cgroup/unified",
                               *line + strlen("0::"), NULL);
    return NULL;
}

static bool is_marked(const char *path, const char *attribute)
{
    char value;
    return getxattr(path, attribute, &value, 1) == 1 && value == '1';
}

/* A daemon that merely runs inside someone else's delegated cgroup was not started by systemd.
 * A user's service manager marks no cgroups, so there the unit says so itself. */
static bool is_delegated(const char *path)
{
    const char *started = g_getenv("SYSTEMD_EXEC_PID");
    return started && g_ascii_strtoll(started, NULL, 10) == getpid() &&
           (is_marked(path, "user.delegate") || is_marked(path, "trusted.delegate") ||
            g_strcmp0(g_getenv("TPOOLD_DELEGATED"), "1") == 0) &&
           access(path, W_OK) == 0;
}

/* The kernel refuses to remove those that are in use. */
static void remove_leftovers(int fd, const char *path)
{
    g_autoptr(GDir) folder = g_dir_open(path, 0, NULL);
    for (const char *name; folder && (name = g_dir_read_name(folder));)
        if (g_str_has_prefix(name, NAME_PREFIX))
            unlinkat(fd, name, AT_REMOVEDIR);
}

struct cgroups *cgroups_open(void)
{
    g_autofree char *path = own_cgroup_path();
    int fd = path && is_delegated(path) ? open(path, O_DIRECTORY | O_CLOEXEC) : -1;
    if (fd < 0)
        return NULL;
    remove_leftovers(fd, path);

    struct cgroups *cgroups = g_new0(struct cgroups, 1);
    cgroups->fd = fd;
    cgroups->last_number = g_random_int(); /* the ledger may still name an earlier daemon's */
    cgroups->spares = g_ptr_array_new();
    pthread_mutex_init(&cgroups->lock, NULL);
    return cgroups;
}

static const char *name_of(unsigned number, char name[NAME_SIZE])
{
    snprintf(name, NAME_SIZE, NAME_PREFIX "%u", number);
    return name;
}

static bool remove_folder(const struct cgroups *cgroups, unsigned number)
{
    char name[NAME_SIZE];
    return unlinkat(cgroups->fd, name_of(number, name), AT_REMOVEDIR) == 0 || errno == ENOENT;
}

void cgroup_close(struct cgroup *cgroup)
{
    if (!cgroup)
        return;
    fd_close(&cgroup->fd);
    fd_close(&cgroup->events_fd);
    g_free(cgroup);
}

void cgroups_free(struct cgroups *cgroups)
{
    if (!cgroups)
        return;
    for (guint i = 0; i < cgroups->spares->len; i++) {
        struct cgroup *cgroup = cgroups->spares->pdata[i];
        remove_folder(cgroups, cgroup->number);
        cgroup_close(cgroup);
    }
    g_ptr_array_unref(cgroups->spares);
    pthread_mutex_destroy(&cgroups->lock);
    close(cgroups->fd);
    g_free(cgroups);
}

int cgroups_fd(const struct cgroups *cgroups)
{
    return cgroups ? cgroups->fd : -1;
}

struct cgroup *cgroup_open(int folder_fd, unsigned number)
{
    char name[NAME_SIZE];
    struct cgroup *cgroup = g_new0(struct cgroup, 1);
    cgroup->number = number;
    cgroup->fd = openat(folder_fd, name_of(number, name), O_DIRECTORY | O_CLOEXEC);
    cgroup->events_fd =
        cgroup->fd < 0 ? -1 : openat(cgroup->fd, "cgroup.events", O_RDONLY | O_CLOEXEC);
    if (cgroup->events_fd >= 0)
        return cgroup;
    cgroup_close(cgroup);
    return NULL;
}

static struct cgroup *create(struct cgroups *cgroups)
{
    for (;;) {
        char name[NAME_SIZE];
        unsigned number = atomic_fetch_add(&cgroups->last_number, 1) % INT_MAX + 1;
        if (mkdirat(cgroups->fd, name_of(number, name), 0755) < 0) {
            if (errno == EEXIST)
                continue;
            return NULL;
        }
        struct cgroup *cgroup = cgroup_open(cgroups->fd, number);
        if (!cgroup) {
            int failure = errno;
            remove_folder(cgroups, number);
            errno = failure;
        }
        return cgroup;
    }
}

static bool is_empty(const struct cgroup *cgroup)
{
    char events[64] = "";
    return pread(cgroup->events_fd, events, sizeof events - 1, 0) > 0 &&
           strstr(events, "populated 0");
}

static struct cgroup *pop_spare(struct cgroups *cgroups, guint leave)
{
    pthread_mutex_lock(&cgroups->lock);
    struct cgroup *cgroup =
        cgroups->spares->len > leave ? g_ptr_array_steal_index(cgroups->spares, 0) : NULL;
    pthread_mutex_unlock(&cgroups->lock);
    return cgroup;
}

static void push_spare(struct cgroups *cgroups, struct cgroup *cgroup)
{
    pthread_mutex_lock(&cgroups->lock);
    g_ptr_array_add(cgroups->spares, cgroup);
    pthread_mutex_unlock(&cgroups->lock);
}

static void discard(struct cgroups *cgroups, struct cgroup *cgroup)
{
    if (remove_folder(cgroups, cgroup->number))
        cgroup_close(cgroup);
    else
        push_spare(cgroups, cgroup);
}

struct cgroup *cgroups_take(struct cgroups *cgroups)
{
    struct cgroup *cgroup;
    for (int i = 0; i < SPARES_TRIED && (cgroup = pop_spare(cgroups, 0)); i++) {
        /* Some kernels kill a process that is started in a cgroup that was once killed. */
        if (cgroup->was_killed)
            discard(cgroups, cgroup);
        else if (is_empty(cgroup))
            return cgroup;
        else
            push_spare(cgroups, cgroup);
    }
    return create(cgroups);
}

void cgroups_give_back(struct cgroups *cgroups, struct cgroup *cgroup)
{
    if (!cgroup)
        return;
    push_spare(cgroups, cgroup);
    struct cgroup *surplus = pop_spare(cgroups, SPARES_KEPT);
    if (surplus)
        discard(cgroups, surplus);
}

bool cgroup_list(const struct cgroup *cgroup, GArray *pids)
{
    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d/cgroup.procs", cgroup->fd);
    g_autofree char *text = NULL;
    if (!g_file_get_contents(path, &text, NULL, NULL))
        return false;

    g_auto(GStrv) lines = g_strsplit(text, "\n", 0);
    for (char **line = lines; *line; line++) {
        pid_t pid = g_ascii_strtoll(*line, NULL, 10);
        if (pid > 0)
            g_array_append_val(pids, pid);
    }
    return true;
}

void cgroup_kill(struct cgroup *cgroup)
{
    int fd = openat(cgroup->fd, "cgroup.kill", O_WRONLY | O_CLOEXEC);
    cgroup->was_killed |= fd >= 0 && fd_write_all(fd, "1", 1);
    fd_close(&fd);
}
