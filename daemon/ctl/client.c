#include "ctl/client.h"

#include "base/fd.h"
#include "config/paths.h"
#include "config/words.h"
#include "ctl/command.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum { READ_BYTES = 64 * 1024 };

/* How long any request waits for a daemon that has left runs behind, and so should be back. */
#define ABSENCE_LIMIT (2 * USEC_SEC)

/* A newline follows the length bytes, and then the text of a sized row. */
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

bool client_found_no_daemon(const json_t *answer)
{
    return wire_flag(answer, "no_daemon");
}

bool client_lost_daemon(const json_t *answer)
{
    return client_found_no_daemon(answer) || wire_flag(answer, "hung_up") ||
           client_error_is(answer, WIRE_RESTARTING);
}

/* A user with no daemon of their own means the system's. */
static char *socket_path(void)
{
    if (common_options.socket)
        return g_strdup(common_options.socket);
    g_autofree char *path = default_socket_path();
    const char *chosen = g_getenv("TPOOLD_SOCKET");
    g_autofree char *folder = g_path_get_dirname(path);
    if ((chosen && *chosen) || access(folder, F_OK) == 0)
        return g_steal_pointer(&path);
    g_autofree char *scratch = scratch_dir(false);
    g_autofree char *lone = scratch ? g_build_filename(scratch, "control", NULL) : NULL;
    return g_strdup(lone && access(lone, F_OK) == 0 ? lone : SYSTEM_SOCKET_PATH);
}

static bool nothing_listens(void)
{
    return errno == ENOENT || errno == ECONNREFUSED;
}

static bool connect_when_back(int fd, const struct sockaddr_un *address)
{
    g_autofree char *runs = g_strconcat(address->sun_path, ".runs", NULL);
    usec_t deadline = g_get_monotonic_time() + (access(runs, F_OK) == 0 ? ABSENCE_LIMIT : 0);
    while (connect(fd, (const struct sockaddr *)address, sizeof *address) < 0) {
        if (!nothing_listens() || g_get_monotonic_time() >= deadline)
            return false;
        g_usleep(RESTART_POLL);
    }
    return true;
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
    if (fd >= 0 && connect_when_back(fd, &address))
        return fd;

    bool is_absent = nothing_listens();
    *answer = is_absent
                  ? failure(WIRE_STOPPING, "tpoold is not running: nothing listens on %s", path)
                  : failure(WIRE_REFUSED, "cannot connect to %s: %s", path, g_strerror(errno));
    wire_set_flag(*answer, "no_daemon", is_absent);
    fd_close(&fd);
    return -1;
}

/* If the daemon hangs up part of the way, its answer says why. */
static bool send_request(int fd, const GString *line)
{
    for (size_t sent = 0; sent < line->len;) {
        ssize_t count = send(fd, line->str + sent, line->len - sent, MSG_NOSIGNAL);
        if (count < 0)
            return false;
        sent += (size_t)count;
    }
    return true;
}

static json_t *parse_last_line(const char *line, size_t length)
{
    json_t *answer = json_loadb(line, length, 0, NULL);
    return answer ? answer : failure(WIRE_REFUSED, "the daemon's answer is not JSON");
}

static size_t text_size(const char *line)
{
    return strncmp(line, WIRE_SIZED_ROW, strlen(WIRE_SIZED_ROW)) == 0
               ? strtoull(line + strlen(WIRE_SIZED_ROW), NULL, 10)
               : 0;
}

