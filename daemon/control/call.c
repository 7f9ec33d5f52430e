#include "control/call.h"

#include "store/database.h"

#include "base/fd.h"
#include "tpool.h"

#include <errno.h>
#include <sys/eventfd.h>
#include <unistd.h>

/* A kept thread lets root find and cancel a task that has used up all the others. */
static struct tpool *workers_new(const char *name, unsigned kept, unsigned threads)
{
    struct tpool_config config = {
        .settings = { .core = kept,
                      .max = threads,
                      .keep_alive = TPOOL_SEC,
                      .grow_first = true,
                      .queue = TPOOL_QUEUE_UNBOUNDED },
        .threads.name = name,
    };
    struct tpool *pool = NULL;
    if (tpool_create(&config, &pool) == 0)
        tpool_prestart(pool);
    return pool;
}

bool calls_open(struct calls *calls, const struct control_options *daemon, char **error)
{
    calls->daemon = *daemon;
    pthread_mutex_init(&calls->lock, NULL);
    calls->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    calls->users = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    calls->user_workers = workers_new("ctl-user", 0, 2 * USER_MAX_CALLS);
    calls->workers = workers_new("ctl", 1, 4);
    if (calls->wake_fd >= 0 && calls->user_workers && calls->workers)
        return true;
    *error = g_strdup_printf("cannot serve the control socket: %s", g_strerror(errno));
    return false;
}

void calls_close(struct calls *calls)
{
    tpool_destroy(calls->workers);
    tpool_destroy(calls->user_workers);
    fd_close(&calls->wake_fd);
    g_hash_table_unref(calls->users);
    pthread_mutex_destroy(&calls->lock);
}

static void return_to_loop(struct call *call)
{
    if (call->is_away)
        call->calls->away--;
    call->is_away = false;
}

struct call *calls_collect(struct calls *calls)
{
    pthread_mutex_lock(&calls->lock);
    GList *link = g_queue_pop_head_link(&calls->returned);
    struct call *call = link ? g_steal_pointer(&link->data) : NULL;
    if (g_queue_is_empty(&calls->returned))
        eventfd_read(calls->wake_fd, &(eventfd_t){ 0 });
    pthread_mutex_unlock(&calls->lock);

    if (call)
        return_to_loop(call);
    return call;
}

void call_wake(struct call *call)
{
    struct calls *calls = call->calls;
    pthread_mutex_lock(&calls->lock);
    if (g_queue_is_empty(&calls->returned))
        eventfd_write(calls->wake_fd, 1);
    call->link.data = call;
    g_queue_push_tail_link(&calls->returned, &call->link);
    pthread_mutex_unlock(&calls->lock);
}

struct call *call_new(struct calls *calls, enum access access, char *origin, GString *line)
{
    struct call *call = g_new(struct call, 1);
    *call = (struct call){ .calls = calls,
                           .daemon = &calls->daemon,
                           .access = access,
                           .origin = origin,
                           .line = line,
                           .out = g_string_new(NULL) };
    return call;
}

void call_free(struct call *call)
{
    /* With its state gone, nothing can wake it any more. */
    call_set_state(call, NULL, NULL);
    pthread_mutex_lock(&call->calls->lock);
    if (call->link.data)
        g_queue_unlink(&call->calls->returned, &call->link);
    pthread_mutex_unlock(&call->calls->lock);

    if (call->load)
        call->load->calls--;
    if (call->line)
        g_string_free(call->line, TRUE);
    g_string_free(call->out, TRUE);
    json_decref(call->request);
    g_free(call->origin);
    own_tasks_free(call->own);
    peer_clear(&call->peer);
    g_free(call);
}

void call_advance(struct call *call)
{
    call_step *step = call->next;
    call->next = NULL;
    call->is_away = true;
    call->calls->away++;
    step(call);
}

void call_set_state(struct call *call, void *state, GDestroyNotify free_state)
{
    if (call->free_state)
        call->free_state(call->state);
    call->state = state;
    call->free_state = free_state;
}

void call_row(struct call *call, json_t *row)
{
    wire_append(call->out, row);
    json_decref(row);
}

static void append_last_line(GString *out, json_t *line, json_t *fields)
{
    if (fields)
        json_object_update_new(line, fields);
    wire_append(out, line);
    json_decref(line);
}

void append_failure(GString *out, enum wire_error error, const char *message, json_t *fields)
{
    json_t *line = json_pack("{sb ss}", "ok", false, "error", wire_error_names[error]);
    wire_set_text(line, "message", message);
    append_last_line(out, line, fields);
}

void call_succeed(struct call *call, json_t *fields)
{
    append_last_line(call->out, json_pack("{sb}", "ok", true), fields);
    call->is_answered = true;
    call_wake(call);
}

void call_fail_with(struct call *call, enum wire_error error, const char *message, json_t *fields)
{
    append_failure(call->out, error, message, fields);
    call->is_answered = true;
    call_wake(call);
}

void call_acknowledge(struct call *call, json_t *fields)
{
    g_autofree char *trouble = database_lag(call->daemon->database);
    g_autofree char *warning =
        trouble
            ? g_strconcat("this is done, but not stored, so a crash would undo it: ", trouble, NULL)
            : NULL;
    wire_set_text(fields, "warning", warning);
    call_succeed(call, fields);
}

void call_fail(struct call *call, enum wire_error error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *message = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    call_fail_with(call, error, message, NULL);
}

void call_then(struct call *call, call_step *step)
{
    call->next = step;
    call_wake(call);
}

void call_park(struct call *call, call_step *step)
{
    call->next = step;
    return_to_loop(call);
}

static int work(void *context)
{
    struct call *call = context;
    call->next(call);
    return 0;
}

void call_offload(struct call *call, call_step *step)
{
    call->next = step;
    if (tpool_execute(call->load ? call->calls->user_workers : call->calls->workers, work, call) <
        0)
        call_fail(call, WIRE_BUSY, "the daemon has no thread for this request; try again");
}

static void listing_free(void *state)
{
    struct listing *listing = state;
    listing->free_items(listing->items);
    json_decref(listing->fields);
    g_free(listing);
}

static void request_page(struct call *call);

static void write_page(struct call *call)
{
    struct listing *listing = call->state;
    size_t end = MIN(listing->count, call->listed + listing->page_items);
    for (; call->listed < end; call->listed++)
        listing->write(call, listing->items, call->listed);
    if (end < listing->count) {
        call_then(call, request_page);
        return;
    }

    /* Freeing a long list is work too, and so not for the loop. */
    json_t *fields = g_steal_pointer(&listing->fields);
    call_set_state(call, NULL, NULL);
    call_succeed(call, fields);
}

static void request_page(struct call *call)
{
    call_offload(call, write_page);
}

void call_list(struct call *call, const struct listing *listing)
{
    call_set_state(call, g_memdup2(listing, sizeof *listing), listing_free);
    write_page(call);
}

void call_list_array(struct call *call, GArray *items,
                     void (*write)(struct call *call, void *items, size_t index), json_t *fields)
{
    call_list(call, &(struct listing){ items, (GDestroyNotify)g_array_unref, items->len, PAGE_ROWS,
                                       write, fields });
}
