#include "supervise/shortcut.h"

#include "base/fd.h"

#include <sys/mman.h>
#include <sys/socket.h>

enum { SOCKET_FD, MEMORY_FD, FD_COUNT };

static bool map_memory(struct shortcut *shortcut, int fd)
{
    void *memory = mmap(NULL, sizeof *shortcut->memory, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    shortcut->memory = memory == MAP_FAILED ? NULL : memory;
    return shortcut->memory;
}

int shortcut_make(struct shortcut *shortcut, int daemon)
{
    int ends[2] = { -1, -1 }, memory = memfd_create("shortcut", MFD_CLOEXEC);
    bool is_made = ftruncate(memory, sizeof *shortcut->memory) == 0 &&
                   map_memory(shortcut, memory) &&
                   socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) == 0;
    shortcut->socket = ends[0];
    struct envelope envelope = { .message.kind = MESSAGE_SHORTCUT,
                                 .fds = { [SOCKET_FD] = ends[0], [MEMORY_FD] = memory },
                                 .fd_count = FD_COUNT };
    if (!is_made || !message_send(daemon, &envelope)) {
        shortcut_close(shortcut);
        fd_close(&ends[1]);
    }
    fd_close(&memory);
    return ends[1];
}

void shortcut_accept(struct shortcut *shortcut, struct envelope *envelope)
{
    if (envelope->fd_count == FD_COUNT && map_memory(shortcut, envelope->fds[MEMORY_FD])) {
        shortcut->socket = envelope->fds[SOCKET_FD];
        envelope->fds[SOCKET_FD] = -1;
    }
}

void shortcut_close(struct shortcut *shortcut)
{
    fd_close(&shortcut->socket);
    if (shortcut->memory)
        munmap(shortcut->memory, sizeof *shortcut->memory);
    shortcut->memory = NULL;
}

bool shortcut_can_send(const struct shortcut *shortcut, size_t size)
{
    struct pollfd hang_up = { .fd = shortcut->socket };
    return shortcut->socket >= 0 && size <= REQUEST_INLINE_MAX && poll(&hang_up, 1, 0) == 0;
}

/* The supervisor sets wakes_at and then looks for an offer. The opposite order here means that one
 * of the two sees what the other has done. */
bool shortcut_send(struct shortcut *shortcut, struct record *record, unsigned number,
                   const char *request, size_t size)
{
    struct shortcut_memory *memory = shortcut->memory;
    memcpy(memory->request, request, size);
    memory->request_size = size;
    memory->offer = (uint64_t)number << 32 | record_ticket(record);
    record_set_state(record, RECORD_SENT);
    return memory->wakes_at <= usec_earlier(record->timeout_at, record->lease_term_at) &&
           request_send(shortcut->socket, (struct envelope){ 0 }, request, size);
}

enum message_arrival shortcut_receive(const struct shortcut *shortcut, struct host_reply *reply)
{
    ssize_t length = host_reply_receive(shortcut->socket, reply);
    if (length < 0 && errno == EAGAIN)
        return MESSAGE_NONE;
    return length > 0 ? MESSAGE_ARRIVED : MESSAGE_HUNG_UP;
}

/* The outcome goes first, so that the daemon may die at any point. A supervisor that takes the run
 * over meanwhile writes the same one. */
bool shortcut_end_run(struct shortcut *shortcut, struct record *record,
                      const struct host_reply *reply)
{
    if (!reply->ok || reply->is_spent || reply->has_printed || record_state(record) != RECORD_SENT)
        return false;
    record_set_reply(record, reply);
    if (!record_move(record, record_ticket(record), RECORD_SENT, RECORD_DONE))
        return false;
    shortcut->memory->offer = 0;
    shortcut->memory->host_cpu += reply->cpu;
    return true;
}

struct record *shortcut_take_over(struct shortcut *shortcut, struct record *records,
                                  usec_t wakes_at, struct envelope *start)
{
    struct shortcut_memory *memory = shortcut->memory;
    if (!memory)
        return NULL;
    memory->wakes_at = wakes_at;
    uint64_t offer = memory->offer;
    struct record *record = &records[offer >> 32];
    if (!offer || !record_move(record, (uint32_t)offer, RECORD_SENT, RECORD_TAKEN))
        return NULL;
    memory->offer = 0;
    *start = (struct envelope){ .data = memory->request, .data_length = memory->request_size };
    return record;
}
