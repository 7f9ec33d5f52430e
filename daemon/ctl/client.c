#include "ctl/client.h"

#include "config/paths.h"
#include "ctl/command.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum { READ_BYTES = 64 * 1024 };

/* A newline follows the length bytes. */
typedef void line_handler(void *context, const char *line, size_t length);

G_GNUC_PRINTF(2, 3) static json_t *failure(enum wire_error error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *message = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    json_t *answer = json_pack("{sb ss}", "ok", false, "error", wire_error_names[error]);
    wire_set_text(answer, "message", message);
    return answer;
}

/* A user with no daemon of their own means the system's. */
static char *socket_path(void)
{
    if (common_options.socket)
        return g_strdup(common_options.socket);
    g_autofree char *path = default_socket_path();
    const char *chosen = g_getenv("TPOOLD_SOCKET");
    g_autofree char *folder = g_path_get_dirname(path);
    if (!(chosen && *chosen) && access(folder, F_OK) < 0)
        return g_strdup(SYSTEM_SOCKET_PATH);
    return g_steal_pointer(&path);
}

static int connect_to_daemon(json_t **answer)
{
    g_autofree char *path = socket_path();
    g_autofree char *error = NULL;
    struct sockaddr_un address;
    if (!wire_address(path, &address, &error)) {
        *answer = failure(WIRE_BAD_REQUEST, "%s", error);
        return -1;
    }
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd >= 0 && connect(fd, (struct sockaddr *)&address, sizeof address) == 0)
        return fd;

    if (errno == ENOENT || errno == ECONNREFUSED)
        *answer = failure(WIRE_STOPPING, "tpoold is not running: nothing listens on %s", path);
    else
        *answer = failure(WIRE_REFUSED, "cannot connect to %s: %s", path, g_strerror(errno));
    if (fd >= 0)
        close(fd);
    return -1;
}

/* If the daemon hangs up part of the way, its answer says why. */
static void send_request(int fd, const json_t *request)
{
    g_autoptr(GString) line = g_string_new(NULL);
    wire_append(line, request);
    for (size_t sent = 0; sent < line->len;) {
        ssize_t count = send(fd, line->str + sent, line->len - sent, MSG_NOSIGNAL);
        if (count < 0)
            return;
        sent += (size_t)count;
    }
}

static json_t *parse_last_line(const char *line, size_t length)
{
    json_t *answer = json_loadb(line, length, 0, NULL);
    return answer ? answer : failure(WIRE_REFUSED, "the daemon's answer is not JSON");
}

static json_t *receive_answer(int fd, line_handler *each_line, void *context)
{
    g_autoptr(GString) in = g_string_new(NULL);
    char buffer[READ_BYTES];
    ssize_t count;
    while ((count = recv(fd, buffer, sizeof buffer, 0)) > 0) {
        g_string_append_len(in, buffer, count);
        const char *line = in->str, *end = in->str + in->len, *newline;
        for (; (newline = memchr(line, '\n', end - line)); line = newline + 1) {
            if (strncmp(line, WIRE_LAST_LINE, strlen(WIRE_LAST_LINE)) == 0)
                return parse_last_line(line, newline - line);
            each_line(context, line, newline - line);
        }
        g_string_erase(in, 0, line - in->str);
        fflush(stdout); /* what the rows printed must show before the next wait */
    }
    return failure(WIRE_STOPPING, "the daemon hung up before it had answered");
}

static json_t *exchange(json_t *request, line_handler *each_line, void *context)
{
    json_t *answer = NULL;
    int fd = connect_to_daemon(&answer);
    if (fd >= 0)
        send_request(fd, request);
    json_decref(request);
    if (fd >= 0) {
        answer = receive_answer(fd, each_line, context);
        close(fd);
    }
    return answer;
}

bool client_error_is(const json_t *answer, enum wire_error error)
{
    return g_strcmp0(wire_text(answer, "error"), wire_error_names[error]) == 0;
}

static int exit_status(const json_t *answer)
{
    if (wire_flag(answer, "ok"))
        return EXIT_SUCCESS;
    if (client_error_is(answer, WIRE_BAD_REQUEST))
        return EXIT_USAGE;
    if (client_error_is(answer, WIRE_REJECTED))
        return EXIT_REJECTED;
    if (client_error_is(answer, WIRE_STOPPING) || client_error_is(answer, WIRE_RESTARTING))
        return EXIT_NO_DAEMON;
    return EXIT_FAILURE;
}

int client_report(const json_t *answer)
{
    int status = exit_status(answer);
    if (status != EXIT_SUCCESS)
        command_warn("%s", wire_text(answer, "message"));
    return status;
}

/* Consumes last. */
static int conclude(json_t *last, json_t **answer)
{
    int status = client_report(last);
    json_object_del(last, "ok");
    if (status == EXIT_SUCCESS && answer)
        *answer = last;
    else
        json_decref(last);
    return status;
}

struct row_reader {
    row_handler *each_row;
    void *context;
};

static void parse_row(void *context, const char *line, size_t length)
{
    const struct row_reader *reader = context;
    g_autoptr(json_t) row = json_loadb(line, length, JSON_ALLOW_NUL, NULL);
    if (row && reader->each_row)
        reader->each_row(reader->context, row);
}

int client_try(json_t *request, row_handler *each_row, void *context, json_t **answer)
{
    *answer = exchange(request, parse_row, &(struct row_reader){ each_row, context });
    return exit_status(*answer);
}

int client_stream(json_t *request, row_handler *each_row, void *context, json_t **answer)
{
    json_t *last;
    client_try(request, each_row, context, &last);
    return conclude(last, answer);
}

int client_call(json_t *request, json_t **answer)
{
    return client_stream(request, NULL, NULL, answer);
}

void client_collect_row(void *rows, json_t *row)
{
    json_array_append(rows, row);
}

int client_list(json_t *request, json_t **rows)
{
    g_autoptr(json_t) collected = json_array();
    int status = client_stream(request, client_collect_row, collected, NULL);
    if (status == EXIT_SUCCESS)
        *rows = g_steal_pointer(&collected);
    return status;
}

static void print_item(void *has_begun, const char *line, size_t length)
{
    fputs(*(bool *)has_begun ? ",\n  " : "[\n  ", stdout);
    fwrite(line, 1, length, stdout);
    *(bool *)has_begun = true;
}

/* A list that was cut short is left open, so that no script takes it for the whole. */
int client_print_list(json_t *request, json_t **answer)
{
    bool has_begun = false;
    int status = conclude(exchange(request, print_item, &has_begun), answer);
    if (status == EXIT_SUCCESS)
        puts(has_begun ? "\n]" : "[]");
    return status;
}

static void print_line(void *context, const char *line, size_t length)
{
    (void)context;
    fwrite(line, 1, length + 1, stdout);
}

int client_print_lines(json_t *request)
{
    return conclude(exchange(request, print_line, NULL), NULL);
}

json_t *client_request(const char *name)
{
    return json_pack("{ss}", "command", name);
}
