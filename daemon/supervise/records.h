/* The daemon's side of the table of records. One thread at a time may use it. */
#pragma once

#include "model/event.h"
#include "supervise/record.h"

#include <sys/types.h>

struct records;

/* Opens the table in the folder, or makes one. If it cannot, it says so, and keeps all records in
 * memory; so it does, in silence, if folder is NULL. Returns NULL, with errno set, if even that
 * fails. */
struct records *records_open(const char *folder, struct event_bus *events);
void records_free(struct records *records); /* accepts NULL */

/* Deletes the folder, unless it holds an end that the store lacks. */
void records_remove(struct records *records);

/* What an earlier daemon has left. Revokes its offers, and calls `each` for the other records, each
 * with one hold. is_stored is set in those whose end the store has. Returns the table's identity,
 * which is another than saved_identity if a run may have started without a record; 0 if there is no
 * file. */
uint64_t records_adopt(struct records *records, uint64_t saved_identity, uint64_t last_end,
                       void (*each)(void *context, struct record *record), void *context);

/* A zeroed record with a new ticket and one hold, still FREE; or NULL, with errno set. */
struct record *records_take(struct records *records);
void records_release(struct records *records, struct record *record);

unsigned records_number(const struct records *records, const struct record *record);

/* Gives an end the next serial number, and holds the record until that is forgotten. Returns 0 for
 * a record in memory. */
uint64_t records_stamp(struct records *records, struct record *record);
void records_forget(struct records *records, uint64_t serial);

/* Whether the table has grown, and giving back what is unused at its end. */
bool records_have_grown(const struct records *records);
void records_shrink(struct records *records);

/* By enum setup_fd. Returns how many. */
size_t records_fds(const struct records *records, int *fds);

/* A supervisor is known by its id. A new connection to one, or -1. */
int records_connect(const struct records *records, pid_t supervisor);
bool records_supervisor_is_alive(const struct records *records, pid_t supervisor);
void records_remove_socket(const struct records *records, pid_t supervisor);
