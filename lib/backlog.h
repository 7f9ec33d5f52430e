/* The locked lane of a pool's queue: an intrusive splay tree, by rank (higher first), then serial.
 *
 * It never allocates. Adding at the back and taking from the front cost constant time on average,
 * and anything else logarithmic time. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct place {
    int64_t rank;
    uint64_t serial;
};

struct node {
    struct place place;
    struct node *child[2];
};

struct backlog {
    struct node *root;
    size_t count;
};

/* The node's place must be set, and differ from all others. */
void tpool_backlog_insert(struct backlog *backlog, struct node *node);
void tpool_backlog_remove(struct backlog *backlog, struct node *node);

/* The first node at or after the place, or NULL. */
struct node *tpool_backlog_from(struct backlog *backlog, struct place place);

/* NULL if it is empty. */
struct node *tpool_backlog_first(struct backlog *backlog);
struct node *tpool_backlog_last(struct backlog *backlog);
