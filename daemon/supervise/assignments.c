#include "supervise/assignments.h"

#include "base/clock.h"
#include "base/numbers.h"
#include "supervise/hearing.h"

#include <tpool.h>

enum { STEPS_PER_TURN = 64 };

#define CHECK_INTERVAL (20 * USEC_MS) /* between looks at the deadlines of unstarted attempts */
#define SHRINK_DELAY (15 * USEC_SEC)  /* by then the store has the ends */

struct pending_lookup {
    struct lookup lookup;
    struct assignments *assignments;
    struct assignment *assignment; /* NULL if it has ended meanwhile */
};

/* Starting */

static void fail_for_lack(struct assignment *assignment, int error)
{
    assignment_fail(assignment, describe_start_failure(
                                    (struct start_failure){ START_RESOURCES, error }, "the run"));
}

static void open_feed(struct assignments *assignments, struct assignment *assignment,
                      struct feed_options options)
{
    options.receipt = record_receipt(assignment->record);
    options.hold = inbox_hold;
    options.context = assignment;
    assignment->feed = feed_new(assignments->options->outputs, &options);
}

static void queue_for_supervisor(struct assignments *assignments, struct assignment *assignment,
                                 const struct lookup *lookup)
{
    assignment->record = assignments->records ? records_take(assignments->records) : NULL;
    if (!assignment->record) {
        fail_for_lack(assignment, assignments->records ? errno : ENOMEM);
        return;
    }
    open_feed(assignments, assignment, feed_options_of(assignment->job));
    uint64_t first_hold = feed_first_hold(assignment->feed);
    if (first_hold != OUTPUT_POSITION_NONE)
        inbox_set_first_hold(assignment, first_hold);
    assignment->request =
        request_new(assignments->daemon, assignment->job, lookup, feed_path(assignment->feed));
    assignment->has_preface = lookup && lookup->env_file.doubt;
    supervisors_queue(assignments->supervisors, assignment);
}

static int look_up(void *argument)
{
    struct pending_lookup *pending = argument;
    lookup_perform(&pending->lookup);
    inbox_add_lookup(&pending->assignments->inbox, pending);
    return 0;
}

static void free_lookup(void *data)
{
    struct pending_lookup *pending = data;
    pending->assignments->lookups--;
    if (pending->assignment)
        pending->assignment->lookup = NULL;
    lookup_clear(&pending->lookup);
    g_free(pending);
}

static void start_lookup(struct assignments *assignments, struct assignment *assignment)
{
    struct pending_lookup *pending = assignment->lookup = g_new(struct pending_lookup, 1);
    *pending = (struct pending_lookup){ .assignments = assignments, .assignment = assignment };
    lookup_init(&pending->lookup, assignment->job, assignments->options->outputs);
    assignments->lookups++;
    int failure = tpool_execute(assignments->helper_pool, look_up, pending);
    if (failure) {
        free_lookup(pending);
        fail_for_lack(assignment, failure == -ECHILD ? EAGAIN : -failure);
    }
}

static void finish_lookup(void *data)
{
    struct pending_lookup *pending = data;
    if (pending->assignment && pending->lookup.error)
        assignment_fail(pending->assignment, g_steal_pointer(&pending->lookup.error));
    else if (pending->assignment)
        queue_for_supervisor(pending->assignments, pending->assignment, &pending->lookup);
    free_lookup(pending);
}

static bool is_pending(const struct assignment *assignment)
{
    return assignment->lookup || assignment->queue;
}

static void call_off(struct assignment *assignment)
{
    if (assignment->lookup)
        ((struct pending_lookup *)g_steal_pointer(&assignment->lookup))->assignment = NULL;
    supervisors_withdraw(assignment);
    assignment_mark_changed(assignment);
}

/* Until a supervisor has the attempt, its deadlines are kept here. */
static enum run_result stopped_before_start(const struct assignment *assignment, usec_t now)
{
    if (assignment->orders.level != STOP_NONE)
        return assignment->orders.reason;
    if (now >= assignment->job->deadlines.timeout_at)
        return RESULT_TIMEOUT;
    return now >= assignment->orders.lease_term_at ? RESULT_LOST : RESULT_NONE;
}

static void enlist(struct assignments *assignments, struct assignment *assignment)
{
    assignment->changed = &assignments->changed;
    g_queue_push_tail_link(&assignments->all, &assignment->link);
}

static void begin(struct assignments *assignments, struct assignment *assignment)
{
    enlist(assignments, assignment);
    if (assignment->error || assignment->orders.level != STOP_NONE ||
        assignments->phase == RUNNER_ENDING)
        assignment_mark_changed(assignment);
    else if (needs_lookup(assignment->job->task))
        start_lookup(assignments, assignment);
    else
        queue_for_supervisor(assignments, assignment, NULL);
}

