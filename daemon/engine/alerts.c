#include "engine/alerts.h"

#include "alert/notice.h"
#include "engine/records.h"
#include "engine/timers.h"
#include "report/format.h"

#include <inttypes.h>

#define CONFIRMATION_TIME USEC_MIN

/* A sender is tried for days, so its trouble is told long before its last attempt. */
enum { SENDER_ATTEMPTS_UNTOLD = 4 };

/* Each failed submission has an alert of its own, and history has the older ones. */
enum { SUBMISSIONS_LISTED = 100 };

size_t routes_in(const struct engine *engine, const struct alerts_conf *conf, struct route *routes)
{
    size_t count = 0;
    if (conf->mail_to)
        routes[count++] = (struct route){ engine->mail->name, conf->mail_to, conf->output };
    if (conf->webhook_task)
        routes[count++] = (struct route){ conf->webhook_task, NULL, conf->output };
    if (conf->task)
        routes[count++] = (struct route){ conf->task, NULL, conf->output };
    return count;
}

static const struct alerts_conf *settings_of(const struct alert *alert)
{
    bool has_own = alert->conf && alert->conf->alerts.is_given;
    return has_own ? &alert->conf->alerts : &alert->engine->config->alerts;
}

size_t routes_of(const struct alert *alert, struct route *routes)
{
    const struct alerts_conf *settings = settings_of(alert);
    size_t count = routes_in(alert->engine, settings, routes);

    /* No run ends to tell the task's own mail_to of these two. A crontab's is mailed as by cron. */
    const struct task_conf *conf = alert->conf;
    const char *const *mail_to = conf && conf->source == SOURCE_CONFIG ? conf->mail_to : NULL;
    if (mail_to && (alert->record.reasons & (1U << ALERT_MISSED | 1U << ALERT_STUCK)) &&
        !(settings->mail_to && g_strv_equal(mail_to, settings->mail_to)))
        routes[count++] = (struct route){ alert->engine->mail->name, mail_to, false };

    /* A route cannot tell of its own failure. */
    size_t kept = 0;
    for (size_t i = 0; i < count; i++)
        if (!g_str_equal(routes[i].task, alert->record.name))
            routes[kept++] = routes[i];
    return kept;
}

static enum alert_step next_step(const struct alert *alert, usec_t *when)
{
    struct route routes[ROUTES_MOST];
    enum alert_step step =
        alert_next_step(&alert->record, settings_of(alert)->remind, routes_of(alert, routes), when);
    if (step == STEP_FORGET && alert->record.reason == ALERT_SUBMITTED && !alert->latest_link.data)
        *when = 0;
    return step;
}

bool alert_step_is_due(const struct alert *alert, enum alert_step *step)
{
    usec_t when;
    *step = next_step(alert, &when);
    return when <= alert->engine->now_wall;
}

static void set_membership(GQueue *list, GList *link, struct alert *alert, bool is_member)
{
    if (is_member == (link->data != NULL))
        return;
    link->data = is_member ? alert : NULL;
    (is_member ? g_queue_push_tail_link : g_queue_unlink)(list, link);
}

static void alert_free(void *item)
{
    struct alert *alert = item;
    struct alert_book *book = &alert->engine->alerts;
    timer_clear(alert->engine, &alert->timer);
    set_membership(&book->news, &alert->news_link, alert, false);
    set_membership(&book->wrong, &alert->wrong_link, alert, false);
    set_membership(&book->latest_submissions, &alert->latest_link, alert, false);
    task_conf_unref(alert->conf);
    alert_record_clear(&alert->record);
    g_free(alert);
}

static void on_gathered(void *arg)
{
    struct alert_book *book = arg;
    book->timer = 0;
    book->is_due = true;
}

static struct fleet *fleet_of(const struct alert *alert)
{
    return alert->conf && alert->conf->scope == SCOPE_FLEET ? alert->engine->options.fleet : NULL;
}

/* Of the hosts that have an alert for a fleet task, one tells people. If this returns false, the
 * fleet's answer has the alert planned again. */
static bool fleet_lets_tell(struct alert *alert, bool is_recovery)
{
    struct alert_claim *claim = &alert->claim;
    struct fleet *fleet = fleet_of(alert);
    bool is_granted = claim->is_granted && claim->is_for_recovery == is_recovery;
    claim->is_granted = false;
    if (!fleet || is_granted || (is_recovery && claim->was_told_alone))
        return true;
    if (!claim->is_asking) {
        claim->is_asking = true;
        claim->is_for_recovery = is_recovery;
        fleet->claim_alert(fleet, alert->record.name, is_recovery);
    }
    return false;
}

static void fleet_watch_alert(const struct alert *alert, bool is_wrong)
{
    struct fleet *fleet = fleet_of(alert);
    if (fleet)
        fleet->watch(fleet, alert->record.name, is_wrong);
}

