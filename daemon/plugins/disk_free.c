/* Fails when a file system is short of space or of inodes. */
#include <tpoold_plugin.h>

#include <errno.h>
#include <string.h>
#include <sys/statvfs.h>

#define MIB (1024.0 * 1024.0)

static const struct tpoold_arg args[] = {
    { .name = "path", .type = TPOOLD_STRING, .required = true },
    { .name = "min_percent", .type = TPOOLD_NUMBER },
    { .name = "min_free", .type = TPOOLD_SIZE },
    { 0 },
};

/* A task that sets only min_free is not held to a percentage as well. */
static double min_percent(struct tpoold_call *call)
{
    return tpoold_number(call, "min_percent", tpoold_size(call, "min_free", -1) < 0 ? 10 : 0);
}

static bool check(struct tpoold_call *call)
{
    if (min_percent(call) < 0 || min_percent(call) > 100)
        return tpoold_fail(call, "min_percent must be from 0 to 100");
    return true;
}

static double percent(double part, double whole)
{
    return whole > 0 ? 100 * part / whole : 100;
}

static bool run(struct tpoold_call *call)
{
    const char *path = tpoold_string(call, "path", "/");
    struct statvfs disk;
    if (statvfs(path, &disk) < 0)
        return tpoold_fail(call, "%s: %s", path, strerror(errno));

    /* As df counts: the blocks kept for root are neither used nor free. */
    double bytes = (double)disk.f_bavail * disk.f_frsize;
    double space = percent(disk.f_bavail, disk.f_blocks - disk.f_bfree + disk.f_bavail);
    double inodes = percent(disk.f_favail, disk.f_files);
    double min_bytes = tpoold_size(call, "min_free", 0);

    if (space < min_percent(call))
        return tpoold_fail(call, "%s has %.1f%% free (%.0f MiB), under %g%%", path, space,
                           bytes / MIB, min_percent(call));
    if (bytes < min_bytes)
        return tpoold_fail(call, "%s has %.0f MiB free, under %.0f MiB", path, bytes / MIB,
                           min_bytes / MIB);
    if (inodes < min_percent(call))
        return tpoold_fail(call, "%s has %.1f%% of its inodes free, under %g%%", path, inodes,
                           min_percent(call));
    tpoold_log(call, "%s has %.1f%% free (%.0f MiB)", path, space, bytes / MIB);
    return true;
}

TPOOLD_PLUGIN = { .abi = TPOOLD_PLUGIN_ABI, .args = args, .check = check, .run = run };
