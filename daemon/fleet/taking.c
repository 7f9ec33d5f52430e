/* Taking runs from the fleet's queues, and reporting their ends, in one request. */
#include "fleet/steps.h"

#include "base/text.h"
#include "fleet/encoding.h"

#define OUTPUT_TIME_AT_STOP (200 * USEC_MS)

usec_t runs_exchange_due(const struct fleet_link *link)
{
    bool has_ends = json_array_size(link->outbox.ends) > 0;
    usec_t due = has_ends ? link->ends_due : USEC_NEVER;
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, link->wants);
    for (struct want *want; g_hash_table_iter_next(&iterator, NULL, (void **)&want);)
        if (want->count)
            due = MIN(due, has_ends ? 0 : want->work_at);
    return due;
}

/* An end may make room under a fleet_max, which the database passes on if this host has none. */
static char *wants_text(struct fleet_link *link, usec_t now)
{
    bool has_ends = json_array_size(link->outbox.ends) > 0;
    json_t *wants = json_array();
    const char *pool;
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, link->wants);
    for (struct want *want; g_hash_table_iter_next(&iterator, (void **)&pool, (void **)&want);) {
        unsigned count = link->is_stopping ? 0 : want->count;
        if ((count && want->work_at <= now) || (has_ends && want->fleet_max))
            json_array_append_new(wants, json_pack("{ss si si}", "pool", pool, "count", (int)count,
                                                   "fleet_max", (int)want->fleet_max));
    }
    return json_to_text(wants);
}

static void note_shortage(struct fleet_link *link, const char *pool, usec_t wait)
{
    struct want *want = g_hash_table_lookup(link->wants, pool);
    if (want)
        want->work_at = wait > 0 ? usec_add(link_now(link), wait) : USEC_NEVER;
}

static void add_run(struct fleet_link *link, GArray *runs, struct taken_run *run)
{
    uint64_t id = run->spec.id;
    unsigned place = unstarted_add(link->unstarted, id, link->request);

    /* An earlier attempt, which the fleet has given up on, is about to end here. */
    if (!is_fleet_id(id) || g_hash_table_contains(link->leases, &id)) {
        link_add_end(link, give_back_json(id, link->request));
        run_spec_clear(&run->spec);
        return;
    }
    link_hold(link, (struct held_lease){ id, id, link->request, place });
    g_array_append_vals(runs, run, 1);
}

static void read_runs(struct fleet_link *link, const GPtrArray *rows, usec_t sent, GArray *runs)
{
    struct submission *submission = NULL;
    usec_t scheduled = 0;
    bool is_step = false;
    for (unsigned i = 0; i < rows->len; i++) {
        const char *kind = row_text(rows, i, 0), *text = row_text(rows, i, 4);
        int64_t number = row_number(rows, i, 1);
        if (g_str_equal(kind, "submission")) {
            json_t *json = json_loads(text, 0, NULL);
            submission_unref(submission);
            submission = submission_from_json(json);
            scheduled = number_at(json, "scheduled");
            is_step = json_is_true(json_object_get(json, "is_step"));
            json_decref(json);
        } else if (!g_str_equal(kind, "run")) {
            note_shortage(link, text, number);
        } else if (submission) {
            add_run(link, runs,
                    &(struct taken_run){
                        .spec = { .id = number,
                                  .cause = CAUSE_SUBMISSION,
                                  .scheduled = scheduled,
                                  .attempt = row_number(rows, i, 2),
                                  .submission = submission_ref(submission),
                                  .argv = argv_from_base64(text, submission->is_batch) },
                        .lease = link_lease(link, number, sent),
                        .is_step = is_step });
        }
    }
    submission_unref(submission);
}

/* No runs are taken while output waits, which keeps that from piling up. A restart leaves the rest
 * to the next daemon. At a stop the ends go first, as that daemon may be long in coming. */
static bool ends_may_go(struct fleet_link *link, size_t count, char **error)
{
    usec_t deadline = link_now(link) + OUTPUT_TIME_AT_STOP;
    while (!send_output(link, count, error)) {
        if (*error || link->is_cut_off || !link->is_stopping || link->is_restarting)
            return false;
        if (link_now(link) >= deadline)
            break;
    }
    return true;
}

static char *first_ends_text(const struct fleet_link *link, size_t count)
{
    json_t *ends = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append(ends, json_array_get(link->outbox.ends, i));
    return json_to_text(ends);
}

void exchange_runs(struct fleet_link *link, char **error)
{
    size_t count = json_array_size(link->outbox.ends);
    if (!ends_may_go(link, count, error)) {
        link->ends_due = 0;
        return;
    }
    usec_t sent = link_now(link);
    g_autofree char *wants = wants_text(link, sent);
    g_autofree char *ends = first_ends_text(link, count);
    link->ends_due = count < json_array_size(link->outbox.ends) ? 0 : USEC_NEVER;
    json_array_insert_new(link->outbox.ends, count++, give_back_json(0, ++link->request));
    unstarted_set_request(link->unstarted, link->request);

    g_autoptr(GPtrArray) rows =
        link_request(link, "exchange_runs", STRING_LIST(NUMBER(link->request), ends, wants), error);
    if (!rows || link->is_cut_off) {
        link->ends_due = 0;
        return;
    }
    for (size_t i = 0; i < count; i++) {
        json_t *end = json_array_get(link->outbox.ends, i);
        if (json_object_get(end, "unsent"))
            json_array_append(link->outbox.ends, end);
    }
    outbox_drop(&link->outbox.ends, count);

    g_autoptr(GArray) runs = g_array_new(FALSE, FALSE, sizeof(struct taken_run));
    read_runs(link, rows, sent, runs);
    unstarted_set_request(link->unstarted, 0);
    if (runs->len && link_begin_call(link)) {
        engine_fleet_took(link->engine, (struct taken_run *)(void *)runs->data, runs->len);
        link_end_call(link);
    }
}
