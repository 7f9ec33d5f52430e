/* One connection to a fleet's database, whose calls block. After any error, close it. */
#pragma once

#include "engine/fleet.h"
#include "fleet/postgres/postgres.h"

#include <jansson.h>

struct membership {
    const struct postgres *postgres;
    char *fleet, *settings, *host;
    usec_t lease;
};

void membership_copy(struct membership *to, const struct membership *from);
void membership_clear(struct membership *membership);

struct session;

/* Connects, and makes the tables or brings them up to date. */
struct session *session_open(const struct membership *membership, char **error);
void session_close(struct session *session); /* accepts NULL */

/* Sets only the id of a lease that is won. ask_again_in is set only for EARLY. */
bool session_claim(struct session *session, const struct claim *claim, struct claim_answer *answer,
                   char **error);

bool session_release(struct session *session, uint64_t lease, enum run_result result, char **error);

enum news_kind { NEWS_TIME, NEWS_RENEWED, NEWS_REPLACED, NEWS_SUCCEEDED, NEWS_LOST, NEWS_MARK };

struct news {
    enum news_kind kind;
    int64_t number; /* by kind: the database's time, a lease twice, an age, a due time, a mark */
    const char *task, *host;
};

typedef void news_reader(void *context, const struct news *news);

/* Renews the leases (of uint64_t). Tells of successes after `since` on the database's clock and,
 * if it reaps, of leases that have run out. */
bool session_beat(struct session *session, const GArray *leases, usec_t since, bool reaps,
                  news_reader *read, void *context, char **error);

/* Tells the mark of each task. */
bool session_marks(struct session *session, const char *const *tasks, news_reader *read,
                   void *context, char **error);

bool session_leave(struct session *session, char **error);

/* {"hosts": [...], "runs": [...]}: the latest runs, of one task unless it is NULL. */
json_t *session_report(struct session *session, const char *task, unsigned limit, char **error);
