/* One thread takes each supervised attempt from its start or adoption to the report of its end. */
#include "supervise/system_runner.h"

#include "base/clock.h"
#include "base/fd.h"
#include "base/numbers.h"
#include "base/thread.h"
#include "plugin/in_process.h"
#include "supervise/inbox.h"
#include "supervise/parent.h"
#include "supervise/plugin_prepare.h"
#include "supervise/supervisors.h"

#include <signal.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <tpool.h>

enum { EVENTS_PER_TURN = 64, STEPS_PER_TURN = 64, HELPER_THREADS = 256 };

#define CHECK_INTERVAL (20 * USEC_MS) /* between looks at the deadlines of unstarted attempts */
#define SHRINK_DELAY (15 * USEC_SEC)  /* by then the store has the ends */
#define HAND_OVER_TIME (2 * USEC_SEC)
#define END_TIME (5 * USEC_SEC)

enum runner_phase {
    RUNNER_SERVING,
    RUNNER_LEAVING, /* the next daemon does all that is left */
    RUNNER_ENDING,  /* nothing starts, and no end is reported */
};

struct system_runner {
    struct runner runner; /* first, so that a cast leads back from it */
    struct daemon_setting daemon;
    struct in_process *in_process;
    struct inbox inbox;
    atomic_bool is_closed;
    _Atomic uint64_t forgotten; /* acted on at the next turn, which is soon enough */

    /* The rest is the thread's or, before and after it, its starter's. */
    pthread_t thread;
    bool has_thread;
    int epoll_fd;
    struct tpool *helper_pool; /* for what can hang */
    struct records *records;
    struct supervisors *supervisors; /* NULL unless the runner is open */
    enum runner_phase phase;

    GQueue all, changed; /* attempts */
    unsigned lookups;
    GSList *undisposed;        /* for which there was no thread */
    GHashTable *refused_pools; /* those whose cpus or nice the system has refused */
    usec_t check_at, shrink_at, last_shrink_at;
};

static struct system_runner *system_of(struct runner *runner)
{
    return (struct system_runner *)runner;
}

/* The task does not tell: an adopted job's may have changed, and a start may have failed. */
static bool is_in_process(const struct job *job)
{
    return *(const bool *)job->handle;
}

static void start(struct runner *runner, struct job *job)
{
    struct system_runner *system = system_of(runner);
    if (system->is_closed)
        return;
    if (!runs_in_process(job->task)) {
        inbox_start(&system->inbox, job, NULL);
        return;
    }
    struct start_failure failure = { START_RESOURCES, in_process_start(system->in_process, job) };
    if (failure.error)
        inbox_start(&system->inbox, job, describe_start_failure(failure, "a thread"));
}

static void adopt(G_GNUC_UNUSED struct runner *runner, struct job *job)
{
    ((struct assignment *)job->handle)->job = job;
}

static void stop(struct runner *runner, struct job *job, enum run_result reason,
                 enum stop_level level)
{
    if (system_of(runner)->is_closed)
        return;
    if (is_in_process(job))
        in_process_stop(job, reason, level);
    else
        inbox_stop(job->handle, reason, level);
}

static void renew(struct runner *runner, struct job *job, const struct fleet_lease *lease)
{
    if (system_of(runner)->is_closed)
        return;
    if (is_in_process(job))
        in_process_renew(job, lease);
    else
        inbox_renew(job->handle, lease);
}

static void forget(struct runner *runner, uint64_t serial)
{
    if (serial > system_of(runner)->forgotten)
        system_of(runner)->forgotten = serial;
}

struct pending_lookup {
    struct lookup lookup;
    struct system_runner *system;
    struct assignment *assignment; /* NULL if it has ended meanwhile */
};

/* Starting */

static void fail_for_lack(struct assignment *assignment, int error)
{
    assignment_fail(assignment, describe_start_failure(
                                    (struct start_failure){ START_RESOURCES, error }, "the run"));
}

static void open_feed(struct system_runner *system, struct assignment *assignment,
                      struct feed_options options)
{
    options.receipt = record_receipt(assignment->record);
    options.hold = inbox_hold;
    options.context = assignment;
    assignment->feed = feed_new(system->daemon.outputs, &options);
}

