/* What the link's thread does. Each step is called with the lock, and lets go of it while it waits.
 * After an error the session must be closed. */
#pragma once

#include "fleet/link_state.h"

/* link_thread.c: the thread's function. */
void *keep_link(void *arg);

/* beat.c */
void send_offers(struct fleet_link *link, char **error);
void beat(struct fleet_link *link, char **error);
void fetch_marks(struct fleet_link *link, char **error);

/* claims.c. With no session, the answer to each claim is that the database is away. */
json_t *claim_json(const struct claim *claim);
void exchange_claims(struct fleet_link *link, char **error);
void claim_alerts(struct fleet_link *link, char **error);

/* flows.c */
void add_turn(json_t *request, const struct fleet_turn *turn);
json_t *step_json(const struct fleet_step *step);
void exchange_steps(struct fleet_link *link, char **error);

/* output_pages.c. Sends some output of the outbox's first so many ends. Returns true if none is
 * left. */
bool send_output(struct fleet_link *link, size_t count, char **error);

/* taking.c */
usec_t runs_exchange_due(const struct fleet_link *link);
void exchange_runs(struct fleet_link *link, char **error);