static void announce(struct alert *alert, enum alert_step step)
{
    struct engine *engine = alert->engine;
    struct alert_book *book = &engine->alerts;
    if (alert->news_link.data || !fleet_lets_tell(alert, step == STEP_TELL_RECOVERED))
        return;
    set_membership(&book->news, &alert->news_link, alert, true);
    timer_set(engine, &book->timer, pace_gather(&book->pace, engine->now), on_gathered, book);
}

static void set_listed(struct alert *alert, bool is_listed)
{
    struct engine *engine = alert->engine;
    if (is_listed != (alert->wrong_link.data != NULL) && engine->options.alerts_changed)
        engine->options.alerts_changed(engine->options.context);
    fleet_watch_alert(alert, is_listed);
    set_membership(&engine->alerts.wrong, &alert->wrong_link, alert, is_listed);
}

static void forget(struct alert *alert)
{
    set_listed(alert, false);
    records_save_alert(alert->engine, alert->record.name, NULL);
    g_hash_table_remove(alert->engine->alerts.by_name, alert->record.name);
}

static void on_step_timer(void *arg);

static void plan(struct alert *alert)
{
    struct engine *engine = alert->engine;
    usec_t when;
    alert_follow_clock(&alert->record, engine->now_wall);
    enum alert_step step = next_step(alert, &when);
    set_listed(alert, alert_is_wrong(&alert->record));

    if (when > engine->now_wall) {
        timer_set(engine, &alert->timer, when == USEC_NEVER ? when : to_elapsed(engine, when),
                  on_step_timer, alert);
    } else if (step == STEP_FORGET) {
        forget(alert);
    } else {
        announce(alert, step);
    }
}

static void on_step_timer(void *arg)
{
    struct alert *alert = arg;
    alert->timer = 0;
    plan(alert);
}

void alert_changed(struct alert *alert)
{
    records_save_alert(alert->engine, alert->record.name, &alert->record);
    plan(alert);
}

/* A submission that has recovered, or is not among the latest to fail, goes once it is told. */
static void rank_submission(struct alert *alert)
{
    GQueue *latest = &alert->engine->alerts.latest_submissions;
    set_membership(latest, &alert->latest_link, alert, false);
    set_membership(latest, &alert->latest_link, alert,
                   alert->record.reason == ALERT_SUBMITTED && alert_is_wrong(&alert->record));
    if (latest->length > SUBMISSIONS_LISTED) {
        struct alert *oldest = latest->head->data;
        set_membership(latest, &oldest->latest_link, oldest, false);
        plan(oldest);
    }
}

static struct alert *alert_new(struct engine *engine, struct alert_record record)
{
    struct alert *alert = g_new(struct alert, 1);
    *alert = (struct alert){ .record = record, .engine = engine };
    g_hash_table_insert(engine->alerts.by_name, record.name, alert);
    return alert;
}

static void set_conf(struct alert *alert, struct task_conf *conf)
{
    struct task_conf *old = alert->conf;
    alert->conf = conf ? task_conf_ref(conf) : NULL;
    task_conf_unref(old);
}

void alert_raise(struct engine *engine, const char *name, struct task_conf *conf,
                 enum alert_reason reason, char *text, const struct event *event)
{
    struct alert *alert = g_hash_table_lookup(engine->alerts.by_name, name);
    if (!alert)
        alert = alert_new(engine, (struct alert_record){ .name = g_strdup(name) });
    set_conf(alert, conf);
    alert->is_unconfirmed = false;

    struct alert_record *record = &alert->record;
    alert_goes_wrong(record, engine->now_wall, reason, text);
    record->run = event->run;
    g_free(record->output);
    record->output = settings_of(alert)->output ? notice_excerpt(event->last_output) : NULL;
    rank_submission(alert);
    alert_changed(alert);
}

bool alert_end(struct engine *engine, const char *name, usec_t at, const char *how)
{
    struct alert *alert = g_hash_table_lookup(engine->alerts.by_name, name);
    if (!alert || !alert_is_wrong(&alert->record) || alert->record.last_wrong > at)
        return false;
    alert_recovers(&alert->record, engine->now_wall, g_strdup(how));
    rank_submission(alert);
    alert_changed(alert);
    return true;
}

bool alert_is_raised(const struct engine *engine, const char *name)
{
    const struct alert *alert = g_hash_table_lookup(engine->alerts.by_name, name);
    return alert && alert_is_wrong(&alert->record);
}

