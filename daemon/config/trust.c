#include "config/trust.h"

#include <glib.h>
#include <stdbool.h>
#include <stdlib.h>
#include <unistd.h>

/* By its name or by where its links lead. */
static bool is_under_etc(const char *path)
{
    g_autofree char *absolute = g_canonicalize_filename(path, NULL);
    g_autofree char *resolved = realpath(path, NULL);
    return g_str_has_prefix(absolute, "/etc/") || (resolved && g_str_has_prefix(resolved, "/etc/"));
}

char *file_distrust(const char *path, const struct stat *status)
{
    if (geteuid() != 0)
        return NULL;

    g_autofree char *quoted = g_shell_quote(path);
    if (status->st_mode & S_IWOTH)
        return g_strdup_printf("any user may write to it, and so run commands as root; "
                               "fix that with: chmod o-w %s",
                               quoted);
    if (status->st_uid != 0 && is_under_etc(path))
        return g_strdup_printf("it belongs to user %u, who could so run commands as root; "
                               "fix that with: chown root %s",
                               (unsigned)status->st_uid, quoted);
    return NULL;
}
