/* What the engine and the service ask of the link. */
#include "fleet/link_state.h"

#include "base/thread.h"
#include "fleet/module.h"

/* How long a restart lets the thread finish its calls to the database. */
#define RESTART_PATIENCE (30 * USEC_MS)

static void start_thread(struct fleet_link *link, char **error)
{
    if (!link->has_thread && !link->is_stopping)
        link->has_thread =
            thread_start(&link->thread, "fleet", SIGNALS_INHERITED, keep_link, link, error);
}

static void claim(struct fleet *fleet, const struct claim *request)
{
    struct fleet_link *link = (struct fleet_link *)fleet;
    struct claim *copy = g_memdup2(request, sizeof *request);
    copy->task = g_strdup(request->task);
    copy->overlap = g_strdup(request->overlap);
    pthread_mutex_lock(&link->lock);
    g_queue_push_tail(&link->claims, copy);
    if (link->engine)
        start_thread(link, NULL);
    pthread_cond_broadcast(&link->changed);
    pthread_mutex_unlock(&link->lock);
}

static void adopt(struct fleet *fleet, uint64_t lease, uint64_t run)
{
    struct fleet_link *link = (struct fleet_link *)fleet;
    pthread_mutex_lock(&link->lock);
    link_hold(link, lease, run);
    pthread_mutex_unlock(&link->lock);
}

static void release(struct fleet *fleet, uint64_t lease, enum run_result result)
{
    struct fleet_link *link = (struct fleet_link *)fleet;
    struct release ended = { lease, result };
    pthread_mutex_lock(&link->lock);
    g_hash_table_remove(link->leases, &lease);
    g_queue_push_tail(&link->releases, g_memdup2(&ended, sizeof ended));
    link->has_new_releases = true;
    pthread_cond_broadcast(&link->changed);
    pthread_mutex_unlock(&link->lock);
}

static void ask_mark(struct fleet *fleet, const char *task)
{
    struct fleet_link *link = (struct fleet_link *)fleet;
    pthread_mutex_lock(&link->lock);
    g_hash_table_add(link->awaiting, g_strdup(task));
    pthread_cond_broadcast(&link->changed);
    pthread_mutex_unlock(&link->lock);
}

struct fleet_link *fleet_link_new(const struct fleet_link_options *options)
{
    struct fleet_link *link = g_new(struct fleet_link, 1);
    *link = (struct fleet_link){
        .interface = { claim, adopt, release, ask_mark },
        .clock = options->clock,
        .events = options->events,
        .module_dir = g_strdup(options->module_dir),
        .host = g_strdup(options->host),
        .state_dir = g_strdup(options->state_dir),
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .changed = PTHREAD_COND_INITIALIZER,
        .leases = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, g_free),
        .awaiting = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
    };
    releases_load(link->state_dir, &link->releases);
    link->has_saved_releases = link->releases.length > 0;
    return link;
}

struct fleet *fleet_link_interface(struct fleet_link *link)
{
    return &link->interface;
}

static void join(struct fleet_link *link, const struct postgres *postgres,
                 const struct fleet_conf *conf)
{
    struct membership *member = &link->member;
    if (g_strcmp0(member->fleet, conf->name) != 0 || member->lease != conf->lease ||
        g_strcmp0(member->settings, conf->postgres) != 0) {
        membership_clear(member);
        membership_copy(member,
                        &(struct membership){ postgres, (char *)conf->name, (char *)conf->postgres,
                                              link->host, conf->lease });
        link->is_outdated = true;
    }
}

void fleet_link_configure(struct fleet_link *link, struct engine *engine,
                          const struct fleet_conf *conf)
{
    char *error = NULL;
    const struct postgres *postgres = conf->name ? postgres_load(link->module_dir, &error) : NULL;

    pthread_mutex_lock(&link->lock);
    if (!link->engine)
        link->engine = engine;
    link->is_configured = conf->name != NULL;
    if (postgres)
        join(link, postgres, conf);
    if (postgres || link->claims.length)
        start_thread(link, error ? NULL : &error);
    if (error) {
        event_bus_say(link->events, EVENT_TROUBLE, "fleet tasks do not start: %s", error);
        g_free(link->trouble);
        link->trouble = error;
    }
    pthread_cond_broadcast(&link->changed);
    pthread_mutex_unlock(&link->lock);
}

char *fleet_link_trouble(struct fleet_link *link)
{
    if (!link)
        return NULL;
    pthread_mutex_lock(&link->lock);
    char *trouble = link->is_configured && link->trouble
                        ? g_strconcat("fleet tasks do not start: ", link->trouble, NULL)
                        : NULL;
    pthread_mutex_unlock(&link->lock);
    return trouble;
}

json_t *fleet_link_report(struct fleet_link *link, const char *task, unsigned limit, char **error)
{
    struct membership member = { 0 };
    if (link) {
        pthread_mutex_lock(&link->lock);
        if (link->is_configured)
            membership_copy(&member, &link->member);
        pthread_mutex_unlock(&link->lock);
    }
    if (!member.postgres) {
        *error = g_strdup("this host is in no fleet; see `fleet` in tpoold.conf(5)");
        return NULL;
    }

    g_autofree char *cause = NULL;
    struct session *session = session_open(&member, &cause);
    json_t *report = session ? session_report(session, task, limit, &cause) : NULL;
    if (!report)
        *error = g_strconcat("the fleet's database is away: ", cause, NULL);
    session_close(session);
    membership_clear(&member);
    return report;
}

void fleet_link_stop(struct fleet_link *link, bool is_restart)
{
    if (!link)
        return;
    usec_t deadline = is_restart ? g_get_monotonic_time() + RESTART_PATIENCE : USEC_NEVER;
    pthread_mutex_lock(&link->lock);
    link->is_stopping = true;
    link->is_restarting = is_restart;
    pthread_cond_broadcast(&link->changed);
    while (link->has_thread && !link->has_ended &&
           cond_wait_until(&link->changed, &link->lock, deadline))
        continue;

    link->is_cut_off = true;
    while (link->is_calling)
        pthread_cond_wait(&link->changed, &link->lock);
    link_save_releases(link);
    pthread_mutex_unlock(&link->lock);

    /* One that hangs in a call to the database is left behind. */
    if (link->has_thread)
        pthread_detach(link->thread);
}

void fleet_link_free(struct fleet_link *link)
{
    if (!link)
        return;
    pthread_mutex_lock(&link->lock);
    bool is_in_use = link->is_unowned = link->has_thread && !link->has_ended;
    pthread_mutex_unlock(&link->lock);
    if (!is_in_use)
        link_destroy(link);
}
