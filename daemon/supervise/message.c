#include "supervise/message.h"

#include "base/fd.h"

#include <string.h>
#include <sys/socket.h>

union control {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(MESSAGE_FDS_MAX * sizeof(int))];
};

bool message_send(int socket, const struct envelope *envelope)
{
    struct message message = envelope->message;
    message.version = MESSAGE_VERSION;
    message.size = sizeof message;
    struct iovec parts[] = { { &message, sizeof message },
                             { (char *)envelope->data, envelope->data_length } };
    struct msghdr packet = { .msg_iov = parts, .msg_iovlen = 2 };

    size_t fds_size = envelope->fd_count * sizeof(int);
    union control control = { .bytes = { 0 } };
    if (fds_size) {
        control.header.cmsg_len = CMSG_LEN(fds_size);
        control.header.cmsg_level = SOL_SOCKET;
        control.header.cmsg_type = SCM_RIGHTS;
        memcpy(CMSG_DATA(&control.header), envelope->fds, fds_size);
        packet.msg_control = &control;
        packet.msg_controllen = CMSG_SPACE(fds_size);
    }
    return sendmsg(socket, &packet, MSG_DONTWAIT | MSG_NOSIGNAL) >= 0;
}

bool message_parse(struct envelope *envelope, const char *bytes, size_t length)
{
    struct message *message = &envelope->message;
    if (length < sizeof *message)
        return false;
    memcpy(message, bytes, sizeof *message);
    if (message->size < sizeof *message || message->size > length)
        return false;
    envelope->data_length = length - message->size;
    envelope->data = envelope->data_length ? bytes + message->size : NULL;
    return true;
}

static void take_fds(struct envelope *envelope, struct msghdr *packet)
{
    struct cmsghdr *control = CMSG_FIRSTHDR(packet);
    if (!control || control->cmsg_type != SCM_RIGHTS)
        return;
    for (size_t i = 0; i < (control->cmsg_len - CMSG_LEN(0)) / sizeof(int); i++) {
        int fd;
        memcpy(&fd, CMSG_DATA(control) + i * sizeof fd, sizeof fd);
        if (i < MESSAGE_FDS_MAX)
            envelope->fds[envelope->fd_count++] = fd;
        else
            close(fd);
    }
}

static enum message_arrival receive(int socket, int flags, struct message_buffer *buffer,
                                    struct envelope *envelope)
{
    union control control;
    struct msghdr packet = {
        .msg_iov = &(struct iovec){ buffer->bytes, sizeof buffer->bytes },
        .msg_iovlen = 1,
        .msg_control = &control,
        .msg_controllen = sizeof control,
    };
    *envelope = (struct envelope){ 0 };

    /* A peer that left messages unread causes one error, ahead of what it had sent. */
    ssize_t length = recvmsg(socket, &packet, flags | MSG_CMSG_CLOEXEC);
    if (length < 0)
        return errno == EBADF || errno == ENOTSOCK ? MESSAGE_HUNG_UP : MESSAGE_NONE;
    if (length == 0)
        return MESSAGE_HUNG_UP;
    take_fds(envelope, &packet);
    if (message_parse(envelope, buffer->bytes, length))
        return MESSAGE_ARRIVED;
    envelope_close(envelope);
    return MESSAGE_NONE;
}

enum message_arrival message_receive(int socket, struct message_buffer *buffer,
                                     struct envelope *envelope)
{
    return receive(socket, MSG_DONTWAIT, buffer, envelope);
}

enum message_arrival message_await(int socket, int timeout_ms, struct message_buffer *buffer,
                                   struct envelope *envelope)
{
    enum message_arrival arrival = MESSAGE_NONE;
    while (arrival == MESSAGE_NONE && (timeout_ms < 0 || fd_wait_readable(socket, timeout_ms)))
        arrival = receive(socket, timeout_ms < 0 ? 0 : MSG_DONTWAIT, buffer, envelope);
    return arrival;
}

void envelope_close(struct envelope *envelope)
{
    while (envelope->fd_count > 0)
        fd_close(&envelope->fds[--envelope->fd_count]);
}