static json_t *receive_answer(int fd, bool is_sent, line_handler *each_line, void *context)
{
    g_autoptr(GString) in = g_string_new(NULL);
    char buffer[READ_BYTES];
    ssize_t count;
    while ((count = recv(fd, buffer, sizeof buffer, 0)) > 0) {
        g_string_append_len(in, buffer, count);
        const char *line = in->str, *end = in->str + in->len, *newline;
        for (; (newline = memchr(line, '\n', end - line)) &&
               text_size(line) < (size_t)(end - newline);
             line = newline + 1 + text_size(line)) {
            if (strncmp(line, WIRE_LAST_LINE, strlen(WIRE_LAST_LINE)) == 0)
                return parse_last_line(line, newline - line);
            each_line(context, line, newline - line);
        }
        g_string_erase(in, 0, line - in->str);
        fflush(stdout); /* what the rows printed must show before the next wait */
    }

    /* The kernel reports a reset only if the daemon left some of the request unread. */
    bool is_unread = !is_sent || (count < 0 && errno == ECONNRESET);
    json_t *answer = failure(WIRE_STOPPING, "the daemon hung up before it had answered");
    wire_set_flag(answer, "resend", is_unread);
    wire_set_flag(answer, "hung_up", true);
    return answer;
}

static json_t *exchange_once(const GString *request, line_handler *each_line, void *context)
{
    json_t *answer = NULL;
    int fd = connect_to_daemon(&answer);
    if (fd >= 0) {
        answer = receive_answer(fd, send_request(fd, request), each_line, context);
        close(fd);
    }
    return answer;
}

/* A request that is known to have had no effect goes to the next daemon. */
static json_t *exchange(json_t *request, line_handler *each_line, void *context)
{
    g_autoptr(GString) line = g_string_new(NULL);
    wire_append(line, request);
    json_decref(request);

    bool is_restarting = false;
    for (usec_t deadline = g_get_monotonic_time() + RESTART_TIMEOUT;; g_usleep(RESTART_POLL)) {
        json_t *answer = exchange_once(line, each_line, context);
        is_restarting |= client_error_is(answer, WIRE_RESTARTING);
        if (!(wire_flag(answer, "resend") || (is_restarting && client_found_no_daemon(answer))) ||
            g_get_monotonic_time() >= deadline)
            return answer;
        json_decref(answer);
    }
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

/* For a message that ends with 'there is no task named "NAME"', or the same of a pool. It asks as
 * any client does, so it can suggest only a name that this user may see. */
static char *with_nearest_name(const char *message)
{
    bool is_task = g_str_has_prefix(message, "there is no task named \"");
    if (!is_task && !g_str_has_prefix(message, "there is no pool named \""))
        return g_strdup(message);
    const char *quote = strchr(message, '"');
    g_autofree char *typed = g_strndup(quote + 1, MAX(strlen(quote), 2) - 2);

    json_t *request = client_request(is_task ? "tasks" : "pools");
    wire_set_text(request, "detail", is_task ? "name" : NULL);
    g_autoptr(json_t) rows = json_array(), last = NULL;
    client_try(request, client_collect_row, rows, &last);
    struct nearest nearest = { .typed = typed };
    for (size_t i = 0; i < json_array_size(rows); i++)
        nearest_offer(&nearest, wire_text(json_array_get(rows, i), "name"));
    if (!nearest.word || g_str_equal(nearest.word, typed))
        return g_strdup(message);
    return g_strdup_printf("%s; did you mean \"%s\"?", message, nearest.word);
}

int client_report(const json_t *answer)
{
    int status = exit_status(answer);
    g_autofree char *message =
        status == EXIT_SUCCESS ? NULL : with_nearest_name(wire_text(answer, "message"));
    if (message)
        command_say(status, wire_text(answer, "error"), "%s", message);
    else if (wire_text(answer, "warning"))
        command_warn("%s", wire_text(answer, "warning"));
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
    if (row && text_size(line))
        json_object_set_new(row, "text", json_stringn_nocheck(line + length + 1, text_size(line)));
    json_object_del(row, "size");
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

int client_show(json_t *request, int (*print)(const json_t *answer))
{
    g_autoptr(json_t) answer = NULL;
    int status = client_call(request, &answer);
    if (status == EXIT_SUCCESS && common_options.json)
        command_print_json(answer);
    else if (status == EXIT_SUCCESS && print)
        status = print(answer);
    return status;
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

static void print_line(G_GNUC_UNUSED void *context, const char *line, size_t length)
{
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
