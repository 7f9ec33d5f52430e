#include "control/connection.h"

#include "control/request.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    READ_BYTES = 64 * 1024,
    READER_REQUEST_MAX_BYTES = 4096,
    USER_REQUEST_MAX_BYTES = 1024 * 1024, /* where one may hold a crontab */

    USER_MAX_CONNECTIONS = 32,
    READER_MAX_CALLS = 4, /* an unread listing holds a copy of every task's state */
};

#define DENIED \
    "permission denied: only root, the daemon's user and members of control_group may use tpoold"

struct connection {
    struct connections *owner;
    GList link;
    int fd;
    sd_event_source *source;
    struct peer peer;
    struct user_load *load; /* NULL with full access */

    GString *in;    /* NULL while there is nothing, so that an idle client costs little */
    size_t scanned; /* in has no newline before here */
    bool has_ended; /* the client will send no more */

    struct call *call;
    size_t written; /* of call->out */
};

static void send_failure(int fd, enum wire_error error, const char *message, json_t *fields)
{
    g_autoptr(GString) line = g_string_new(NULL);
    append_failure(line, error, message, fields);
    send(fd, line->str, line->len, MSG_NOSIGNAL | MSG_DONTWAIT);
}

void refuse_client(int fd, enum wire_error error, const char *message)
{
    send_failure(fd, error, message, NULL);
    close(fd);
}

static void hang_up(struct connection *connection)
{
    if (connection->call && connection->call->is_away)
        connection->call->connection = NULL;
    else if (connection->call)
        call_free(connection->call);

    g_queue_unlink(&connection->owner->all, &connection->link);
    sd_event_source_disable_unref(connection->source);
    close(connection->fd);
    peer_clear(&connection->peer);
    if (connection->load)
        connection->load->connections--;
    if (connection->in)
        g_string_free(connection->in, TRUE);
    g_free(connection);
}

static void hang_up_saying(struct connection *connection, enum wire_error error,
                           const char *message)
{
    /* It cannot be said in the middle of another line. */
    if (connection->written == 0)
        send_failure(connection->fd, error, message,
                     error == WIRE_RESTARTING && !connection->call
                         ? json_pack("{sb}", "resend", true)
                         : NULL);
    hang_up(connection);
}

static void await(struct connection *connection, uint32_t events)
{
    sd_event_source_set_io_events(connection->source, events);
}

static struct user_load *load_of(struct connections *connections, uid_t uid)
{
    struct user_load *load = g_hash_table_lookup(connections->calls.users, GUINT_TO_POINTER(uid));
    if (!load)
        g_hash_table_insert(connections->calls.users, GUINT_TO_POINTER(uid),
                            load = g_new0(struct user_load, 1));
    return load;
}

static enum access access_of(const struct connections *connections, const struct peer *peer)
{
    return peer_access(peer, connections->control_group, connections->admits_users);
}

/* Takes the first length bytes of the input and their newline, without copying a long line. */
static GString *take_line(struct connection *connection, size_t length)
{
    GString *line = g_steal_pointer(&connection->in);
    if (length + 1 < line->len)
        connection->in = g_string_new_len(line->str + length + 1, (gssize)(line->len - length - 1));
    connection->scanned = 0;
    return g_string_truncate(line, length);
}

static void begin_call(struct connection *connection, enum access access, size_t length)
{
    struct connections *owner = connection->owner;
    size_t most = access == ACCESS_READ ? READER_MAX_CALLS : USER_MAX_CALLS;
    if (connection->load && connection->load->calls >= most) {
        hang_up_saying(connection, WIRE_BUSY, "you have too many requests under way");
        return;
    }
    g_queue_unlink(&owner->all, &connection->link);
    g_queue_push_tail_link(&owner->all, &connection->link);

    char *origin = access == ACCESS_FULL ? peer_describe(&connection->peer, owner->own_user) : NULL;
    struct call *call = call_new(&owner->calls, access, origin, take_line(connection, length));
    call->connection = connection;
    call->peer = peer_copy(&connection->peer);
    call->admits_users = owner->admits_users;
    call->load = connection->load;
    if (call->load)
        call->load->calls++;
    call->next = request_begin;
    connection->call = call;
    await(connection, 0);
    call_advance(call);
}

