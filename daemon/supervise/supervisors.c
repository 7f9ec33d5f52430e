/* An attempt waits for an idle supervisor, and waiting attempts have new ones forked, a few at a
 * time. So a burst of quick runs is served by few supervisors.
 *
 * A plugin's run first needs a host. Most are over long before a new host could start. So when
 * every CPU already has a busy host, a run waits in line for one, and starts another only if the
 * line has stopped moving. A thousand quick runs then share a few hosts, and slow ones hold the
 * rest up for only a moment. */
#include "supervise/supervisors.h"

#include "base/clock.h"
#include "base/fd.h"
#include "supervise/parent.h"
#include "supervise/shortcut.h"

#include <signal.h>
#include <sys/epoll.h>
#include <sys/socket.h>

enum { FORKS_AT_ONCE = 4, SUPERVISORS_LOST_MAX = 4 * FORKS_AT_ONCE };

#define HOST_WAIT (5 * USEC_MS)
#define LINE_STANDSTILL (2 * USEC_MS)
#define SPARE_HOST_LIFETIME (30 * USEC_SEC)
#define SPARE_LIFETIME (75 * USEC_SEC) /* past the next turn of jobs that run each minute */
#define TRIM_INTERVAL (30 * USEC_SEC)
#define RECONNECT_INTERVAL (20 * USEC_MS)
#define REAP_TIME_MAX (2 * USEC_SEC)

struct supervisor {
    int fd;          /* -1 while it is unconnected: it has a run, and no connection */
    pid_t pid;       /* 0 until it is ready */
    unsigned parent; /* the count of parents when it was forked; 0 if it was adopted */
    struct assignment *assignment;
    GString *signature; /* set if it has a host */
    struct shortcut shortcut;
    uint64_t sequence; /* of its latest request */

    /* What a host's processes print between runs is logged under its latest. */
    struct feed_options latest; /* it owns the strings */
    struct feed *strays;        /* NULL until they print */

    struct member member; /* of idle ones, longest idle first, or of unconnected ones */
    usec_t queued_at;
};

/* The hosts of one plugin group. */
struct host_set {
    int plugin_fd;
    GQueue idle;
    unsigned busy; /* those being started too */
    GQueue line;
    usec_t line_moved;
};

struct supervisors {
    const struct daemon_setting *daemon;
    struct records *records;
    int epoll_fd;
    unsigned cpu_count;
    int parent_fd;
    unsigned parent_count; /* rises when a parent starts and when it goes */
    bool are_dismissed;

    GHashTable *all;
    GQueue idle, unconnected;
    unsigned forks;
    GQueue waiting; /* attempts */

    GHashTable *host_sets;  /* by plugin group */
    GPtrArray *lines;       /* the host sets in which some run may be waiting */
    struct outputs *strays; /* apart from the runs' own, and with no files */
    usec_t trim_at, reconnect_at;
    struct message_buffer buffer;
};

static void enqueue(struct supervisor *supervisor, GQueue *queue)
{
    member_move(&supervisor->member, queue);
    supervisor->queued_at = boot_time();
}

/* Closes the descriptor if it fails. */
static bool watch(const struct supervisors *supervisors, int *fd, void *source)
{
    struct epoll_event event = { .events = EPOLLIN, .data.ptr = source };
    if (*fd >= 0 && epoll_ctl(supervisors->epoll_fd, EPOLL_CTL_ADD, *fd, &event) < 0)
        fd_close(fd);
    return *fd >= 0;
}

/* Closing would not end the watch while a plugin's fork has a copy of the descriptor. */
static void unwatch(const struct supervisors *supervisors, int *fd)
{
    if (*fd >= 0)
        epoll_ctl(supervisors->epoll_fd, EPOLL_CTL_DEL, *fd, NULL);
    fd_close(fd);
}

static struct supervisor *add_supervisor(struct supervisors *supervisors)
{
    struct supervisor *supervisor = g_new(struct supervisor, 1);
    *supervisor =
        (struct supervisor){ .fd = -1, .shortcut = SHORTCUT_NONE, .member.link.data = supervisor };
    g_hash_table_add(supervisors->all, supervisor);
    return supervisor;
}

