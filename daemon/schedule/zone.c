#include "schedule/zone.h"

#include "schedule/scan.h"
#include "schedule/zone_table.h"

#include <string.h>
#include <sys/stat.h>

#define HOST_ZONE_FILE HOST_ZONE_FOLDER "/" HOST_ZONE_NAME
#define MAX_FILE_SIZE (1 << 20)
#define NAME_CHARACTERS G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "/_+-"

static struct zone *open_file(const char *name, const char *path, char **error)
{
    g_autofree char *data = NULL;
    size_t size;
    struct stat status;
    struct zone *zone = NULL;
    const char *problem = "cannot be read as a zone file";
    if (stat(path, &status) == 0 && S_ISREG(status.st_mode) && status.st_size <= MAX_FILE_SIZE &&
        g_file_get_contents(path, &data, &size, NULL))
        zone = zone_from_data(name, data, size, &problem);
    if (!zone)
        scan_fail(error, "%s %s", path, problem);
    return zone;
}

const char *zone_folder(void)
{
    const char *folder = g_getenv("TZDIR");
    return folder && *folder ? folder : "/usr/share/zoneinfo";
}

static char *tzdata_path(const char *name)
{
    return g_build_filename(zone_folder(), name, NULL);
}

/* The zone whose name or city is the given one but for case and blanks, or NULL. */
static char *similar_name(const char *name)
{
    g_autofree char *path = tzdata_path("zone.tab");
    g_autofree char *list = NULL;
    if (!g_file_get_contents(path, &list, NULL, NULL))
        return NULL;

    const char *slash = strrchr(name, '/');
    g_autofree char *city = g_strdelimit(g_strdup(slash ? slash + 1 : name), " ", '_');
    char *rest;
    for (char *word = strtok_r(list, "\t\n", &rest); word; word = strtok_r(NULL, "\t\n", &rest)) {
        slash = strrchr(word, '/');
        if (slash && !strchr(word, ' ') && g_ascii_strcasecmp(slash + 1, city) == 0)
            return g_strdup(word);
    }
    return NULL;
}

static void refuse_name(const char *name, char **error)
{
    g_autofree char *quoted = scan_quote(name, strlen(name));
    g_autofree char *similar = similar_name(name);
    g_autofree char *folder = tzdata_path("Europe");
    if (similar)
        scan_fail(error, "unknown time zone %s; did you mean \"%s\"?", quoted, similar);
    else if (!g_file_test(folder, G_FILE_TEST_IS_DIR))
        scan_fail(error, "unknown time zone %s; is tzdata installed?", quoted);
    else
        scan_fail(error,
                  "unknown time zone %s; use a name such as \"Europe/Berlin\" or \"UTC\", "
                  "from `timedatectl list-timezones`",
                  quoted);
}

static struct zone *open_named(const char *name, char **error)
{
    /* Works without tzdata, as in a small container. */
    if (g_ascii_strcasecmp(name, "UTC") == 0)
        return zone_from_rule("UTC", "UTC0");

    g_autofree char *path = tzdata_path(name);
    if (g_ascii_isalpha(*name) && name[strspn(name, NAME_CHARACTERS)] == '\0' &&
        g_file_test(path, G_FILE_TEST_IS_REGULAR))
        return open_file(name, path, error);
    refuse_name(name, error);
    return NULL;
}

static struct zone *open_host_file(const char *path, char **error)
{
    static const char folder[] = "zoneinfo/";
    g_autofree char *target = g_file_read_link(path, NULL);
    const char *inside = strstr(target ? target : path, folder);
    return open_file(inside ? inside + strlen(folder) : "localtime", path, error);
}

/* Chooses as the C library does, but a TZ that names no zone is an error, not UTC. */
static struct zone *open_host(char **error)
{
    const char *setting = g_getenv("TZ");
    if (!setting)
        setting = g_file_test(HOST_ZONE_FILE, G_FILE_TEST_EXISTS) ? HOST_ZONE_FILE : "";
    scan_char(&setting, ':');
    if (*setting == '/')
        return open_host_file(setting, error);

    g_autofree char *problem = NULL;
    struct zone *zone = open_named(*setting ? setting : "UTC", &problem);
    if (!zone)
        zone = zone_from_rule(setting, setting);
    if (!zone)
        scan_fail(error, "the TZ variable: %s", problem);
    return zone;
}

struct zone *zone_open(const char *name, char **error)
{
    return name ? open_named(name, error) : open_host(error);
}

struct zone *zone_open_host_or_utc(void)
{
    g_autofree char *host_error = NULL, *utc_error = NULL;
    struct zone *host = zone_open(NULL, &host_error);
    return host ? host : zone_open("UTC", &utc_error);
}
