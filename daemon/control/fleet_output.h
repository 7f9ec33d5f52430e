/* Sends a client the output of an attempt that the fleet's database has: the pages, and then the
 * last 8 KB, which are in its end. */
#pragma once

#include "control/call.h"

/* Zero it for each attempt. */
struct fleet_output {
    uint64_t position; /* the client has had, or does not want, what came before */
    bool is_seeking;   /* position is still going back to the first of the `lines` */
    int64_t newlines;  /* how many it has passed; one is counted for a last line that has none */
    uint64_t asked;    /* the position whose page is awaited */
};

/* Call it first with no page. While it returns false, call it again with the answer of
 * tpoold_output_page() for `asked`. */
bool fleet_output_send(struct fleet_output *output, struct call *call, const json_t *end,
                       const json_t *page);

/* What the request's `seen` says of an end's attempt, or NULL. */
const json_t *fleet_output_seen(const json_t *request, const json_t *end);
