#include "engine/messages.h"

#include "alert/notice.h"
#include "engine/alerts.h"
#include "engine/conditions.h"
#include "engine/run.h"
#include "engine/tally.h"
#include "engine/turn.h"

/* Once the backlog is half full, a user with this many messages in it gets no more. */
enum { USER_SHARE = BACKLOG_LIMIT / 10 };

static uid_t owner_of(struct engine *engine, const char *name)
{
    const struct task *task = name ? task_find(engine, name) : NULL;
    return task ? task->conf->owner : 0;
}

/* So that one user's crontab cannot crowd out everybody's mail, and the alerts. */
static bool is_over_share(const struct task *sender, const struct event *about)
{
    uid_t owner = sender->chained >= BACKLOG_LIMIT / 2 ? owner_of(sender->engine, about->task) : 0;
    unsigned count = 0;
    for (const GList *link = sender->runs.head; owner && link; link = link->next)
        count += owner_of(sender->engine, ((struct run *)link->data)->spec.parent_task) == owner;
    return count >= USER_SHARE;
}

void message_start(struct task *sender, const struct event *about, GBytes *message)
{
    if (sender->chained >= BACKLOG_LIMIT || is_over_share(sender, about)) {
        struct event event = task_event(sender, EVENT_SKIPPED);
        event.reason = "backlog";
        event.origin = about->origin;
        tally(sender->engine, sender, &event);
        return;
    }
    run_trigger(run_new(sender, &(struct run_spec){
                                    .cause = CAUSE_CHAIN,
                                    .scheduled = sender->engine->now_wall,
                                    .origin = g_strdup(about->origin),
                                    .parent_task = g_strdup(about->task),
                                    .parent_run = about->run,
                                    .parent_result = about->result,
                                    .input = g_bytes_ref(message),
                                }));
}

/* A test goes at once, and is not tried again. Returns the run's id. */
static uint64_t start_test(struct task *sender, const char *origin, GBytes *message)
{
    struct run *run = run_new(sender, &(struct run_spec){
                                          .cause = CAUSE_REQUEST,
                                          .scheduled = sender->engine->now_wall,
                                          .origin = g_strdup(origin),
                                          .input = g_bytes_ref(message),
                                      });
    turn_take(run); /* beside a message that waits for a retry */
    run_trigger(run);
    return run->spec.id;
}

/* From the alerts that have news to one message for each route */

struct message {
    struct route route;
    struct notice notice;
};

/* The messages of one sending, in the order that they were begun. */
struct outbox {
    GPtrArray *messages;
    GHashTable *by_route;
    bool is_recovery;
};

static void message_free(void *item)
{
    g_ptr_array_unref(((struct message *)item)->notice.alerts);
    g_free(item);
}

static struct outbox outbox_new(bool is_recovery)
{
    return (struct outbox){
        .messages = g_ptr_array_new_with_free_func(message_free),
        .by_route = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
        .is_recovery = is_recovery,
    };
}

static void outbox_clear(struct outbox *outbox)
{
    g_ptr_array_unref(outbox->messages);
    g_hash_table_unref(outbox->by_route);
}

static char *describe_route(const struct route *route)
{
    if (!route->mail_to)
        return g_strconcat(*route->task == '@' ? "webhook " : "task ", route->task, NULL);
    g_autofree char *addresses = g_strjoinv(", ", (char **)route->mail_to);
    return g_strconcat("mail to ", addresses, NULL);
}

static struct message *message_for(struct outbox *outbox, const struct route *route)
{
    g_autofree char *described = describe_route(route);
    g_autofree char *key = g_strconcat(route->with_output ? "+" : "-", described, NULL);
    struct message *message = g_hash_table_lookup(outbox->by_route, key);
    if (message)
        return message;
    message = g_new(struct message, 1);
    *message =
        (struct message){ *route, { outbox->is_recovery, route->with_output, g_ptr_array_new() } };
    g_hash_table_insert(outbox->by_route, g_steal_pointer(&key), message);
    g_ptr_array_add(outbox->messages, message);
    return message;
}

