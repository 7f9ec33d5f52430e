/* The link's thread. Each step is called with the lock, and lets go of it while it waits. */
#include "fleet/link_state.h"

#include "base/thread.h"

#define RECONNECT_DELAY (500 * USEC_MS)
#define LONGEST_POLL USEC_SEC

static void claim_free(void *memory)
{
    struct claim *claim = memory;
    g_free((char *)claim->task);
    g_free((char *)claim->overlap);
    g_free(claim);
}

void link_destroy(struct fleet_link *link)
{
    g_queue_clear_full(&link->claims, claim_free);
    g_queue_clear_full(&link->releases, g_free);
    g_hash_table_unref(link->awaiting);
    g_hash_table_unref(link->leases);
    membership_clear(&link->member);
    pthread_cond_destroy(&link->changed);
    g_free(link->trouble);
    g_free(link->host);
    g_free(link->state_dir);
    g_free(link->module_dir);
    g_free(link);
}

void link_hold(struct fleet_link *link, uint64_t lease, uint64_t run)
{
    g_hash_table_insert(link->leases, g_memdup2(&lease, sizeof lease), g_memdup2(&run, sizeof run));
}

void link_save_releases(struct fleet_link *link)
{
    if (link->releases.length ? !link->has_new_releases : !link->has_saved_releases)
        return;
    link->has_new_releases = false;
    link->has_saved_releases = link->releases.length > 0;
    releases_save(link->state_dir, &link->releases);
}

/* Lets go of the lock for a call to the engine or the bus, unless the thread is cut off. */
static bool begin_call(struct fleet_link *link)
{
    if (link->is_cut_off)
        return false;
    link->is_calling = true;
    pthread_mutex_unlock(&link->lock);
    return true;
}

static void end_call(struct fleet_link *link)
{
    pthread_mutex_lock(&link->lock);
    link->is_calling = false;
    pthread_cond_broadcast(&link->changed);
}

static usec_t now(const struct fleet_link *link)
{
    return link->is_cut_off ? 0 : link->clock->elapsed(link->clock);
}

static struct fleet_lease lease_from(const struct fleet_link *link, uint64_t id, usec_t sent)
{
    return (struct fleet_lease){ id, sent + link->lease * 2 / 3, sent + link->lease * 9 / 10 };
}

