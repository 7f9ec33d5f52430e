/* What the engine and the service ask of the link. */
#include "fleet/steps.h"

#include "base/thread.h"
#include "fleet/encoding.h"
#include "fleet/offers.h"

#include <sys/eventfd.h>

/* How long the thread may take over its last requests, counting one that is under way. */
#define RESTART_PATIENCE (30 * USEC_MS)
#define STOP_PATIENCE (500 * USEC_MS)

static void start_thread(struct fleet_link *link, char **error)
{
    if (!link->has_thread && !link->is_stopping)
        link->has_thread =
            thread_start(&link->thread, "fleet", SIGNALS_INHERITED, keep_link, link, error);
}

static struct fleet_link *lock_link(struct fleet *fleet)
{
    struct fleet_link *link = (struct fleet_link *)fleet;
    pthread_mutex_lock(&link->lock);
    return link;
}

static void wake_and_unlock(struct fleet_link *link)
{
    link_wake(link);
    pthread_mutex_unlock(&link->lock);
}

static void claim(struct fleet *fleet, const struct claim *request)
{
    json_t *json = claim_json(request);
    struct fleet_link *link = lock_link(fleet);
    g_queue_push_tail(&link->claims, json);
    if (link->engine)
        start_thread(link, NULL);
    if (request->is_urgent)
        link->rests_until = 0;
    link_wake_for_claims(link);
    pthread_mutex_unlock(&link->lock);
}

static void adopt(struct fleet *fleet, uint64_t lease, uint64_t run)
{
    struct fleet_link *link = lock_link(fleet);
    link_hold(link, (struct held_lease){ .lease = lease, .run = run });
    pthread_mutex_unlock(&link->lock);
}

/* Consumes release. */
static void add_release(struct fleet_link *link, uint64_t lease, json_t *release)
{
    json_object_set_new(release, "lease", json_integer((json_int_t)lease));
    json_array_append_new(link->outbox.releases, release);
    g_hash_table_remove(link->leases, &lease);
    link_wake_for_claims(link);
}

static void release(struct fleet *fleet, uint64_t lease, enum run_result result)
{
    struct fleet_link *link = lock_link(fleet);
    const struct held_lease *held = g_hash_table_lookup(link->leases, &lease);
    if (!is_fleet_id(lease)) {
        add_release(link, lease, json_pack("{ss*}", "result", run_result_names[result]));
    } else if (held) {
        link_add_end(link, give_back_json(lease, held->request));
        g_hash_table_remove(link->leases, &lease);
    }
    pthread_mutex_unlock(&link->lock);
}

static void fail(struct fleet *fleet, uint64_t lease, const struct event *last, bool is_late)
{
    struct fleet_link *link = lock_link(fleet);
    json_t *loss = NULL;
    if (is_late) {
        loss = json_pack("{ss sI sI}", "host", link->host, "run", (json_int_t)last->run, "due",
                         (json_int_t)last->scheduled);
        g_ptr_array_add(link->losses, event_copy(last));
    }
    add_release(link, lease,
                json_pack("{ss ss so*}", "result", run_result_names[last->result], "failed",
                          last->task, "loss", loss));
    pthread_mutex_unlock(&link->lock);
}

static void ask_mark(struct fleet *fleet, const char *task)
{
    struct fleet_link *link = lock_link(fleet);
    g_hash_table_add(link->awaiting, g_strdup(task));
    link_wake_for_claims(link);
    pthread_mutex_unlock(&link->lock);
}

static void set_pause(struct fleet *fleet, const char *task, const struct fleet_pause *pause)
{
    struct fleet_link *link = lock_link(fleet);
    json_object_set_new(link->outbox.pauses, task, pause_json(pause));
    wake_and_unlock(link);
}

