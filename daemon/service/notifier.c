/* sd_notify() opens a socket for each message, so a daemon whose tasks have used up its
 * descriptors would miss the watchdog and be killed. This sends the same datagrams from a socket
 * that stays open. */
#include "service/notifier.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

struct notifier {
    int fd;
    struct sockaddr_un address;
    socklen_t address_length;
};

struct notifier *notifier_new(char **error)
{
    const char *path = getenv("NOTIFY_SOCKET");
    if (!path || !*path)
        return NULL;

    struct notifier notifier = { .address.sun_family = AF_UNIX };
    size_t length = strlen(path);
    if (length > sizeof notifier.address.sun_path) {
        *error = g_strdup_printf("NOTIFY_SOCKET is too long for a socket: %s", path);
        return NULL;
    }
    memcpy(notifier.address.sun_path, path, length);
    if (*path == '@')
        notifier.address.sun_path[0] = '\0';
    notifier.address_length = offsetof(struct sockaddr_un, sun_path) + length;

    notifier.fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (notifier.fd < 0) {
        *error = g_strdup_printf("cannot open a socket to systemd: %s", g_strerror(errno));
        return NULL;
    }
    return g_memdup2(&notifier, sizeof notifier);
}

void notifier_free(struct notifier *notifier)
{
    if (notifier)
        close(notifier->fd);
    g_free(notifier);
}

void notify(struct notifier *notifier, const char *format, ...)
{
    if (!notifier)
        return;
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *message = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    sendto(notifier->fd, message, strlen(message), MSG_NOSIGNAL,
           (struct sockaddr *)&notifier->address, notifier->address_length);
}

void notify_reloading(struct notifier *notifier)
{
    notify(notifier, "RELOADING=1\nMONOTONIC_USEC=%" PRId64, g_get_monotonic_time());
}

void notify_patience(struct notifier *notifier, usec_t time)
{
    notify(notifier, "EXTEND_TIMEOUT_USEC=%" PRId64, time);
}

static const char *headline(const struct status_view *status)
{
    if (status->restart_pending)
        return "Restarting. ";
    if (status->stopping)
        return "Stopping. ";
    return status->config_is_refused ? "Config refused, the last accepted one runs. " : "";
}

static void append_count(GString *text, uint64_t count, const char *what)
{
    if (count)
        g_string_append_printf(text, ", %" PRIu64 " %s", count, what);
}

void notify_status(struct notifier *notifier, const struct status_view *status)
{
    const struct run_counts *counts = &status->counts;
    g_autoptr(GString) text = g_string_new(headline(status));
    if (status->alerts)
        g_string_append_printf(text, "Alerts: %zu. ", status->alerts);
    g_string_append_printf(text, "Tasks: %zu", status->task_count);
    append_count(text, status->failing_tasks, "failing");
    append_count(text, status->overdue_tasks, "overdue");
    append_count(text, status->paused_tasks, "paused");

    g_string_append_printf(text, ". Runs: %" PRIu64 " running", status->running);
    for (enum run_result result = RESULT_OK; result < FINISHED_RESULT_COUNT; result++)
        append_count(text, counts->finished[result], run_result_names[result]);
    append_count(text, counts->rejected, "rejected");
    append_count(text, counts->skipped, "skipped");
    append_count(text, counts->missed, "missed");
    notify(notifier, "STATUS=%s.", text->str);
}
