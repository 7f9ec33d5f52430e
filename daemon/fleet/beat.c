/* Joining, and the beat: it renews this host's leases and brings the fleet's news. */
#include "fleet/steps.h"

#include "base/text.h"
#include "fleet/encoding.h"
#include "schedule/duration.h"

#include <inttypes.h>
#include <stdlib.h>

/* Past this, a difference between the clocks is trouble. */
#define CLOCKS_AGREE (5 * USEC_SEC)

static usec_t wall_offset(const struct fleet_link *link)
{
    return link->clock->wall(link->clock) - link_now(link);
}

static void compare_clocks(struct fleet_link *link, usec_t time, usec_t sent)
{
    usec_t received = link_now(link), own = wall_offset(link);
    database_clock_note(&link->database_clock, time, sent, received, link->session->member.lease);

    usec_t ahead = CLAMP(own, time - received, time - sent) - own;
    bool was_wrong = link->clock_trouble != NULL;
    g_clear_pointer(&link->clock_trouble, g_free);
    if (llabs(ahead) > CLOCKS_AGREE) {
        g_autofree char *amount = duration_format_rough(llabs(ahead));
        link->clock_trouble =
            g_strdup_printf("the fleet's database has a clock that is %s %s this host's", amount,
                            ahead > 0 ? "ahead of" : "behind");
    }
    if (link->clock_trouble && !was_wrong)
        event_bus_trouble(link->events, "fleet-clock", "%s", link->clock_trouble);
    else if (was_wrong && !link->clock_trouble)
        event_bus_recovery(link->events, "fleet-clock",
                           "the fleet's database has the right time again");
}

void send_offers(struct fleet_link *link, char **error)
{
    usec_t sent = link_now(link);
    if (!link->database_clock.is_known && !link->is_cut_off)
        link->database_clock.offset = wall_offset(link);
    g_autofree char *offers = g_strdup(link->offers);
    link->has_new_offers = false;
    link->epoch = link->next_visit = 0;
    g_autoptr(GPtrArray) rows =
        link_request(link, "join", STRING_LIST(TPOOLD_VERSION, offers), error);
    if (rows && !link->is_cut_off)
        compare_clocks(link, row_number(rows, 0, 0), sent);
}

static char *what_to_say(struct fleet_link *link, json_t *pauses)
{
    json_t *held = json_array(), *taken = json_array();
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, link->leases);
    for (uint64_t *lease; g_hash_table_iter_next(&iterator, (void **)&lease, NULL);)
        json_array_append_new(is_fleet_id(*lease) ? taken : held, json_integer(*lease));

    /* An end may wait long for output to be sent. */
    for (size_t i = 0; i < json_array_size(link->outbox.ends); i++) {
        const json_t *end = json_array_get(link->outbox.ends, i);
        if (text_at(end, "result"))
            json_array_append(taken, json_object_get(end, "id"));
    }
    g_autofree const char **alerts =
        (const char **)g_hash_table_get_keys_as_array(link->watched, NULL);
    json_t *flows = json_array(), *flow;
    const char *key;
    json_object_foreach(link->flows, key, flow) json_array_append(flows, flow);
    return json_to_text(json_pack("{so so so so sO sO sI sI}", "held", held, "taken", taken,
                                  "flows", flows, "alerts", json_from_names(alerts), "logged",
                                  link->logged, "pauses", pauses, "epoch", (json_int_t)link->epoch,
                                  "since", (json_int_t)link->heard_until));
}

enum news_kind {
    NEWS_TIME,
    NEWS_RENEWED,
    NEWS_REPLACED,
    NEWS_EPOCH,
    NEWS_DUTY,
    NEWS_PAUSE,
    NEWS_SUCCEEDED,
    NEWS_NOTICE,
    NEWS_AGAIN,
    NEWS_UNTIDY,
    NEWS_FLOW_REPLACED,
    NEWS_OTHER_ZONE,
    NEWS_OTHER, /* calls for nothing */
};

struct news {
    enum news_kind kind;
    int64_t number;
    const char *task, *detail;
};

