/* Fails unless a TCP port accepts a connection in time. */
#include <tpoold_plugin.h>

#include <errno.h>
#include <netdb.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

enum { DEFAULT_TIMEOUT_USEC = 5000000, STOP_CHECK_MS = 100 };

static const struct tpoold_arg args[] = {
    { .name = "host", .type = TPOOLD_STRING },
    { .name = "port", .type = TPOOLD_INTEGER, .required = true },
    { .name = "timeout", .type = TPOOLD_DURATION },
    { 0 },
};

static bool check(struct tpoold_call *call)
{
    int64_t port = tpoold_integer(call, "port", 0);
    if (port < 1 || port > UINT16_MAX)
        return tpoold_fail(call, "port must be from 1 to 65535");
    if (tpoold_duration(call, "timeout", DEFAULT_TIMEOUT_USEC) == 0)
        return tpoold_fail(call, "timeout must be more than 0");
    return true;
}

static int64_t now_usec(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * INT64_C(1000000) + now.tv_nsec / 1000;
}

/* Both return 0 or an errno. The wait is in slices, so that a stop is noticed in the daemon too. */

static int await_connection(struct tpoold_call *call, int fd, int64_t deadline)
{
    while (!tpoold_stop_requested(call)) {
        int64_t left_ms = (deadline - now_usec() + 999) / 1000;
        int slice_ms = left_ms < 0 ? 0 : left_ms < STOP_CHECK_MS ? (int)left_ms : STOP_CHECK_MS;
        if (poll(&(struct pollfd){ .fd = fd, .events = POLLOUT }, 1, slice_ms) > 0) {
            int error;
            socklen_t size = sizeof error;
            return getsockopt(fd, SOL_SOCKET, SO_ERROR, &error, &size) < 0 ? errno : error;
        }
        if (left_ms <= 0)
            return ETIMEDOUT;
    }
    return ECANCELED;
}

static int try_address(struct tpoold_call *call, const struct addrinfo *address, int64_t deadline)
{
    int fd = socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return errno;
    int error = connect(fd, address->ai_addr, address->ai_addrlen) < 0 ? errno : 0;
    if (error == EINPROGRESS)
        error = await_connection(call, fd, deadline);
    close(fd);
    return error;
}

/* The addresses share the time, so that a dead IPv6 route does not hide a working IPv4 one. */
static int try_addresses(struct tpoold_call *call, const struct addrinfo *address)
{
    int64_t deadline = now_usec() + tpoold_duration(call, "timeout", DEFAULT_TIMEOUT_USEC);
    int untried = 0, error = EADDRNOTAVAIL;
    for (const struct addrinfo *each = address; each; each = each->ai_next)
        untried++;
    for (; untried > 0 && error != 0 && error != ECANCELED; untried--, address = address->ai_next) {
        int64_t now = now_usec();
        error = try_address(call, address, now + (deadline - now) / untried);
    }
    return error;
}

static bool run(struct tpoold_call *call)
{
    const char *host = tpoold_string(call, "host", "localhost");
    char port[8];
    snprintf(port, sizeof port, "%d", (uint16_t)tpoold_integer(call, "port", 0));

    struct addrinfo wanted = { .ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV }, *addresses;
    int failure = getaddrinfo(host, port, &wanted, &addresses);
    if (failure)
        return tpoold_fail(call, "cannot resolve %s: %s", host, gai_strerror(failure));

    int error = try_addresses(call, addresses);
    freeaddrinfo(addresses);
    if (error)
        return tpoold_fail(call, "cannot connect to %s port %s: %s", host, port, strerror(error));
    return true;
}

TPOOLD_PLUGIN = { .abi = TPOOLD_PLUGIN_ABI, .args = args, .check = check, .run = run };
