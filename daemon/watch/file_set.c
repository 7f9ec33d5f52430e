#include "watch/file_set.h"

#include "base/member.h"
#include "base/numbers.h"
#include "store/history.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <linux/magic.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

/* How many files go to the engine at once, which holds its lock meanwhile. */
enum { PAGE_FILES = 256 };

/* A new file has its name a moment before its writer counts as one. */
#define SETTLE_NEW (200 * USEC_MS)

/* Where nothing tells of writers, a file is complete when it has not changed for this long. */
#define SETTLE_BLIND (5 * USEC_SEC)

/* The kernel reports a close just before the writer stops counting, so look again soon. */
#define LOOK_AGAIN_FIRST (10 * USEC_MS)
#define LOOK_AGAIN_LONGEST (2 * USEC_SEC)

/* What the file system says about one file. */

struct file_facts {
    uint64_t stamp; /* differs if it is another file, or has been written to; never 0 */
    usec_t changed; /* wall time of the last change of any kind */
    bool has_other_names;
};

enum writers { WRITERS_NONE, WRITERS_SOME, WRITERS_UNKNOWN };

static uint64_t nanoseconds(struct statx_timestamp time)
{
    return (uint64_t)time.tv_sec * 1000000000 + time.tv_nsec;
}

/* Stamps are stored: with another formula, every file would run again. The time of birth tells a
 * new file from a deleted one whose inode it has been given. */
static uint64_t stamp_of(const struct statx *status)
{
    const uint64_t parts[] = { status->stx_ino, status->stx_size, nanoseconds(status->stx_mtime),
                               status->stx_mask & STATX_BTIME ? nanoseconds(status->stx_btime)
                                                              : 0 };
    uint64_t stamp = 0;
    for (size_t i = 0; i < sizeof parts / sizeof *parts; i++)
        stamp = hash_mix(stamp, parts[i]);
    return stamp ? stamp : 1;
}

/* Returns false, with errno set, unless it is a regular file. ENOENT also stands for another kind.
 */
static bool probe_file(const char *path, struct file_facts *facts)
{
    struct statx status;
    if (statx(AT_FDCWD, path, AT_SYMLINK_NOFOLLOW, STATX_BASIC_STATS | STATX_BTIME, &status) < 0)
        return false;
    if (!S_ISREG(status.stx_mode)) {
        errno = ENOENT;
        return false;
    }
    *facts = (struct file_facts){
        .stamp = stamp_of(&status),
        .changed = (usec_t)(nanoseconds(status.stx_ctime) / 1000),
        .has_other_names = status.stx_nlink > 1,
    };
    return true;
}

/* These refuse a lease whenever their server has not granted one, as if there were a writer. */
static bool is_remote(int fd)
{
    struct statfs system;
    uint32_t type = fstatfs(fd, &system) == 0 ? (uint32_t)system.f_type : 0;
    return type == NFS_SUPER_MAGIC || type == CIFS_SUPER_MAGIC || type == SMB2_SUPER_MAGIC;
}

/* Whether any process has the file open for writing. Only its owner and root can find out. The
 * kernel grants a read lease only on a file that nobody has open for writing. */
static enum writers probe_writers(const char *path)
{
    int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOFOLLOW | O_NOCTTY | O_CLOEXEC);
    if (fd < 0)
        return errno == EWOULDBLOCK ? WRITERS_SOME : WRITERS_UNKNOWN;

    /* A writer that comes meanwhile has a signal sent to us. SIGIO would end the daemon. */
    enum writers writers = WRITERS_UNKNOWN;
    if (fcntl(fd, F_SETSIG, SIGURG) == 0 && fcntl(fd, F_SETLEASE, F_RDLCK) == 0) {
        fcntl(fd, F_SETLEASE, F_UNLCK);
        writers = WRITERS_NONE;
    } else if (errno == EAGAIN && !is_remote(fd)) {
        writers = WRITERS_SOME;
    }
    close(fd);
    return writers;
}

/* The set */

struct file {
    uint64_t stamp;       /* when it got its run; 0 if it has had none */
    usec_t time;          /* wall time of the last hint, or of its last change if a scan found it */
    struct member member; /* of file_set.line, file_set.unsettled or neither */
    enum file_hint hint;
    bool is_listed; /* during a scan */
    char name[];
};

