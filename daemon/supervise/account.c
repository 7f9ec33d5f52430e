#include "supervise/account.h"

#include <errno.h>
#include <glib.h>
#include <grp.h>
#include <pwd.h>
#include <stdint.h>
#include <unistd.h>

enum { FIRST_BUFFER_SIZE = 4096 };

/* The highest value is left out: to setresuid() it means "no change". */
static bool parse_id(const char *text, guint64 *id)
{
    return g_ascii_string_to_unsigned(text, 10, 0, UINT32_MAX - 1, id, NULL);
}

/* Returns false. error may be NULL, here and below. */
static bool fail(char **error, const char *kind, const char *name, int failure)
{
    if (error && (failure == 0 || failure == ENOENT))
        *error = g_strdup_printf("%s \"%s\" does not exist", kind, name);
    else if (error)
        *error = g_strdup_printf("cannot look up %s \"%s\": %s", kind, name, g_strerror(failure));
    return false;
}

static bool find_user(struct account *account, const char *user, char **error)
{
    guint64 id = 0;
    bool is_number = parse_id(user, &id);
    g_autoptr(GString) buffer = g_string_new(NULL);
    for (size_t size = FIRST_BUFFER_SIZE;; size *= 4) {
        g_string_set_size(buffer, size);
        struct passwd entry, *found = NULL;
        int failure = is_number ? getpwuid_r(id, &entry, buffer->str, size, &found)
                                : getpwnam_r(user, &entry, buffer->str, size, &found);
        if (failure == ERANGE)
            continue;
        if (!found)
            return fail(error, "user", user, failure);
        *account = (struct account){
            .uid = found->pw_uid,
            .gid = found->pw_gid,
            .name = g_strdup(found->pw_name),
            .home = g_strdup(found->pw_dir[0] ? found->pw_dir : "/"),
        };
        return true;
    }
}

bool account_find_gid(const char *group, gid_t *gid, char **error)
{
    guint64 id;
    if (parse_id(group, &id)) {
        *gid = id;
        return true;
    }
    g_autoptr(GString) buffer = g_string_new(NULL);
    for (size_t size = FIRST_BUFFER_SIZE;; size *= 4) {
        g_string_set_size(buffer, size);
        struct group entry, *found = NULL;
        int failure = getgrnam_r(group, &entry, buffer->str, size, &found);
        if (failure == ERANGE)
            continue;
        if (!found)
            return fail(error, "group", group, failure);
        *gid = found->gr_gid;
        return true;
    }
}

static void list_groups(struct account *account)
{
    int count = 64;
    account->groups = g_new(gid_t, count);
    while (getgrouplist(account->name, account->gid, account->groups, &count) < 0)
        account->groups = g_renew(gid_t, account->groups, count);
    account->group_count = count;
}

void account_find_self(struct account *account)
{
    g_autofree char *number = g_strdup_printf("%u", geteuid());
    if (!find_user(account, number, NULL))
        *account = (struct account){
            .uid = geteuid(),
            .name = g_strdup(number),
            .home = g_strdup("/"),
        };
    account->gid = getegid();
}

bool account_find(struct account *account, const char *user, const char *group, char **error)
{
    if (!user)
        account_find_self(account);
    else if (!find_user(account, user, error))
        return false;

    if (group && !account_find_gid(group, &account->gid, error)) {
        account_clear(account);
        return false;
    }

    /* An ordinary user's daemon may name that user, although it may not call setgroups(). */
    bool is_own =
        geteuid() != 0 && account->uid == geteuid() && (!group || account->gid == getegid());
    if (!is_own)
        list_groups(account);
    return true;
}

bool account_find_uid(const char *user, uid_t *uid)
{
    struct account account = { 0 };
    bool is_found = find_user(&account, user, NULL);
    *uid = account.uid;
    account_clear(&account);
    return is_found;
}

char *account_name_of(uid_t uid)
{
    struct account account = { 0 };
    g_autofree char *number = g_strdup_printf("%u", uid);
    find_user(&account, number, NULL);
    char *name = g_steal_pointer(&account.name);
    account_clear(&account);
    return name;
}

void account_clear(struct account *account)
{
    g_free(account->name);
    g_free(account->home);
    g_free(account->groups);
    *account = (struct account){ 0 };
}