static void tell_news(struct fleet_link *link, const struct news *news, uint64_t run)
{
    struct fleet_lease lease = lease_from(link, news->number, link->beat_sent);
    switch (news->kind) {
    case NEWS_TIME:
        /* A success is stamped a little before others can see it. */
        link->heard_until = news->number - USEC_SEC;
        break;
    case NEWS_RENEWED:
    case NEWS_REPLACED:
        engine_fleet_renewed(link->engine, run, &lease, news->kind == NEWS_REPLACED);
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

static void read_news(void *context, const struct news *news)
{
    struct fleet_link *link = context;
    pthread_mutex_lock(&link->lock);
    const uint64_t *found = g_hash_table_lookup(link->leases, &news->number);
    uint64_t run = found ? *found : 0;
    if (begin_call(link)) {
        tell_news(link, news, run);
        end_call(link);
    }
    pthread_mutex_unlock(&link->lock);
}

static void append_lease(void *lease, G_GNUC_UNUSED void *run, void *leases)
{
    g_array_append_vals(leases, lease, 1);
}

static void beat(struct fleet_link *link, char **error)
{
    g_autoptr(GArray) leases = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    g_hash_table_foreach(link->leases, append_lease, leases);
    link->beat_sent = now(link);
    link->next_visit = link->beat_sent + link->lease / BEATS_PER_LEASE;
    pthread_mutex_unlock(&link->lock);
    session_beat(link->session, leases, link->heard_until, link->beat_sent >= link->reaps_from,
                 read_news, link, error);
    pthread_mutex_lock(&link->lock);
}

/* With no connection, the answer is that the database is away. */
static void answer_claim(struct fleet_link *link, char **error)
{
    struct claim *claim = g_queue_pop_head(&link->claims);
    struct claim_answer answer = { .verdict = CLAIM_AWAY };
    usec_t sent = now(link);
    if (link->session) {
        pthread_mutex_unlock(&link->lock);
        session_claim(link->session, claim, &answer, error);
        pthread_mutex_lock(&link->lock);
    }

    if (answer.verdict == CLAIM_WON) {
        answer.lease = lease_from(link, answer.lease.id, sent);
        link_hold(link, answer.lease.id, claim->run);
    } else if (!answer.ask_again_in) {
        answer.ask_again_in =
            CLAMP(link->member.lease / BEATS_PER_LEASE, 100 * USEC_MS, LONGEST_POLL);
    }
    if (begin_call(link)) {
        engine_fleet_answered(link->engine, claim->run, &answer);
        end_call(link);
    }
    claim_free(claim);
}

static void send_release(struct fleet_link *link, char **error)
{
    const struct release *ended = g_queue_peek_head(&link->releases);
    pthread_mutex_unlock(&link->lock);
    bool sent = session_release(link->session, ended->lease, ended->result, error);
    pthread_mutex_lock(&link->lock);
    if (sent)
        g_free(g_queue_pop_head(&link->releases));
    if (!link->releases.length && !link->is_cut_off)
        link_save_releases(link);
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
    pthread_mutex_lock(&link->lock);

    if (link->session && begin_call(link)) {
        event_bus_say(link->events, EVENT_NOTICE, "joined fleet %s as %s", member.fleet,
                      member.host);
        end_call(link);
    }
    if (link->session) {
        g_clear_pointer(&link->trouble, g_free);
        link->lease = member.lease;

        /* After an outage, the other hosts first get time to say how their runs ended. */
        link->reaps_from = now(link) + member.lease / 2;
    }
    membership_clear(&member);
}

static void disconnect(struct fleet_link *link)
{
    g_clear_pointer(&link->session, session_close);
    link->next_visit = 0;
}

/* Consumes error. */
static void suffer(struct fleet_link *link, char *error)
{
    /* A connection that was working is made again at once. */
    bool was_working = link->session && link->beat_sent >= link->reaps_from;
    disconnect(link);
    link->next_visit = was_working ? 0 : now(link) + RECONNECT_DELAY;
    if (g_strcmp0(error, link->trouble) != 0 && !link->is_cut_off)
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
    return link->member.postgres && (link->is_configured || g_hash_table_size(link->leases) ||
                                     (link->session && link->releases.length));
}

/* A claim waits for a connection only while nothing is known to be wrong with it. Releases go
 * before claims, so that a task's next run does not find its last one in the way. */
static void take_step(struct fleet_link *link, char **error)
{
    bool visit_is_due = now(link) >= link->next_visit;
    bool can_answer = link->session ? !visit_is_due && !link->releases.length
                                    : link->trouble || !is_needed(link);
    if (!link->session)
        link_save_releases(link);
    if (link->session && (link->is_outdated || !is_needed(link)))
        disconnect(link);
    else if (link->claims.length && can_answer)
        answer_claim(link, error);
    else if (!is_needed(link))
        wait_until(link, USEC_NEVER);
    else if (visit_is_due)
        (link->session ? beat : connect_session)(link, error);
    else if (link->session && link->releases.length)
        send_release(link, error);
    else if (link->session && g_hash_table_size(link->awaiting))
        fetch_marks(link, error);
    else
        wait_until(link, link->next_visit);
}

static void leave(struct fleet_link *link)
{
    g_autofree char *error = NULL;
    while (link->session && link->releases.length && !error && !link->is_cut_off)
        send_release(link, &error);
    bool leaves_fleet = link->session && !error && !link->is_restarting;
    pthread_mutex_unlock(&link->lock);
    if (leaves_fleet)
        session_leave(link->session, &error);
    g_clear_pointer(&link->session, session_close);
    pthread_mutex_lock(&link->lock);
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
    leave(link);

    link->has_ended = true;
    bool is_unowned = link->is_unowned;
    pthread_cond_broadcast(&link->changed);
    pthread_mutex_unlock(&link->lock);
    if (is_unowned)
        link_destroy(link);
    return NULL;
}