static GBytes *compose(const struct message *message)
{
    return message->route.mail_to ? notice_mail(&message->notice, message->route.mail_to)
                                  : notice_json(&message->notice);
}

static void send_message(struct engine *engine, const struct message *message)
{
    /* Only a task that a reload has removed can have a route that is gone. */
    struct task *sender = task_find_as_target(engine, message->route.task);
    if (!sender)
        return;
    const struct alert_record *first = message->notice.alerts->pdata[0];
    g_autofree char *title = notice_title(&message->notice);
    g_autoptr(GBytes) bytes = compose(message);
    struct event about = {
        .origin = title,
        .task = first->name,
        .run = first->run,
        .result = message->notice.is_recovery ? RESULT_OK : RESULT_FAILED,
    };
    message_start(sender, &about, bytes);
}

static void tell_step(struct engine *engine, const GPtrArray *alerts, enum alert_step step)
{
    struct outbox outbox = outbox_new(step == STEP_TELL_RECOVERED);
    g_autoptr(GPtrArray) told = g_ptr_array_new();
    for (unsigned i = 0; i < alerts->len; i++) {
        struct alert *alert = alerts->pdata[i];
        struct route routes[ROUTES_MOST];
        enum alert_step next;
        if (!alert_step_is_due(alert, &next) || next != step)
            continue;
        g_ptr_array_add(told, &alert->record);
        for (size_t j = 0, count = routes_of(alert, routes); j < count; j++)
            g_ptr_array_add(message_for(&outbox, &routes[j])->notice.alerts, &alert->record);
    }
    for (unsigned i = 0; i < outbox.messages->len; i++)
        send_message(engine, outbox.messages->pdata[i]);
    for (unsigned i = 0; i < told->len; i++)
        alert_was_told(told->pdata[i], step, engine->now_wall);
    outbox_clear(&outbox);
}

void tell_news(struct engine *engine)
{
    struct alert_book *book = &engine->alerts;
    book->is_due = false;
    pace_sent(&book->pace, engine->now);

    g_autoptr(GPtrArray) alerts = g_ptr_array_new();
    for (GList *link; (link = g_queue_pop_head_link(&book->news));)
        g_ptr_array_add(alerts, g_steal_pointer(&link->data));

    /* What has gone wrong and recovered since the last sending gets both messages. */
    tell_step(engine, alerts, STEP_TELL_FAILING);
    tell_step(engine, alerts, STEP_TELL_RECOVERED);
    for (unsigned i = 0; i < alerts->len; i++)
        alert_changed(alerts->pdata[i]);
}

static void add_routes(struct engine *engine, struct outbox *outbox, struct alerts_conf conf)
{
    struct route routes[ROUTES_MOST];
    conf.output = false; /* a test has none, so such routes are the same */
    for (size_t i = 0, count = routes_in(engine, &conf, routes); i < count; i++)
        message_for(outbox, &routes[i]);
}

static void clear_route_test(void *test)
{
    g_free(((struct route_test *)test)->route);
}

GArray *tell_test(struct engine *engine, const char *origin)
{
    const struct config *config = engine->config;
    struct outbox outbox = outbox_new(false);
    add_routes(engine, &outbox, config->alerts);
    for (size_t i = 0; i < config->task_count; i++)
        add_routes(engine, &outbox, config->tasks[i]->alerts);

    struct alert_record record = { .name = g_strdup("@test") };
    alert_goes_wrong(&record, engine->now_wall, ALERT_TEST,
                     g_strconcat("this is a test, asked for by ", origin, NULL));
    GArray *tests = g_array_new(FALSE, FALSE, sizeof(struct route_test));
    g_array_set_clear_func(tests, clear_route_test);
    for (unsigned i = 0; i < outbox.messages->len; i++) {
        const struct message *message = outbox.messages->pdata[i];
        g_ptr_array_add(message->notice.alerts, &record);
        g_autoptr(GBytes) bytes = compose(message);
        struct route_test test = {
            describe_route(&message->route),
            start_test(task_find(engine, message->route.task), origin, bytes),
        };
        g_array_append_val(tests, test);
    }
    alert_record_clear(&record);
    outbox_clear(&outbox);
    return tests;
}