static void forget_latest_run(struct supervisor *supervisor)
{
    g_clear_pointer(&supervisor->strays, feed_free);
    g_free((char *)supervisor->latest.task);
    g_free((char *)supervisor->latest.pool);
}

static void set_latest_run(struct supervisor *supervisor, const struct job *job)
{
    if (supervisor->strays)
        feed_flush(supervisor->strays);
    forget_latest_run(supervisor);
    supervisor->latest = feed_options_of(job);
    supervisor->latest.task = g_strdup(job->task->name);
    supervisor->latest.pool = g_strdup(job->pool->name);
    supervisor->latest.keep = 0;
}

static void free_supervisor(void *data)
{
    struct supervisor *supervisor = data;
    forget_latest_run(supervisor);
    member_move(&supervisor->member, NULL);
    fd_close(&supervisor->fd);
    shortcut_close(&supervisor->shortcut);
    if (supervisor->signature)
        g_string_free(supervisor->signature, true);
    g_free(supervisor);
}

/* A message that finds no room has others ahead of it, which do as well. */
void supervisor_ask_to_look(const struct supervisor *supervisor)
{
    if (supervisor->fd >= 0)
        message_send(supervisor->fd, &(struct envelope){ .message.kind = MESSAGE_LOOK });
    else if (supervisor->pid > 0)
        kill(supervisor->pid, SIGCONT);
}

/* It is freed when it hangs up. */
static void dismiss(struct supervisor *supervisor)
{
    member_move(&supervisor->member, NULL);
    shutdown(supervisor->fd, SHUT_WR);
}

static void dismiss_queue(GQueue *idle)
{
    while (idle->head)
        dismiss(idle->head->data);
}

static void dismiss_idle(struct supervisors *supervisors)
{
    dismiss_queue(&supervisors->idle);
    GHashTableIter each;
    g_hash_table_iter_init(&each, supervisors->host_sets);
    for (void *hosts; g_hash_table_iter_next(&each, NULL, &hosts);)
        dismiss_queue(&((struct host_set *)hosts)->idle);
}

/* Attempts that wait */

void supervisors_withdraw(struct assignment *assignment)
{
    member_move(&assignment->waiting, NULL);
    if (assignment->hosts && assignment->counts_as_busy)
        assignment->hosts->busy--;
    assignment->counts_as_busy = false;
}

static void fail(struct assignment *assignment, char *error)
{
    supervisors_withdraw(assignment);
    assignment_fail(assignment, error);
}

static void fail_to_start(const struct supervisors *supervisors, struct assignment *assignment,
                          struct start_failure failure)
{
    const char *subject = assignment->hosts ? supervisors->daemon->host_path : "the run";
    fail(assignment, describe_start_failure(failure, subject));
}

/* Returns false if it has failed, since so many supervisors have died before they took it. */
static bool try_another(struct assignment *assignment)
{
    if (++assignment->supervisors_lost <= SUPERVISORS_LOST_MAX)
        return true;
    fail(assignment, g_strdup("cannot start the run: each new supervisor dies"));
    return false;
}

static struct host_set *host_set_of(struct supervisors *supervisors, const struct job *job)
{
    const struct plugin_group *group = plugin_task_group(job->task);
    struct host_set *hosts = g_hash_table_lookup(supervisors->host_sets, group);
    if (!hosts) {
        hosts = g_new0(struct host_set, 1);
        hosts->plugin_fd = plugin_group_fd(group);
        g_hash_table_insert(supervisors->host_sets, (void *)group, hosts);
    }
    return hosts;
}

