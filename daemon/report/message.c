/* Each event as a sentence. */
#include "base/text.h"
#include "config/size.h"
#include "report/format.h"
#include "schedule/duration.h"

#include <inttypes.h>
#include <string.h>
#include <syslog.h>

#define LATE_ENOUGH_TO_MENTION (100 * USEC_MS)
#define COMMAND_BYTES_SHOWN 200

int event_priority(const struct event *event)
{
    static const char *const asked_for[] = { "condition", "quiet", "paused", NULL };
    switch (event->kind) {
    case EVENT_CONFIG_ERROR:
    case EVENT_OVERDUE:
    case EVENT_TROUBLE:
        return LOG_ERR;
    case EVENT_CONFIG_WARNING:
    case EVENT_MISSED:
        return LOG_WARNING;
    case EVENT_SKIPPED:
        return event_is_routine(event) || has_string(asked_for, event->reason) ? LOG_INFO
                                                                               : LOG_WARNING;
    case EVENT_STARTED:
    case EVENT_OUTPUT:
        return LOG_INFO;
    case EVENT_FINISHED:
        if (event_is_failure(event))
            return event->retry_in ? LOG_WARNING : LOG_ERR;
        return event->result == RESULT_OK ? LOG_INFO : LOG_NOTICE;
    case EVENT_REJECTED:
        /* A dropped run fails unless the policy or a stop asked for the drop. */
        return event->dropped && g_strcmp0(event->reason, "shutdown") != 0 &&
                       event->policy != REJECT_DISCARD && event->policy != REJECT_DISCARD_OLDEST
                   ? LOG_ERR
                   : LOG_WARNING;
    case EVENT_PAUSED:
        return g_strcmp0(event->reason, "failures") == 0 ? LOG_WARNING : LOG_NOTICE;
    default:
        return LOG_NOTICE;
    }
}

static void add_duration(GString *out, const char *before, usec_t duration)
{
    g_autofree char *text = duration_format_rough(duration);
    g_string_append_printf(out, "%s%s", before, text);
}

static void add_if_set(GString *out, const char *before, const char *text)
{
    if (text)
        g_string_append_printf(out, "%s%s", before, text);
}

/* "started dump (run 12, attempt 2)", or "skipped tick (340 times)" */
static void add_subject(GString *out, const char *verb, const struct event *event)
{
    g_string_append(out, verb);
    add_if_set(out, " ", event->name && event->count <= 1 ? event->name : event->task);
    if (event->count > 1) {
        g_string_append_printf(out, " (%" PRIu64 " times)", event->count);
    } else if (event->run) {
        g_string_append_printf(out, " (run %" PRIu64, event->run);
        if (event->attempt > 1)
            g_string_append_printf(out, ", attempt %u", event->attempt);
        g_string_append_c(out, ')');
    }
}

static void add_command(GString *out, const struct event *event)
{
    const char *const *words = event->argv ? event->argv : event->flow ? NULL : event->params;
    if (!words || event->count > 1)
        return;
    g_autofree char *command = text_from_argv(words);
    add_if_set(out, ": ", command);
    size_t length = strlen(command);
    if (length > COMMAND_BYTES_SHOWN) {
        const char *cut = g_utf8_find_prev_char(command, command + COMMAND_BYTES_SHOWN);
        g_string_truncate(out, out->len - (cut ? strlen(cut) : length));
        g_string_append(out, "...");
    }
}

static void describe_started(GString *out, const struct event *event)
{
    add_subject(out, "started", event);
    if (event->count > 1) {
        add_if_set(out, " in pool ", event->pool);
        return;
    }
    add_if_set(out, " on ", event->thread);
    if (event->late >= LATE_ENOUGH_TO_MENTION) {
        add_duration(out, ", ", event->late);
        g_string_append(out, " late");
    }
    add_command(out, event);
}

static void describe_output(GString *out, const struct event *event)
{
    if (event->count > 1) {
        g_string_append_printf(
            out,
            "%s: %" PRIu64 " lines of %s came too fast to be logged; see tpoolctl logs %" PRIu64,
            event->task, event->count, output_stream_names[event->stream], event->run);
        return;
    }
    size_t length = event->line_length;
    if (length && event->line[length - 1] == '\r')
        length--;
    g_string_append_printf(out, "%s[%" PRIu64 "]: ", event->task, event->run);
    g_string_append_len(out, event->line, length);
}

