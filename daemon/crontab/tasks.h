/* From a crontab's named jobs to tasks. */
#pragma once

#include "crontab/crontab.h"

struct task_plan {
    const struct config *config; /* has the pools and tasks that a comment names; NULL: any do */
    struct zone *host_zone;
    uid_t owner; /* if the source is restricted */

    usec_t other_cron_ended; /* as in a task; 0 after the first load */
    bool has_booted;         /* some cron has run the @reboot jobs */
};

/* A new array of struct task_conf, which releases them. A job whose comment is faulty goes without
 * its keys. Faults are added to the crontab's. */
GPtrArray *crontab_make_tasks(struct crontab *crontab, const struct task_plan *plan);

/* Sets `described` in each job that has keys. Faults are added to the crontab's. */
void crontab_describe_keys(struct crontab *crontab);
