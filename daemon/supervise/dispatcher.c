#include "supervise/dispatcher.h"

#include "base/clock.h"
#include "base/fd.h"
#include "base/thread.h"
#include "supervise/supervisors.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <tpool.h>

enum { EVENTS_PER_TURN = 64, STEPS_PER_TURN = 64, HELPER_THREADS = 256 };

#define PENDING_INTERVAL (20 * USEC_MS) /* between looks at the deadlines of unstarted attempts */
#define SHRINK_DELAY (15 * USEC_SEC)    /* by then the store has the ends */
#define HAND_OVER_TIME (2 * USEC_SEC)
#define END_TIME (5 * USEC_SEC)

struct pending_lookup {
    struct lookup lookup;
    struct dispatcher *dispatcher;
    struct assignment *assignment; /* NULL if it has ended meanwhile */
};

struct inbox {
    pthread_mutex_t lock;
    GQueue assignments; /* new, or with new wishes */
    GSList *lookups, *disposals;
    bool is_asleep, must_return;
    int wake_fd;
};

enum phase { PHASE_SERVING, PHASE_LEAVING, PHASE_ENDING };

struct dispatcher {
    const struct runner_options *options;
    const struct helpers *helpers;
    const struct daemon_setting *daemon;
    struct tpool *helper_pool; /* for what can hang */
    struct inbox inbox;
    _Atomic uint64_t forgotten; /* acted on at the next turn, which is soon enough */

    /* The rest is the thread's or, before and after it, its starter's. */
    pthread_t thread;
    bool has_thread;
    enum phase phase;
    int epoll_fd;
    struct records *records;
    struct supervisors *supervisors; /* NULL unless it is open */
    GQueue assignments, changed;
    unsigned lookups;
    GSList *undisposed; /* for which there was no thread */
    GHashTable *refused_pools;
    usec_t pending_at, shrink_at, last_shrink_at;
};

/* The inbox */

static void lock_inbox(struct dispatcher *dispatcher)
{
    pthread_mutex_lock(&dispatcher->inbox.lock);
}

static void unlock_and_wake(struct dispatcher *dispatcher)
{
    struct inbox *inbox = &dispatcher->inbox;
    bool was_asleep = inbox->is_asleep;
    inbox->is_asleep = false;
    pthread_mutex_unlock(&inbox->lock);
    if (was_asleep)
        eventfd_write(inbox->wake_fd, 1);
}

static void post_and_unlock(struct assignment *assignment)
{
    struct dispatcher *dispatcher = assignment->dispatcher;
    if (!assignment->is_in_inbox)
        g_queue_push_tail_link(&dispatcher->inbox.assignments, &assignment->inbox_link);
    assignment->is_in_inbox = true;
    unlock_and_wake(dispatcher);
}

void dispatcher_start(struct dispatcher *dispatcher, struct job *job, char *error)
{
    struct assignment *assignment = job->handle = assignment_new(dispatcher, &dispatcher->changed);
    assignment->job = job;
    assignment->error = error;
    assignment->posted = (struct wishes){
        .level = job->deadlines.level,
        .reason = job->deadlines.stopped_as,
        .lease_term_at = job->deadlines.lease_term_at,
        .lease_kill_at = job->deadlines.lease_kill_at,
        .hold_position = OUTPUT_POSITION_NONE,
    };
    lock_inbox(dispatcher);
    post_and_unlock(assignment);
}

void dispatcher_adopt(struct job *job)
{
    ((struct assignment *)job->handle)->job = job;
}

void dispatcher_stop(struct job *job, enum run_result reason, enum stop_level level)
{
    struct assignment *assignment = job->handle;
    lock_inbox(assignment->dispatcher);
    if (assignment->posted.level == STOP_NONE)
        assignment->posted.reason = reason;
    assignment->posted.level = MAX(assignment->posted.level, level);
    post_and_unlock(assignment);
}

void dispatcher_renew(struct job *job, const struct fleet_lease *lease)
{
    struct assignment *assignment = job->handle;
    lock_inbox(assignment->dispatcher);
    assignment->posted.lease_term_at = lease->term_at;
    assignment->posted.lease_kill_at = lease->kill_at;
    post_and_unlock(assignment);
}

