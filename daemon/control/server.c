#include "control/server.h"

#include "base/fd.h"
#include "control/connection.h"
#include "control/listener.h"
#include "control/subscription.h"
#include "supervise/account.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

enum { MAX_CLIENTS = 16384 };
#define ACCEPT_PAUSE (100 * USEC_MS)
#define RENEW_DELAY (200 * USEC_MS) /* lets an `rm -r` finish */

struct control_server {
    struct listener *listener;
    struct connections connections;
    bool is_started;
    int spare_fd; /* given up to take a client when descriptors have run out */
    sd_event_source *accepting, *collecting, *resuming, *watching, *renewing;
};

/* Half of the descriptors are left to the tasks. */
static size_t client_limit(void)
{
    struct rlimit limit = { 0 };
    getrlimit(RLIMIT_NOFILE, &limit);
    return MIN(limit.rlim_cur / 2, MAX_CLIENTS);
}

static void keep_spare(struct control_server *server)
{
    if (server->spare_fd < 0)
        server->spare_fd = fcntl(server->listener->fd, F_DUPFD_CLOEXEC, 0);
}

static bool release_spare(struct control_server *server)
{
    bool had_one = server->spare_fd >= 0;
    fd_close(&server->spare_fd);
    return had_one;
}

static int on_pause_over(G_GNUC_UNUSED sd_event_source *source, G_GNUC_UNUSED uint64_t now,
                         void *context)
{
    struct control_server *server = context;
    return sd_event_source_set_enabled(server->accepting, SD_EVENT_ON);
}

/* The client stays in the backlog, which would otherwise wake the loop without end. */
static void pause_accepting(struct control_server *server)
{
    server->resuming = sd_event_source_disable_unref(server->resuming);
    if (sd_event_add_time_relative(server->connections.calls.daemon.loop, &server->resuming,
                                   CLOCK_MONOTONIC, ACCEPT_PAUSE, USEC_MS, on_pause_over,
                                   server) >= 0)
        sd_event_source_set_enabled(server->accepting, SD_EVENT_OFF);
}