static void follow_orders(void *assignments, struct assignment *assignment)
{
    if (!assignment->changed) {
        begin(assignments, assignment);
    } else if (assignment->supervisor) {
        record_set_orders(assignment->record, &assignment->orders);
        supervisor_ask_to_look(assignment->supervisor);
    } else if (is_pending(assignment) && assignment->orders.level != STOP_NONE) {
        call_off(assignment);
    }
}

static void check_pending(struct assignments *assignments, usec_t now)
{
    assignments->check_at = USEC_NEVER;
    for (GList *link = assignments->all.head; link; link = link->next)
        if (is_pending(link->data) && stopped_before_start(link->data, now) != RESULT_NONE)
            call_off(link->data);
}

/* Ending */

static void discard(struct assignments *assignments, struct assignment *assignment)
{
    feed_free(assignment->feed);
    inbox_remove(assignment);
    if (assignment->changed)
        g_queue_unlink(&assignments->all, &assignment->link);
    assignment_free(assignment);
}

static void retire(struct assignments *assignments, struct assignment *assignment)
{
    struct record *record = assignment->record;
    discard(assignments, assignment);
    if (!record)
        return;
    records_release(assignments->records, record);
    if (records_have_grown(assignments->records)) {
        assignments->last_shrink_at = boot_time() + SHRINK_DELAY;
        assignments->shrink_at = MIN(assignments->shrink_at, assignments->last_shrink_at);
    }
}

static void report(struct assignment *assignment)
{
    struct job *job = g_steal_pointer(&assignment->job);
    assignment->is_reported = true;
    job->ended(job);
}

static void report_unstarted(struct assignment *assignment)
{
    usec_t now = boot_time();
    assignment->job->outcome = (struct job_outcome){
        .stopped_as = assignment->error ? RESULT_NONE : stopped_before_start(assignment, now),
        .exit_status = -1,
        .ended = now,
    };
    assignment->job->outcome.error = g_steal_pointer(&assignment->error);
    report(assignment);
}

static void tell_refusal(struct assignments *assignments, const char *pool,
                         const struct record *record)
{
    if (record->refused_pool_step == START_DONE ||
        !g_hash_table_add(assignments->refused_pools, g_strdup(pool)))
        return;
    event_bus_say(assignments->options->events, EVENT_TROUBLE, "pool %s: cannot set %s: %s", pool,
                  record->refused_pool_step == START_CPUS ? "cpus" : "nice",
                  g_strerror(record->refused_pool_errno));
}

/* Returns true if the feed has more to do. */
static bool report_end(struct assignments *assignments, struct assignment *assignment)
{
    struct job *job = assignment->job;
    if (job->pool)
        tell_refusal(assignments, job->pool->name, assignment->record);
    job->outcome = record_outcome(assignment->record);
    bool is_behind = feed_finish(assignment->feed, &job->outcome);
    if (!is_behind && !assignment->supervisor)
        assignment->record->last_receipt = job->outcome.receipt.value;
    job->outcome.serial = records_stamp(assignments->records, assignment->record);
    report(assignment);
    return is_behind;
}

/* Returns true if the feed has more to do. */
static bool feed_on(struct assignments *assignments, struct assignment *assignment)
{
    if (feed_step(assignment->feed))
        return true;
    if (!assignment->has_ended || assignment->is_reported)
        return false;
    if (assignment->job)
        return report_end(assignments, assignment);
    assignment->is_reported = true;
    return feed_finish(assignment->feed, NULL);
}

static void progress(struct assignments *assignments, struct assignment *assignment)
{
    bool owes_report =
        !assignment->is_reported && !(assignment->record && assignment->record->is_stored);
    if (assignments->phase == RUNNER_LEAVING ||
        (assignments->phase == RUNNER_ENDING && owes_report) || is_pending(assignment))
        return;
    if (!assignment->record || (!assignment->supervisor && !assignment->has_ended)) {
        report_unstarted(assignment);
        retire(assignments, assignment);
    } else if (feed_on(assignments, assignment)) {
        assignment_mark_changed(assignment);
    } else if (!assignment->supervisor) {
        feed_flush(assignment->feed);
        retire(assignments, assignment);
    }
}

/* Adopting */

struct adoption {
    struct assignments *assignments;
    GArray *found;
};

static void clear_found(void *data)
{
    struct found_attempt *found = data;
    g_free(found->task);
    g_free(found->pool);
}