static void hold(void *context, uint64_t position)
{
    struct assignment *assignment = context;
    lock_inbox(assignment->dispatcher);
    assignment->posted.hold_position = position;
    assignment->posted.hold_renewed = boot_time();
    post_and_unlock(assignment);
}

void dispatcher_forget(struct dispatcher *dispatcher, uint64_t serial)
{
    if (serial > dispatcher->forgotten)
        dispatcher->forgotten = serial;
}

void dispatcher_defer(void *context, struct plugin_disposal *disposal)
{
    struct dispatcher *dispatcher = context;
    lock_inbox(dispatcher);
    dispatcher->inbox.disposals = g_slist_prepend(dispatcher->inbox.disposals, disposal);
    unlock_and_wake(dispatcher);
}

/* Starting */

static void fail_for_lack(struct assignment *assignment, int error)
{
    assignment_fail(assignment, describe_start_failure(
                                    (struct start_failure){ START_RESOURCES, error }, "the run"));
}

static void open_feed(struct assignment *assignment, struct feed_options options)
{
    options.receipt = record_receipt(assignment->record);
    options.hold = hold;
    options.context = assignment;
    assignment->feed = feed_new(assignment->dispatcher->options->outputs, &options);
}

static void queue_for_supervisor(struct dispatcher *dispatcher, struct assignment *assignment,
                                 const struct lookup *lookup)
{
    assignment->record = dispatcher->records ? records_take(dispatcher->records) : NULL;
    if (!assignment->record) {
        fail_for_lack(assignment, dispatcher->records ? errno : ENOMEM);
        return;
    }
    open_feed(assignment, feed_options_of(assignment->job));
    uint64_t first_hold = feed_first_hold(assignment->feed);
    if (first_hold != OUTPUT_POSITION_NONE) {
        lock_inbox(dispatcher);
        if (!assignment->posted.hold_renewed)
            assignment->wishes.hold_position = assignment->posted.hold_position = first_hold;
        pthread_mutex_unlock(&dispatcher->inbox.lock);
    }
    assignment->request =
        request_new(dispatcher->daemon, assignment->job, lookup, feed_path(assignment->feed));
    assignment->has_preface = lookup && lookup->env_file.doubt;
    supervisors_queue(dispatcher->supervisors, assignment);
}

static int look_up(void *argument)
{
    struct pending_lookup *pending = argument;
    struct dispatcher *dispatcher = pending->dispatcher;
    lookup_perform(&pending->lookup);
    lock_inbox(dispatcher);
    dispatcher->inbox.lookups = g_slist_prepend(dispatcher->inbox.lookups, pending);
    unlock_and_wake(dispatcher);
    return 0;
}

static void free_lookup(void *data)
{
    struct pending_lookup *pending = data;
    pending->dispatcher->lookups--;
    if (pending->assignment)
        pending->assignment->lookup = NULL;
    lookup_clear(&pending->lookup);
    g_free(pending);
}

static void start_lookup(struct dispatcher *dispatcher, struct assignment *assignment)
{
    struct pending_lookup *pending = assignment->lookup = g_new(struct pending_lookup, 1);
    *pending = (struct pending_lookup){ .dispatcher = dispatcher, .assignment = assignment };
    lookup_init(&pending->lookup, assignment->job, dispatcher->options->outputs);
    dispatcher->lookups++;
    int failure = tpool_execute(dispatcher->helper_pool, look_up, pending);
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
        queue_for_supervisor(pending->dispatcher, pending->assignment, &pending->lookup);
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
    if (assignment->wishes.level != STOP_NONE)
        return assignment->wishes.reason;
    if (now >= assignment->job->deadlines.timeout_at)
        return RESULT_TIMEOUT;
    return now >= assignment->wishes.lease_term_at ? RESULT_LOST : RESULT_NONE;
}

static void begin(struct dispatcher *dispatcher, struct assignment *assignment)
{
    assignment->has_begun = true;
    g_queue_push_tail_link(&dispatcher->assignments, &assignment->link);
    if (assignment->error || assignment->wishes.level != STOP_NONE ||
        dispatcher->phase == PHASE_ENDING)
        assignment_mark_changed(assignment);
    else if (needs_lookup(assignment->job->task))
        start_lookup(dispatcher, assignment);
    else
        queue_for_supervisor(dispatcher, assignment, NULL);
}