static void want_runs(struct fleet *fleet, const char *pool, unsigned count, unsigned fleet_max)
{
    struct fleet_link *link = lock_link(fleet);
    struct want *want = g_hash_table_lookup(link->wants, pool);
    if (!want) {
        want = g_new0(struct want, 1);
        g_hash_table_insert(link->wants, g_strdup(pool), want);
    }
    if (fleet_max != want->fleet_max)
        want->work_at = 0;
    want->count = count;
    want->fleet_max = fleet_max;
    if (count)
        link_wake(link);
    pthread_mutex_unlock(&link->lock);
}

static void start_run(struct fleet *fleet, uint64_t run)
{
    struct fleet_link *link = lock_link(fleet);
    const struct held_lease *held = g_hash_table_lookup(link->leases, &run);
    if (held)
        unstarted_strike(link->unstarted, held->place, run);
    pthread_mutex_unlock(&link->lock);
}

static void report(struct fleet *fleet, const struct event *finished)
{
    json_t *end = end_json(finished);
    struct fleet_link *link = lock_link(fleet);
    g_hash_table_remove(link->leases, &finished->run);
    link_add_end(link, end);
    pthread_mutex_unlock(&link->lock);
}

static void watch(struct fleet *fleet, const char *task, bool has_alert)
{
    struct fleet_link *link = lock_link(fleet);
    if (has_alert)
        g_hash_table_add(link->watched, g_strdup(task));
    else
        g_hash_table_remove(link->watched, task);
    pthread_mutex_unlock(&link->lock);
}

static void claim_alert(struct fleet *fleet, const char *task, bool is_recovery)
{
    struct fleet_link *link = lock_link(fleet);
    json_object_set_new(link->alerts, task, json_boolean(is_recovery));
    if (link->engine)
        start_thread(link, NULL);
    wake_and_unlock(link);
}

static void hand_off(struct fleet *fleet, const struct fleet_step *step)
{
    struct fleet_link *link = lock_link(fleet);
    json_object_set_new(link->steps, NUMBER(step->spec->id), step_json(step));
    link->steps_are_due = true;
    wake_and_unlock(link);
}

static void hold_turn(struct fleet *fleet, uint64_t flow, uint64_t lease)
{
    struct fleet_link *link = lock_link(fleet);
    json_object_set_new(link->flows, NUMBER(flow), json_integer(flow));
    if (g_hash_table_remove(link->leases, &lease))
        json_array_append_new(link->outbox.releases, json_pack("{sI}", "stays", (json_int_t)lease));
    wake_and_unlock(link);
}

static void end_turn(struct fleet *fleet, uint64_t flow, enum run_result result)
{
    struct fleet_link *link = lock_link(fleet);
    json_object_del(link->flows, NUMBER(flow));
    json_array_append_new(link->outbox.releases, json_pack("{sI ss}", "flow", (json_int_t)flow,
                                                           "result", run_result_names[result]));
    wake_and_unlock(link);
}

