/* The daemon's supervisors and their parent. It finds one for each attempt, and dismisses the spare
 * ones. For the runner's thread alone. */
#pragma once

#include "plugin/plugin_task.h"
#include "supervise/assignment.h"
#include "supervise/parent.h"
#include "supervise/shortcut.h"

struct supervisors_options {
    const struct helpers *helpers;
    const struct daemon_setting *daemon;
    struct records *records;
    struct event_bus *events;
    int epoll_fd; /* see hearing_take_event() */
    void (*place)(void *context, pid_t pid);
    void *context;
};

struct supervisor {
    int fd;          /* -1 while it is unconnected: it has a run, and no connection */
    pid_t pid;       /* 0 until it is ready */
    unsigned parent; /* the count of parents when it was forked; 0 if it was adopted */
    struct assignment *assignment;
    GString *signature; /* set if it has a host */
    struct shortcut shortcut;
    uint64_t sequence; /* of its latest request */

    /* What a host's processes print between runs is logged under its latest. */
    struct feed_options latest; /* it owns the strings */
    struct feed *strays;        /* NULL until they print */

    GQueue *queue; /* of idle ones, longest idle first, or of unconnected ones; or NULL */
    GList link;
    usec_t queued_at;
};

/* The hosts of one plugin group. */
struct host_set {
    int plugin_fd;
    GQueue idle;
    unsigned busy; /* those being started too */
    GQueue line;
    usec_t line_moved;
};

struct supervisors {
    struct supervisors_options options;
    unsigned cpu_count;
    int parent_fd;
    unsigned parent_count; /* rises when a parent starts and when it goes */
    bool are_dismissed;

    GHashTable *all;
    GQueue idle, unconnected;
    unsigned forks;
    GQueue waiting; /* attempts */

    GHashTable *host_sets;  /* by plugin group */
    GPtrArray *lines;       /* the host sets in which some run may be waiting */
    struct outputs *strays; /* apart from the runs' own, and with no files */
    usec_t trim_at, reconnect_at;
    struct message_buffer buffer;
};

struct supervisors *supervisors_new(const struct supervisors_options *options);

/* Hangs up on them all. */
void supervisors_free(struct supervisors *supervisors);

/* Returns NULL, or an error to be freed. A parent is also started whenever one is needed. */
char *supervisors_start_parent(struct supervisors *supervisors);

/* Queues an attempt that has its record and request; and takes it out again, before the offer. */
void supervisors_queue(struct supervisors *supervisors, struct assignment *assignment);
void supervisors_withdraw(struct assignment *assignment);

/* Whether any attempt is queued. */
bool supervisors_are_awaited(const struct supervisors *supervisors);

/* Has it look at its record. */
void supervisor_ask_to_look(const struct supervisor *supervisor);

/* Makes the offers that can be made. Returns when to call it again, at the latest. */
usec_t supervisors_serve(struct supervisors *supervisors, usec_t now);

void supervisors_drop_hosts(struct supervisors *supervisors, const struct plugin_group *group);

/* Has the parent and each supervisor leave, once it is idle. */
void supervisors_dismiss_all(struct supervisors *supervisors);
bool supervisors_are_gone(const struct supervisors *supervisors);

/* The rest is for hearing.c. */

struct supervisor *supervisors_add(struct supervisors *supervisors);
void supervisor_move_to(struct supervisor *supervisor, GQueue *queue); /* NULL: to none */

/* It waits for the next attempt, or is dismissed. */
void supervisors_make_idle(struct supervisors *supervisors, struct supervisor *supervisor,
                           struct host_set *hosts);
void supervisors_lose_parent(struct supervisors *supervisors);

/* Both close the descriptor: the first if it fails. */
bool supervisors_watch(const struct supervisors *supervisors, int *fd, void *source);
void supervisors_unwatch(const struct supervisors *supervisors, int *fd);

/* These are for an attempt that waits. The second returns false if it has failed, since so many
 * supervisors have died before they took it. */
void supervisors_fail(const struct supervisors *supervisors, struct assignment *assignment,
                      struct start_failure failure);
bool supervisors_try_another(struct assignment *assignment);