static void grant_wishes(struct dispatcher *dispatcher, struct assignment *assignment)
{
    if (!assignment->has_begun) {
        begin(dispatcher, assignment);
    } else if (assignment->supervisor) {
        record_set_wishes(assignment->record, &assignment->wishes);
        supervisors_poke(assignment);
    } else if (is_pending(assignment) && assignment->wishes.level != STOP_NONE) {
        call_off(assignment);
    }
}

static void check_pending(struct dispatcher *dispatcher, usec_t now)
{
    dispatcher->pending_at = USEC_NEVER;
    for (GList *link = dispatcher->assignments.head; link; link = link->next)
        if (is_pending(link->data) && stopped_before_start(link->data, now) != RESULT_NONE)
            call_off(link->data);
}

/* Plugins that have been replaced */

static void dispose(void *data)
{
    struct plugin_disposal *disposal = data;
    disposal->run(disposal);
}

static int dispose_all(void *disposals)
{
    g_slist_free_full(disposals, dispose);
    return 0;
}

static void start_disposals(struct dispatcher *dispatcher, GSList *disposals)
{
    for (GSList *link = disposals; link; link = link->next)
        supervisors_drop_hosts(dispatcher->supervisors,
                               ((struct plugin_disposal *)link->data)->group);
    disposals = g_slist_concat(disposals, dispatcher->undisposed);
    dispatcher->undisposed =
        tpool_execute(dispatcher->helper_pool, dispose_all, disposals) < 0 ? disposals : NULL;
}

static void empty_inbox(struct dispatcher *dispatcher)
{
    struct inbox *inbox = &dispatcher->inbox;
    lock_inbox(dispatcher);
    GSList *lookups = g_steal_pointer(&inbox->lookups);
    GSList *disposals = g_steal_pointer(&inbox->disposals);
    for (guint count = inbox->assignments.length; count > 0; count--) {
        struct assignment *assignment = g_queue_pop_head_link(&inbox->assignments)->data;
        assignment->is_in_inbox = false;
        assignment->wishes = assignment->posted;
        pthread_mutex_unlock(&inbox->lock);
        grant_wishes(dispatcher, assignment);
        lock_inbox(dispatcher);
    }
    pthread_mutex_unlock(&inbox->lock);

    g_slist_free_full(g_slist_reverse(lookups), finish_lookup);
    if (disposals)
        start_disposals(dispatcher, disposals);
}

/* Ending */

static void discard(struct dispatcher *dispatcher, struct assignment *assignment)
{
    feed_free(assignment->feed);
    lock_inbox(dispatcher);
    if (assignment->is_in_inbox)
        g_queue_unlink(&dispatcher->inbox.assignments, &assignment->inbox_link);
    pthread_mutex_unlock(&dispatcher->inbox.lock);
    if (assignment->has_begun)
        g_queue_unlink(&dispatcher->assignments, &assignment->link);
    assignment_free(assignment);
}

