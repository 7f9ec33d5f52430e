/* The daemon's supervisors and their parent. It finds one for each attempt, hears from it, and
 * dismisses the spare ones. It marks an attempt as changed when there is output to catch up with,
 * an end or a failure. For the runner's thread alone. */
#pragma once

#include "plugin/plugin_task.h"
#include "supervise/assignment.h"

struct supervisors;

/* Their sockets are added to epoll_fd, for supervisors_take_event(). */
struct supervisors *supervisors_new(const struct daemon_setting *daemon, struct records *records,
                                    int epoll_fd);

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

/* `source` is the pointer of an event of the epoll_fd. */
void supervisors_take_event(struct supervisors *supervisors, void *source);

/* Connects to the supervisor of a record that an earlier daemon has left, or finds it dead. */
void supervisors_adopt(struct supervisors *supervisors, struct assignment *assignment);
