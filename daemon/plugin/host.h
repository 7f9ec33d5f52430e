/* The daemon's side of one plugin host. One thread uses it at a time. */
#pragma once

#include "plugin/host_protocol.h"
#include "supervise/keeper.h"
#include "supervise/process.h"

struct host {
    const struct system *system;
    struct process process;
    int channel;
    bool is_reaped;
    usec_t cpu; /* of its finished runs */
    usec_t last_wait;
    bool is_crowded; /* more hosts are busy than there are CPUs, so none should spin */

    /* Its pool's. */
    GString *signature;
    usec_t idle_since;
    struct errand retirement;
};

/* The variables that act when a process starts, so that a host cannot take them on later. */
bool is_start_up_variable(const char *entry);

/* On failure the outcome says why. */
struct host *host_start(const struct system *system, const struct task_conf *task,
                        const struct setting *setting, int plugin_fd, struct job_outcome *outcome);

/* A request under construction. */
GString *host_request_new(const struct host_request *header);
void host_request_add(GString *request, const char *string);
void host_request_end(GString *request, const char *input, size_t length);

/* Both return false if the host has ended, is out of order or has passed the watch's deadline. */
bool host_send(struct host *host, const GString *request, const struct watch *watch);
bool host_receive(struct host *host, struct host_reply *reply, const struct watch *watch);

/* Asks it to tear down and exit. */
void host_dismiss(struct host *host);

/* Kills or dismisses it, and waits for its whole tree to end. */
void host_wind_up(struct host *host, bool kill, const struct watch *watch);

/* Collects a host that was wound up, and says how it ended. setting may be NULL. */
void host_reap(struct host *host, const struct setting *setting, struct job_outcome *outcome);

/* Unless it is reaped, dismisses it, and kills what is left at the (monotonic) deadline. */
void host_free(struct host *host, usec_t deadline);

/* A watch for when no run is going on. What the host prints is dropped. */
struct quiet_watch {
    struct watch watch;
    struct job job;
    struct output output;
};
struct watch *quiet_watch_init(struct quiet_watch *quiet, usec_t deadline);