static struct news news_in(const GPtrArray *rows, unsigned row)
{
    static const char *const kinds[] = { "time",  "renewed", "replaced",      "epoch",
                                         "duty",  "pause",   "succeeded",     "notice",
                                         "again", "untidy",  "flow_replaced", "other_zone",
                                         NULL };
    return (struct news){ word_index(kinds, row_text(rows, row, 0)), row_number(rows, row, 1),
                          row_text(rows, row, 2), row_text(rows, row, 3) };
}

static void tell_renewal(struct fleet_link *link, const struct news *news, usec_t sent)
{
    const struct held_lease *held = g_hash_table_lookup(link->leases, &news->number);
    uint64_t run = held ? held->run : 0;
    struct fleet_lease lease = link_lease(link, news->number, sent);
    if (run && link_begin_call(link)) {
        engine_fleet_renewed(link->engine, run, &lease, news->kind == NEWS_REPLACED);
        link_end_call(link);
    }
}

/* Called without the lock. Only this thread frees the event. */
static const struct event *own_loss(struct fleet_link *link, const json_t *notice)
{
    const struct event *found = NULL;
    pthread_mutex_lock(&link->lock);
    for (unsigned i = 0; i < link->losses->len; i++) {
        const struct event *last = link->losses->pdata[i];
        if (last->run == (uint64_t)number_at(notice, "run") &&
            g_str_equal(text_at(notice, "host"), link->host))
            found = last;
    }
    pthread_mutex_unlock(&link->lock);
    return found;
}

static void tell_notice(struct fleet_link *link, const json_t *notice)
{
    const json_t *end = json_object_get(notice, "end");
    const char *host = text_at(notice, "host"), *task = text_at(notice, "task");
    int64_t count = number_at(notice, "count");
    if (task && host) {
        engine_fleet_lost(link->engine, &(struct fleet_loss){ task, host, number_at(notice, "due"),
                                                              number_at(notice, "failures"),
                                                              own_loss(link, notice) });
    } else if (host) {
        event_bus_say(link->events, EVENT_NOTICE,
                      "the fleet has lost %" PRId64 " submitted run%s: the lease ran out on %s",
                      count, plural(count), host);
    } else {
        struct event *failure = json_is_object(end) ? event_from_end(end) : NULL;
        engine_fleet_submission_failed(link->engine, number_at(notice, "submission"), failure);
        event_free(failure);
    }
}

static void tell_engine(struct fleet_link *link, const struct news *news)
{
    if (!link_begin_call(link))
        return;
    json_t *detail = *news->detail ? json_loads(news->detail, 0, NULL) : NULL;
    if (news->kind == NEWS_SUCCEEDED) {
        engine_fleet_succeeded(link->engine, news->task, news->number);
    } else if (news->kind == NEWS_FLOW_REPLACED) {
        engine_fleet_flow_replaced(link->engine, news->number);
    } else if (news->kind == NEWS_NOTICE) {
        tell_notice(link, detail);
        json_array_append_new(link->logged, json_integer(news->number));
        link->next_visit = 0;
    } else {
        struct fleet_pause pause = pause_from_json(detail);
        engine_fleet_paused(link->engine, news->task, &pause);
    }
    json_decref(detail);
    link_end_call(link);
}

static void tell_of_zones(struct fleet_link *link, const struct news *other_zone)
{
    if (other_zone->task)
        event_bus_trouble(link->events, "fleet-zone",
                          "%s does not run %s, as its time zone gives other due times; give the "
                          "task one `timezone` on all hosts",
                          other_zone->detail, other_zone->task);
    else
        event_bus_recovery(link->events, "fleet-zone", "the hosts agree on due times again");
}