struct file_set {
    struct task_conf *task;
    char *folder;      /* with a slash at its end */
    const char *glob;  /* in the task */
    GHashTable *files; /* by name; owns them */
    GQueue line;       /* to be looked at when the task has room */
    GQueue unsettled;  /* may not be complete yet */
    usec_t look_again_at, look_again_delay;
    GArray *news; /* struct seen_file, in order; it owns the paths */
};

static char *path_of(const struct file_set *set, const char *name)
{
    return g_strconcat(set->folder, name, NULL);
}

static void add_news(struct file_set *set, char *path, uint64_t stamp)
{
    g_array_append_val(set->news, ((struct seen_file){ path, stamp }));
}

static void clear_news(void *file)
{
    g_free((char *)((struct seen_file *)file)->path);
}

static bool matches(const struct file_set *set, const char *name)
{
    return fnmatch(set->glob, name, FNM_PERIOD | FNM_PATHNAME) == 0;
}

static struct file *file_named(struct file_set *set, const char *name)
{
    struct file *file = g_hash_table_lookup(set->files, name);
    if (file)
        return file;
    size_t size = strlen(name) + 1;
    file = g_malloc0(sizeof *file + size);
    file->member.link.data = file;
    memcpy(file->name, name, size);
    g_hash_table_insert(set->files, file->name, file);
    return file;
}

static void let_go(struct file_set *set, struct file *file)
{
    member_move(&file->member, NULL);
    if (file->stamp)
        add_news(set, path_of(set, file->name), 0);
}

static void forget(struct file_set *set, struct file *file)
{
    let_go(set, file);
    g_hash_table_remove(set->files, file->name);
}

/* One that does not match is left from an earlier `watch`. */
static void add_seen(void *context, const struct seen_file *seen)
{
    struct file_set *set = context;
    size_t length = strlen(set->folder);
    if (strncmp(seen->path, set->folder, length) == 0 && matches(set, seen->path + length))
        file_named(set, seen->path + length)->stamp = seen->stamp;
    else
        add_news(set, g_strdup(seen->path), 0);
}

struct file_set *file_set_load(struct task_conf *task, struct database *database, char **error)
{
    const char *glob = strrchr(task->watch, '/') + 1;
    struct file_set *set = g_new(struct file_set, 1);
    *set = (struct file_set){
        .task = task_conf_ref(task),
        .folder = g_strndup(task->watch, glob - task->watch),
        .glob = glob,
        .files = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free),
        .news = g_array_new(FALSE, FALSE, sizeof(struct seen_file)),
    };
    g_array_set_clear_func(set->news, clear_news);
    if (!history_seen_files(database, task->name, add_seen, set, error))
        g_clear_pointer(&set, file_set_free);
    return set;
}

void file_set_free(struct file_set *set)
{
    if (!set)
        return;
    g_hash_table_unref(set->files);
    g_array_unref(set->news);
    g_free(set->folder);
    task_conf_unref(set->task);
    g_free(set);
}

/* The name may be another file's by now, and that one may have had its run. */
static void forget_if_gone(struct file_set *set, const char *name)
{
    struct file *file = g_hash_table_lookup(set->files, name);
    g_autofree char *path = path_of(set, name);
    if (file && !probe_file(path, &(struct file_facts){ 0 }) && errno == ENOENT)
        forget(set, file);
}

void file_set_note(struct file_set *set, const char *name, enum file_hint hint)
{
    if (!matches(set, name))
        return;
    if (hint == HINT_GONE) {
        forget_if_gone(set, name);
        return;
    }
    struct file *file = file_named(set, name);
    file->hint = hint;
    file->time = g_get_real_time();
    member_move(&file->member, &set->line);
    set->look_again_delay = 0;
}

static void scan_name(struct file_set *set, const char *name)
{
    g_autofree char *path = path_of(set, name);
    struct file_facts facts = { 0 };
    if (!probe_file(path, &facts) && errno == ENOENT)
        return;
    struct file *file = file_named(set, name);
    file->is_listed = true;
    if (facts.stamp && facts.stamp == file->stamp)
        return;
    file->hint = HINT_NONE;
    file->time = facts.changed;
    member_move(&file->member, &set->line);
}

static gboolean was_not_listed(G_GNUC_UNUSED void *name, void *value, void *set)
{
    struct file *file = value;
    bool is_gone = !file->is_listed;
    file->is_listed = false;
    if (is_gone)
        let_go(set, file);
    return is_gone;
}