static void queue_for_supervisor(struct system_runner *system, struct assignment *assignment,
                                 const struct lookup *lookup)
{
    assignment->record = system->records ? records_take(system->records) : NULL;
    if (!assignment->record) {
        fail_for_lack(assignment, system->records ? errno : ENOMEM);
        return;
    }
    open_feed(system, assignment, feed_options_of(assignment->job));
    inbox_update_orders(assignment); /* a client may hold its output from the start */
    assignment->request =
        request_new(&system->daemon, assignment->job, lookup, feed_path(assignment->feed));
    assignment->has_preface = lookup && lookup->env_file.doubt;
    supervisors_queue(system->supervisors, assignment);
}

static int look_up(void *argument)
{
    struct pending_lookup *pending = argument;
    lookup_perform(&pending->lookup);
    inbox_add_lookup(&pending->system->inbox, pending);
    return 0;
}

static void free_lookup(void *data)
{
    struct pending_lookup *pending = data;
    pending->system->lookups--;
    if (pending->assignment)
        pending->assignment->lookup = NULL;
    lookup_clear(&pending->lookup);
    g_free(pending);
}

static void start_lookup(struct system_runner *system, struct assignment *assignment)
{
    struct pending_lookup *pending = assignment->lookup = g_new(struct pending_lookup, 1);
    *pending = (struct pending_lookup){ .system = system, .assignment = assignment };
    lookup_init(&pending->lookup, assignment->job, system->daemon.outputs);
    system->lookups++;
    int failure = tpool_execute(system->helper_pool, look_up, pending);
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
        queue_for_supervisor(pending->system, pending->assignment, &pending->lookup);
    free_lookup(pending);
}

