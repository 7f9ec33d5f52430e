#include "config/paths.h"

#include <glib.h>
#include <stdbool.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static bool is_root(void)
{
    return geteuid() == 0;
}

char *default_config_path(void)
{
    return g_build_filename(is_root() ? "/etc" : g_get_user_config_dir(), "tpoold.conf", NULL);
}

char *default_state_dir(void)
{
    /* systemd joins a unit's state directories with colons. */
    const char *given = g_getenv("STATE_DIRECTORY");
    if (given && *given)
        return g_strndup(given, strcspn(given, ":"));
    const char *base = is_root() ? "/var/lib" : g_getenv("XDG_STATE_HOME");
    return base && *base ? g_build_filename(base, "tpoold", NULL)
                         : g_build_filename(g_get_home_dir(), ".local/state/tpoold", NULL);
}

char *default_socket_path(void)
{
    const char *given = g_getenv("TPOOLD_SOCKET");
    if (given && *given)
        return g_strdup(given);
    if (is_root())
        return g_strdup(SYSTEM_SOCKET_PATH);
    return g_build_filename(g_get_user_runtime_dir(), "tpoold", "control", NULL);
}

char *scratch_dir(bool makes_it)
{
    const char *parent = access(g_get_tmp_dir(), W_OK) == 0 ? g_get_tmp_dir() : "/dev/shm";
    g_autofree char *path = g_strdup_printf("%s/tpoold-%u", parent, geteuid());
    if (makes_it)
        mkdir(path, 0700);
    struct stat status;
    bool is_own =
        lstat(path, &status) == 0 && S_ISDIR(status.st_mode) && status.st_uid == geteuid();
    return is_own ? g_steal_pointer(&path) : NULL;
}

char *drop_in_dir(const char *config_path)
{
    size_t length = strlen(config_path);
    if (g_str_has_suffix(config_path, ".conf"))
        length -= strlen(".conf");
    return g_strdup_printf("%.*s.d", (int)length, config_path);
}

bool is_same_file(const char *a, const char *b)
{
    g_autofree char *whole_a = g_canonicalize_filename(a, NULL);
    g_autofree char *whole_b = g_canonicalize_filename(b, NULL);
    struct stat file_a, file_b;
    return strcmp(whole_a, whole_b) == 0 ||
           (stat(a, &file_a) == 0 && stat(b, &file_b) == 0 && file_a.st_dev == file_b.st_dev &&
            file_a.st_ino == file_b.st_ino);
}

/* Editors keep their locks and backups under names that start with a dot. */
bool is_drop_in_name(const char *name)
{
    return name[0] != '.' && g_str_has_suffix(name, ".conf");
}

bool is_config_file(const char *config_path, const char *path)
{
    g_autofree char *drop_ins = drop_in_dir(config_path);
    g_autofree char *folder = g_path_get_dirname(path), *name = g_path_get_basename(path);
    return is_same_file(path, config_path) ||
           (is_same_file(folder, drop_ins) && is_drop_in_name(name));
}