/* Of a stored end, only lines that did not reach the log may be left to do. */
static void adopt_record(void *context, struct record *record)
{
    struct adoption *adoption = context;
    struct assignments *assignments = adoption->assignments;
    if (record->is_stored && record->last_receipt && record->receipt >= record->last_receipt) {
        records_release(assignments->records, record);
        return;
    }
    struct assignment *assignment = assignment_new(&assignments->inbox);
    enlist(assignments, assignment);
    assignment->record = record;
    assignment->posted = assignment->orders = record_orders(record);

    struct found_attempt found = record_found(record);
    open_feed(assignments, assignment, record_feed_options(record, &found));
    hearing_adopt(assignments->supervisors, assignment);
    found.has_ended = assignment->has_ended;
    found.handle = assignment;
    if (record->is_stored)
        clear_found(&found);
    else
        g_array_append_val(adoption->found, found);
}

static int compare_ages(const void *first, const void *second)
{
    const struct found_attempt *a = first, *b = second;
    return a->start.time != b->start.time ? COMPARE(a->start.time, b->start.time)
                                          : COMPARE(a->run, b->run);
}

GArray *assignments_adopt(struct assignments *assignments, uint64_t saved_identity,
                          uint64_t last_end, uint64_t *identity)
{
    struct adoption adoption = { assignments,
                                 g_array_new(false, false, sizeof(struct found_attempt)) };
    g_array_set_clear_func(adoption.found, clear_found);
    *identity = assignments->records ? records_adopt(assignments->records, saved_identity, last_end,
                                                     adopt_record, &adoption)
                                     : 0;

    /* Ends are reported in this order too. */
    g_array_sort(adoption.found, compare_ages);
    for (guint i = 0; i < adoption.found->len; i++) {
        struct assignment *assignment =
            g_array_index(adoption.found, struct found_attempt, i).handle;
        g_queue_unlink(&assignments->changed, &assignment->changed_link);
        g_queue_push_tail_link(&assignments->changed, &assignment->changed_link);
    }
    return adoption.found;
}

/* The thread's turns */

void assignments_progress(struct assignments *assignments)
{
    for (guint count = MIN(assignments->changed.length, STEPS_PER_TURN); count > 0; count--) {
        struct assignment *assignment = g_queue_pop_head_link(&assignments->changed)->data;
        assignment->is_changed = false;
        progress(assignments, assignment);
    }
}

void assignments_read_inbox(struct assignments *assignments)
{
    struct inbox *inbox = &assignments->inbox;
    inbox_take_assignments(inbox, follow_orders, assignments);
    if (assignments->lookups)
        g_slist_free_full(g_slist_reverse(inbox_take(inbox, &inbox->lookups)), finish_lookup);
}

usec_t assignments_pass_time(struct assignments *assignments, usec_t now)
{
    if (now >= assignments->check_at)
        check_pending(assignments, now);
    if (now >= assignments->shrink_at) {
        assignments->shrink_at =
            now < assignments->last_shrink_at ? now + SHRINK_DELAY : USEC_NEVER;
        records_shrink(assignments->records);
    }
    usec_t next = hearing_look_for_unconnected(assignments->supervisors, now);
    next = usec_earlier(next, supervisors_serve(assignments->supervisors, now));
    if (!assignments->lookups && !supervisors_are_awaited(assignments->supervisors))
        assignments->check_at = USEC_NEVER;
    else if (assignments->check_at == USEC_NEVER)
        assignments->check_at = now + CHECK_INTERVAL;
    next = usec_earlier(next, usec_earlier(assignments->check_at, assignments->shrink_at));
    return assignments->changed.head ? now : next;
}

/* Closing */

bool assignments_are_taken(const struct assignments *assignments)
{
    for (const GList *link = assignments->all.head; link; link = link->next) {
        const struct assignment *assignment = link->data;
        if (is_pending(assignment) ||
            (assignment->supervisor && record_state(assignment->record) == RECORD_OFFERED))
            return false;
    }
    return true;
}

bool assignments_call_off(struct assignments *assignments)
{
    for (GList *link = assignments->all.head; link; link = link->next)
        if (is_pending(link->data))
            call_off(link->data);
    g_slist_free_full(inbox_take(&assignments->inbox, &assignments->inbox.lookups), free_lookup);
    return assignments->lookups == 0;
}

void assignments_kill(struct assignments *assignments)
{
    assignments_read_inbox(assignments);
    assignments_call_off(assignments);
    for (GList *link = assignments->all.head; link; link = link->next) {
        struct assignment *assignment = link->data;
        if (assignment->supervisor) {
            assignment->record->kills_background = true;
            inbox_stop(assignment, RESULT_INTERRUPTED, STOP_KILL);
        }
    }
}

void assignments_discard(struct assignments *assignments)
{
    assignments_call_off(assignments);
    while (assignments->all.head)
        discard(assignments, assignments->all.head->data);
    while (assignments->inbox.assignments.head)
        discard(assignments, assignments->inbox.assignments.head->data);
}
