#include "crontab/users.h"

#include "crontab/files.h"
#include "supervise/account.h"

#include <pwd.h>
#include <stdio.h>

static bool is_same_version(const struct stat *a, const struct stat *b)
{
    return a->st_ino == b->st_ino && a->st_size == b->st_size &&
           a->st_mtim.tv_sec == b->st_mtim.tv_sec && a->st_mtim.tv_nsec == b->st_mtim.tv_nsec;
}

bool users_refresh(struct users *users)
{
    g_autofree char *path = cron_path("/etc/passwd");
    struct stat status = { 0 };
    stat(path, &status);
    if (users->local && is_same_version(&status, &users->status))
        return false;

    users_clear(users);
    users->status = status;
    users->local = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    FILE *file = fopen(path, "re");
    if (!file)
        return true;
    char buffer[16 * 1024];
    for (struct passwd entry, *found;
         fgetpwent_r(file, &entry, buffer, sizeof buffer, &found) == 0;)
        if (!g_hash_table_contains(users->local, entry.pw_name))
            g_hash_table_insert(users->local, g_strdup(entry.pw_name),
                                GUINT_TO_POINTER(entry.pw_uid));
    fclose(file);
    return true;
}

bool users_find(const struct users *users, const char *name, uid_t *uid)
{
    void *value;
    if (!g_hash_table_lookup_extended(users->local, name, NULL, &value))
        return account_find_uid(name, uid);
    *uid = GPOINTER_TO_UINT(value);
    return true;
}

void users_clear(struct users *users)
{
    g_clear_pointer(&users->local, g_hash_table_unref);
}
