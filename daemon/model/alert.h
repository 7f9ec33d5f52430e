/* Something that is wrong, or lately was. */
#pragma once

#include "schedule/usec.h"

#include <stdbool.h>

/* The store keeps sets of these as bits: add to the end. */
enum alert_reason {
    ALERT_FAILED,
    ALERT_TIMEOUT,
    ALERT_DROPPED,
    ALERT_MISSED,
    ALERT_OVERDUE,
    ALERT_STUCK,
    ALERT_SUBMITTED,
    ALERT_CONFIG,
    ALERT_TROUBLE,
    ALERT_TEST,
};

/* Indexed by reason, ending with NULL. */
extern const char *const alert_reason_names[];

#define ALERT_OF_CONFIG "@config"
#define ALERT_OF_DAEMON "@daemon" /* any trouble that has no topic, and so no known end */

/* It owns its strings. Times are wall times, and 0 is "not yet". */
struct alert_record {
    char *name; /* a task's, or one that starts with '@' */

    /* Of the latest time that it went wrong */
    enum alert_reason reason;
    char *text;
    char *output; /* the end of the run's, until it is told; may be NULL */
    uint64_t run;
    usec_t last_wrong;

    /* Since it began */
    usec_t since;
    uint64_t count;
    unsigned reasons;
    bool has_news;
    usec_t told_at;

    /* Its end */
    usec_t recovered_at;
    char *recovery;   /* says how */
    usec_t settle;    /* how long a recovery must last before it is told */
    usec_t closed_at; /* when the recovery was told */
};

struct alert_record alert_record_copy(const struct alert_record *record);
void alert_record_clear(void *record);

/* Both accept NULL, which a new one passes on. */
struct alert_record *alert_record_new(const struct alert_record *record);
void alert_record_free(void *record);
