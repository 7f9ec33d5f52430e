#include "report/journal.h"
#include "report/format.h"

#include <errno.h>
#include <stdint.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define SD_JOURNAL_SUPPRESS_LOCATION
#include <systemd/sd-journal.h>
#include <systemd/sd-login.h>

const char *const journal_message_ids[EVENT_KIND_COUNT] = {
    [EVENT_READY] = "a3081a8fa8424af6a18696561fa4fa7b",
    [EVENT_RELOADED] = "fd3c2506813f4a0e84906a3db551dd22",
    [EVENT_CONFIG_ERROR] = "99db35c3b6714596826b4def2046b3f8",
    [EVENT_CONFIG_WARNING] = "a3da86e1b2884aa7a1437dfb37139910",
    [EVENT_STOPPING] = "525d3e075dd44b0c9df63b1ed826b5df",
    [EVENT_POOL_TERMINATED] = "1cbf89a050964cb6bd7ada502675b28d",
    [EVENT_STARTED] = "39a3317215e64bf5bce18d8c317029a8",
    [EVENT_OUTPUT] = "c19aad3c55f74b0885342f83a7151050",
    [EVENT_FINISHED] = "5d179e1b5aac40ccbaf3216156d6f344",
    [EVENT_REJECTED] = "c456709a08ca4eb1aa44539841996cca",
    [EVENT_SKIPPED] = "b44796f0eee846a4ad4748a3d8d85ca1",
    [EVENT_MISSED] = "cddd21095a7649a29af4c81ee9c36768",
    [EVENT_PAUSED] = "4f99f257aebd4ed89cfe59ad7a0b75ab",
    [EVENT_RESUMED] = "8ed2f5b1203f4d0597221b8cd60ebbf1",
    [EVENT_OVERDUE] = "a4796ae50f03434db03327879bf27998",
    [EVENT_NOTICE] = "fe5e209d2188486d9c83e0340b8a16f6",
    [EVENT_TROUBLE] = "34432ad810bc46dea69531429654ff76",
};

bool journal_is_present(void)
{
    return access(JOURNAL_SOCKET, F_OK) == 0;
}

/* The variable is inherited, so it counts only if it names the stream that we really have. */
bool journal_is_stderr(void)
{
    struct stat stream;
    if (fstat(STDERR_FILENO, &stream) < 0)
        return false;
    g_autofree char *name =
        g_strdup_printf("%ju:%ju", (uintmax_t)stream.st_dev, (uintmax_t)stream.st_ino);
    return g_strcmp0(g_getenv("JOURNAL_STREAM"), name) == 0;
}

bool journal_is_for_user_unit(void)
{
    g_autofree char *unit = NULL;
    return sd_pid_get_user_unit(0, &unit) >= 0;
}

/* An entry is built as one field a line: no printable value holds a newline. */
static void add_field(GString *entry, const char *name, const json_t *value)
{
    g_string_append(entry, "TPOOLD_");
    for (const char *c = name; *c; c++)
        g_string_append_c(entry, g_ascii_toupper(*c));
    g_string_append_c(entry, '=');
    if (json_is_string(value))
        text_append_printable(entry, json_string_value(value), (gssize)json_string_length(value));
    else if (json_is_boolean(value))
        g_string_append(entry, json_is_true(value) ? "true" : "false");
    else
        g_string_append_printf(entry, "%" JSON_INTEGER_FORMAT, json_integer_value(value));
    g_string_append_c(entry, '\n');
}

bool journal_send(const struct event *event)
{
    /* Without the socket, libsystemd drops the entry and reports success. */
    if (!journal_is_present())
        return false;

    g_autofree char *message = event_message(event);
    g_autoptr(GString) entry = g_string_sized_new(1000);
    g_string_printf(entry, "MESSAGE=%s\nMESSAGE_ID=%s\nPRIORITY=%d\nSYSLOG_IDENTIFIER=tpoold\n",
                    message, journal_message_ids[event->kind], event_priority(event));
    json_auto_t *object = event_fields(event);
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at))
        add_field(entry, json_object_iter_key(at), json_object_iter_value(at));

    g_autoptr(GArray) fields = g_array_sized_new(FALSE, FALSE, sizeof(struct iovec), 32);
    for (char *line = entry->str; *line;) {
        struct iovec field = { line, strcspn(line, "\n") };
        g_array_append_val(fields, field);
        line += field.iov_len + 1;
    }
    int status = sd_journal_sendv(&g_array_index(fields, struct iovec, 0), fields->len);
    return status >= 0 || status == -EINVAL || status == -EMSGSIZE;
}