char *limit_describe(enum limit_met limit, uint64_t max_rss_kb, uint64_t max_processes)
{
    static const char *const phrases[MET_COUNT] = {
        [MET_MEMORY] = "reached limits.memory",
        [MET_POOL_MEMORY] = "reached its pool's limits.memory",
        [MET_HOST_MEMORY] = "the host or the service ran out of memory",
        [MET_PROCESSES] = "reached limits.processes",
        [MET_POOL_PROCESSES] = "reached its pool's limits.processes",
        [MET_CPU] = "slowed by limits.cpu",
        [MET_CPU_TIME] = "reached limits.cpu_time",
    };
    g_autofree char *peak = NULL;
    if (is_memory_limit(limit) && max_rss_kb)
        peak = size_format_rough(max_rss_kb * 1024);
    else if ((limit == MET_PROCESSES || limit == MET_POOL_PROCESSES) && max_processes)
        peak = g_strdup_printf("%" PRIu64, max_processes);
    return peak ? g_strdup_printf("%s (peak %s)", phrases[limit], peak) : g_strdup(phrases[limit]);
}

static void describe_finished(GString *out, const struct event *event)
{
    add_subject(out, "finished", event);
    add_if_set(out, ": ", run_result_names[event->result]);
    if (event->count <= 1 && event->result != RESULT_LOST) {
        if (event->started || event->duration)
            add_duration(out, event->result == RESULT_OK ? " in " : " after ", event->duration);
        else if (event->result == RESULT_CANCELLED)
            g_string_append(out, " before it started");
    }
    if (event->signal && sigabbrev_np(event->signal))
        add_if_set(out, ", killed by SIG", sigabbrev_np(event->signal));
    else if (event->signal)
        g_string_append_printf(out, ", killed by signal %d", event->signal);
    else if (event->exit_status > 0)
        g_string_append_printf(out, ", exit status %d", event->exit_status);
    g_autofree char *limit = limit_describe(event->limit, event->max_rss_kb, event->max_processes);
    add_if_set(out, ": ", limit);
    add_if_set(out, ": ", event->text);
    if (event->retry_in)
        add_duration(out, "; retrying in ", event->retry_in);
}

static void describe_rejected(GString *out, const struct event *event)
{
    add_subject(out, "rejected", event);
    add_if_set(out, " from pool ", event->pool);
    if (g_strcmp0(event->reason, "shutdown") == 0)
        g_string_append(out, event->dropped ? ": shutting down"
                                            : ": shutting down, so kept for the next start");
    else
        add_if_set(out, ": ", reject_policy_names[event->policy]);
    g_string_append_printf(out,
                           " [pool size = %" PRIu64 ", active threads = %" PRIu64
                           ", queued tasks = %" PRIu64 ", completed tasks = %" PRIu64 "]",
                           event->pool_size, event->active, event->queued, event->completed);
}

static const char *explain_reason(const char *reason)
{
    static const char *const explanations[][2] = {
        { "overlap", "its last run is unfinished" },
        { "paused", "it is paused, or its pool is" },
        { "quiet", "it is due in a time of not_during" },
        { "backlog", "too many of its runs are waiting" },
        { "dependency", "the run that it waited for did not succeed" },
        { "removed", "it is no longer in the config" },
        { "down", "it was due while the daemon was down or the host asleep" },
        { "late", "a later due time has come already" },
        { "disabled", "it is disabled" },
        { "held_back", "an earlier run is held back by its full pool" },
        { "request", NULL },
        { "failures", "it failed too many times in a row" },
        { "no_success", "it has not succeeded in the time expected" },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(explanations); i++)
        if (g_strcmp0(reason, explanations[i][0]) == 0)
            return explanations[i][1];
    return reason;
}

static void describe_with_reason(GString *out, const struct event *event)
{
    add_subject(out, event_kind_names[event->kind], event);
    if (!event->task)
        add_if_set(out, " pool ", event->pool);
    if (g_strcmp0(event->reason, "request") == 0)
        add_if_set(out, " by ", event->origin);
    add_if_set(out, ": ", event->text ? event->text : explain_reason(event->reason));
    if (event->blocked_by)
        g_string_append_printf(out, " (run %" PRIu64 ")", event->blocked_by);
}

static void describe_plain(GString *out, const struct event *event)
{
    g_string_append(out, event->text ? event->text : event_kind_names[event->kind]);
    if (!event->text)
        add_if_set(out, " ", event->pool);
    if (event->count > 1)
        g_string_append_printf(out, " (and %" PRIu64 " more like it)", event->count - 1);
}

char *event_message(const struct event *event)
{
    static void (*const describers[EVENT_KIND_COUNT])(GString *, const struct event *) = {
        [EVENT_STARTED] = describe_started,     [EVENT_OUTPUT] = describe_output,
        [EVENT_FINISHED] = describe_finished,   [EVENT_REJECTED] = describe_rejected,
        [EVENT_SKIPPED] = describe_with_reason, [EVENT_MISSED] = describe_with_reason,
        [EVENT_PAUSED] = describe_with_reason,  [EVENT_RESUMED] = describe_with_reason,
        [EVENT_OVERDUE] = describe_with_reason,
    };
    g_autoptr(GString) raw = g_string_sized_new(120);
    (describers[event->kind] ? describers[event->kind] : describe_plain)(raw, event);
    return text_printable(raw->str, raw->len);
}