static void retire(struct dispatcher *dispatcher, struct assignment *assignment)
{
    struct record *record = assignment->record;
    discard(dispatcher, assignment);
    if (!record)
        return;
    records_release(dispatcher->records, record);
    if (records_have_grown(dispatcher->records)) {
        dispatcher->last_shrink_at = boot_time() + SHRINK_DELAY;
        dispatcher->shrink_at = MIN(dispatcher->shrink_at, dispatcher->last_shrink_at);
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

static void tell_refusal(struct dispatcher *dispatcher, const char *pool,
                         const struct record *record)
{
    if (record->refused_pool_step == START_DONE ||
        !g_hash_table_add(dispatcher->refused_pools, g_strdup(pool)))
        return;
    event_bus_say(dispatcher->options->events, EVENT_TROUBLE, "pool %s: cannot set %s: %s", pool,
                  record->refused_pool_step == START_CPUS ? "cpus" : "nice",
                  g_strerror(record->refused_pool_errno));
}

/* Returns true if the feed has more to do. */
static bool report_end(struct dispatcher *dispatcher, struct assignment *assignment)
{
    struct job *job = assignment->job;
    if (job->pool)
        tell_refusal(dispatcher, job->pool->name, assignment->record);
    job->outcome = record_outcome(assignment->record);
    bool is_behind = feed_finish(assignment->feed, &job->outcome);
    if (!is_behind && !assignment->supervisor)
        assignment->record->last_receipt = job->outcome.receipt.value;
    job->outcome.serial = records_stamp(dispatcher->records, assignment->record);
    report(assignment);
    return is_behind;
}

/* Returns true if the feed has more to do. */
static bool feed_on(struct dispatcher *dispatcher, struct assignment *assignment)
{
    if (feed_step(assignment->feed))
        return true;
    if (!assignment->has_ended || assignment->is_reported)
        return false;
    if (assignment->job)
        return report_end(dispatcher, assignment);
    assignment->is_reported = true;
    return feed_finish(assignment->feed, NULL);
}

static void progress(struct dispatcher *dispatcher, struct assignment *assignment)
{
    bool owes_report =
        !assignment->is_reported && !(assignment->record && assignment->record->is_stored);
    if (dispatcher->phase == PHASE_LEAVING || (dispatcher->phase == PHASE_ENDING && owes_report) ||
        is_pending(assignment))
        return;
    if (!assignment->record || (!assignment->supervisor && !assignment->has_ended)) {
        report_unstarted(assignment);
        retire(dispatcher, assignment);
    } else if (feed_on(dispatcher, assignment)) {
        assignment_mark_changed(assignment);
    } else if (!assignment->supervisor) {
        feed_flush(assignment->feed);
        retire(dispatcher, assignment);
    }
}

/* The loop */

static void progress_some(struct dispatcher *dispatcher)
{
    for (guint count = MIN(dispatcher->changed.length, STEPS_PER_TURN); count > 0; count--) {
        struct assignment *assignment = g_queue_pop_head_link(&dispatcher->changed)->data;
        assignment->is_changed = false;
        progress(dispatcher, assignment);
    }
}

/* Returns when it must be called again, at the latest. */
static usec_t work(struct dispatcher *dispatcher)
{
    if (dispatcher->records)
        records_forget(dispatcher->records, dispatcher->forgotten);
    progress_some(dispatcher);
    empty_inbox(dispatcher);

    usec_t now = boot_time();
    if (now >= dispatcher->pending_at)
        check_pending(dispatcher, now);
    if (now >= dispatcher->shrink_at) {
        dispatcher->shrink_at = now < dispatcher->last_shrink_at ? now + SHRINK_DELAY : USEC_NEVER;
        records_shrink(dispatcher->records);
    }
    usec_t next = supervisors_serve(dispatcher->supervisors, now);
    if (!dispatcher->lookups && !supervisors_are_awaited(dispatcher->supervisors))
        dispatcher->pending_at = USEC_NEVER;
    else if (dispatcher->pending_at == USEC_NEVER)
        dispatcher->pending_at = now + PENDING_INTERVAL;
    return dispatcher->changed.head ? now
                                    : MIN(next, MIN(dispatcher->pending_at, dispatcher->shrink_at));
}

static int timeout_ms(usec_t time)
{
    if (time == USEC_NEVER)
        return -1;
    usec_t left = time - boot_time();
    return left > 0 ? (int)((left + USEC_MS - 1) / USEC_MS) : 0;
}

/* Returns false if the thread must return. */
static bool take_turn(struct dispatcher *dispatcher, usec_t until)
{
    struct inbox *inbox = &dispatcher->inbox;
    usec_t next = work(dispatcher);
    int timeout = timeout_ms(MIN(next, until));

    lock_inbox(dispatcher);
    bool must_return = inbox->must_return;
    if (must_return || inbox->assignments.head || inbox->lookups || inbox->disposals)
        timeout = 0;
    inbox->is_asleep = timeout != 0;
    pthread_mutex_unlock(&inbox->lock);

    struct epoll_event events[EVENTS_PER_TURN];
    int count = epoll_wait(dispatcher->epoll_fd, events, EVENTS_PER_TURN, timeout);
    lock_inbox(dispatcher);
    inbox->is_asleep = false;
    pthread_mutex_unlock(&inbox->lock);

    for (int i = 0; i < count; i++)
        if (events[i].data.ptr)
            supervisors_hear(dispatcher->supervisors, events[i].data.ptr);
    return !must_return;
}

static void *serve(void *dispatcher)
{
    while (take_turn(dispatcher, USEC_NEVER))
        continue;
    return NULL;
}

/* Opening and closing */

struct dispatcher *dispatcher_new(const struct runner_options *options,
                                  const struct helpers *helpers,
                                  const struct daemon_setting *daemon)
{
    struct dispatcher *dispatcher = g_new(struct dispatcher, 1);
    *dispatcher = (struct dispatcher){
        .options = options,
        .helpers = helpers,
        .daemon = daemon,
        .inbox = { .lock = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP,
                   .wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK) },
        .epoll_fd = epoll_create1(EPOLL_CLOEXEC),
        .refused_pools = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
        .pending_at = USEC_NEVER,
        .shrink_at = USEC_NEVER,
    };
    struct tpool_config config = tpool_cached();
    config.settings.max = HELPER_THREADS;
    config.settings.queue = TPOOL_QUEUE_UNBOUNDED;
    config.settings.grow_first = true;
    config.threads.name = "look-up";

    /* Edge-triggered, so that it need never be read. */
    struct epoll_event wake = { .events = EPOLLIN | EPOLLET };
    if (dispatcher->epoll_fd >= 0 && dispatcher->inbox.wake_fd >= 0 &&
        epoll_ctl(dispatcher->epoll_fd, EPOLL_CTL_ADD, dispatcher->inbox.wake_fd, &wake) == 0 &&
        (errno = -tpool_create(&config, &dispatcher->helper_pool)) == 0)
        return dispatcher;
    int error = errno;
    dispatcher_free(dispatcher);
    errno = error;
    return NULL;
}

struct adoption {
    struct dispatcher *dispatcher;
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
    struct dispatcher *dispatcher = adoption->dispatcher;
    if (record->is_stored && record->last_receipt && record->receipt >= record->last_receipt) {
        records_release(dispatcher->records, record);
        return;
    }
    struct assignment *assignment = assignment_new(dispatcher, &dispatcher->changed);
    assignment->has_begun = true;
    assignment->record = record;
    assignment->posted = assignment->wishes = record_wishes(record);
    g_queue_push_tail_link(&dispatcher->assignments, &assignment->link);

    struct found_attempt found = record_found(record);
    open_feed(assignment, record_feed_options(record, &found));
    supervisors_adopt(dispatcher->supervisors, assignment);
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
    if (a->start.time != b->start.time)
        return a->start.time < b->start.time ? -1 : 1;
    return (a->run > b->run) - (a->run < b->run);
}

GArray *dispatcher_open(struct dispatcher *dispatcher, uint64_t saved_identity, uint64_t last_end,
                        uint64_t *identity)
{
    const struct runner_options *options = dispatcher->options;
    g_autofree char *folder = g_strconcat(options->socket_path, ".runs", NULL);
    dispatcher->records = records_open(folder, options->events);
    g_autofree char *trouble =
        dispatcher->records ? NULL : g_strdup_printf("cannot keep records: %s", g_strerror(errno));
    dispatcher->supervisors = supervisors_new(
        &(struct supervisors_options){ dispatcher->helpers, dispatcher->daemon, dispatcher->records,
                                       dispatcher->epoll_fd, options->place, options->context });

    struct adoption adoption = { dispatcher,
                                 g_array_new(false, false, sizeof(struct found_attempt)) };
    g_array_set_clear_func(adoption.found, clear_found);
    *identity = 0;
    if (dispatcher->records) {
        trouble = supervisors_start_parent(dispatcher->supervisors);
        *identity =
            records_adopt(dispatcher->records, saved_identity, last_end, adopt_record, &adoption);
    }
    if (trouble)
        event_bus_say(options->events, EVENT_TROUBLE, "%s", trouble);

    /* Ends are reported in this order too. */
    g_array_sort(adoption.found, compare_ages);
    for (guint i = 0; i < adoption.found->len; i++) {
        struct assignment *assignment =
            g_array_index(adoption.found, struct found_attempt, i).handle;
        g_queue_unlink(&dispatcher->changed, &assignment->changed_link);
        g_queue_push_tail_link(&dispatcher->changed, &assignment->changed_link);
    }
    return adoption.found;
}

bool dispatcher_serve(struct dispatcher *dispatcher, char **error)
{
    dispatcher->has_thread =
        thread_start(&dispatcher->thread, "runner", SIGNALS_BLOCKED, serve, dispatcher, error);
    return dispatcher->has_thread;
}

static void stop_thread(struct dispatcher *dispatcher)
{
    lock_inbox(dispatcher);
    dispatcher->inbox.must_return = true;
    unlock_and_wake(dispatcher);
    pthread_join(dispatcher->thread, NULL);
    dispatcher->has_thread = dispatcher->inbox.must_return = false;
}

static bool has_handed_over(const struct dispatcher *dispatcher)
{
    for (const GList *link = dispatcher->assignments.head; link; link = link->next) {
        const struct assignment *assignment = link->data;
        if (is_pending(assignment) ||
            (assignment->supervisor && record_state(assignment->record) == RECORD_OFFERED))
            return false;
    }
    return true;
}

/* Nothing says when an offer has been taken, so this looks often. */
static void hand_over(struct dispatcher *dispatcher)
{
    usec_t deadline = boot_time() + HAND_OVER_TIME;
    work(dispatcher);
    for (usec_t now; !has_handed_over(dispatcher) && (now = boot_time()) < deadline;)
        take_turn(dispatcher, now + USEC_MS);
}

static void end_runs(struct dispatcher *dispatcher)
{
    usec_t deadline = boot_time() + END_TIME;
    empty_inbox(dispatcher);
    for (GList *link = dispatcher->assignments.head; link; link = link->next) {
        struct assignment *assignment = link->data;
        if (is_pending(assignment))
            call_off(assignment);
        if (!assignment->supervisor)
            continue;
        assignment->record->kills_background = true;
        lock_inbox(dispatcher);
        if (assignment->posted.level == STOP_NONE)
            assignment->posted.reason = RESULT_INTERRUPTED;
        assignment->posted.level = STOP_KILL;
        post_and_unlock(assignment);
    }
    supervisors_dismiss_all(dispatcher->supervisors);
    while (boot_time() < deadline && !supervisors_are_gone(dispatcher->supervisors))
        take_turn(dispatcher, deadline);
    while (boot_time() < deadline && dispatcher->changed.head)
        progress_some(dispatcher);
}

bool dispatcher_close(struct dispatcher *dispatcher, bool ends_runs)
{
    if (dispatcher->has_thread)
        stop_thread(dispatcher);
    if (dispatcher->supervisors) {
        dispatcher->phase = ends_runs ? PHASE_ENDING : PHASE_LEAVING;
        (ends_runs ? end_runs : hand_over)(dispatcher);
        for (GList *link = dispatcher->assignments.head; link; link = link->next)
            if (is_pending(link->data))
                call_off(link->data);
        g_clear_pointer(&dispatcher->supervisors, supervisors_free);
    }
    lock_inbox(dispatcher);
    GSList *finished = g_steal_pointer(&dispatcher->inbox.lookups);
    pthread_mutex_unlock(&dispatcher->inbox.lock);
    g_slist_free_full(finished, free_lookup);
    return dispatcher->lookups == 0;
}

static GSList *take_disposals(struct dispatcher *dispatcher)
{
    return g_slist_concat(g_steal_pointer(&dispatcher->inbox.disposals),
                          g_steal_pointer(&dispatcher->undisposed));
}

void dispatcher_free(struct dispatcher *dispatcher)
{
    dispatcher_close(dispatcher, false);
    tpool_destroy(dispatcher->helper_pool);
    g_slist_free_full(dispatcher->inbox.lookups, free_lookup);
    for (GSList *disposals; (disposals = take_disposals(dispatcher));)
        dispose_all(disposals);
    while (dispatcher->assignments.head)
        discard(dispatcher, dispatcher->assignments.head->data);
    while (dispatcher->inbox.assignments.head)
        discard(dispatcher, dispatcher->inbox.assignments.head->data);

    if (dispatcher->records) {
        records_forget(dispatcher->records, dispatcher->forgotten);
        if (dispatcher->phase == PHASE_ENDING)
            records_remove(dispatcher->records);
    }
    records_free(dispatcher->records);
    fd_close(&dispatcher->epoll_fd);
    fd_close(&dispatcher->inbox.wake_fd);
    pthread_mutex_destroy(&dispatcher->inbox.lock);
    g_hash_table_unref(dispatcher->refused_pools);
    g_free(dispatcher);
}
