#include "ctl/stream.h"

#include "ctl/style.h"

#include <inttypes.h>

bool row_is(const json_t *row, const char *event)
{
    return g_strcmp0(wire_text(row, "event"), event) == 0;
}

void stream_append_text(GString *text, const json_t *row)
{
    size_t length;
    g_autofree char *bytes = wire_to_bytes(json_object_get(row, "text"), &length);
    g_string_append_len(text, bytes, (gssize)length);
}

void stream_write(const json_t *row, FILE *file)
{
    size_t length;
    g_autofree char *text = wire_to_bytes(json_object_get(row, "text"), &length);
    if (file != stdout)
        fflush(stdout);
    fwrite(text, 1, length, file);
}

FILE *stream_file(const json_t *row)
{
    return g_strcmp0(wire_text(row, "stream"), "stderr") == 0 ? stderr : stdout;
}

static char *describe_gap(const json_t *row)
{
    const char *reason = wire_text(row, "reason");
    g_autofree char *size = g_format_size(wire_number(row, "bytes"));
    if (g_strcmp0(reason, "not_kept") == 0)
        return g_strdup_printf(
            "%s of output were not kept here (past keep_output, or the disk was full)", size);
    if (g_strcmp0(reason, "end_only") == 0)
        return g_strdup_printf("only the end of this output was kept; for what was logged: "
                               "journalctl TPOOLD_RUN=%" PRId64,
                               wire_number(row, "run"));
    if (g_strcmp0(reason, "elsewhere") == 0)
        return g_strdup_printf(
            "%s of output are not in the fleet's database; try, on %s: tpoolctl logs %" PRId64,
            size, wire_text(row, "host"), wire_number(row, "run"));
    if (g_strcmp0(reason, "lines") == 0)
        return g_strdup_printf("%s came before this; for all of it: tpoolctl logs %" PRId64, size,
                               wire_number(row, "run"));
    return g_strdup_printf("%s of output and %" PRId64 " events were left out here: they came "
                           "faster than they were read",
                           size, wire_number(row, "events"));
}

char *stream_describe(const json_t *row)
{
    if (row_is(row, "gap"))
        return describe_gap(row);
    g_autofree char *time = style_local(wire_number(row, "time_usec"));
    return g_strjoin(" ", time, wire_text(row, "message"), NULL);
}
