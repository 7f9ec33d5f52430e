#include "supervise/request.h"

#include "base/fd.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

static const char *cause_of(struct start_failure failure)
{
    if (failure.step == START_INTERPRETER)
        return "its interpreter is missing; check its #! line, and that it has no CRLF line ends";
    if (failure.error == EAGAIN)
        return "too many processes (see limits.processes, TasksMax= and ulimit -u)";
    if (failure.error == EMFILE)
        return "tpoold has too many open files (see LimitNOFILE=)";
    const char *cause = strerrordesc_np(failure.error);
    return cause ? cause : "unknown error";
}

void start_failure_describe(struct start_failure failure, const char *subject,
                            char text[START_FAILURE_SIZE])
{
    static const char *const deeds[] = {
        [START_RESOURCES] = "start",
        [START_CPUS] = "set cpus for",
        [START_NICE] = "set nice for",
        [START_MEMORY_LIMIT] = "set limits.memory for",
        [START_CPU_LIMIT] = "set limits.cpu_time for",
        [START_FILE_LIMIT] = "set limits.open_files for",
        [START_USER] = "take on the user and groups of",
        [START_DIRECTORY] = "enter directory",
        [START_INTERPRETER] = "run",
        [START_PROGRAM] = "run",
        [START_CGROUP] = "make the cgroup with the limits for",
        [START_PROCESS_LIMIT] = "set limits.processes for",
        [START_CPU_SHARE] = "set limits.cpu for",
        [START_IO_CLASS] = "set io_class for",
    };
    snprintf(text, START_FAILURE_SIZE, "cannot %s %.250s: %s", deeds[failure.step], subject,
             cause_of(failure));
}

int start_failure_status(struct start_failure failure)
{
    enum { CANNOT_EXECUTE = 126, NOT_FOUND = 127 };
    if (failure.step != START_INTERPRETER && failure.step != START_PROGRAM)
        return -1;
    return failure.error == ENOENT ? NOT_FOUND : CANNOT_EXECUTE;
}

int memory_file_new(const char *name, const char *bytes, size_t size)
{
    int fd = memfd_create(name, MFD_CLOEXEC);
    if (fd >= 0 && (!fd_write_all(fd, bytes, size) || lseek(fd, 0, SEEK_SET) < 0))
        fd_close(&fd);
    return fd;
}

bool request_send(int socket, struct envelope envelope, const char *bytes, size_t size)
{
    envelope.message.kind = MESSAGE_START;
    if (size <= REQUEST_INLINE_MAX) {
        envelope.data = bytes;
        envelope.data_length = size;
        return message_send(socket, &envelope);
    }
    int file = memory_file_new("request", bytes, size);
    envelope.message.flags = MESSAGE_IS_IN_FILE;
    envelope.fds[envelope.fd_count++] = file;
    bool is_sent = file >= 0 && message_send(socket, &envelope);
    fd_close(&file);
    return is_sent;
}

static bool take_bytes(struct start_request *request, const struct envelope *envelope)
{
    if (!(envelope->message.flags & MESSAGE_IS_IN_FILE)) {
        request->size = envelope->data_length;
        request->bytes = request->size ? malloc(request->size) : NULL;
        return request->bytes && memcpy(request->bytes, envelope->data, request->size);
    }
    struct stat status;
    int file = envelope->fd_count ? envelope->fds[envelope->fd_count - 1] : -1;
    if (fstat(file, &status) < 0)
        return false;
    void *bytes = mmap(NULL, status.st_size, PROT_READ | PROT_WRITE, MAP_PRIVATE, file, 0);
    if (bytes != MAP_FAILED)
        *request =
            (struct start_request){ .bytes = bytes, .size = status.st_size, .is_mapped = true };
    return request->is_mapped;
}

/* Fills a list that ends with NULL. Returns what follows its strings, or NULL if they overrun. */
static char *split(char **list, size_t count, char *next, const char *end)
{
    for (size_t i = 0; i < count && next; i++) {
        list[i] = next;
        next = memchr(next, '\0', end - next);
        next = next ? next + 1 : NULL;
    }
    list[count] = NULL;
    return next;
}

bool request_take(struct start_request *request, const struct envelope *envelope)
{
    *request = (struct start_request){ 0 };
    errno = EBADMSG;
    if (!take_bytes(request, envelope) || request->size < sizeof *request->header)
        return false;

    const struct request_header *header = request->header = (const void *)request->bytes;
    uint64_t count = (uint64_t)header->argument_count + header->variable_count;
    uint64_t strings_start = sizeof *header + (uint64_t)header->traits.group_count * sizeof(gid_t);
    if (strings_start + count > request->size || header->argument_count == 0)
        return false;
    request->strings = calloc(REQUEST_STRING_COUNT + count + 3, sizeof(char *));
    if (!request->strings)
        return false;

    request->groups = (const void *)(header + 1);
    request->argv = request->strings + REQUEST_STRING_COUNT + 1;
    request->envp = request->argv + header->argument_count + 1;
    char *next = request->bytes + strings_start, *end = request->bytes + request->size;
    next = split(request->strings, REQUEST_STRING_COUNT, next, end);
    next = split(request->argv, header->argument_count, next, end);
    request->input = split(request->envp, header->variable_count, next, end);
    return request->input && header->input_length == (uint64_t)(end - request->input);
}

bool request_receive(struct start_request *request, int channel, struct message_buffer *buffer)
{
    struct envelope envelope;
    if (message_receive(channel, buffer, &envelope) != MESSAGE_ARRIVED)
        return false;
    bool is_taken = request_take(request, &envelope);
    envelope_close(&envelope);
    return is_taken && fcntl(channel, F_SETFD, FD_CLOEXEC) == 0;
}

void request_clear(struct start_request *request)
{
    if (request->is_mapped)
        munmap(request->bytes, request->size);
    else
        free(request->bytes);
    free(request->strings);
    *request = (struct start_request){ 0 };
}

bool is_start_up_variable(const char *entry)
{
    return strncmp(entry, "LD_", strlen("LD_")) == 0 || strncmp(entry, "TZ=", strlen("TZ=")) == 0;
}

const char *request_subject_of(const struct start_request *request, enum start_step step)
{
    enum request_string subject = step == START_USER        ? REQUEST_USER
                                  : step == START_DIRECTORY ? REQUEST_DIRECTORY
                                                            : REQUEST_PROGRAM;
    return request->input ? request->strings[subject] : "the run";
}

bool request_enter_directory(const struct start_request *request)
{
    return chdir(request->strings[REQUEST_DIRECTORY]) == 0 ||
           (request->header->directory_is_optional && chdir("/") == 0);
}
