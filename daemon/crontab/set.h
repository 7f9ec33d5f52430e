/* All the crontabs of a host, or the one of a container, as a source of the config. It rereads only
 * the files that have changed. For one thread at a time. */
#pragma once

#include "config/load.h"

struct crontab_set;

struct crontab_set_options {
    const char *lone_file; /* a container's crontab; NULL for the host's */
    const char *state_dir; /* may be NULL */

    /* It watches the files, and has none while another cron runs. Else it only looks, once. */
    bool is_live;
};

struct crontab_set *crontab_set_new(const struct crontab_set_options *options);
void crontab_set_free(struct crontab_set *set); /* accepts NULL */

/* Reads every crontab, if base asks for them. Returns a new config with base's tasks and theirs.
 * Adds to diagnostics, where an error stands for a line or file that was left out. */
struct config *crontab_set_load(struct crontab_set *set, struct config *base,
                                GPtrArray *diagnostics);

/* After a load whose config the engine has refused: goes back to the base before it. */
void crontab_set_revert(struct crontab_set *set);

/* A load, over the last base, of what has changed; NULL if nothing has. Call it when the
 * descriptor is readable, and when the patience (which may be USEC_NEVER) has run out. */
struct config *crontab_set_refresh(struct crontab_set *set, GPtrArray *diagnostics);
int crontab_set_fd(const struct crontab_set *set);
usec_t crontab_set_patience(const struct crontab_set *set);

/* Call it when the engine has the config. tell gets each crontab whose errors are new. */
typedef void crontab_teller(void *context, const char *owner, const char *path, const char *errors);
void crontab_set_settle(struct crontab_set *set, crontab_teller *tell, void *context);

/* Whether the host's crontabs are in use. Safe from any thread. */
bool crontab_set_is_cron(const struct crontab_set *set);

/* For a program that only looks: consumes base, and returns it with the crontabs' tasks. */
struct config *crontabs_add_once(struct config *base, const char *lone_file, const char *state_dir,
                                 GPtrArray *diagnostics);
