/* A link that knows which queue it is in. Start it with its link.data set, and the rest zero. */
#pragma once

#include <glib.h>

struct member {
    GList link;
    GQueue *queue; /* NULL if it is in none */
};

/* To the tail of a queue, unless it is in that one already; or with NULL, out of any. */
static inline void member_move(struct member *member, GQueue *queue)
{
    if (member->queue == queue)
        return;
    if (member->queue)
        g_queue_unlink(member->queue, &member->link);
    member->queue = queue;
    if (queue)
        g_queue_push_tail_link(queue, &member->link);
}