void supervisors_queue(struct supervisors *supervisors, struct assignment *assignment)
{
    if (assignment->job->task->action != ACTION_PLUGIN) {
        member_move(&assignment->waiting, &supervisors->waiting);
        return;
    }
    assignment->hosts = host_set_of(supervisors, assignment->job);
    if (!assignment->signature)
        assignment->signature =
            request_host_signature(assignment->request, assignment->job->pool->name);
    assignment->queued_at = boot_time();
    member_move(&assignment->waiting, &assignment->hosts->line);
    if (!g_ptr_array_find(supervisors->lines, assignment->hosts, NULL))
        g_ptr_array_add(supervisors->lines, assignment->hosts);
}

bool supervisors_are_awaited(const struct supervisors *supervisors)
{
    return supervisors->waiting.head || supervisors->lines->len > 0;
}

static void count_as_busy(struct assignment *assignment)
{
    assignment->hosts->busy += !assignment->counts_as_busy;
    assignment->counts_as_busy = true;
}

/* Returns false if the attempt has to go by way of the supervisor. */
static bool send_by_shortcut(struct supervisors *supervisors, struct supervisor *supervisor,
                             const struct assignment *assignment)
{
    const GString *request = assignment->request;
    if (assignment->has_preface || !shortcut_can_send(&supervisor->shortcut, request->len))
        return false;
    unsigned number = records_number(supervisors->records, assignment->record);
    if (!shortcut_send(&supervisor->shortcut, assignment->record, number, request->str,
                       request->len))
        supervisor_ask_to_look(supervisor);
    return true;
}

/* If the supervisor has died, the attempt stays where it waits. */
static void offer(struct supervisors *supervisors, struct supervisor *supervisor,
                  struct assignment *assignment)
{
    struct record *record = assignment->record;
    bool starts_host = assignment->hosts && !supervisor->signature;
    record_offer(record, assignment->job, &assignment->orders, supervisor->pid);
    request_header_of(assignment->request)->sequence = ++supervisor->sequence;
    struct start_failure failure = { START_DONE, 0 };
    if (!send_by_shortcut(supervisors, supervisor, assignment))
        failure = send_start(supervisor->fd, supervisors->daemon, supervisors->records, record,
                             assignment->request, starts_host ? assignment->hosts->plugin_fd : -1);
    if (failure.step != START_DONE) {
        record_set_state(record, RECORD_FREE);
        if (failure.error == EPIPE || failure.error == ECONNRESET)
            dismiss(supervisor);
        else
            fail_to_start(supervisors, assignment, failure);
        return;
    }
    member_move(&assignment->waiting, NULL);
    member_move(&supervisor->member, NULL);
    assignment->supervisor = supervisor;
    supervisor->assignment = assignment;
    if (!assignment->hosts)
        return;
    count_as_busy(assignment);
    set_latest_run(supervisor, assignment->job);
    if (starts_host)
        supervisor->signature =
            g_string_new_len(assignment->signature->str, assignment->signature->len);
}

/* Looks from `from` towards the longest idle. */
static struct supervisor *find_host(const GList *from, const GString *signature)
{
    for (; from; from = from->prev)
        if (g_string_equal(((struct supervisor *)from->data)->signature, signature))
            return from->data;
    return NULL;
}

/* Returns when the first in line will have waited enough. */
static usec_t serve_line(struct supervisors *supervisors, struct host_set *hosts, usec_t now)
{
    while (hosts->line.head) {
        struct assignment *assignment = hosts->line.head->data;
        struct supervisor *host = find_host(hosts->idle.tail, assignment->signature);
        usec_t due = MAX(assignment->queued_at + HOST_WAIT, hosts->line_moved + LINE_STANDSTILL);
        if (host) {
            offer(supervisors, host, assignment);
        } else if (hosts->busy < supervisors->cpu_count || now >= due) {
            count_as_busy(assignment);
            member_move(&assignment->waiting, &supervisors->waiting);
        } else {
            return due;
        }
        hosts->line_moved = now;
    }
    return USEC_NEVER;
}

/* The parent */

