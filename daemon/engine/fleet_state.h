/* The fleet's part of the engine's data. */
#pragma once

#include "config/model.h"

enum { RANK_OFF_DUTY = 3 };

/* A task's */
struct duty {
    bool is_known;
    unsigned rank;     /* 0 until it is known */
    bool is_last;      /* no host stands in for this one */
    bool stands_in;    /* the hosts of lower rank have let a due time pass */
    bool knows_mark;   /* the fleet has just said how far the other hosts have got */
    bool is_mirroring; /* its pause is being set to the fleet's */
};

/* A pool's */
struct intake {
    unsigned wanted, fleet_max; /* as the fleet was last told */
    usec_t duration, last_end;  /* of its runs that had leases; 0 before one has ended */
    uint64_t last_long_run;     /* the latest to come that is not known to be brief */
    struct task_conf *conf;     /* what taken runs run as; NULL before the first */
};

/* An alert's */
struct alert_claim {
    bool is_asking, is_for_recovery;
    bool is_granted;
    bool was_told_alone; /* the database was away, so this host tells of the recovery too */
};
