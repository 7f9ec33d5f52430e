/* Fails when a file is missing, stale or too small: the sign of a backup that has stopped. */
#include <tpoold_plugin.h>

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>

static const struct tpoold_arg args[] = {
    { .name = "path", .type = TPOOLD_STRINGS, .required = true },
    { .name = "max_age", .type = TPOOLD_DURATION, .required = true },
    { .name = "min_size", .type = TPOOLD_SIZE },
    { 0 },
};

static bool check(struct tpoold_call *call)
{
    if (!tpoold_strings(call, "path")[0])
        return tpoold_fail(call, "path must name at least one file");
    if (tpoold_duration(call, "max_age", 0) == 0)
        return tpoold_fail(call, "max_age must be more than 0");
    return true;
}

static double seconds_since(struct timespec then)
{
    struct timespec now;
    timespec_get(&now, TIME_UTC);
    return difftime(now.tv_sec, then.tv_sec) + (now.tv_nsec - then.tv_nsec) / 1e9;
}

static bool is_fresh(struct tpoold_call *call, const char *path)
{
    struct stat file;
    if (stat(path, &file) < 0)
        return tpoold_fail(call, "%s: %s", path, strerror(errno));

    double age = seconds_since(file.st_mtim);
    double max_age = tpoold_duration(call, "max_age", 0) / 1e6;
    if (age > max_age)
        return tpoold_fail(call, "%s is stale: it last changed %.0f s ago, and max_age is %.10g s",
                           path, age, max_age);

    int64_t min_size = tpoold_size(call, "min_size", 0);
    if (file.st_size < min_size)
        return tpoold_fail(call, "%s has %" PRId64 " bytes, under %" PRId64, path,
                           (int64_t)file.st_size, min_size);
    return true;
}

static bool run(struct tpoold_call *call)
{
    for (const char *const *path = tpoold_strings(call, "path"); *path; path++)
        if (!is_fresh(call, *path))
            return false;
    return true;
}

TPOOLD_PLUGIN = { .abi = TPOOLD_PLUGIN_ABI, .args = args, .check = check, .run = run };
