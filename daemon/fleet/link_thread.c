/* The link's thread: which step comes next, and what to do when one fails. */
#include "fleet/steps.h"

#include "base/text.h"

#include <poll.h>
#include <sys/eventfd.h>

#define RECONNECT_DELAY (500 * USEC_MS)

/* With NULL, for every pool. */
static void expect_work(struct fleet_link *link, const char *pool)
{
    const char *name;
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, link->wants);
    for (struct want *want; g_hash_table_iter_next(&iterator, (void **)&name, (void **)&want);)
        if (!pool || g_str_equal(pool, name))
            want->work_at = 0;
}

static void connect_session(struct fleet_link *link, char **error)
{
    struct membership member;
    membership_copy(&member, &link->member);
    link->is_outdated = false;
    link->asked_at = link_now(link);
    pthread_mutex_unlock(&link->lock);
    link->session = session_open(&member, error);
    if (link->session)
        session_succeed(link->session, link->outbox.key, error);
    pthread_mutex_lock(&link->lock);
    link->asked_at = 0;

    /* After an outage, the other hosts first get time to say how their runs ended. */
    link->tidies_from = link_now(link) + member.lease / 2;
    expect_work(link, NULL);
    if (!*error)
        send_offers(link, error);
    if (!*error)
        beat(link, error);
    if (!*error && link_begin_call(link)) {
        event_bus_recovery(link->events, "fleet", "joined fleet %s as %s", member.fleet,
                           member.host);
        link_end_call(link);
        g_clear_pointer(&link->trouble, g_free);
    }
    membership_clear(&member);
}

/* Consumes error. */
static void drop_connection(struct fleet_link *link, char *error)
{
    /* A connection that was working is made again at once. */
    bool was_working = link->session && link_now(link) >= link->tidies_from;
    g_clear_pointer(&link->session, session_close);
    link->next_visit = was_working ? 0 : link_now(link) + RECONNECT_DELAY;
    if (g_strcmp0(error, link->trouble) != 0 && !link->is_cut_off)
        event_bus_trouble(link->events, "fleet",
                          "fleet %s: the database is away, so fleet tasks do not start: %s",
                          link->member.fleet, error);
    g_free(link->trouble);
    link->trouble = error;
}

/* See tpoold_notify(). */
static void take_word(struct fleet_link *link, const char *word)
{
    char *rest;
    uint64_t run = word[0] == 'w' ? g_ascii_strtoull(word + 1, &rest, 10) : 0;
    if (run && *rest && g_str_equal(rest + 1, link->host) && link_begin_call(link)) {
        engine_fleet_may_have_room(link->engine, run);
        link_end_call(link);
    }

    bool is_for_this_host = word[0] == 'h' && g_str_equal(word + 1, link->host);
    if (word[0] == '*' || is_for_this_host)
        link->next_visit = 0;
    if (word[0] == 'p' || is_for_this_host)
        expect_work(link, is_for_this_host ? NULL : word + 1);
}

/* Also takes the notifications that have come already. */
static void wait_until(struct fleet_link *link, usec_t deadline, char **error)
{
    struct session *session = link->session;
    usec_t timeout = CLAMP(deadline - link_now(link), 0, USEC_HOUR);
    g_autoptr(GPtrArray) words = NULL;
    link->is_asleep = timeout > 0;
    link->wakes_at = deadline;
    pthread_mutex_unlock(&link->lock);
    if (session)
        words =
            session->member.postgres->listen(session->connection, link->doorbell, timeout, error);
    else
        poll(&(struct pollfd){ link->doorbell, POLLIN, 0 }, 1, (int)(timeout / USEC_MS) + 1);
    pthread_mutex_lock(&link->lock);

    if (timeout > 0 && !link->is_asleep)
        eventfd_read(link->doorbell, &(eventfd_t){ 0 });
    link->is_asleep = false;
    for (unsigned i = 0; words && i < words->len; i++)
        take_word(link, words->pdata[i]);
}

