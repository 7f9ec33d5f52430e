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

#include <signal.h>
#include <sys/epoll.h>
#include <sys/socket.h>

enum { FORKS_AT_ONCE = 4, SUPERVISORS_LOST_MAX = 4 * FORKS_AT_ONCE };

#define HOST_WAIT (5 * USEC_MS)
#define LINE_STANDSTILL (2 * USEC_MS)
#define SPARE_HOST_LIFETIME (30 * USEC_SEC)
#define SPARE_LIFETIME (75 * USEC_SEC) /* past the next turn of jobs that run each minute */
#define TRIM_INTERVAL (30 * USEC_SEC)

void supervisor_move_to(struct supervisor *supervisor, GQueue *queue)
{
    if (supervisor->queue)
        g_queue_unlink(supervisor->queue, &supervisor->link);
    supervisor->queue = queue;
    if (queue) {
        g_queue_push_tail_link(queue, &supervisor->link);
        supervisor->queued_at = boot_time();
    }
}

bool supervisors_watch(const struct supervisors *supervisors, int *fd, void *source)
{
    struct epoll_event event = { .events = EPOLLIN, .data.ptr = source };
    if (*fd >= 0 && epoll_ctl(supervisors->options.epoll_fd, EPOLL_CTL_ADD, *fd, &event) < 0)
        fd_close(fd);
    return *fd >= 0;
}

/* Closing would not end the watch while a plugin's fork has a copy of the descriptor. */
void supervisors_unwatch(const struct supervisors *supervisors, int *fd)
{
    if (*fd >= 0)
        epoll_ctl(supervisors->options.epoll_fd, EPOLL_CTL_DEL, *fd, NULL);
    fd_close(fd);
}

struct supervisor *supervisors_add(struct supervisors *supervisors)
{
    struct supervisor *supervisor = g_new(struct supervisor, 1);
    *supervisor =
        (struct supervisor){ .fd = -1, .shortcut = SHORTCUT_NONE, .link.data = supervisor };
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
    supervisor_move_to(supervisor, NULL);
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
    supervisor_move_to(supervisor, NULL);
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
    assignment_dequeue(assignment);
    if (assignment->counts_as_busy)
        assignment->hosts->busy--;
    assignment->counts_as_busy = false;
}

static void fail(struct assignment *assignment, char *error)
{
    supervisors_withdraw(assignment);
    assignment_fail(assignment, error);
}

void supervisors_fail(const struct supervisors *supervisors, struct assignment *assignment,
                      struct start_failure failure)
{
    const char *subject = assignment->hosts ? supervisors->options.daemon->host_path : "the run";
    fail(assignment, describe_start_failure(failure, subject));
}

bool supervisors_try_another(struct assignment *assignment)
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
        assignment_enqueue(assignment, &supervisors->waiting);
        return;
    }
    assignment->hosts = host_set_of(supervisors, assignment->job);
    if (!assignment->signature)
        assignment->signature =
            request_host_signature(assignment->request, assignment->job->pool->name);
    assignment->queued_at = boot_time();
    assignment_enqueue(assignment, &assignment->hosts->line);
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
    unsigned number = records_number(supervisors->options.records, assignment->record);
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
        failure = send_start(supervisor->fd, supervisors->options.helpers,
                             supervisors->options.records, record, assignment->request,
                             starts_host ? assignment->hosts->plugin_fd : -1);
    if (failure.step != START_DONE) {
        record_set_state(record, RECORD_FREE);
        if (failure.error == EPIPE || failure.error == ECONNRESET)
            dismiss(supervisor);
        else
            supervisors_fail(supervisors, assignment, failure);
        return;
    }
    assignment_dequeue(assignment);
    supervisor_move_to(supervisor, NULL);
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
            assignment_enqueue(assignment, &supervisors->waiting);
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
    const struct supervisors_options *options = &supervisors->options;
    char *error = NULL;
    pid_t pid;
    supervisors->parent_fd = parent_start(options->helpers, options->records, &pid, &error);
    if (!error && !supervisors_watch(supervisors, &supervisors->parent_fd, supervisors))
        error = g_strdup_printf("cannot watch " SUPERVISOR_NAME ": %s", g_strerror(errno));
    if (error)
        return error;
    supervisors->parent_count++;
    if (options->place)
        options->place(options->context, pid);
    return NULL;
}

/* Nothing would kill the processes of its supervisors if they died, so they take no more runs. */
void supervisors_lose_parent(struct supervisors *supervisors)
{
    supervisors_unwatch(supervisors, &supervisors->parent_fd);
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
    struct supervisor *supervisor = supervisors_add(supervisors);
    supervisor->parent = supervisors->parent_count;
    supervisor->fd = parent_fork(supervisors->parent_fd);
    if (supervisors_watch(supervisors, &supervisor->fd, supervisor)) {
        supervisors->forks++;
        return;
    }
    int failure = errno;
    g_hash_table_remove(supervisors->all, supervisor);
    if (failure != EPIPE && failure != ECONNRESET)
        supervisors_fail(supervisors, first, (struct start_failure){ START_RESOURCES, failure });
    else if (supervisors_try_another(first))
        supervisors_lose_parent(supervisors);
}

/* Spares */

static void plan_trim(struct supervisors *supervisors)
{
    if (supervisors->trim_at == USEC_NEVER)
        supervisors->trim_at = boot_time() + TRIM_INTERVAL;
}

static bool is_spare(const struct supervisor *supervisor)
{
    for (const GList *later = supervisor->link.next; later; later = later->next)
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

void supervisors_make_idle(struct supervisors *supervisors, struct supervisor *supervisor,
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
    supervisor_move_to(supervisor, idle);
}

usec_t supervisors_serve(struct supervisors *supervisors, usec_t now)
{
    if (now >= supervisors->trim_at)
        trim(supervisors, now);

    usec_t next = USEC_NEVER;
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

struct supervisors *supervisors_new(const struct supervisors_options *options)
{
    struct supervisors *supervisors = g_new0(struct supervisors, 1);
    supervisors->options = *options;
    supervisors->cpu_count = g_get_num_processors();
    supervisors->parent_fd = -1;
    supervisors->all = g_hash_table_new_full(NULL, NULL, free_supervisor, NULL);
    supervisors->host_sets = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    supervisors->lines = g_ptr_array_new();
    supervisors->strays = outputs_new("/dev/null", options->events);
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