char *supervisors_start_parent(struct supervisors *supervisors)
{
    const struct daemon_setting *daemon = supervisors->daemon;
    char *error = NULL;
    pid_t pid;
    supervisors->parent_fd = parent_start(daemon, supervisors->records, &pid, &error);
    if (!error && !watch(supervisors, &supervisors->parent_fd, supervisors))
        error = g_strdup_printf("cannot watch " SUPERVISOR_NAME ": %s", g_strerror(errno));
    if (error)
        return error;
    supervisors->parent_count++;
    if (daemon->place)
        daemon->place(daemon->context, pid);
    return NULL;
}

/* Nothing would kill the processes of its supervisors if they died, so they take no more runs. */
static void lose_parent(struct supervisors *supervisors)
{
    unwatch(supervisors, &supervisors->parent_fd);
    supervisors->parent_count++;
    dismiss_idle(supervisors);
}

/* A failure is that of the first attempt that waits. */
static void ask_for_fork(struct supervisors *supervisors, struct assignment *first)
{
    char *error = supervisors->parent_fd < 0 ? supervisors_start_parent(supervisors) : NULL;
    if (error) {
        fail(first, error);
        return;
    }
    struct supervisor *supervisor = add_supervisor(supervisors);
    supervisor->parent = supervisors->parent_count;
    supervisor->fd = parent_fork(supervisors->parent_fd);
    if (watch(supervisors, &supervisor->fd, supervisor)) {
        supervisors->forks++;
        return;
    }
    int failure = errno;
    g_hash_table_remove(supervisors->all, supervisor);
    if (failure != EPIPE && failure != ECONNRESET)
        fail_to_start(supervisors, first, (struct start_failure){ START_RESOURCES, failure });
    else if (try_another(first))
        lose_parent(supervisors);
}

/* Spares */

static void plan_trim(struct supervisors *supervisors)
{
    if (supervisors->trim_at == USEC_NEVER)
        supervisors->trim_at = boot_time() + TRIM_INTERVAL;
}

static bool is_spare(const struct supervisor *supervisor)
{
    for (const GList *later = supervisor->member.link.next; later; later = later->next)
        if (!supervisor->signature ||
            g_string_equal(supervisor->signature, ((struct supervisor *)later->data)->signature))
            return true;
    return false;
}

/* The one that was used last stays for good, and so does such a host of each signature. */
static void trim_queue(struct supervisors *supervisors, GQueue *idle, usec_t idle_before)
{
    for (GList *link = idle->head, *next; link; link = next) {
        struct supervisor *supervisor = link->data;
        next = link->next;
        if (is_spare(supervisor) && supervisor->queued_at <= idle_before)
            dismiss(supervisor);
        else if (is_spare(supervisor))
            plan_trim(supervisors);
    }
}

static void trim(struct supervisors *supervisors, usec_t now)
{
    supervisors->trim_at = USEC_NEVER;
    trim_queue(supervisors, &supervisors->idle, now - SPARE_LIFETIME);
    GHashTableIter each;
    g_hash_table_iter_init(&each, supervisors->host_sets);
    for (void *hosts; g_hash_table_iter_next(&each, NULL, &hosts);)
        trim_queue(supervisors, &((struct host_set *)hosts)->idle, now - SPARE_HOST_LIFETIME);
}

/* It waits for the next attempt, or is dismissed. */
static void make_idle(struct supervisors *supervisors, struct supervisor *supervisor,
                      struct host_set *hosts)
{
    GQueue *idle = hosts ? &hosts->idle : &supervisors->idle;
    bool has_dropped_plugin = supervisor->signature && !hosts;
    if (supervisor->parent != supervisors->parent_count || supervisors->are_dismissed ||
        has_dropped_plugin) {
        dismiss(supervisor);
        return;
    }
    if (supervisor->signature ? find_host(idle->tail, supervisor->signature) != NULL : idle->length)
        plan_trim(supervisors);
    enqueue(supervisor, idle);
}

/* Hearing from them */

static struct assignment *detach(struct supervisor *supervisor)
{
    struct assignment *assignment = g_steal_pointer(&supervisor->assignment);
    assignment->supervisor = NULL;
    supervisors_withdraw(assignment);
    return assignment;
}

