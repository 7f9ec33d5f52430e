/* What the daemon hears from supervisors and hosts, and what it does about one that has gone quiet.
 * It marks an attempt as changed when there is output to catch up with, an end or a failure.
 * For the runner's thread alone. */
#pragma once

#include "supervise/supervisors.h"

/* `source` is the pointer of an event of the epoll_fd. */
void hearing_take_event(struct supervisors *supervisors, void *source);

/* Connects to the supervisor of a record that an earlier daemon has left, or finds it dead. */
void hearing_adopt(struct supervisors *supervisors, struct assignment *assignment);

/* Returns when to call it again, at the latest. */
usec_t hearing_look_for_unconnected(struct supervisors *supervisors, usec_t now);
