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

bool switchboard_open(struct switchboard *board, const struct control_options *daemon, char **error)
{
    board->daemon = *daemon;
    pthread_mutex_init(&board->lock, NULL);
    board->doorbell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    board->users = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    board->user_workers = workers_new("ctl-user", 0, 2 * USER_MAX_CALLS);
    board->workers = workers_new("ctl", 1, 4);
    if (board->doorbell >= 0 && board->user_workers && board->workers)
        return true;
    *error = g_strdup_printf("cannot serve the control socket: %s", g_strerror(errno));
    return false;
}

void switchboard_close(struct switchboard *board)
{
    tpool_destroy(board->workers);
    tpool_destroy(board->user_workers);
    fd_close(&board->doorbell);
    g_hash_table_unref(board->users);
    pthread_mutex_destroy(&board->lock);
}

static void come_home(struct call *call)
{
    if (call->is_away)
        call->board->away--;
    call->is_away = false;
}

struct call *switchboard_collect(struct switchboard *board)
{
    pthread_mutex_lock(&board->lock);
    GList *link = g_queue_pop_head_link(&board->mailbox);
    struct call *call = link ? g_steal_pointer(&link->data) : NULL;
    if (g_queue_is_empty(&board->mailbox))
        eventfd_read(board->doorbell, &(eventfd_t){ 0 });
    pthread_mutex_unlock(&board->lock);

    if (call)
        come_home(call);
    return call;
}

void call_wake(struct call *call)
{
    struct switchboard *board = call->board;
    pthread_mutex_lock(&board->lock);
    if (g_queue_is_empty(&board->mailbox))
        eventfd_write(board->doorbell, 1);
    call->link.data = call;
    g_queue_push_tail_link(&board->mailbox, &call->link);
    pthread_mutex_unlock(&board->lock);
}

struct call *call_new(struct switchboard *board, enum access access, char *origin, GString *line)
{
    struct call *call = g_new(struct call, 1);
    *call = (struct call){ .board = board,
                           .daemon = &board->daemon,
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
    pthread_mutex_lock(&call->board->lock);
    if (call->link.data)
        g_queue_unlink(&call->board->mailbox, &call->link);
    pthread_mutex_unlock(&call->board->lock);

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
    call->board->away++;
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
    come_home(call);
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
    if (tpool_execute(call->load ? call->board->user_workers : call->board->workers, work, call) <
        0)
        call_fail(call, WIRE_BUSY, "the daemon has no thread for this request; try again");
}

struct pager {
    struct listing listing;
    size_t sent;
};

static void pager_free(void *state)
{
    struct pager *pager = state;
    pager->listing.free_items(pager->listing.items);
    json_decref(pager->listing.fields);
    g_free(pager);
}

static void request_page(struct call *call);

static void write_page(struct call *call)
{
    struct pager *pager = call->state;
    struct listing *listing = &pager->listing;
    size_t end = MIN(listing->count, pager->sent + listing->page_items);
    for (; pager->sent < end; pager->sent++)
        listing->write(call, listing->items, pager->sent);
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
    struct pager *pager = g_new(struct pager, 1);
    *pager = (struct pager){ .listing = *listing };
    call_set_state(call, pager, pager_free);
    write_page(call);
}

void call_list_array(struct call *call, GArray *items,
                     void (*write)(struct call *call, void *items, size_t index), json_t *fields)
{
    call_list(call, &(struct listing){ items, (GDestroyNotify)g_array_unref, items->len, PAGE_ROWS,
                                       write, fields });
}
