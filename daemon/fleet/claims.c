/* Claims on the runs and alerts of configured tasks, and releases: all that are waiting go in one
 * request. */
#include "fleet/steps.h"

#include "base/text.h"
#include "fleet/encoding.h"
#include "fleet/offers.h"

enum { CLAIMS_PER_REQUEST = 500 };

#define LONGEST_POLL USEC_SEC

/* A request costs the database as much as ten claims in it. So when claims keep coming thick, a
 * host rests after each request for some times as long as that took, and the next has more of them.
 * A burst goes without a rest. */
enum { REST_PER_REQUEST = 16, CLAIMS_WORTH_A_REQUEST = 100 };
#define LONGEST_REST (100 * USEC_MS)
#define REST_SAVED_UP (500 * USEC_MS)

json_t *claim_json(const struct claim *claim)
{
    json_t *json = json_pack("{ss sI sI ss}", "task", claim->task, "run", (json_int_t)claim->run,
                             "due", (json_int_t)claim->due, "overlap", claim->overlap);
    if (claim->due && schedule_is_fixed_time(claim->schedule))
        json_object_set_new(json, "utc_offset",
                            json_integer(schedule_utc_offset(claim->schedule, claim->due)));
    if (claim->fleet_max)
        json_object_update_new(
            json, json_pack("{ss si}", "pool", claim->pool, "fleet_max", (int)claim->fleet_max));
    if (claim->locks)
        json_object_set_new(json, "locks", json_from_names(claim->locks));
    if (claim->shared_locks)
        json_object_set_new(json, "shared_locks", json_from_names(claim->shared_locks));
    add_turn(json, &claim->turn);
    if (claim->fleet_max || claim->locks || claim->shared_locks || claim->turn.task)
        json_object_set_new(json, "is_limited", json_true());
    return json;
}

/* A task's second claim waits for the next request. */
static json_t *take_claims(struct fleet_link *link)
{
    json_t *claims = json_array();
    g_autoptr(GHashTable) tasks = g_hash_table_new(g_str_hash, g_str_equal);
    for (GList *item = link->claims.head, *next;
         item && json_array_size(claims) < CLAIMS_PER_REQUEST; item = next) {
        next = item->next;
        if (!g_hash_table_add(tasks, (char *)text_at(item->data, "task")) && link->session)
            continue;

        /* A flow that has ended meanwhile is not to get its turn again. */
        int64_t flow = number_at(json_object_get(item->data, "flow"), "run");
        if (flow && !json_object_get(link->flows, NUMBER(flow)))
            json_object_del(item->data, "flow");
        json_array_append_new(claims, item->data);
        g_queue_delete_link(&link->claims, item);
    }
    return claims;
}

static GPtrArray *send_claims(struct fleet_link *link, const json_t *claims, char **error)
{
    g_autofree char *releases = json_dumps(link->outbox.releases, JSON_COMPACT);
    g_autofree char *asked = json_dumps(claims, JSON_COMPACT);
    link->request++;
    for (size_t i = 0; i < json_array_size(claims); i++) {
        json_t *claim = json_array_get(claims, i);
        json_object_set_new(claim, "request", json_integer(link->request));
        json_array_append(link->outbox.releases, claim);
    }
    size_t sent = json_array_size(link->outbox.releases);
    GPtrArray *rows = link_request(link, "exchange_claims",
                                   STRING_LIST(NUMBER(link->request), releases, asked), error);
    if (rows && !link->is_cut_off)
        outbox_drop(&link->outbox.releases, sent);
    return rows;
}

static struct claim_answer read_answer(struct fleet_link *link, const GPtrArray *rows, unsigned row,
                                       usec_t sent)
{
    static const char *const verdicts[] = {
        [CLAIM_WON] = "won",
        [CLAIM_TAKEN] = "taken",
        [CLAIM_SUPERSEDED] = "superseded",
        [CLAIM_OVERLAPPED] = "overlapped",
        [CLAIM_BUSY] = "busy",
        [CLAIM_EARLY] = "early",
        [CLAIM_AWAY] = NULL,
    };
    const char *host = row_text(rows, row, 3);
    struct claim_answer answer = {
        .run = row_number(rows, row, 0),
        .verdict = word_index(verdicts, row_text(rows, row, 1)),
        .host = *host ? host : "some host",
    };
    if (answer.verdict == CLAIM_WON) {
        answer.failures = row_number(rows, row, 4);
        answer.lease = link_lease(link, row_number(rows, row, 2), sent);
        link_hold(link,
                  (struct held_lease){ answer.lease.id, answer.run, .request = link->request });
    } else {
        answer.ask_again_in = MIN(row_number(rows, row, 2), LONGEST_POLL);
    }
    return answer;
}

/* For the request that has just been answered. Returns when the rest would end. */
static usec_t owe_rest(struct fleet_link *link, usec_t sent)
{
    usec_t now = link_now(link), from = MAX(link->rested_at, now - REST_SAVED_UP);
    link->rested_at = MIN(from + (now - sent) * REST_PER_REQUEST, now + LONGEST_REST);
    return link->rested_at;
}

void exchange_claims(struct fleet_link *link, char **error)
{
    usec_t sent = link_now(link);
    json_t *claims = take_claims(link);
    link->rests_until = USEC_NEVER; /* for an urgent claim to lower meanwhile */
    g_autoptr(GPtrArray) rows = link->session ? send_claims(link, claims, error) : NULL;

    bool rests = rows && rows->len > 1 && rows->len < CLAIMS_WORTH_A_REQUEST &&
                 link->claims.length < CLAIMS_WORTH_A_REQUEST;
    usec_t rest_end = rests ? owe_rest(link, sent) : 0;
    link->rests_until = MIN(link->rests_until, rest_end);

    size_t count = link->is_cut_off ? 0 : rows ? rows->len : json_array_size(claims);
    struct claim_answer *answers = g_new(struct claim_answer, count);
    for (size_t i = 0; i < count; i++) {
        answers[i] = rows ? read_answer(link, rows, i, sent)
                          : (struct claim_answer){ number_at(json_array_get(claims, i), "run"),
                                                   .verdict = CLAIM_AWAY };
        if (!answers[i].ask_again_in)
            answers[i].ask_again_in =
                CLAMP(link->member.lease / BEATS_PER_LEASE, 100 * USEC_MS, LONGEST_POLL);
    }
    json_decref(claims);
    if (count && link_begin_call(link)) {
        engine_fleet_answered(link->engine, answers, count);
        link_end_call(link);
    }
    g_free(answers);
}

void claim_alerts(struct fleet_link *link, char **error)
{
    json_t *alerts = link->alerts, *value;
    link->alerts = json_object();
    g_autofree char *asked = json_dumps(alerts, JSON_COMPACT);
    g_autoptr(GPtrArray) rows =
        link->session ? link_request(link, "claim_alerts", STRING_LIST(asked), error) : NULL;
    for (unsigned i = 0; rows && i < rows->len; i++)
        json_object_set_new(alerts, row_text(rows, i, 0), json_null());

    if (link_begin_call(link)) {
        const char *task;
        json_object_foreach(alerts, task, value)
        {
            engine_fleet_alert_claimed(link->engine, task,
                                       !rows                 ? TELLER_UNKNOWN
                                       : json_is_null(value) ? TELLER_THIS_HOST
                                                             : TELLER_ANOTHER);
        }
        link_end_call(link);
    }
    json_decref(alerts);
}
