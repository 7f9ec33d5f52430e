/* Who a task runs as. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

struct account {
    uid_t uid;
    gid_t gid;
    char *name;
    char *home;
    gid_t *groups; /* NULL keeps all of the daemon's own ids */
    unsigned group_count;
};

/* The daemon's own. It needs no entry in the user database. */
void account_find_self(struct account *account);

/* Looks up a name or a number afresh. Either of user and group may be NULL. */
bool account_find(struct account *account, const char *user, const char *group, char **error);

/* These look up no more than they return. */
bool account_find_uid(const char *user, uid_t *uid);
bool account_find_gid(const char *group, gid_t *gid, char **error); /* error may be NULL */
char *account_name_of(uid_t uid);                                   /* a new string, or NULL */

void account_clear(struct account *account);
