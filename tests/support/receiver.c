#include "support/receiver.h"

#include "support/wait.h"

#include <netinet/in.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

struct receiver {
    int fd;
    char *url;
    bool is_open;
    pthread_t thread;
    atomic_int status;
    pthread_mutex_t lock; /* guards requests */
    GPtrArray *requests;
};

static bool is_whole(const GString *request)
{
    const char *end = strstr(request->str, "\r\n\r\n");
    const char *length = strstr(request->str, "Content-Length: ");
    size_t body = length ? strtoul(strchr(length, ' '), NULL, 10) : 0;
    return end && strlen(end + 4) >= body;
}

static void serve(struct receiver *receiver, int client)
{
    GString *request = g_string_new(NULL);
    char buffer[4096];
    for (ssize_t length; !is_whole(request) && (length = read(client, buffer, sizeof buffer)) > 0;)
        g_string_append_len(request, buffer, length);
    int status = strstr(request->str, " /moved ") ? 200 : receiver->status;

    pthread_mutex_lock(&receiver->lock);
    g_ptr_array_add(receiver->requests, g_string_free(request, FALSE));
    pthread_mutex_unlock(&receiver->lock);

    g_autofree char *answer = g_strdup_printf("HTTP/1.1 %d -\r\nLocation: /moved\r\n"
                                              "Connection: close\r\nContent-Length: 4\r\n\r\npong",
                                              status);
    if (status)
        send(client, answer, strlen(answer), MSG_NOSIGNAL);
    while (!status && read(client, buffer, sizeof buffer) > 0)
        continue;
}

static void *keep_serving(void *context)
{
    struct receiver *receiver = context;
    for (int client; (client = accept4(receiver->fd, NULL, NULL, SOCK_CLOEXEC)) >= 0; close(client))
        serve(receiver, client);
    return NULL;
}

struct receiver *receiver_new(void)
{
    struct sockaddr_in address = { AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
    socklen_t size = sizeof address;
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    ck_assert_int_eq(bind(fd, (struct sockaddr *)&address, size), 0);
    ck_assert_int_eq(getsockname(fd, (struct sockaddr *)&address, &size), 0);

    struct receiver *receiver = g_new(struct receiver, 1);
    *receiver = (struct receiver){
        .fd = fd,
        .url = g_strdup_printf("http://127.0.0.1:%d", ntohs(address.sin_port)),
        .status = 200,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .requests = g_ptr_array_new_with_free_func(g_free),
    };
    return receiver;
}

void receiver_open(struct receiver *receiver)
{
    ck_assert_int_eq(listen(receiver->fd, SOMAXCONN), 0);
    ck_assert_int_eq(pthread_create(&receiver->thread, NULL, keep_serving, receiver), 0);
    receiver->is_open = true;
}

void receiver_free(struct receiver *receiver)
{
    shutdown(receiver->fd, SHUT_RDWR);
    if (receiver->is_open)
        pthread_join(receiver->thread, NULL);
    close(receiver->fd);
    g_ptr_array_unref(receiver->requests);
    g_free(receiver->url);
    g_free(receiver);
}

const char *receiver_url(const struct receiver *receiver)
{
    return receiver->url;
}

void receiver_answer(struct receiver *receiver, int status)
{
    receiver->status = status;
}

size_t receiver_count(struct receiver *receiver)
{
    pthread_mutex_lock(&receiver->lock);
    size_t count = receiver->requests->len;
    pthread_mutex_unlock(&receiver->lock);
    return count;
}

const char *receiver_request(struct receiver *receiver, size_t nth)
{
    WAIT_UNTIL(receiver_count(receiver) >= nth);
    pthread_mutex_lock(&receiver->lock);
    const char *request = receiver->requests->pdata[nth - 1];
    pthread_mutex_unlock(&receiver->lock);
    return request;
}

const char *receiver_body(struct receiver *receiver, size_t nth)
{
    return strstr(receiver_request(receiver, nth), "\r\n\r\n") + 4;
}
