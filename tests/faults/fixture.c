#include "faults/fixture.h"

#include <sys/socket.h>
#include <sys/un.h>

enum { TICK_USEC = 100000 };

static void check_ticks_against_clock(void)
{
    json_t *tick = rig_ctl_json(rig, "show", "tick");
    int64_t next = field_number(tick, "next_usec");
    int64_t due = field_number(json_object_get(tick, "counts"), "due");

    /* With no initial delay, the first due time is the moment of the start. */
    int64_t start = field_number(rig_ctl_json(rig, "status"), "started_usec");
    ck_assert_int_eq(due, (next - start + TICK_USEC / 2) / TICK_USEC);
}

static json_t *counts_now(void)
{
    return json_object_get(rig_ctl_json(rig, "status"), "counts");
}

static int64_t logged(const json_t *counts, const char *counter, const char *match)
{
    int64_t in_log = (int64_t)rig_count(rig, "%s", match), counted = field_number(counts, counter);
    ck_assert_msg(in_log == counted, "%s: the counters say %" PRId64 ", the log %" PRId64, counter,
                  counted, in_log);
    return in_log;
}

void close_books(void)
{
    await_ticks(2);
    check_ticks_against_clock();
    rig_config(rig, "# no more runs");
    rig_ctl_ok(rig, "reload");
    WAIT_UNTIL(field_number(counts_now(), "unfinished") == 0);
    json_t *counts = counts_now();
    rig_stop(rig);

    logged(counts, "started", "event=started");
    logged(counts, "rejected", "event=rejected");
    int64_t ended = logged(counts, "ok", "event=finished result=ok") +
                    logged(counts, "failed", "event=finished result=failed") +
                    logged(counts, "timeout", "event=finished result=timeout") +
                    logged(counts, "cancelled", "event=finished result=cancelled") -
                    logged(counts, "retried", "event=finished retry_in_usec~") +
                    logged(counts, "dropped", "event=rejected dropped=true") +
                    logged(counts, "skipped", "event=skipped") +
                    logged(counts, "missed", "event=missed");
    ck_assert_int_eq(field_number(counts, "due"), ended);
}

int connect_client(void)
{
    struct sockaddr_un address = { .sun_family = AF_UNIX };
    g_strlcpy(address.sun_path, rig->socket, sizeof address.sun_path);
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    ck_assert_int_eq(connect(fd, (struct sockaddr *)&address, sizeof address), 0);
    return fd;
}
