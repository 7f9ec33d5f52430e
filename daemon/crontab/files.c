#include "crontab/files.h"

#include "config/paths.h"
#include "crontab/crontab.h"
#include "supervise/env_file.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

char *cron_path(const char *path)
{
    const char *root = g_getenv(CRON_ROOT_VARIABLE);
    return g_strconcat(root ? root : "", path, NULL);
}

/* NULL if the file does not set it. */
static char *variable_in(const char *cron_file, const char *prefix)
{
    g_autofree char *path = cron_path(cron_file);
    g_autofree char *error = NULL;
    struct env_file file;
    if (!env_file_read(&file, path, NULL, &error))
        return NULL;
    const char *value = NULL;
    for (unsigned i = 0; i < file.variables->len; i++)
        if (g_str_has_prefix(file.variables->pdata[i], prefix))
            value = (char *)file.variables->pdata[i] + strlen(prefix);
    char *copy = g_strdup(value);
    g_ptr_array_unref(file.variables);
    return copy;
}

static bool is_like_ubuntu(void)
{
    g_autofree char *id = variable_in("/etc/os-release", "ID=");
    g_autofree char *like = variable_in("/etc/os-release", "ID_LIKE=");
    return g_strcmp0(id, "ubuntu") == 0 || (like && strstr(like, "ubuntu"));
}

/* Ubuntu starts cron with -P, which leaves PATH to the host's environment. */
char *cron_search_path(void)
{
    if (!is_like_ubuntu())
        return g_strdup("/usr/bin:/bin");
    char *path = variable_in("/etc/environment", "PATH=");
    return path ? path : g_strdup(TASK_DEFAULT_PATH);
}

bool cron_reads_name(const char *name)
{
    return *name && !name[strspn(name, G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "_-")];
}

/* A daemon that is not root's can run jobs only as its own user. */
static bool is_privileged(uid_t uid)
{
    return uid == 0 || uid == geteuid();
}

static const char *distrust(const struct stat *status, enum file_trust trust, uid_t owner)
{
    if (!S_ISREG(status->st_mode))
        return "it is not a regular file";
    if (trust == TRUST_ANY)
        return NULL;
    if (trust == TRUST_SYSTEM && !is_privileged(status->st_uid))
        return "it does not belong to root";
    if (trust == TRUST_SYSTEM && (status->st_mode & (S_IWGRP | S_IWOTH)))
        return "its group or others may write to it; fix that with chmod go-w";
    if (trust == TRUST_SPOOL && status->st_uid != owner && status->st_uid != 0)
        return "it belongs to neither root nor the user that it is named for";
    if (trust == TRUST_SPOOL && (status->st_mode & 07777) != 0600)
        return "its mode is not 600";
    return status->st_nlink > 1 ? "it has more than one hard link" : NULL;
}

static const char *distrust_link(const char *path, enum file_trust trust)
{
    struct stat status;
    if (trust == TRUST_ANY || lstat(path, &status) < 0 || !S_ISLNK(status.st_mode))
        return NULL;
    if (trust == TRUST_SPOOL)
        return "it is a symbolic link";
    if (!is_privileged(status.st_uid))
        return "it is a symbolic link that does not belong to root";
    return access(path, F_OK) == 0 ? NULL : "it is a symbolic link that leads nowhere";
}

/* Stops just past the limit of a crontab, which the reader then reports. */
static const char *read_all(int fd, GString *text)
{
    char buffer[16 * 1024];
    ssize_t count = 0;
    while (text->len <= CRONTAB_MB_MAX * MEGABYTE && (count = read(fd, buffer, sizeof buffer)) > 0)
        g_string_append_len(text, buffer, count);
    return count < 0 ? g_strerror(errno) : NULL;
}

GString *crontab_file_read(const char *path, enum file_trust trust, uid_t owner, char **refusal)
{
    *refusal = g_strdup(distrust_link(path, trust));
    if (*refusal)
        return NULL;

    /* Without O_NONBLOCK, a FIFO would hang before it could be refused. */
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY |
                            (trust == TRUST_SPOOL ? O_NOFOLLOW : 0));
    if (fd < 0) {
        *refusal = errno == ENOENT ? NULL : g_strdup(g_strerror(errno));
        return NULL;
    }
    g_autoptr(GString) text = g_string_new(NULL);
    struct stat status;
    const char *why = fstat(fd, &status) < 0 ? g_strerror(errno) : distrust(&status, trust, owner);
    *refusal = g_strdup(why ? why : read_all(fd, text));
    close(fd);
    return *refusal ? NULL : g_steal_pointer(&text);
}

GString *crontab_read_named(const char *path)
{
    int fd = g_str_equal(path, "-") ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return NULL;
    GString *text = g_string_new(NULL);
    bool has_failed = read_all(fd, text);
    close(fd);
    if (has_failed)
        g_string_free(g_steal_pointer(&text), TRUE);
    return text;
}
