/* Inside a supervisor: its one run, from taking the record until the whole tree has gone.
 * For a plugin, the child is a host, which stays for the next run. */
#pragma once

#include "cgroup/cgroup.h"
#include "supervise/capture.h"
#include "supervise/shortcut.h"
#include "supervise/spawn.h"

struct supervised_run {
    enum record_state state; /* FREE before the first run, DONE after each */
    struct record *record;
    struct start_request request;
    struct spawn_plan plan;
    struct capture capture;
    struct run_cgroup cgroup; /* a host keeps its first run's */

    struct deadlines deadlines;
    usec_t result_at; /* when the child ended or the plugin replied; 0 until then */

    uint64_t read_limit; /* the position up to which output may be read now */
    uint64_t hold_reached;
    usec_t hold_reached_at;

    pid_t child;       /* 0 once it is reaped */
    bool has_children; /* the child, or whatever it has left */
    bool is_terminated, is_interrupted;
    usec_t kill_at, kill_pause; /* the tree is killed then, and again until it has gone */

    int go_between; /* the channel on which that reports; or -1 */

    bool has_host, is_host_spent;
    int channel;
    struct shortcut shortcut;
    usec_t host_cpu; /* of its finished runs */
};

void supervised_run_init(struct supervised_run *run, struct uplink *uplink);

static inline bool supervised_run_is_idle(const struct supervised_run *run)
{
    return run->state == RECORD_FREE || run->state == RECORD_DONE;
}

/* Takes the record of a START and starts the run, unless the offer has been revoked. */
void supervised_run_start(struct supervised_run *run, struct record *record,
                          const struct envelope *envelope);

/* Takes the run that the daemon has sent straight to the host, if there is one. Call it before
 * acting on any event, and before sleeping until wakes_at. */
void supervised_run_take_over(struct supervised_run *run, struct record *records, usec_t wakes_at);

/* Call these after SIGCHLD, and when the channel is readable. */
void supervised_run_reap(struct supervised_run *run);
void supervised_run_take_reply(struct supervised_run *run);

/* Acts on the time and the record. Returns when to call it again, at the latest. */
usec_t supervised_run_advance(struct supervised_run *run, usec_t now);

/* Stops the run as interrupted, and whatever is in the background. */
void supervised_run_interrupt(struct supervised_run *run);

/* Lets the host tear down, for a while. Harmless without one. */
void supervised_run_dismiss_host(struct supervised_run *run);