static int oldest_first(const void *a, const void *b, G_GNUC_UNUSED void *context)
{
    const struct file *x = a, *y = b;
    return x->time != y->time ? COMPARE(x->time, y->time) : strcmp(x->name, y->name);
}

bool file_set_scan(struct file_set *set)
{
    DIR *folder = opendir(set->folder);
    if (!folder)
        return false;
    bool is_empty = true;
    for (const struct dirent *entry; errno = 0, (entry = readdir(folder));) {
        is_empty &= g_str_equal(entry->d_name, ".") || g_str_equal(entry->d_name, "..");
        if (matches(set, entry->d_name))
            scan_name(set, entry->d_name);
    }
    int fault = errno;
    closedir(folder);

    /* An empty folder may be a mount point, whose files come back. */
    if (!fault && !is_empty)
        g_hash_table_foreach_remove(set->files, was_not_listed, set);
    g_queue_sort(&set->line, oldest_first, NULL);
    errno = fault;
    return !fault;
}

enum verdict { FILE_GONE, FILE_UNCHANGED, FILE_AWAITS_CLOSE, FILE_UNSETTLED, FILE_COMPLETE };

static enum verdict judge(const struct file *file, const char *path, uint64_t *stamp)
{
    struct file_facts facts, later;
    if (!probe_file(path, &facts))
        return errno == ENOENT ? FILE_GONE : FILE_UNSETTLED;
    if (facts.stamp == file->stamp)
        return FILE_UNCHANGED;
    enum writers writers = probe_writers(path);
    if (writers == WRITERS_SOME || !probe_file(path, &later) || later.stamp != facts.stamp)
        return FILE_UNSETTLED;

    *stamp = facts.stamp;
    if (file->hint == HINT_COMPLETE && facts.changed <= file->time)
        return FILE_COMPLETE;
    if (writers == WRITERS_UNKNOWN && file->hint == HINT_CREATED && !facts.has_other_names)
        return FILE_AWAITS_CLOSE;
    usec_t settle = writers == WRITERS_NONE ? SETTLE_NEW : SETTLE_BLIND;
    return llabs(g_get_real_time() - facts.changed) < settle ? FILE_UNSETTLED : FILE_COMPLETE;
}

static void look_again_later(struct file_set *set, struct file *file)
{
    usec_t time = g_get_monotonic_time() + MAX(set->look_again_delay, LOOK_AGAIN_FIRST);
    set->look_again_at = set->unsettled.length ? MIN(set->look_again_at, time) : time;
    member_move(&file->member, &set->unsettled);
}

/* They came before those in line. */
static void look_again(struct file_set *set)
{
    set->look_again_delay = CLAMP(2 * set->look_again_delay, LOOK_AGAIN_FIRST, LOOK_AGAIN_LONGEST);
    for (GList *link; (link = g_queue_pop_tail_link(&set->unsettled));) {
        ((struct file *)link->data)->member.queue = &set->line;
        g_queue_push_head_link(&set->line, link);
    }
}

void file_set_check(struct file_set *set, size_t room)
{
    if (set->unsettled.length && g_get_monotonic_time() >= set->look_again_at)
        look_again(set);
    for (size_t left = MIN(room, PAGE_FILES); left && set->line.length; left--) {
        struct file *file = g_queue_peek_head(&set->line);
        g_autofree char *path = path_of(set, file->name);
        uint64_t stamp = 0;
        enum verdict verdict = judge(file, path, &stamp);
        member_move(&file->member, NULL);
        if (verdict == FILE_GONE)
            forget(set, file);
        else if (verdict == FILE_UNSETTLED)
            look_again_later(set, file);
        else if (verdict == FILE_COMPLETE)
            add_news(set, g_steal_pointer(&path), file->stamp = stamp);
    }
}

usec_t file_set_next_check(const struct file_set *set)
{
    if (set->line.length)
        return 0;
    return set->unsettled.length ? set->look_again_at : USEC_NEVER;
}

bool file_set_has_news(const struct file_set *set)
{
    return set->news->len > 0;
}

bool file_set_hand_over(struct file_set *set, struct engine *engine)
{
    size_t count = MIN(set->news->len, PAGE_FILES);
    bool is_taken = engine_take_files(engine, set->task, (void *)set->news->data, count);
    if (is_taken)
        g_array_remove_range(set->news, 0, count);
    return is_taken;
}