static int accept_client(struct control_server *server)
{
    for (;;) {
        int fd = accept4(server->listener->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (fd >= 0 || errno == EAGAIN || errno == ECONNABORTED)
            return fd;
        if (!release_spare(server) && !connections_drop_idle(&server->connections)) {
            pause_accepting(server);
            return -1;
        }
    }
}

static int on_client(G_GNUC_UNUSED sd_event_source *source, G_GNUC_UNUSED int listening_fd,
                     G_GNUC_UNUSED uint32_t events, void *context)
{
    struct control_server *server = context;
    struct connections *connections = &server->connections;
    keep_spare(server);
    int fd = accept_client(server);
    if (fd < 0)
        return 0;
    if (connections->all.length < client_limit() || connections_drop_idle(connections))
        connections_add(connections, fd);
    else
        refuse_client(fd, WIRE_BUSY, "the daemon has too many clients; try again");
    return 0;
}

static int start_accepting(struct control_server *server);

static int on_renewal_due(sd_event_source *source G_GNUC_UNUSED, uint64_t now G_GNUC_UNUSED,
                          void *context)
{
    struct control_server *server = context;
    if (listener_is_in_place(server->listener))
        return 0;
    server->accepting = sd_event_source_disable_unref(server->accepting);
    server->resuming = sd_event_source_disable_unref(server->resuming);
    server->watching = sd_event_source_disable_unref(server->watching);
    release_spare(server);

    g_autofree char *error = NULL;
    int r = listener_renew(server->listener, &error) ? start_accepting(server) : 0;
    const char *why = r < 0 ? g_strerror(-r) : error;
    event_bus_say(server->connections.calls.daemon.events, EVENT_TROUBLE,
                  "the control socket was deleted or replaced. %s%s",
                  why ? "Tasks go on, but tpoolctl cannot reach this daemon: "
                      : "tpoold has put it back",
                  why ? why : "");
    return 0;
}

static int on_socket_changed(sd_event_source *source,
                             const struct inotify_event *event G_GNUC_UNUSED, void *context)
{
    struct control_server *server = context;
    server->renewing = sd_event_source_disable_unref(server->renewing);
    return sd_event_add_time_relative(sd_event_source_get_event(source), &server->renewing,
                                      CLOCK_MONOTONIC, RENEW_DELAY, USEC_MS, on_renewal_due,
                                      server);
}

static int start_accepting(struct control_server *server)
{
    /* A deletion changes the count of links. The daemon can do without this watch. */
    sd_event *loop = server->connections.calls.daemon.loop;
    sd_event_add_inotify(loop, &server->watching, server->listener->path, IN_ATTRIB | IN_MOVE_SELF,
                         on_socket_changed, server);
    return sd_event_add_io(loop, &server->accepting, server->listener->fd, EPOLLIN, on_client,
                           server);
}

/* One call at a time, so that the loop's other sources get their turns. */
static int on_call_returned(G_GNUC_UNUSED sd_event_source *source, G_GNUC_UNUSED int fd,
                            G_GNUC_UNUSED uint32_t events, void *context)
{
    connections_collect(context);
    return 0;
}

/* In a container, the daemon's user may have no name. */
static char *name_of_self(void)
{
    char *name = geteuid() == 0 ? g_strdup("root") : account_name_of(geteuid());
    return name ? name : g_strdup_printf("%u", geteuid());
}

struct control_server *control_server_new(const char *socket_path, char **error)
{
    struct listener *listener = listener_open(socket_path, error);
    if (!listener)
        return NULL;

    struct control_server *server = g_new(struct control_server, 1);
    *server = (struct control_server){
        .listener = listener,
        .connections = { .control_group = CONTROL_NO_GROUP, .own_user = name_of_self() },
        .spare_fd = -1,
    };
    keep_spare(server);
    return server;
}

bool control_server_start(struct control_server *server, const struct control_options *options,
                          char **error)
{
    struct calls *calls = &server->connections.calls;
    server->is_started = true;
    calls->subscriptions = subscriptions_new();
    event_bus_add(options->events, subscriptions_sink, calls->subscriptions);
    outputs_listen(options->outputs, subscriptions_hear_output, calls->subscriptions);
    if (!calls_open(calls, options, error))
        return false;

    int r = sd_event_add_io(options->loop, &server->collecting, calls->wake_fd, EPOLLIN,
                            on_call_returned, &server->connections);
    if (r >= 0)
        r = start_accepting(server);
    if (r < 0)
        *error = g_strdup_printf("cannot watch the control socket: %s", g_strerror(-r));
    return r >= 0;
}

void control_server_admit(struct control_server *server, gid_t group, bool admits_users)
{
    server->connections.control_group = group;
    server->connections.admits_users = admits_users;
}

static void stop_serving(struct control_server *server)
{
    struct calls *calls = &server->connections.calls;
    sd_event_source_disable_unref(server->accepting);
    sd_event_source_disable_unref(server->collecting);
    sd_event_source_disable_unref(server->resuming);
    sd_event_source_disable_unref(server->watching);
    sd_event_source_disable_unref(server->renewing);

    struct status_view status;
    engine_status(calls->daemon.engine, &status);
    calls->is_restarting = status.restart_pending;
    if (status.restart_pending)
        connections_close(&server->connections, WIRE_RESTARTING, RESTARTING);
    else
        connections_close(&server->connections, WIRE_STOPPING, "the daemon has stopped");

    event_bus_remove(calls->daemon.events, subscriptions_sink, calls->subscriptions);
    outputs_listen(calls->daemon.outputs, NULL, NULL);
    subscriptions_free(calls->subscriptions);
    calls_close(calls);
}

void control_server_free(struct control_server *server)
{
    if (!server)
        return;
    if (server->is_started)
        stop_serving(server);
    release_spare(server);
    listener_close(server->listener);
    g_free(server->connections.own_user);
    g_free(server);
}