struct fleet_link *fleet_link_new(const struct fleet_link_options *options)
{
    struct fleet_link *link = g_new(struct fleet_link, 1);
    *link = (struct fleet_link){
        .interface = { .claim = claim,
                       .adopt = adopt,
                       .release = release,
                       .fail = fail,
                       .ask_mark = ask_mark,
                       .pause = set_pause,
                       .want = want_runs,
                       .start = start_run,
                       .report = report,
                       .watch = watch,
                       .claim_alert = claim_alert,
                       .hand_off = hand_off,
                       .hold_turn = hold_turn,
                       .end_turn = end_turn },
        .clock = options->clock,
        .events = options->events,
        .outputs = options->outputs,
        .module_dir = g_strdup(options->module_dir),
        .host = g_utf8_make_valid(options->host, -1),
        .unstarted_path = g_strconcat(options->socket_path, ".runs/unstarted", NULL),
        .boot = options->boot,
        .desk = desk_new(),
        .doorbell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .changed = PTHREAD_COND_INITIALIZER,
        .leases = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL),
        .wants = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free),
        .awaiting = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
        .request = (int64_t)g_random_int() << 30,
        .watched = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
        .losses = g_ptr_array_new_with_free_func((GDestroyNotify)event_free),
        .alerts = json_object(),
        .steps = json_object(),
        .flows = json_object(),
        .logged = json_array(),
    };
    outbox_load(&link->outbox, options->state_dir);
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
    if (!member->postgres) {
        link->unstarted = unstarted_open(link->unstarted_path, link->boot, &link->outbox);
        link->ends_due = json_array_size(link->outbox.ends) ? 0 : USEC_NEVER;
    }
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
                          const struct config *config)
{
    char *error = NULL, *offers = offers_text(config);
    const struct fleet_conf *conf = &config->fleet;
    const struct postgres *postgres = conf->name ? postgres_load(link->module_dir, &error) : NULL;

    pthread_mutex_lock(&link->lock);
    if (!link->engine)
        link->engine = engine;
    link->is_configured = conf->name != NULL;
    g_free(link->offers);
    link->offers = offers;
    link->has_new_offers = true;
    if (postgres)
        join(link, postgres, conf);
    if (postgres || link->claims.length || json_object_size(link->alerts))
        start_thread(link, error ? NULL : &error);
    if (!conf->name && link->trouble)
        event_bus_recovery(link->events, "fleet", "this host is no longer in a fleet");
    if (error) {
        event_bus_trouble(link->events, "fleet", "fleet tasks do not start: %s", error);
        g_free(link->trouble);
        link->trouble = error;
    }
    wake_and_unlock(link);
}

char *fleet_link_trouble(struct fleet_link *link)
{
    if (!link)
        return NULL;
    pthread_mutex_lock(&link->lock);
    char *trouble = !link->is_configured ? NULL
                    : link->trouble ? g_strconcat("fleet tasks do not start: ", link->trouble, NULL)
                                    : g_strdup(link->clock_trouble);
    pthread_mutex_unlock(&link->lock);
    return trouble;
}

const char *fleet_link_host(struct fleet_link *link)
{
    if (!link)
        return NULL;
    pthread_mutex_lock(&link->lock);
    const char *host = link->is_configured ? link->host : NULL;
    pthread_mutex_unlock(&link->lock);
    return host;
}

void fleet_link_ask(struct fleet_link *link, const struct question *question)
{
    g_autofree char *error = NULL;
    struct membership member = { 0 };
    if (link) {
        pthread_mutex_lock(&link->lock);
        if (link->is_configured && link->trouble && !question->insists)
            error = g_strconcat(DATABASE_IS_AWAY, link->trouble, NULL);
        else if (link->is_configured)
            membership_copy(&member, &link->member);
        pthread_mutex_unlock(&link->lock);
    }
    if (member.postgres) {
        json_object_set_new(question->arguments, "host", json_string(member.host));
        desk_ask(link->desk, &member, question);
    } else {
        json_decref(question->arguments);
        question->answered(question->context, NULL,
                           error ? error
                                 : "this host is in no fleet; see `fleet` in tpoold.conf(5)");
    }
    membership_clear(&member);
}

void fleet_link_stop(struct fleet_link *link, bool is_restart)
{
    if (!link)
        return;
    pthread_mutex_lock(&link->lock);
    usec_t waited = link->asked_at ? link_now(link) - link->asked_at : 0;
    usec_t patience = link->trouble ? 0 : is_restart ? RESTART_PATIENCE : STOP_PATIENCE;
    usec_t deadline = g_get_monotonic_time() + patience - waited;
    link->is_stopping = true;
    link->is_restarting = is_restart;
    link_wake(link);
    while (link->has_thread && !link->has_ended &&
           cond_wait_until(&link->changed, &link->lock, deadline))
        continue;

    link->is_cut_off = true;
    while (link->is_calling)
        pthread_cond_wait(&link->changed, &link->lock);
    outbox_save(&link->outbox);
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
