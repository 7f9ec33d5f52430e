#include "report/mail.h"
#include "report/format.h"
#include "report/shown_line.h"

#include <string.h>

/* Mail servers break or refuse a line of 1,000 bytes. */
#define LINE_BYTES 900

/* 39 bytes fit one encoded word on the subject's first line. */
#define WORD_BYTES 39

/* The length of the longest start of valid UTF-8 text that has at most limit bytes. */
static size_t fitting_length(const char *text, size_t limit)
{
    size_t length = strnlen(text, limit + 1);
    return length <= limit ? length : (size_t)(g_utf8_find_prev_char(text, text + length) - text);
}

static void add_recipients(GString *mail, const char *const *addresses)
{
    g_string_append(mail, "To: ");
    for (const char *const *address = addresses; address && *address; address++) {
        if (address != addresses)
            g_string_append(mail, ",\n ");
        text_append_printable(mail, *address, -1);
    }
    g_string_append_c(mail, '\n');
}

static const char *outcome_of(const struct event *event)
{
    return event->kind == EVENT_FINISHED ? run_result_names[event->result]
                                         : event_kind_names[event->kind];
}

static void add_subject(GString *mail, const char *raw)
{
    g_autofree char *subject = text_printable(raw, -1);
    if (g_str_is_ascii(subject) && !strstr(subject, "=?") && strlen(subject) < LINE_BYTES) {
        g_string_append_printf(mail, "Subject: %s\n", subject);
        return;
    }
    g_string_append(mail, "Subject:");
    for (const char *rest = subject; *rest;) {
        size_t length = fitting_length(rest, WORD_BYTES);
        g_autofree char *word = g_base64_encode((const guchar *)rest, length);
        g_string_append_printf(mail, " =?UTF-8?B?%s?=\n", word);
        rest += length;
    }
}

static GString *mail_new(const char *const *to, const char *subject)
{
    GString *mail = g_string_new(NULL);
    add_recipients(mail, to);
    add_subject(mail, subject);
    return g_string_append(mail, "MIME-Version: 1.0\n"
                                 "Content-Type: text/plain; charset=UTF-8\n"
                                 "Content-Transfer-Encoding: 8bit\n"
                                 "Auto-Submitted: auto-generated\n"
                                 "\n");
}

static void add_lines(GString *mail, const char *bytes, size_t length)
{
    g_autoptr(GString) text = g_string_new(NULL);
    shown_lines_append(text, bytes, length);
    for (const char *rest = text->str; *rest;) {
        const char *newline = memchr(rest, '\n', strnlen(rest, LINE_BYTES + 1));
        size_t part = newline ? (size_t)(newline - rest) : fitting_length(rest, LINE_BYTES);
        g_string_append_c(g_string_append_len(mail, rest, part), '\n');
        rest += part + !!newline;
    }
}

static void add_line(GString *mail, const char *text)
{
    g_autofree char *line = text_printable(text, -1);
    add_lines(mail, line, strlen(line));
}

static void add_detail(GString *mail, const char *label, const char *value)
{
    g_autofree char *line = value ? g_strdup_printf("%-13s%s", label, value) : NULL;
    if (line)
        add_line(mail, line);
}

static void add_details(GString *mail, const struct task_conf *task, const struct event *event)
{
    g_autofree char *exec = task->action == ACTION_EXEC ? text_from_argv(task->argv) : NULL;
    g_autofree char *due = event->scheduled && task->schedule.zone
                               ? zone_format_time(task->schedule.zone, event->scheduled)
                               : NULL;
    add_detail(mail, "Task:", task->name);
    add_detail(mail, "Description:", task->description);
    add_detail(mail, "Defined at:", task->origin);
    add_detail(mail, "Command:", exec ? exec : task->command);
    add_detail(mail, "Plugin:", task->plugin);
    add_detail(mail, "Unit:", task->unit);
    add_detail(mail, "User:", task->user);
    add_detail(mail, "Due:", due);
}

static void add_output(GString *mail, GBytes *output)
{
    size_t left;
    const char *line = g_bytes_get_data(output, &left);
    if (left)
        g_string_append(mail, "\nOutput:\n");
    add_lines(mail, line, left);
}

/* From the task's variable, if that is fit for a header. */
static void add_header(GString *mail, const char *name, const struct task_conf *task,
                       const char *variable, const char *otherwise)
{
    const char *value = g_environ_getenv((char **)task->env, variable);
    bool is_fit = value && *value && strlen(value) < LINE_BYTES;
    g_string_append_printf(mail, "%s: ", name);
    text_append_printable(mail, is_fit ? value : otherwise, -1);
    g_string_append_c(mail, '\n');
}

/* People's filters know this form. */
static GBytes *compose_as_cron(const struct task_conf *task, GBytes *output)
{
    const char *host = g_get_host_name();
    g_autofree char *subject =
        g_strdup_printf("Cron <%s@%.*s> %s", task->user ? task->user : "root",
                        (int)strcspn(host, "."), host, task->command);
    GString *mail = g_string_new(NULL);
    add_header(mail, "From", task, "MAILFROM", "root (Cron Daemon)");
    add_recipients(mail, task->mail_to);
    add_subject(mail, subject);
    g_string_append(mail, "MIME-Version: 1.0\nAuto-Submitted: auto-generated\n");
    add_header(mail, "Content-Type", task, "CONTENT_TYPE", "text/plain; charset=UTF-8");
    add_header(mail, "Content-Transfer-Encoding", task, "CONTENT_TRANSFER_ENCODING", "8bit");
    size_t length;
    const char *bytes = g_bytes_get_data(output, &length);
    g_string_append_len(g_string_append_c(mail, '\n'), bytes, (gssize)length);
    return g_string_free_to_bytes(mail);
}

GBytes *mail_compose(const struct task_conf *task, const struct event *event, GBytes *output)
{
    bool is_job = task->source == SOURCE_HOST_CRONTAB || task->replaces;
    if (is_job && task->command && task->mail_on == MAIL_ON_OUTPUT && output)
        return compose_as_cron(task, output);

    g_autofree char *subject =
        g_strdup_printf("tpoold on %s: %s: %s", g_get_host_name(), task->name, outcome_of(event));
    GString *mail = mail_new(task->mail_to, subject);
    g_autofree char *message = event_message(event);
    add_line(mail, message);
    g_string_append_c(mail, '\n');
    add_details(mail, task, event);
    if (output)
        add_output(mail, output);
    return g_string_free_to_bytes(mail);
}

GBytes *mail_compose_text(const char *const *to, const char *subject, const char *body)
{
    GString *mail = mail_new(to, subject);
    add_lines(mail, body, strlen(body));
    return g_string_free_to_bytes(mail);
}
