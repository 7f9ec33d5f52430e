/* Deletes old regular files under one folder. Every step is relative to an open folder and
 * follows no link, so whoever can write there cannot steer it elsewhere by renaming things. */
#include <tpoold_plugin.h>

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum { DEPTH_MAX = 100 };

static const struct tpoold_arg args[] = {
    { .name = "path", .type = TPOOLD_STRING, .required = true },
    { .name = "older_than", .type = TPOOLD_DURATION, .required = true },
    { .name = "pattern", .type = TPOOLD_STRINGS },
    { .name = "recursive", .type = TPOOLD_BOOLEAN },
    { .name = "dry_run", .type = TPOOLD_BOOLEAN },
    { 0 },
};

struct sweep {
    struct tpoold_call *call;
    double cutoff; /* seconds since the epoch */
    const char *const *patterns;
    bool recursive, dry_run;
    struct statx top;
    uint64_t files, bytes;
};

static bool check(struct tpoold_call *call)
{
    const char *path = tpoold_string(call, "path", "");
    if (path[0] != '/' || !path[strspn(path, "/.")])
        return tpoold_fail(call, "path must be an absolute path, and not /");
    for (const char *dots = path; (dots = strstr(dots, "/..")); dots++)
        if (dots[3] == '/' || dots[3] == '\0')
            return tpoold_fail(call, "path must not hold \"..\"");
    if (tpoold_duration(call, "older_than", 0) == 0)
        return tpoold_fail(call, "older_than must be more than 0");
    for (const char *const *pattern = tpoold_strings(call, "pattern"); *pattern; pattern++)
        if (strchr(*pattern, '/'))
            return tpoold_fail(call, "pattern is matched against names, which hold no /");
    return true;
}

/* The sweep goes on, and the run fails at its end. A file that is gone already is no fault. */
static void report(struct sweep *sweep, const char *folder, const char *name)
{
    if (errno == ENOENT)
        return;
    const char *cause = strerror(errno);
    tpoold_log(sweep->call, "%s/%s: %s", folder, name, cause);
    tpoold_fail(sweep->call, "%s/%s: %s", folder, name, cause);
}

static bool inspect(int fd, const char *name, struct statx *entry)
{
    return statx(fd, name, AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT | AT_EMPTY_PATH,
                 STATX_TYPE | STATX_MTIME | STATX_SIZE, entry) == 0;
}

/* A bind mount keeps its device number, so the attribute counts as well. */
static bool is_mounted(const struct sweep *sweep, const struct statx *entry)
{
    return (entry->stx_attributes & STATX_ATTR_MOUNT_ROOT) ||
           (S_ISDIR(entry->stx_mode) && (entry->stx_dev_major != sweep->top.stx_dev_major ||
                                         entry->stx_dev_minor != sweep->top.stx_dev_minor));
}

static bool matches(const struct sweep *sweep, const char *name)
{
    for (const char *const *pattern = sweep->patterns; *pattern; pattern++)
        if (fnmatch(*pattern, name, 0) == 0)
            return true;
    return !sweep->patterns[0];
}

static void prune_file(struct sweep *sweep, int fd, const char *folder, const char *name,
                       const struct statx *file)
{
    double changed = file->stx_mtime.tv_sec + file->stx_mtime.tv_nsec / 1e9;
    if (changed >= sweep->cutoff || !matches(sweep, name))
        return;
    if (sweep->dry_run) {
        tpoold_log(sweep->call, "would delete %s/%s", folder, name);
    } else if (unlinkat(fd, name, 0) < 0) {
        report(sweep, folder, name);
        return;
    }
    sweep->files++;
    sweep->bytes += file->stx_size;
}

static void prune_folder(struct sweep *sweep, int fd, const char *folder, int depth);

static void descend(struct sweep *sweep, int parent, const char *folder, const char *name,
                    int depth)
{
    if (depth > DEPTH_MAX) {
        tpoold_fail(sweep->call, "folders are nested over %d deep in %s", DEPTH_MAX, folder);
        return;
    }
    int fd = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    struct statx opened;
    char *path;
    if (fd < 0 || !inspect(fd, "", &opened) || asprintf(&path, "%s/%s", folder, name) < 0) {
        report(sweep, folder, name);
    } else {
        if (!is_mounted(sweep, &opened))
            prune_folder(sweep, fd, path, depth);
        free(path);
    }
    if (fd >= 0)
        close(fd);
}

static void prune_entry(struct sweep *sweep, int fd, const char *folder, const char *name,
                        int depth)
{
    struct statx entry;
    if (!inspect(fd, name, &entry))
        report(sweep, folder, name);
    else if (is_mounted(sweep, &entry))
        return;
    else if (S_ISREG(entry.stx_mode))
        prune_file(sweep, fd, folder, name, &entry);
    else if (S_ISDIR(entry.stx_mode) && sweep->recursive)
        descend(sweep, fd, folder, name, depth + 1);
}

static void prune_folder(struct sweep *sweep, int fd, const char *folder, int depth)
{
    int listing_fd = openat(fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *listing = listing_fd < 0 ? NULL : fdopendir(listing_fd);
    if (!listing) {
        report(sweep, folder, "");
        if (listing_fd >= 0)
            close(listing_fd);
        return;
    }
    while (!tpoold_stop_requested(sweep->call)) {
        errno = 0;
        const struct dirent *entry = readdir(listing);
        if (!entry) {
            if (errno)
                report(sweep, folder, "");
            break;
        }
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            prune_entry(sweep, fd, folder, entry->d_name, depth);
    }
    closedir(listing);
}

/* One name at a time, since O_NOFOLLOW guards only the last name of a path. */
static int open_without_links(const char *path)
{
    char *names = strdup(path), *rest = NULL;
    if (!names)
        return -1;
    int fd = open("/", O_PATH | O_CLOEXEC);
    for (char *name = strtok_r(names, "/", &rest); name && fd >= 0;
         name = strtok_r(NULL, "/", &rest)) {
        int parent = fd;
        fd = openat(parent, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        close(parent);
    }
    free(names);
    return fd;
}

static bool run(struct tpoold_call *call)
{
    struct timespec now;
    timespec_get(&now, TIME_UTC);
    struct sweep sweep = {
        .call = call,
        .cutoff = now.tv_sec + now.tv_nsec / 1e9 - tpoold_duration(call, "older_than", 0) / 1e6,
        .patterns = tpoold_strings(call, "pattern"),
        .recursive = tpoold_boolean(call, "recursive", true),
        .dry_run = tpoold_boolean(call, "dry_run", false),
    };

    const char *path = tpoold_string(call, "path", "");
    int fd = open_without_links(path);
    if (fd < 0)
        return tpoold_fail(call, "%s: %s", path,
                           errno == ENOTDIR ? "it is no folder, or its path holds a symbolic link"
                                            : strerror(errno));
    if (inspect(fd, "", &sweep.top))
        prune_folder(&sweep, fd, path, 0);
    else
        report(&sweep, path, "");
    close(fd);

    if (sweep.files > 0)
        tpoold_log(call, "%s %" PRIu64 " %s (%" PRIu64 " bytes) under %s",
                   sweep.dry_run ? "would delete" : "deleted", sweep.files,
                   sweep.files == 1 ? "file" : "files", sweep.bytes, path);
    return !tpoold_stop_requested(call) || tpoold_fail(call, "stopped before the end");
}

TPOOLD_PLUGIN = { .abi = TPOOLD_PLUGIN_ABI, .args = args, .check = check, .run = run };
