/* Taking turns with another cron, through the two files that Debian's cron and cronie use to keep
 * from running a job twice. */
#pragma once

#include "schedule/usec.h"

#include <stdbool.h>

#define CRON_LOCK_FILE "/run/crond.pid"

struct cron_lock {
    int fd; /* -1 at first */
    bool is_held;
    usec_t
        other_ended; /* of a cron that has held it since tpoold did; 0: none, USEC_NEVER: unknown */
};

/* Returns NULL once it is held, and else a new message that says why not. While it is held, no
 * other cron can start. */
char *cron_lock_take(struct cron_lock *lock);
void cron_lock_release(struct cron_lock *lock);

/* Whether any cron has run the @reboot jobs of this boot. */
bool cron_has_booted(void);
bool cron_booted_before(const char *written_file); /* and did so before the file's last write */
void cron_mark_booted(void);