static bool is_pending(const struct assignment *assignment)
{
    return assignment->lookup || assignment->waiting.queue;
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

static void enlist(struct system_runner *system, struct assignment *assignment)
{
    assignment->changed = &system->changed;
    member_move(&assignment->in_all, &system->all);
}

static void begin(struct system_runner *system, struct assignment *assignment)
{
    enlist(system, assignment);
    if (assignment->error || assignment->orders.level != STOP_NONE ||
        system->phase == RUNNER_ENDING)
        assignment_mark_changed(assignment);
    else if (needs_lookup(assignment->job->task))
        start_lookup(system, assignment);
    else
        queue_for_supervisor(system, assignment, NULL);
}

static void follow_orders(void *system, struct assignment *assignment)
{
    if (!assignment->changed) {
        begin(system, assignment);
    } else if (assignment->supervisor) {
        record_set_orders(assignment->record, &assignment->orders);
        supervisor_ask_to_look(assignment->supervisor);
    } else if (is_pending(assignment) && assignment->orders.level != STOP_NONE) {
        call_off(assignment);
    }
}

static void check_pending(struct system_runner *system, usec_t now)
{
    system->check_at = USEC_NEVER;
    for (GList *link = system->all.head; link; link = link->next)
        if (is_pending(link->data) && stopped_before_start(link->data, now) != RESULT_NONE)
            call_off(link->data);
}

/* Ending */

static void discard(struct assignment *assignment)
{
    feed_free(assignment->feed);
    inbox_remove(assignment);
    member_move(&assignment->in_all, NULL);
    assignment_free(assignment);
}

static void retire(struct system_runner *system, struct assignment *assignment)
{
    struct record *record = assignment->record;
    discard(assignment);
    if (!record)
        return;
    records_release(system->records, record);
    if (records_have_grown(system->records)) {
        system->last_shrink_at = boot_time() + SHRINK_DELAY;
        system->shrink_at = MIN(system->shrink_at, system->last_shrink_at);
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

static void tell_refusal(struct system_runner *system, const char *pool,
                         const struct record *record)
{
    if (record->refused_pool_step == START_DONE ||
        !g_hash_table_add(system->refused_pools, g_strdup(pool)))
        return;
    event_bus_say(system->daemon.events, EVENT_TROUBLE, "pool %s: cannot set %s: %s", pool,
                  record->refused_pool_step == START_CPUS ? "cpus" : "nice",
                  g_strerror(record->refused_pool_errno));
}

/* Returns true if the feed has more to do. */
static bool report_end(struct system_runner *system, struct assignment *assignment)
{
    struct job *job = assignment->job;
    if (job->pool)
        tell_refusal(system, job->pool->name, assignment->record);
    job->outcome = record_outcome(assignment->record);
    bool is_behind = feed_finish(assignment->feed, &job->outcome);
    if (!is_behind && !assignment->supervisor)
        assignment->record->last_receipt = job->outcome.receipt.value;
    job->outcome.serial = records_stamp(system->records, assignment->record);
    report(assignment);
    return is_behind;
}

/* Returns true if the feed has more to do. */
static bool feed_on(struct system_runner *system, struct assignment *assignment)
{
    if (feed_step(assignment->feed))
        return true;
    if (!assignment->has_ended || assignment->is_reported)
        return false;
    if (assignment->job)
        return report_end(system, assignment);
    assignment->is_reported = true;
    return feed_finish(assignment->feed, NULL);
}

static void progress(struct system_runner *system, struct assignment *assignment)
{
    bool owes_report =
        !assignment->is_reported && !(assignment->record && assignment->record->is_stored);
    if (system->phase == RUNNER_LEAVING || (system->phase == RUNNER_ENDING && owes_report) ||
        is_pending(assignment))
        return;
    if (!assignment->record || (!assignment->supervisor && !assignment->has_ended)) {
        report_unstarted(assignment);
        retire(system, assignment);
    } else if (feed_on(system, assignment)) {
        assignment_mark_changed(assignment);
    } else if (!assignment->supervisor) {
        feed_flush(assignment->feed);
        retire(system, assignment);
    }
}

/* Adopting */

struct adoption {
    struct system_runner *system;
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
    struct system_runner *system = adoption->system;
    if (record->is_stored && record->last_receipt && record->receipt >= record->last_receipt) {
        records_release(system->records, record);
        return;
    }
    struct assignment *assignment = assignment_new(&system->inbox);
    enlist(system, assignment);
    assignment->record = record;
    assignment->posted = assignment->orders = record_orders(record);

    struct found_attempt found = record_found(record);
    open_feed(system, assignment, record_feed_options(record, &found));
    supervisors_adopt(system->supervisors, assignment);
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

/* Takes on the records of an earlier daemon. */
static GArray *adopt_all(struct system_runner *system, uint64_t saved_identity, uint64_t last_end,
                         uint64_t *identity)
{
    struct adoption adoption = { system, g_array_new(false, false, sizeof(struct found_attempt)) };
    g_array_set_clear_func(adoption.found, clear_found);
    *identity = system->records ? records_adopt(system->records, saved_identity, last_end,
                                                adopt_record, &adoption)
                                : 0;

    /* Ends are reported in this order too. */
    g_array_sort(adoption.found, compare_ages);
    for (guint i = 0; i < adoption.found->len; i++) {
        struct assignment *assignment =
            g_array_index(adoption.found, struct found_attempt, i).handle;
        member_move(&assignment->in_changed, NULL);
        assignment_mark_changed(assignment);
    }
    return adoption.found;
}

/* The thread's turns */

/* Reports some of the ends and output that have come. */
static void progress_some(struct system_runner *system)
{
    for (guint count = MIN(system->changed.length, STEPS_PER_TURN); count > 0; count--) {
        struct assignment *assignment = system->changed.head->data;
        member_move(&assignment->in_changed, NULL);
        progress(system, assignment);
    }
}

/* Starts the new attempts, and passes on the new orders. */
static void read_inbox(struct system_runner *system)
{
    struct inbox *inbox = &system->inbox;
    inbox_take_assignments(inbox, follow_orders, system);
    if (system->lookups)
        g_slist_free_full(g_slist_reverse(inbox_take(inbox, &inbox->lookups)), finish_lookup);
}

/* Returns when to call it again, at the latest. */
static usec_t pass_time(struct system_runner *system, usec_t now)
{
    if (now >= system->check_at)
        check_pending(system, now);
    if (now >= system->shrink_at) {
        system->shrink_at = now < system->last_shrink_at ? now + SHRINK_DELAY : USEC_NEVER;
        records_shrink(system->records);
    }
    usec_t next = supervisors_serve(system->supervisors, now);
    if (!system->lookups && !supervisors_are_awaited(system->supervisors))
        system->check_at = USEC_NEVER;
    else if (system->check_at == USEC_NEVER)
        system->check_at = now + CHECK_INTERVAL;
    next = usec_earlier(next, usec_earlier(system->check_at, system->shrink_at));
    return system->changed.head ? now : next;
}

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

/* Of plugins that have been replaced. */
static void start_disposals(struct system_runner *system)
{
    GSList *disposals = inbox_take(&system->inbox, &system->inbox.disposals);
    if (!disposals)
        return;
    for (GSList *link = disposals; link; link = link->next)
        supervisors_drop_hosts(system->supervisors, ((struct plugin_disposal *)link->data)->group);
    disposals = g_slist_concat(disposals, system->undisposed);
    system->undisposed =
        tpool_execute(system->helper_pool, dispose_all, disposals) < 0 ? disposals : NULL;
}

/* Returns when it must be called again, at the latest. */
static usec_t work(struct system_runner *system)
{
    if (system->records)
        records_forget(system->records, system->forgotten);
    progress_some(system);
    read_inbox(system);
    start_disposals(system);
    return pass_time(system, boot_time());
}

static int timeout_ms(usec_t time)
{
    if (time == USEC_NEVER)
        return -1;
    usec_t left = time - boot_time();
    return left > 0 ? (int)((left + USEC_MS - 1) / USEC_MS) : 0;
}

/* Not sd-event, which makes a call to epoll_wait() for each event: two runs that end together are
 * here reported in one turn. */
static void take_turn(struct system_runner *system, usec_t until)
{
    int timeout = timeout_ms(usec_earlier(work(system), until));
    bool is_empty = inbox_sleep(&system->inbox);
    struct epoll_event events[EVENTS_PER_TURN];
    int count = epoll_wait(system->epoll_fd, events, EVENTS_PER_TURN, is_empty ? timeout : 0);
    inbox_wake(&system->inbox);
    for (int i = 0; i < count; i++)
        if (events[i].data.ptr)
            supervisors_take_event(system->supervisors, events[i].data.ptr);
}

static void *serve(void *system)
{
    while (!system_of(system)->is_closed)
        take_turn(system, USEC_NEVER);
    return NULL;
}

/* Opening */

/* Sets errno on failure. */
static bool prepare_thread(struct system_runner *system)
{
    struct tpool_config config = tpool_cached();
    config.settings.max = HELPER_THREADS;
    config.settings.queue = TPOOL_QUEUE_UNBOUNDED;
    config.settings.grow_first = true;
    config.threads.name = "look-up";

    /* Edge-triggered, so that it need never be read. */
    struct epoll_event wake = { .events = EPOLLIN | EPOLLET };
    system->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    return inbox_init(&system->inbox) && system->epoll_fd >= 0 &&
           epoll_ctl(system->epoll_fd, EPOLL_CTL_ADD, system->inbox.wake_fd, &wake) == 0 &&
           (errno = -tpool_create(&config, &system->helper_pool)) == 0;
}

struct runner *system_runner_new(const struct runner_options *options, char **error)
{
    /* If the daemon's parent ignored it, a plugin could not wait for a child. */
    signal(SIGCHLD, SIG_DFL);

    struct system_runner *system = g_new(struct system_runner, 1);
    *system = (struct system_runner){
        .runner = { start, adopt, stop, renew, forget },
        .daemon = { .socket_path = g_strdup(options->socket_path),
                    .helper_dir = g_strdup(options->helper_dir),
                    .outputs = options->outputs,
                    .events = options->events,
                    .cgroups = options->cgroups,
                    .place = options->place,
                    .context = options->context },
        .in_process = in_process_new(options->outputs, options->events),
        .refused_pools = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
        .check_at = USEC_NEVER,
        .shrink_at = USEC_NEVER,
    };
    daemon_setting_complete(&system->daemon);
    if (prepare_thread(system))
        return &system->runner;
    *error = g_strdup_printf("cannot prepare to run tasks: %s", g_strerror(errno));
    system_runner_free(&system->runner);
    return NULL;
}

void system_runner_prepare(void *runner, struct config *config, task_complaint *complain,
                           void *loader)
{
    struct system_runner *system = runner;
    plugins_prepare(&system->daemon, &system->inbox, config, complain, loader);
}

GArray *system_runner_open(struct runner *runner, uint64_t saved_identity, uint64_t last_end,
                           uint64_t *identity)
{
    struct system_runner *system = system_of(runner);
    const struct daemon_setting *daemon = &system->daemon;
    g_autofree char *folder = g_strconcat(daemon->socket_path, ".runs", NULL);
    struct records *records = system->records = records_open(folder, daemon->events);
    g_autofree char *trouble =
        records ? NULL : g_strdup_printf("cannot keep records: %s", g_strerror(errno));
    system->supervisors = supervisors_new(daemon, records, system->epoll_fd);
    if (records)
        trouble = supervisors_start_parent(system->supervisors);
    if (trouble)
        event_bus_say(daemon->events, EVENT_TROUBLE, "%s", trouble);
    return adopt_all(system, saved_identity, last_end, identity);
}

bool system_runner_serve(struct runner *runner, char **error)
{
    struct system_runner *system = system_of(runner);
    system->has_thread =
        thread_start(&system->thread, "runner", SIGNALS_BLOCKED, serve, system, error);
    return system->has_thread;
}

/* Closing */

/* Whether a supervisor or a host has every attempt. */
static bool are_all_taken(const struct system_runner *system)
{
    for (const GList *link = system->all.head; link; link = link->next) {
        const struct assignment *assignment = link->data;
        if (is_pending(assignment) ||
            (assignment->supervisor && record_state(assignment->record) == RECORD_OFFERED))
            return false;
    }
    return true;
}

/* Gives up those that no supervisor has yet. Returns false if a look-up is still under way. */
static bool call_off_all(struct system_runner *system)
{
    for (GList *link = system->all.head; link; link = link->next)
        if (is_pending(link->data))
            call_off(link->data);
    g_slist_free_full(inbox_take(&system->inbox, &system->inbox.lookups), free_lookup);
    return system->lookups == 0;
}

/* Nothing says when an offer has been taken, so this looks often. */
static void hand_over(struct system_runner *system)
{
    usec_t deadline = boot_time() + HAND_OVER_TIME;
    work(system);
    for (usec_t now; !are_all_taken(system) && (now = boot_time()) < deadline;)
        take_turn(system, now + USEC_MS);
}

static void end_runs(struct system_runner *system)
{
    usec_t deadline = boot_time() + END_TIME;
    read_inbox(system);
    call_off_all(system);
    for (GList *link = system->all.head; link; link = link->next) {
        struct assignment *assignment = link->data;
        if (assignment->supervisor) {
            assignment->record->kills_background = true;
            inbox_stop(assignment, RESULT_INTERRUPTED, STOP_KILL);
        }
    }
    supervisors_dismiss_all(system->supervisors);
    while (boot_time() < deadline && !supervisors_are_gone(system->supervisors))
        take_turn(system, deadline);
    while (boot_time() < deadline && system->changed.head)
        progress_some(system);
}

static bool close_runner(struct system_runner *system, bool ends_runs)
{
    system->is_closed = true;
    bool has_plugins_ended = in_process_close(system->in_process);
    if (system->has_thread) {
        eventfd_write(system->inbox.wake_fd, 1);
        pthread_join(system->thread, NULL);
        system->has_thread = false;
    }
    if (system->supervisors) {
        system->phase = ends_runs ? RUNNER_ENDING : RUNNER_LEAVING;
        (ends_runs ? end_runs : hand_over)(system);
    }
    bool has_lookups_ended = call_off_all(system);
    g_clear_pointer(&system->supervisors, supervisors_free);
    return has_plugins_ended && has_lookups_ended;
}

bool system_runner_leave(struct runner *runner)
{
    return close_runner(system_of(runner), false);
}

bool system_runner_end(struct runner *runner)
{
    return close_runner(system_of(runner), true);
}

void system_runner_free(struct runner *runner)
{
    struct system_runner *system = system_of(runner);
    if (!system)
        return;
    close_runner(system, false);
    in_process_free(system->in_process);
    tpool_destroy(system->helper_pool);
    dispose_all(system->undisposed);
    while (system->inbox.disposals)
        dispose_all(g_steal_pointer(&system->inbox.disposals));
    call_off_all(system);
    while (system->all.head)
        discard(system->all.head->data);
    while (system->inbox.assignments.head)
        discard(system->inbox.assignments.head->data);
    if (system->records) {
        records_forget(system->records, system->forgotten);
        if (system->phase == RUNNER_ENDING)
            records_remove(system->records);
    }
    records_free(system->records);
    inbox_clear(&system->inbox);
    g_hash_table_unref(system->refused_pools);
    fd_close(&system->epoll_fd);
    daemon_setting_clear(&system->daemon);
    g_free(system);
}

bool system_runner_only_checks(const struct runner *runner)
{
    return !((const struct system_runner *)runner)->daemon.socket_path;
}

const char *system_runner_helper_dir(const struct runner *runner)
{
    return ((const struct system_runner *)runner)->daemon.helper_dir;
}