static void take_chunk(struct assignment *assignment, const struct output_chunk *chunk,
                       bool is_stored)
{
    if (record_state(assignment->record) >= RECORD_ENDED &&
        chunk->position >= assignment->record->printed)
        assignment_note_end(assignment);
    if (feed_take(assignment->feed, chunk, is_stored))
        assignment_mark_changed(assignment);
}

static void hear_output(struct assignment *assignment, const struct envelope *envelope)
{
    const struct message *message = &envelope->message;
    if ((uint32_t)message->number >= STREAM_COUNT || message->length > MESSAGE_DATA_MAX)
        return;
    struct output_chunk chunk = {
        .position = message->position,
        .length = message->length,
        .data = envelope->data_length == message->length ? envelope->data : NULL,
        .stream = message->number,
        .time = message->time,
    };
    take_chunk(assignment, &chunk, message->flags & MESSAGE_IS_STORED);
}

static void hear_stray(struct supervisors *supervisors, struct supervisor *supervisor,
                       const struct envelope *envelope)
{
    if (!supervisor->strays)
        supervisor->strays = feed_new(supervisors->strays, &supervisor->latest);
    feed_print(supervisor->strays, envelope->message.number, envelope->data, envelope->data_length);
}

static void hear_state(struct supervisors *supervisors, struct supervisor *supervisor,
                       const struct message *message)
{
    struct assignment *assignment = supervisor->assignment;
    if (record_state(assignment->record) < RECORD_TAKEN)
        return;
    take_chunk(assignment, &(struct output_chunk){ .position = message->position }, true);
    if (message->number != RECORD_DONE || !assignment->has_ended)
        return;
    assignment_mark_changed(detach(supervisor));
    if (message->flags & MESSAGE_IS_REUSABLE && supervisor->parent)
        make_idle(supervisors, supervisor, assignment->hosts);
}

/* Returns false if the host had nothing to say. */
static bool hear_host(struct supervisors *supervisors, struct supervisor *supervisor)
{
    struct host_reply reply;
    enum message_arrival arrival = shortcut_receive(&supervisor->shortcut, &reply);
    if (arrival == MESSAGE_NONE)
        return false;
    struct assignment *assignment = supervisor->assignment;
    if (arrival == MESSAGE_HUNG_UP)
        unwatch(supervisors, &supervisor->shortcut.socket);
    if (!assignment || record_state(assignment->record) != RECORD_SENT)
        return true;
    if (arrival == MESSAGE_ARRIVED && reply.sequence == supervisor->sequence &&
        shortcut_end_run(&supervisor->shortcut, assignment->record, &reply)) {
        assignment_note_end(detach(supervisor));
        make_idle(supervisors, supervisor, assignment->hosts);
    } else {
        supervisor_ask_to_look(supervisor);
    }
    return true;
}

static void hear_greeting(struct supervisors *supervisors, struct supervisor *supervisor,
                          const struct message *message)
{
    struct assignment *first = g_queue_peek_head(&supervisors->waiting);
    supervisors->forks--;
    if (message->kind == MESSAGE_READY) {
        supervisor->pid = message->number;
        make_idle(supervisors, supervisor, NULL);
        return;
    }
    if (first && message->kind == MESSAGE_REFUSED)
        fail_to_start(supervisors, first,
                      (struct start_failure){ START_RESOURCES, message->number });
    else if (first)
        try_another(first);
    unwatch(supervisors, &supervisor->fd);
    g_hash_table_remove(supervisors->all, supervisor);
}

static void catch_up(struct assignment *assignment)
{
    feed_take_file(assignment->feed);
    assignment_note_end(assignment);
    assignment_mark_changed(assignment);
}

static void forget(struct supervisors *supervisors, struct supervisor *supervisor)
{
    if (supervisor->strays)
        feed_flush(supervisor->strays);
    records_remove_socket(supervisors->records, supervisor->pid);
    g_hash_table_remove(supervisors->all, supervisor);
}

