#include "backlog.h"

#include <stdbool.h>

enum side { EARLIER, LATER };

static const struct place front = { INT64_MAX, 0 }, back = { INT64_MIN, UINT64_MAX };

static bool is_at(const struct node *node, struct place place)
{
    return node->place.rank == place.rank && node->place.serial == place.serial;
}

/* The side of the node on which the place lies. */
static enum side side_of(const struct node *node, struct place place)
{
    if (place.rank != node->place.rank)
        return place.rank < node->place.rank;
    return place.serial > node->place.serial;
}

/* Top-down splay. Returns the new root: the node at the place, or a neighbour of the place. */
static struct node *splay(struct node *root, struct place place)
{
    struct node *passed[2] = { NULL, NULL };
    struct node **hook[2] = { &passed[EARLIER], &passed[LATER] };

    while (!is_at(root, place)) {
        enum side side = side_of(root, place);
        struct node *next = root->child[side];
        if (next && !is_at(next, place) && side_of(next, place) == side) {
            root->child[side] = next->child[!side];
            next->child[!side] = root;
            root = next;
            next = root->child[side];
        }
        if (!next)
            break;
        *hook[!side] = root;
        hook[!side] = &root->child[side];
        root = next;
    }
    for (int side = EARLIER; side <= LATER; side++) {
        *hook[side] = root->child[side];
        root->child[side] = passed[side];
    }
    return root;
}

void tpool_backlog_insert(struct backlog *backlog, struct node *node)
{
    node->child[EARLIER] = node->child[LATER] = NULL;
    if (backlog->root) {
        struct node *neighbour = splay(backlog->root, node->place);
        enum side side = side_of(neighbour, node->place);
        node->child[side] = neighbour->child[side];
        node->child[!side] = neighbour;
        neighbour->child[side] = NULL;
    }
    backlog->root = node;
    backlog->count++;
}

void tpool_backlog_remove(struct backlog *backlog, struct node *node)
{
    splay(backlog->root, node->place);
    if (node->child[EARLIER]) {
        backlog->root = splay(node->child[EARLIER], back);
        backlog->root->child[LATER] = node->child[LATER];
    } else {
        backlog->root = node->child[LATER];
    }
    backlog->count--;
}

struct node *tpool_backlog_from(struct backlog *backlog, struct place place)
{
    if (!backlog->root)
        return NULL;
    struct node *root = backlog->root = splay(backlog->root, place);
    if (side_of(root, place) == EARLIER)
        return root;
    if (root->child[LATER])
        root->child[LATER] = splay(root->child[LATER], front);
    return root->child[LATER];
}

struct node *tpool_backlog_first(struct backlog *backlog)
{
    return tpool_backlog_from(backlog, front);
}

struct node *tpool_backlog_last(struct backlog *backlog)
{
    if (backlog->root)
        backlog->root = splay(backlog->root, back);
    return backlog->root;
}
