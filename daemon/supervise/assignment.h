/* An attempt as the runner's thread keeps it, from its start or adoption until its end has been
 * reported and its background has gone; and how it is put into a record and read from one. */
#pragma once

#include "base/member.h"
#include "output/feed.h"
#include "supervise/records.h"
#include "supervise/setting.h"

/* What the engine and the feed ask of an attempt, from any thread. */
struct orders {
    enum stop_level level;
    enum run_result reason;
    usec_t lease_term_at, lease_kill_at;
    uint64_t hold_position;
    usec_t hold_renewed;
};

struct assignment {
    bool is_in_process; /* false; an in-process run's handle starts likewise */
    struct inbox *inbox;

    /* Under the inbox's lock. */
    struct orders posted;
    struct member in_inbox;

    struct job *job; /* NULL before its adoption, and once its end has been reported */
    bool is_reported;
    struct orders orders;
    struct member in_all;

    /* It is in this queue while there is something to do for it. */
    GQueue *changed; /* NULL until the runner's thread has seen it */
    struct member in_changed;

    /* Until it is offered to a supervisor. */
    struct pending_lookup *lookup;
    struct member waiting;
    usec_t queued_at;
    unsigned supervisors_lost;
    GString *request;
    bool has_preface; /* its output begins with a remark of the daemon's */
    char *error;      /* why it cannot start */

    /* For a plugin. */
    struct host_set *hosts;
    GString *signature;
    bool counts_as_busy;

    struct record *record;
    struct feed *feed;
    struct supervisor *supervisor; /* from the offer until the record is DONE */
    bool has_ended;                /* the feed knows of the end */
};

struct assignment *assignment_new(struct inbox *inbox);
void assignment_free(struct assignment *assignment);

void assignment_mark_changed(struct assignment *assignment);

/* Takes the error, for an attempt that no supervisor has and that waits in no queue. */
void assignment_fail(struct assignment *assignment, char *error);

/* Tells the feed of the end, if the record has one. */
void assignment_note_end(struct assignment *assignment);

/* Fills a new record for the job, and makes the offer. */
void record_offer(struct record *record, const struct job *job, const struct orders *orders,
                  pid_t supervisor);
void record_set_orders(struct record *record, const struct orders *orders);
struct orders record_orders(const struct record *record);

/* For a supervisor that has died. */
void record_give_up(struct record *record);

/* These read what may be damaged, or from another release. The strings are the caller's to free. */
struct found_attempt record_found(struct record *record);
struct job_outcome record_outcome(struct record *record);

/* Its strings are those of `found`. */
struct feed_options record_feed_options(const struct record *record,
                                        const struct found_attempt *found);
struct receipt record_receipt(struct record *record);
