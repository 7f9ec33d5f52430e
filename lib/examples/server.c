/* A server that answers each line N with the number of primes below N.
 *
 *     cc -D_GNU_SOURCE server.c $(pkg-config --cflags --libs tpool) -o server
 *     ./server 5000        # prints its port on 127.0.0.1; hangs up after 5,000 ms of silence
 *
 * One thread owns the sockets and the timeouts, and never waits for the pool. Each connection has a
 * serial queue, so its answers keep their order. The pool's completions arrive through epoll. */
#include <errno.h>
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <tpool.h>
#include <unistd.h>

enum { MAX_REQUESTS = 64 };

struct connection {
    int fd; /* -1 once it is closed */
    int references;
    struct tpool_serial *serial;
    tpool_timer timeout;
    char line[32];
    size_t length;
};

struct request {
    struct connection *connection;
    long limit, primes;
};

static struct tpool *pool;
static struct tpool_completions *completions;
static struct tpool_timers *timers;
static int64_t idle_time;
static int epoll_fd;

static void need(bool ok)
{
    if (!ok) {
        fputs("server: out of resources\n", stderr);
        exit(1);
    }
}

static int count_primes(void *arg)
{
    struct request *request = arg;
    if (request->limit < 0 || request->limit > 10000000)
        return tpool_fail(-ERANGE, "out of range");
    for (long n = 2; n < request->limit; n++) {
        long divisor = 2;
        while (divisor * divisor <= n && n % divisor)
            divisor++;
        request->primes += divisor * divisor > n;
    }
    return 0;
}

static void let_go(struct connection *connection)
{
    if (--connection->references == 0)
        free(connection);
}

static void hang_up(void *arg)
{
    struct connection *connection = arg;
    tpool_timers_cancel(timers, connection->timeout);
    tpool_serial_destroy(connection->serial);
    close(connection->fd);
    connection->fd = -1;
    let_go(connection);
}

static void watch(int fd, void *source)
{
    struct epoll_event event = { .events = EPOLLIN, .data.ptr = source };
    need(epoll_ctl(epoll_fd, EPOLL_CTL_ADD, fd, &event) == 0);
}

static void greet(int listener)
{
    int fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK);
    if (fd < 0)
        return;
    struct connection *connection = malloc(sizeof *connection);
    need(connection);
    *connection = (struct connection){ .fd = fd, .references = 1 };
    need(tpool_serial_create(pool, MAX_REQUESTS, &connection->serial) == 0 &&
         tpool_timers_add(timers, tpool_now() + idle_time, hang_up, connection,
                          &connection->timeout) == 0);
    watch(fd, connection);
}

/* False if the client has too many requests under way. */
static bool start_request(struct connection *connection)
{
    struct request *request = malloc(sizeof *request);
    need(request);
    *request = (struct request){ connection, strtol(connection->line, NULL, 10), 0 };
    struct tpool_task task = { .fn = count_primes, .arg = request };
    struct tpool_future *future;
    if (tpool_serial_submit(connection->serial, &task, &future) < 0) {
        free(request);
        return false;
    }
    connection->references++;
    need(tpool_completions_add(completions, future, request) == 0);
    return true;
}

static void read_requests(struct connection *connection)
{
    char data[4096];
    ssize_t size = read(connection->fd, data, sizeof data);
    bool ok = size > 0 || (size < 0 && errno == EAGAIN);
    for (ssize_t i = 0; ok && i < size; i++) {
        connection->line[connection->length++] = data[i] == '\n' ? '\0' : data[i];
        ok = data[i] == '\n' ? start_request(connection)
                             : connection->length < sizeof connection->line;
        if (data[i] == '\n')
            connection->length = 0;
    }
    if (ok)
        tpool_timers_reset(timers, connection->timeout, tpool_now() + idle_time);
    else
        hang_up(connection);
}

static void answer(struct tpool_future *future, struct request *request)
{
    struct connection *connection = request->connection;
    struct tpool_outcome outcome;
    char text[TPOOL_MESSAGE_SIZE + 1];
    tpool_future_wait(future, 0, &outcome);
    int size = outcome.code ? snprintf(text, sizeof text, "%s\n", outcome.message)
                            : snprintf(text, sizeof text, "%ld\n", request->primes);
    /* If the client does not read, its next event is a hang-up. */
    if (connection->fd >= 0 && send(connection->fd, text, size, MSG_NOSIGNAL) != size)
        shutdown(connection->fd, SHUT_RDWR);
    tpool_future_release(future);
    let_go(connection);
    free(request);
}

static int listen_on_loopback(void)
{
    struct sockaddr_in address = { .sin_family = AF_INET,
                                   .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
    socklen_t size = sizeof address;
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);
    need(bind(fd, (struct sockaddr *)&address, size) == 0 && listen(fd, SOMAXCONN) == 0 &&
         getsockname(fd, (struct sockaddr *)&address, &size) == 0);
    printf("%d\n", ntohs(address.sin_port));
    fflush(stdout);
    return fd;
}

int main(int argc, char **argv)
{
    struct tpool_config config = tpool_fixed(0);
    idle_time = (argc > 1 ? strtol(argv[1], NULL, 10) : 5000) * TPOOL_MSEC;
    epoll_fd = epoll_create1(0);
    need(tpool_create(&config, &pool) == 0 && tpool_completions_create(&completions) == 0 &&
         tpool_timers_create(&timers) == 0);
    int listener = listen_on_loopback();
    watch(listener, NULL);
    watch(tpool_completions_fd(completions), completions);

    for (;;) {
        tpool_timers_run(timers, tpool_now(), SIZE_MAX);
        int64_t next = tpool_timers_next(timers), left = next - tpool_now();
        int timeout = next == TPOOL_FOREVER ? -1 : left < 0 ? 0 : (int)(left / TPOOL_MSEC) + 1;
        struct epoll_event event;
        if (epoll_wait(epoll_fd, &event, 1, timeout) < 1)
            continue;

        void *request;
        if (!event.data.ptr)
            greet(listener);
        else if (event.data.ptr != completions)
            read_requests(event.data.ptr);
        else
            for (struct tpool_future *done; (done = tpool_completions_take(completions, &request));)
                answer(done, request);
    }
}
