/* A file that only takes up room. On a full disk it is given up bit by bit, so that the state can
 * still be written. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct reserve {
    char *path;
    uint64_t released; /* since it was last filled */
};

void reserve_init(struct reserve *reserve, const char *state_dir);
void reserve_clear(struct reserve *reserve);

/* Gives it its full size, if the disk has room. It stays small beside history_size. */
void reserve_fill(struct reserve *reserve, uint64_t history_size);

/* Returns false if nothing was left. */
bool reserve_release(struct reserve *reserve, uint64_t bytes);

/* Whether the disk has room, not counting what the reserve has given up. */
bool reserve_is_needless(const struct reserve *reserve);
