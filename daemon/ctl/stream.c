#include "ctl/stream.h"

#include "ctl/client.h"
#include "ctl/command.h"
#include "report/format.h"

#include <inttypes.h>
#include <string.h>

bool row_is(const json_t *row, const char *event)
{
    return g_strcmp0(wire_text(row, "event"), event) == 0;
}

void stream_write(const json_t *row, FILE *file, bool raw)
{
    size_t length;
    g_autofree char *text = wire_to_bytes(json_object_get(row, "text"), &length);
    if (file != stdout)
        fflush(stdout);
    if (raw) {
        fwrite(text, 1, length, file);
        return;
    }

    g_autoptr(GString) safe = g_string_sized_new(length);
    for (const char *line = text, *end = text + length; line < end;) {
        const char *newline = memchr(line, '\n', end - line);
        text_append_printable(safe, line, (newline ? newline : end) - line);
        if (!newline)
            break;
        g_string_append_c(safe, '\n');
        line = newline + 1;
    }
    fputs(safe->str, file);
}

FILE *stream_file(const json_t *row)
{
    return g_strcmp0(wire_text(row, "stream"), "stderr") == 0 ? stderr : stdout;
}

void stream_warn_of_gap(const json_t *row)
{
    command_warn("%" PRId64 " bytes of output and %" PRId64 " events were left out here: they came "
                 "faster than they were read",
                 wire_number(row, "bytes"), wire_number(row, "events"));
}

bool stream_outlasts_restart(const json_t *answer)
{
    if (!client_error_is(answer, WIRE_RESTARTING))
        return false;
    for (usec_t deadline = g_get_monotonic_time() + RESTART_PATIENCE;
         g_get_monotonic_time() < deadline; g_usleep(RESTART_POLL)) {
        g_autoptr(json_t) status = NULL;
        if (client_try(client_request("status"), NULL, NULL, &status) != EXIT_NO_DAEMON)
            return true;
    }
    return false;
}