/* Whether the event tells of something wrong, and if so, why. */
static bool find_reason(const struct task *task, const struct event *event,
                        enum alert_reason *reason)
{
    *reason = ALERT_DROPPED;
    switch (event->kind) {
    case EVENT_FINISHED:
        *reason = event->result == RESULT_TIMEOUT ? ALERT_TIMEOUT : ALERT_FAILED;
        return event_is_failure(event) &&
               (event->ends_run ||
                (task->conf->sends_messages && event->attempt > SENDER_ATTEMPTS_UNTOLD));
    case EVENT_REJECTED:
        /* The next daemon, or another host, may still run these. */
        return event->dropped && g_strcmp0(event->reason, "shutdown") != 0 &&
               (task->conf->scope != SCOPE_FLEET || task->duty.is_last);
    case EVENT_SKIPPED:
        return g_strcmp0(event->reason, "backlog") == 0;
    case EVENT_OVERDUE:
        *reason = ALERT_OVERDUE;
        return true;
    default:
        return false;
    }
}

void alerts_note_submission(struct engine *engine, uint64_t id, const struct event *failure)
{
    g_autofree char *name = g_strdup_printf(TASK_SUBMITTED ":%" PRIu64, id);
    if (failure)
        alert_raise(engine, name, NULL, ALERT_SUBMITTED, event_message(failure), failure);
    else
        alert_end(engine, name, USEC_NEVER, "a retry has succeeded");
}

static void note_submitted(struct engine *engine, const struct event *event, bool is_wrong)
{
    const struct run *run = g_hash_table_lookup(engine->runs, &event->run);
    const struct batch *batch = run ? run->batch : NULL;
    if (batch && (is_wrong || (batch->unfinished == 1 && !batch->failed)))
        alerts_note_submission(engine, batch->id, is_wrong ? event : NULL);
}

void alerts_note_event(struct task *task, const struct event *event)
{
    struct engine *engine = task->engine;
    enum alert_reason reason;
    bool is_wrong = find_reason(task, event, &reason);
    bool may_recover =
        event->kind == EVENT_FINISHED && event->result == RESULT_OK && engine->alerts.wrong.length;
    if (task->removed || (!is_wrong && !may_recover))
        return;
    if (task == engine->submitted)
        note_submitted(engine, event, is_wrong);
    else if (is_wrong)
        alert_raise(engine, task->name, task->conf, reason, event_message(event), event);
    else
        alert_end(engine, task->name, USEC_NEVER, "a run has succeeded");
}

void alerts_init(struct engine *engine)
{
    engine->alerts.by_name = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, alert_free);
}

void alerts_free(struct engine *engine)
{
    g_hash_table_unref(engine->alerts.by_name);
}

static void end_unconfirmed(void *arg)
{
    struct engine *engine = arg;
    engine->alerts.confirmation_timer = 0;
    for (GList *link = engine->alerts.wrong.head, *next; link; link = next) {
        next = link->next;
        const struct alert *alert = link->data;
        if (alert->is_unconfirmed)
            alert_end(engine, alert->record.name, USEC_NEVER,
                      "it has not come back since the daemon started");
    }
}

void alerts_restore(struct engine *engine, const GArray *saved)
{
    for (unsigned i = 0; saved && i < saved->len; i++) {
        const struct alert_record *record = &g_array_index(saved, struct alert_record, i);
        struct alert *alert = alert_new(engine, alert_record_copy(record));
        rank_submission(alert);
        alert->is_unconfirmed = !alert_is_of_task(record) && !alert_is_one_off(record);
        if (alert->is_unconfirmed)
            timer_set(engine, &engine->alerts.confirmation_timer, engine->now + CONFIRMATION_TIME,
                      end_unconfirmed, engine);
    }
}

static int by_age(const void *a, const void *b)
{
    return COMPARE(((const struct alert *)a)->record.since,
                   ((const struct alert *)b)->record.since);
}

/* A tenure begins only in the start or the reload that has just been made. */
static bool is_of_earlier_task(const struct alert *alert, const struct task *task)
{
    const struct task_tenure *tenure = &task->record.tenure;
    return (tenure->owner || tenure->follows_other_owner) &&
           tenure->began == alert->engine->now_wall && alert->record.last_wrong < tenure->began;
}

void alerts_follow_config(struct engine *engine)
{
    g_autoptr(GList) all = g_list_sort(g_hash_table_get_values(engine->alerts.by_name), by_age);
    for (GList *link = all; link; link = link->next) {
        struct alert *alert = link->data;
        const struct task *task = g_hash_table_lookup(engine->tasks_by_name, alert->record.name);
        if (task && is_of_earlier_task(alert, task)) {
            forget(alert);
            continue;
        }
        if (task)
            set_conf(alert, task->conf);
        const char *gone = !task || task->removed ? "it is no longer in the config"
                           : !task->conf->enabled ? "it is disabled"
                                                  : NULL;
        if (!gone || !alert_is_of_task(&alert->record) ||
            !alert_end(engine, alert->record.name, USEC_NEVER, gone))
            plan(alert);
    }
}