static bool is_needed(struct fleet_link *link)
{
    return link->member.postgres && (link->is_configured || g_hash_table_size(link->leases) ||
                                     (link->session && !outbox_is_empty(&link->outbox)));
}

/* A claim waits for a connection only while nothing is known to be wrong with it. */
static void go_on_unconnected(struct fleet_link *link, char **error)
{
    outbox_save(&link->outbox);
    bool is_away = link->trouble || !is_needed(link);
    if (is_away && link->claims.length)
        exchange_claims(link, error);
    else if (is_away && json_object_size(link->alerts))
        claim_alerts(link, error);
    else if (is_needed(link) && link_now(link) >= link->next_visit)
        connect_session(link, error);
    else
        wait_until(link, is_needed(link) ? link->next_visit : USEC_NEVER, error);
}

static bool has_claims_to_exchange(const struct fleet_link *link)
{
    return link->claims.length || json_array_size(link->outbox.releases);
}

/* Each step gets its turn, however much the others have to do. A mark is fetched only after what
 * the outbox had to take back. */
static void go_on_connected(struct fleet_link *link, char **error)
{
    if (link->has_new_offers)
        send_offers(link, error);
    if (!*error && (link_now(link) >= link->next_visit || json_object_size(link->outbox.pauses)))
        beat(link, error);
    bool has_rested = link_now(link) >= link->rests_until;
    if (!*error && has_rested && has_claims_to_exchange(link))
        exchange_claims(link, error);
    if (!*error && has_rested && g_hash_table_size(link->awaiting))
        fetch_marks(link, error);
    if (!*error && json_object_size(link->alerts))
        claim_alerts(link, error);
    if (!*error && link->steps_are_due)
        exchange_steps(link, error);
    if (!*error && link_now(link) >= runs_exchange_due(link))
        exchange_runs(link, error);
    if (*error || link->is_stopping)
        return;

    if (link->outbox.saved)
        outbox_save(&link->outbox);
    bool has_more = link->has_new_offers || link->steps_are_due || link->is_outdated ||
                    !is_needed(link) || json_object_size(link->outbox.pauses) ||
                    json_object_size(link->alerts);
    usec_t next = has_more ? 0 : MIN(link->next_visit, runs_exchange_due(link));
    if (has_claims_to_exchange(link) || g_hash_table_size(link->awaiting))
        next = MIN(next, link->rests_until);
    wait_until(link, next, error);
}

static void disconnect(struct fleet_link *link)
{
    g_autofree char *error = NULL;
    if (!link->is_configured)
        link_command(link, "leave", NULL, &error);
    g_clear_pointer(&link->session, session_close);
    link->next_visit = 0;
}

static void send_what_is_left(struct fleet_link *link, char **error)
{
    while (link->claims.length)
        json_decref(g_queue_pop_head(&link->claims));
    if (json_array_size(link->outbox.releases))
        exchange_claims(link, error);
    if (!*error && json_array_size(link->outbox.ends))
        exchange_runs(link, error);
    if (!*error && link->steps_are_due)
        exchange_steps(link, error);
    if (!*error && json_object_size(link->outbox.pauses))
        beat(link, error);
    if (!*error && !link->is_restarting)
        link_command(link, "leave", NULL, error);
}

void *keep_link(void *arg)
{
    struct fleet_link *link = arg;
    g_autofree char *error = NULL;
    pthread_mutex_lock(&link->lock);
    while (!link->is_stopping) {
        if (!link->session)
            go_on_unconnected(link, &error);
        else if (link->is_outdated || !is_needed(link))
            disconnect(link);
        else
            go_on_connected(link, &error);
        if (error)
            drop_connection(link, g_steal_pointer(&error));
    }
    if (link->session)
        send_what_is_left(link, &error);
    g_clear_pointer(&link->session, session_close);

    link->has_ended = true;
    bool is_unowned = link->is_unowned;
    pthread_cond_broadcast(&link->changed);
    pthread_mutex_unlock(&link->lock);
    if (is_unowned)
        link_destroy(link);
    return NULL;
}
