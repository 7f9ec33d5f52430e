/* The runs that this host has taken from the fleet's queues and not started, in a mapped file. If
 * the daemon is killed, the next one gives them back, so that they are not lost.
 *
 * A run is struck out before it starts. Any other entry may stay, since giving a run back names the
 * request that took it, and so does nothing the second time. The file is not synced, and one from
 * another boot is not believed. */
#pragma once

#include "fleet/outbox.h"

struct unstarted;

/* Adds what the last daemon left to the outbox. Returns NULL if there can be no such file; the
 * other calls accept that. */
struct unstarted *unstarted_open(const char *path, uint64_t boot, struct outbox *outbox);
void unstarted_close(struct unstarted *unstarted);

/* A request may take runs until it is replaced by 0. They are to be added before that. */
void unstarted_set_request(struct unstarted *unstarted, int64_t request);

/* Returns its place, which it keeps until the file has gone round. */
unsigned unstarted_add(struct unstarted *unstarted, uint64_t run, int64_t request);
void unstarted_strike(struct unstarted *unstarted, unsigned place, uint64_t run);