static void tell_duties(struct fleet_link *link, const GPtrArray *rows)
{
    g_autoptr(GHashTable) ranks = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GHashTable) last = g_hash_table_new(g_str_hash, g_str_equal);
    struct news other_zone = { 0 };
    for (unsigned i = 0; i < rows->len; i++) {
        struct news news = news_in(rows, i);
        if (news.kind == NEWS_DUTY)
            g_hash_table_insert(ranks, (char *)news.task, GSIZE_TO_POINTER(news.number));
        if (news.kind == NEWS_DUTY && g_str_equal(news.detail, "last"))
            g_hash_table_add(last, (char *)news.task);
        if (news.kind == NEWS_OTHER_ZONE)
            other_zone = news;
    }
    if (link_begin_call(link)) {
        engine_fleet_duties(link->engine, ranks, last);
        if (link->has_zone_trouble != (other_zone.task != NULL))
            tell_of_zones(link, &other_zone);
        link->has_zone_trouble = other_zone.task != NULL;
        link_end_call(link);
    }
}

static void hear(struct fleet_link *link, const GPtrArray *rows, unsigned row, usec_t sent,
                 char **error)
{
    struct news news = news_in(rows, row);
    switch (news.kind) {
    case NEWS_TIME:
        compare_clocks(link, news.number, sent);

        /* A success is stamped before others can see it, by up to a request's time. */
        link->heard_until = MIN(news.number, sent + link->database_clock.offset) - 5 * USEC_SEC;
        break;
    case NEWS_RENEWED:
    case NEWS_REPLACED:
        tell_renewal(link, &news, sent);
        break;
    case NEWS_EPOCH:
        link->epoch = news.number;
        tell_duties(link, rows);
        break;
    case NEWS_PAUSE:
        if (!json_object_get(link->outbox.pauses, news.task))
            tell_engine(link, &news);
        break;
    case NEWS_FLOW_REPLACED:
    case NEWS_SUCCEEDED:
    case NEWS_NOTICE:
        tell_engine(link, &news);
        break;
    case NEWS_AGAIN:
        link->next_visit = 0;
        break;
    case NEWS_UNTIDY:
        if (sent >= link->tidies_from)
            link_command(link, "tidy", NULL, error);
        break;
    default:
        break;
    }
}

static void forget_sent_pauses(struct fleet_link *link, json_t *sent)
{
    const char *task;
    json_t *pause;
    json_object_foreach(sent, task, pause)
    {
        if (json_object_get(link->outbox.pauses, task) == pause)
            json_object_del(link->outbox.pauses, task);
    }
}

void beat(struct fleet_link *link, char **error)
{
    usec_t sent = link_now(link);
    link->steps_are_due = json_object_size(link->steps) > 0;
    unsigned released_losses = json_array_size(link->outbox.releases) ? 0 : link->losses->len;
    json_t *pauses = json_copy(link->outbox.pauses);
    g_autofree char *said = what_to_say(link, pauses);
    link->next_visit = sent + link->session->member.lease / BEATS_PER_LEASE;
    g_autoptr(GPtrArray) rows = link_request(link, "renew", STRING_LIST(said), error);
    if (rows) {
        forget_sent_pauses(link, pauses);
        json_array_clear(link->logged);
    }
    json_decref(pauses);
    for (unsigned i = 0; rows && i < rows->len && !link->is_cut_off; i++)
        hear(link, rows, i, sent, error);
    if (rows)
        g_ptr_array_remove_range(link->losses, 0, released_losses);
}

void fetch_marks(struct fleet_link *link, char **error)
{
    g_auto(GStrv) tasks = (char **)g_hash_table_get_keys_as_array(link->awaiting, NULL);
    g_hash_table_steal_all(link->awaiting);

    /* A task's name holds no control character. */
    g_autofree char *names = g_strjoinv("\n", tasks);
    g_autoptr(GPtrArray) rows = link_request(link, "marks_of", STRING_LIST(names), error);
    for (char **task = tasks; !rows && *task; task++)
        g_hash_table_add(link->awaiting, g_strdup(*task));
    if (rows && link_begin_call(link)) {
        for (unsigned i = 0; i < rows->len; i++)
            engine_fleet_mark(link->engine, row_text(rows, i, 0), row_number(rows, i, 1));
        link_end_call(link);
    }
}