static bool reconnect(struct supervisors *supervisors, struct supervisor *supervisor)
{
    supervisor->fd = records_connect(supervisors->records, supervisor->pid);
    if (watch(supervisors, &supervisor->fd, supervisor))
        member_move(&supervisor->member, NULL);
    return supervisor->fd >= 0;
}

/* An unconnected supervisor has exited, has died, or cannot be reached: its socket was deleted, or
 * there is no descriptor for it. A dead one's parent reaps it only once its processes have gone. */
static void look_at_unconnected(struct supervisors *supervisors, struct supervisor *supervisor,
                                usec_t now)
{
    struct assignment *assignment = supervisor->assignment;
    struct record *record = assignment->record;
    if (assignment->request &&
        record_move(record, record_ticket(record), RECORD_OFFERED, RECORD_FREE)) {
        detach(supervisor);
        forget(supervisors, supervisor);
        if (try_another(assignment))
            supervisors_queue(supervisors, assignment);
        return;
    }
    bool is_alive = records_supervisor_is_alive(supervisors->records, supervisor->pid);
    bool is_reaped = supervisor->pid <= 0 || kill(supervisor->pid, 0) < 0 ||
                     now - supervisor->queued_at >= REAP_TIME_MAX;
    if (record_state(record) == RECORD_DONE || (!is_alive && is_reaped)) {
        record_give_up(record);
        detach(supervisor);
        forget(supervisors, supervisor);
    } else if (is_alive) {
        supervisor->queued_at = now;
        reconnect(supervisors, supervisor);
    }
    catch_up(assignment);
}

/* Returns when to call it again, at the latest. */
static usec_t look_for_unconnected(struct supervisors *supervisors, usec_t now)
{
    if (now >= supervisors->reconnect_at) {
        supervisors->reconnect_at = now + RECONNECT_INTERVAL;
        for (GList *link = supervisors->unconnected.head, *next; link; link = next) {
            next = link->next;
            look_at_unconnected(supervisors, link->data, now);
        }
    }
    return supervisors->unconnected.head ? supervisors->reconnect_at : USEC_NEVER;
}

static void hear_hang_up(struct supervisors *supervisors, struct supervisor *supervisor)
{
    unwatch(supervisors, &supervisor->fd);
    unwatch(supervisors, &supervisor->shortcut.socket);
    if (!supervisor->assignment) {
        forget(supervisors, supervisor);
        return;
    }
    enqueue(supervisor, &supervisors->unconnected);
    look_at_unconnected(supervisors, supervisor, boot_time());
}

void supervisors_take_event(struct supervisors *supervisors, void *source)
{
    if (source == supervisors) {
        lose_parent(supervisors);
        return;
    }
    /* It has two sockets, and may have been freed on hearing the other. */
    struct supervisor *supervisor = source;
    if (!g_hash_table_contains(supervisors->all, supervisor) || supervisor->fd < 0 ||
        (supervisor->shortcut.socket >= 0 && hear_host(supervisors, supervisor)))
        return;
    struct envelope envelope;
    enum message_arrival arrival = message_receive(supervisor->fd, &supervisors->buffer, &envelope);
    if (envelope.message.kind == MESSAGE_SHORTCUT && supervisor->parent &&
        !supervisor->shortcut.memory) {
        shortcut_accept(&supervisor->shortcut, &envelope);
        watch(supervisors, &supervisor->shortcut.socket, supervisor);
    }
    envelope_close(&envelope);
    if (arrival == MESSAGE_NONE)
        return;
    if (supervisor->parent && !supervisor->pid)
        hear_greeting(supervisors, supervisor, &envelope.message);
    else if (arrival == MESSAGE_HUNG_UP)
        hear_hang_up(supervisors, supervisor);
    else if (supervisor->latest.task && envelope.message.kind == MESSAGE_STRAY)
        hear_stray(supervisors, supervisor, &envelope);
    else if (supervisor->assignment && envelope.message.kind == MESSAGE_OUTPUT)
        hear_output(supervisor->assignment, &envelope);
    else if (supervisor->assignment && envelope.message.kind == MESSAGE_STATE)
        hear_state(supervisors, supervisor, &envelope.message);
}

