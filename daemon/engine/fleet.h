/* What the engine needs of a fleet, and what a fleet tells the engine. */
#pragma once

#include "model/event.h"
#include "model/job.h"
#include "report/view.h"

struct engine;

/* A flow whose step starts only while it has its task's turn. Zeroed for any other run. */
struct fleet_turn {
    const char *task;
    uint64_t flow;
};

struct claim {
    const char *task;
    uint64_t run;
    usec_t due;                      /* 0 for a run that no schedule of the fleet's made */
    const struct schedule *schedule; /* that made it */
    const char *overlap; /* a policy's keyword, or "turn": wait, and merge with nothing */
    const char *pool;
    unsigned fleet_max; /* the pool's; 0: none */
    const char *const *locks, *const *shared_locks;
    struct fleet_turn turn;
    bool is_urgent; /* its run holds a place meanwhile, so it is not to wait for other claims */
};

enum claim_verdict {
    CLAIM_WON,
    CLAIM_TAKEN,      /* a host has dealt with this due time */
    CLAIM_SUPERSEDED, /* no host has, but one has taken a later time */
    CLAIM_OVERLAPPED, /* it is this host's, and `overlap` says to skip it */
    CLAIM_BUSY,       /* ask again: the task, its flow's, a lock or fleet_max is in use */
    CLAIM_EARLY,      /* ask again: by the database's clock it is not due */
    CLAIM_AWAY,       /* there was no answer, and whatever it won will be given back */
};

struct claim_answer {
    uint64_t run;
    enum claim_verdict verdict;
    struct fleet_lease lease; /* WON */
    unsigned failures;        /* WON: the task's in a row, on all hosts */
    usec_t ask_again_in;      /* BUSY, EARLY, AWAY */
    const char *host;         /* TAKEN, OVERLAPPED: who has it */
};

struct fleet_pause {
    enum pause_reason reason; /* NONE for a resume */
    const char *origin;
    usec_t until; /* wall time, or 0. Each host ends the pause by itself. */
};

/* From a fleet pool's queue. Its lease has the run's id. */
struct taken_run {
    struct run_spec spec;
    struct fleet_lease lease;
    bool is_step; /* its submission's name is a task's */
};

/* An attempt at a step of a flow, for a fleet pool's queue. */
struct fleet_step {
    const struct run_spec *spec;
    const char *task, *pool;
    int priority;
    struct fleet_turn turn;
    bool is_called_off;
};

/* These are called under the engine's lock, and copy their arguments. None waits, or calls the
 * engine before it returns. */
struct fleet {
    /* Exactly one answer follows, within a few seconds. */
    void (*claim)(struct fleet *fleet, const struct claim *claim);
    /* Goes on renewing a lease that an earlier daemon won. */
    void (*adopt)(struct fleet *fleet, uint64_t lease, uint64_t run);
    /* With RESULT_NONE the run never started, and is another host's to take. */
    void (*release)(struct fleet *fleet, uint64_t lease, enum run_result result);
    /* In place of a release, for a run of a fleet task whose last event is a failure. If it
     * is late, another host may have noticed first; if none has, engine_fleet_lost() follows. */
    void (*fail)(struct fleet *fleet, uint64_t lease, const struct event *last, bool is_late);
    /* engine_fleet_mark() follows, as soon as the database can answer. */
    void (*ask_mark)(struct fleet *fleet, const char *task);
    void (*pause)(struct fleet *fleet, const char *task, const struct fleet_pause *pause);

    /* How many runs of a fleet pool's queue the engine would take now. */
    void (*want)(struct fleet *fleet, const char *pool, unsigned count, unsigned fleet_max);
    /* Before such a run starts. Until then, a daemon that is killed gives it back. */
    void (*start)(struct fleet *fleet, uint64_t run);
    /* In place of a release, for such a run. */
    void (*report)(struct fleet *fleet, const struct event *finished);

    /* While a task has an alert here, this host hears of its successes, even off duty. */
    void (*watch)(struct fleet *fleet, const char *task, bool has_alert);
    /* engine_fleet_alert_claimed() follows, within a few seconds. */
    void (*claim_alert)(struct fleet *fleet, const char *task, bool is_recovery);

    /* engine_fleet_step_ended() follows. Again to call it off, and after a restart. */
    void (*hand_off)(struct fleet *fleet, const struct fleet_step *step);

    /* In place of a release, for a flow's first run; and with no lease, whenever it goes on. */
    void (*hold_turn)(struct fleet *fleet, uint64_t flow, uint64_t lease);
    void (*end_turn)(struct fleet *fleet, uint64_t flow, enum run_result result);
};

/* These two release the leases that they have no use for. The second consumes the specs. */
void engine_fleet_answered(struct engine *engine, const struct claim_answer *answers, size_t count);
void engine_fleet_took(struct engine *engine, struct taken_run *runs, size_t count);

/* For a run whose claim was BUSY. */
void engine_fleet_may_have_room(struct engine *engine, uint64_t id);

/* The tasks that this host is on duty for: their names, and its rank for each as a pointer.
 * `last` is the set of those for which no other host stands in. */
void engine_fleet_duties(struct engine *engine, GHashTable *ranks, GHashTable *last);

/* The fleet has dealt with the task's due times up to mark; 0 if with none. */
void engine_fleet_mark(struct engine *engine, const char *name, usec_t mark);

/* replaced says that the run is to be cancelled. */
void engine_fleet_renewed(struct engine *engine, uint64_t id, const struct fleet_lease *lease,
                          bool replaced);

struct fleet_loss {
    const char *task, *host;
    usec_t due;
    unsigned failures;        /* the task's in a row, counting this */
    const struct event *last; /* the run's, if this host told of it late; or NULL */
};

/* A run is lost. One host of the fleet is told. */
void engine_fleet_lost(struct engine *engine, const struct fleet_loss *loss);

/* The task succeeded on some host, this long ago. */
void engine_fleet_succeeded(struct engine *engine, const char *name, usec_t age);

void engine_fleet_paused(struct engine *engine, const char *name, const struct fleet_pause *pause);

enum alert_teller { TELLER_THIS_HOST, TELLER_ANOTHER, TELLER_UNKNOWN };
void engine_fleet_alert_claimed(struct engine *engine, const char *name, enum alert_teller teller);

/* A submission to a fleet pool has had its first failure or, with NULL, has succeeded in a retry.
 * One host of the fleet is told. */
void engine_fleet_submission_failed(struct engine *engine, uint64_t id,
                                    const struct event *failure);

/* end is NULL if it was called off before it was queued, and host if none took it. */
void engine_fleet_step_ended(struct engine *engine, uint64_t id, const struct event *end,
                             const char *host);

/* Another host waits to replace the flow. */
void engine_fleet_flow_replaced(struct engine *engine, uint64_t id);
