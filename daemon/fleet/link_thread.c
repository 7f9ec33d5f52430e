/* The link's thread. Each step is called with the lock, and lets go of it while it waits. */
#include "fleet/link_state.h"

#include "base/thread.h"

#define RECONNECT_DELAY (500 * USEC_MS)

static usec_t now(const struct fleet_link *link)
{
    return link->clock->elapsed(link->clock);
}

static struct fleet_lease lease_from(const struct fleet_link *link, uint64_t id, usec_t sent)
{
    return (struct fleet_lease){ id, sent + link->lease * 2 / 3, sent + link->lease * 9 / 10 };
}

static void read_renewal(struct fleet_link *link, uint64_t id, bool replaced)
{
    pthread_mutex_lock(&link->lock);
    const uint64_t *found = g_hash_table_lookup(link->leases, &id);
    uint64_t run = found ? *found : 0;
    pthread_mutex_unlock(&link->lock);

    struct fleet_lease lease = lease_from(link, id, link->beat_sent);
    engine_fleet_renewed(link->engine, run, &lease, replaced);
}

static void read_news(void *context, const struct news *news)
{
    struct fleet_link *link = context;
    switch (news->kind) {
    case NEWS_TIME:
        /* A success is stamped a little before others can see it. */
        link->heard_until = news->number - USEC_SEC;
        break;
    case NEWS_RENEWED:
    case NEWS_REPLACED:
        read_renewal(link, news->number, news->kind == NEWS_REPLACED);
        break;
    case NEWS_SUCCEEDED:
        engine_fleet_succeeded(link->engine, news->task, news->number);
        break;
    case NEWS_LOST:
        engine_fleet_lost(link->engine, news->task, news->number, news->host);
        break;
    case NEWS_MARK:
        engine_fleet_mark(link->engine, news->task, news->number);
        break;
    }
}

static void append_lease(void *lease, G_GNUC_UNUSED void *run, void *leases)
{
    g_array_append_vals(leases, lease, 1);
}

static void beat(struct fleet_link *link, char **error)
{
    g_autoptr(GArray) leases = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    g_hash_table_foreach(link->leases, append_lease, leases);
    pthread_mutex_unlock(&link->lock);
    link->beat_sent = now(link);
    link->next_visit = link->beat_sent + link->lease / BEATS_PER_LEASE;
    session_beat(link->session, leases, link->heard_until, link->beat_sent >= link->reaps_from,
                 read_news, link, error);
    pthread_mutex_lock(&link->lock);
}

static void send_claim(struct fleet_link *link, char **error)
{
    struct pending_claim *pending = g_queue_pop_head(&link->claims);
    struct claim_answer *answer = &pending->answer;
    pthread_mutex_unlock(&link->lock);
    usec_t sent = now(link);
    session_claim(link->session, pending->claim, answer, error);
    pthread_mutex_lock(&link->lock);

    if (answer->verdict == CLAIM_WON) {
        answer->lease = lease_from(link, answer->lease.id, sent);
        g_hash_table_insert(link->leases, g_memdup2(&answer->lease.id, sizeof(uint64_t)),
                            g_memdup2(&pending->claim->run, sizeof(uint64_t)));
    }
    sem_post(&pending->answered);
}

static void send_release(struct fleet_link *link, char **error)
{
    const struct release *ended = g_queue_peek_head(&link->releases);
    pthread_mutex_unlock(&link->lock);
    bool sent = session_release(link->session, ended->lease, ended->result, error);
    pthread_mutex_lock(&link->lock);
    if (sent)
        g_free(g_queue_pop_head(&link->releases));
}

static void fetch_marks(struct fleet_link *link, char **error)
{
    g_auto(GStrv) tasks = (char **)g_hash_table_get_keys_as_array(link->awaiting, NULL);
    g_hash_table_steal_all(link->awaiting);
    pthread_mutex_unlock(&link->lock);
    bool fetched = session_marks(link->session, (const char *const *)tasks, read_news, link, error);
    pthread_mutex_lock(&link->lock);
    for (char **task = tasks; !fetched && *task; task++)
        g_hash_table_add(link->awaiting, g_strdup(*task));
}

static void connect_session(struct fleet_link *link, char **error)
{
    struct membership member;
    membership_copy(&member, &link->member);
    link->is_outdated = false;
    pthread_mutex_unlock(&link->lock);
    link->session = session_open(&member, error);
    if (link->session)
        event_bus_say(link->events, EVENT_NOTICE, "joined fleet %s as %s", member.fleet,
                      member.host);
    pthread_mutex_lock(&link->lock);

    if (link->session) {
        g_clear_pointer(&link->trouble, g_free);
        link->is_up = true;
        link->lease = member.lease;

        /* After an outage, the other hosts first get time to say how their runs ended. */
        link->reaps_from = now(link) + member.lease / 2;
    }
    membership_clear(&member);
}

static void disconnect(struct fleet_link *link)
{
    g_clear_pointer(&link->session, session_close);
    link->is_up = false;
    link->next_visit = 0;
    for (struct pending_claim *pending; (pending = g_queue_pop_head(&link->claims));)
        sem_post(&pending->answered);
}

/* Consumes error. */
static void suffer(struct fleet_link *link, char *error)
{
    /* A connection that was working is made again at once. */
    bool was_working = link->session && link->beat_sent >= link->reaps_from;
    disconnect(link);
    link->next_visit = was_working ? 0 : now(link) + RECONNECT_DELAY;
    if (g_strcmp0(error, link->trouble) != 0)
        event_bus_say(link->events, EVENT_TROUBLE,
                      "fleet %s: the database is away, so fleet tasks do not start: %s",
                      link->member.fleet, error);
    g_free(link->trouble);
    link->trouble = error;
}

static void wait_until(struct fleet_link *link, usec_t deadline)
{
    cond_wait_until(&link->changed, &link->lock,
                    usec_add(deadline, g_get_monotonic_time() - now(link)));
}

static bool is_needed(struct fleet_link *link)
{
    return link->is_configured || g_hash_table_size(link->leases) ||
           (link->session && link->releases.length);
}

/* Releases go before claims, so that a task's next run does not find its last one in the way. */
static void take_step(struct fleet_link *link, char **error)
{
    bool visit_is_due = now(link) >= link->next_visit;
    if (link->session && (link->is_outdated || !is_needed(link)))
        disconnect(link);
    else if (!is_needed(link))
        wait_until(link, USEC_NEVER);
    else if (visit_is_due)
        (link->session ? beat : connect_session)(link, error);
    else if (link->session && link->releases.length)
        send_release(link, error);
    else if (link->session && link->claims.length)
        send_claim(link, error);
    else if (link->session && g_hash_table_size(link->awaiting))
        fetch_marks(link, error);
    else
        wait_until(link, link->next_visit);
}

void *keep_link(void *arg)
{
    struct fleet_link *link = arg;
    char *error = NULL;
    pthread_mutex_lock(&link->lock);
    while (!link->is_stopping) {
        take_step(link, &error);
        if (error)
            suffer(link, g_steal_pointer(&error));
    }

    while (link->session && link->releases.length && !error)
        send_release(link, &error);
    if (link->session && !error)
        session_leave(link->session, &error);
    g_free(error);
    disconnect(link);
    pthread_mutex_unlock(&link->lock);
    return NULL;
}