void supervisors_adopt(struct supervisors *supervisors, struct assignment *assignment)
{
    struct record *record = assignment->record;
    if (record_state(record) != RECORD_DONE) {
        struct supervisor *supervisor = assignment->supervisor = add_supervisor(supervisors);
        supervisor->pid = record->supervisor;
        supervisor->assignment = assignment;
        if (!reconnect(supervisors, supervisor)) {
            enqueue(supervisor, &supervisors->unconnected);
            look_at_unconnected(supervisors, supervisor, boot_time());
        }
    }
    catch_up(assignment);
}

/* The runner's turns */

usec_t supervisors_serve(struct supervisors *supervisors, usec_t now)
{
    usec_t next = look_for_unconnected(supervisors, now);
    if (now >= supervisors->trim_at)
        trim(supervisors, now);
    for (guint i = supervisors->lines->len; i-- > 0;) {
        usec_t due = serve_line(supervisors, supervisors->lines->pdata[i], now);
        if (due == USEC_NEVER)
            g_ptr_array_remove_index_fast(supervisors->lines, i);
        next = MIN(next, due);
    }
    while (supervisors->waiting.head && supervisors->idle.tail)
        offer(supervisors, supervisors->idle.tail->data, supervisors->waiting.head->data);
    while (supervisors->forks < MIN(supervisors->waiting.length, FORKS_AT_ONCE))
        ask_for_fork(supervisors, g_queue_peek_head(&supervisors->waiting));
    return MIN(next, supervisors->trim_at);
}

void supervisors_drop_hosts(struct supervisors *supervisors, const struct plugin_group *group)
{
    struct host_set *hosts = g_hash_table_lookup(supervisors->host_sets, group);
    if (!hosts)
        return;
    dismiss_queue(&hosts->idle);

    /* An end may be reported, and its plugin go, before its supervisor has said that it is done. */
    GHashTableIter each;
    g_hash_table_iter_init(&each, supervisors->all);
    for (void *supervisor; hosts->busy && g_hash_table_iter_next(&each, &supervisor, NULL);) {
        struct assignment *assignment = ((struct supervisor *)supervisor)->assignment;
        if (assignment && assignment->hosts == hosts) {
            supervisors_withdraw(assignment);
            assignment->hosts = NULL;
        }
    }
    g_ptr_array_remove_fast(supervisors->lines, hosts);
    g_hash_table_remove(supervisors->host_sets, group);
}

void supervisors_dismiss_all(struct supervisors *supervisors)
{
    supervisors->are_dismissed = true;
    dismiss_idle(supervisors);
    shutdown(supervisors->parent_fd, SHUT_WR);
}

bool supervisors_are_gone(const struct supervisors *supervisors)
{
    return supervisors->parent_fd < 0 && g_hash_table_size(supervisors->all) == 0;
}

struct supervisors *supervisors_new(const struct daemon_setting *daemon, struct records *records,
                                    int epoll_fd)
{
    struct supervisors *supervisors = g_new0(struct supervisors, 1);
    supervisors->daemon = daemon;
    supervisors->records = records;
    supervisors->epoll_fd = epoll_fd;
    supervisors->cpu_count = g_get_num_processors();
    supervisors->parent_fd = -1;
    supervisors->all = g_hash_table_new_full(NULL, NULL, free_supervisor, NULL);
    supervisors->host_sets = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    supervisors->lines = g_ptr_array_new();
    supervisors->strays = outputs_new("/dev/null", daemon->events);
    supervisors->trim_at = USEC_NEVER;
    return supervisors;
}

void supervisors_free(struct supervisors *supervisors)
{
    fd_close(&supervisors->parent_fd);
    g_hash_table_unref(supervisors->all);
    g_hash_table_unref(supervisors->host_sets);
    g_ptr_array_unref(supervisors->lines);
    outputs_free(supervisors->strays);
    g_free(supervisors);
}