/* Access is decided anew for each request, since a reload can take it away. */
static void serve_input(struct connection *connection)
{
    enum access access = access_of(connection->owner, &connection->peer);
    size_t limit = access == ACCESS_FULL             ? REQUEST_MAX_BYTES
                   : connection->owner->admits_users ? USER_REQUEST_MAX_BYTES
                                                     : READER_REQUEST_MAX_BYTES;
    const GString *in = connection->in;
    const char *newline =
        in ? memchr(in->str + connection->scanned, '\n', in->len - connection->scanned) : NULL;
    size_t length = newline ? (size_t)(newline - in->str) : in ? in->len : 0;
    connection->scanned = length;

    if (connection->owner->is_closing || (!in && connection->has_ended)) {
        hang_up(connection);
    } else if (access == ACCESS_NONE) {
        hang_up_saying(connection, WIRE_DENIED, DENIED);
    } else if (length > limit) {
        g_autofree char *size = g_format_size_full(limit, G_FORMAT_SIZE_IEC_UNITS);
        g_autofree char *message = g_strdup_printf("a request may be at most %s", size);
        hang_up_saying(connection, WIRE_TOO_LARGE, message);
    } else if (newline || connection->has_ended) {
        begin_call(connection, access, length);
    } else {
        await(connection, EPOLLIN);
    }
}

static void receive(struct connection *connection)
{
    char buffer[READ_BYTES];
    ssize_t count = recv(connection->fd, buffer, sizeof buffer, 0);
    if (count < 0) {
        if (errno != EAGAIN)
            hang_up(connection);
        return;
    }
    if (count == 0)
        connection->has_ended = true;
    else if (connection->in)
        g_string_append_len(connection->in, buffer, count);
    else
        connection->in = g_string_new_len(buffer, count);
    serve_input(connection);
}

static void send_output(struct connection *connection)
{
    struct call *call = connection->call;
    while (connection->written < call->out->len) {
        ssize_t count = send(connection->fd, call->out->str + connection->written,
                             call->out->len - connection->written, MSG_NOSIGNAL);
        if (count < 0) {
            if (errno == EAGAIN)
                await(connection, EPOLLOUT);
            else
                hang_up(connection);
            return;
        }
        connection->written += (size_t)count;
    }
    connection->written = 0;
    g_string_truncate(call->out, 0);

    if (call->is_answered) {
        g_clear_pointer(&connection->call, call_free);
        serve_input(connection);
    } else {
        await(connection, 0);
        call_advance(call);
    }
}

static int on_ready(G_GNUC_UNUSED sd_event_source *source, G_GNUC_UNUSED int fd, uint32_t events,
                    void *context)
{
    struct connection *connection = context;
    if (!connection->call)
        receive(connection);
    else if (events & (EPOLLHUP | EPOLLERR))
        hang_up(connection);
    else if (events & EPOLLOUT)
        send_output(connection);
    return 0;
}

void connections_add(struct connections *connections, int fd)
{
    struct peer peer = { 0 };
    enum access access = peer_identify(fd, &peer) ? access_of(connections, &peer) : ACCESS_NONE;
    bool is_limited = access == ACCESS_OWN || access == ACCESS_READ;
    struct user_load *load = is_limited ? load_of(connections, peer.uid) : NULL;
    bool has_too_many = load && load->connections >= USER_MAX_CONNECTIONS;
    if (access == ACCESS_NONE || has_too_many) {
        peer_clear(&peer);
        refuse_client(fd, has_too_many ? WIRE_BUSY : WIRE_DENIED,
                      has_too_many ? "you have too many connections open" : DENIED);
        return;
    }

    struct connection *connection = g_new(struct connection, 1);
    *connection = (struct connection){
        .owner = connections, .link.data = connection, .fd = fd, .peer = peer, .load = load
    };
    if (load)
        load->connections++;
    g_queue_push_tail_link(&connections->all, &connection->link);
    if (sd_event_add_io(connections->calls.daemon.loop, &connection->source, fd, EPOLLIN, on_ready,
                        connection) < 0)
        hang_up_saying(connection, WIRE_BUSY, "the daemon cannot take another client");
    else
        receive(connection); /* lest a client that has spoken pass for idle */
}

bool connections_drop_idle(struct connections *connections)
{
    for (GList *link = connections->all.head; link; link = link->next) {
        struct connection *connection = link->data;
        if (!connection->call) {
            hang_up_saying(connection, WIRE_BUSY, "this idle connection made way for another");
            return true;
        }
    }
    return false;
}

bool connections_collect(struct connections *connections)
{
    struct call *call = calls_collect(&connections->calls);
    if (call && call->connection)
        send_output(call->connection);
    else if (call)
        call_free(call);
    return call != NULL;
}

void connections_close(struct connections *connections, enum wire_error why, const char *message)
{
    connections->is_closing = true;
    struct pollfd wake_fd = { .fd = connections->calls.wake_fd, .events = POLLIN };
    for (;;) {
        if (connections_collect(connections))
            continue;
        if (connections->calls.away == 0)
            break;
        poll(&wake_fd, 1, -1);
    }
    for (GList *link = connections->all.head, *next; link; link = next) {
        next = link->next;
        hang_up_saying(link->data, why, message);
    }
}
