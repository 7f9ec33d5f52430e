#include "base/text.h"
#include "ctl/arguments.h"
#include "ctl/client.h"
#include "ctl/commands.h"
#include "ctl/flow_chart.h"
#include "ctl/listing.h"
#include "schedule/duration.h"

#include <inttypes.h>
#include <stdio.h>

enum { RECENT_RUNS = 5 };

static void print_heading(const json_t *task)
{
    const char *state = wire_text(task, "state"), *description = wire_text(task, "description");
    g_autofree char *title = g_strjoin(" - ", wire_text(task, "name"), description, NULL);
    print_toned(wire_number(task, "failures_in_a_row") ? TONE_BAD : tone_of(state), "● ");
    print_toned(TONE_PLAIN, title);
    putchar('\n');

    static const char *const keys[] = { "running", "waiting", NULL };
    g_autofree char *runs = style_counts(task, keys);
    const char *why = wire_text(task, "why_idle");
    if (why)
        print_field("State", tone_of(state), "%s: %s", state, why);
    else
        print_field("State", tone_of(state), "%s%s", runs,
                    wire_flag(task, "paused") ? "; its schedule is paused" : "");
    if (wire_flag(task, "overdue"))
        print_field("Overdue", TONE_BAD, "no success within expect_success");
}

static void print_next(const json_t *task)
{
    const char *schedule = wire_text(task, "schedule");
    if (schedule)
        print_field("Schedule", TONE_PLAIN, "%s", schedule);
    size_t i;
    const json_t *next;
    json_array_foreach(json_object_get(task, "next"), i, next)
    {
        g_autofree char *moment = style_moment(wire_number(next, "time_usec"));
        print_field(i == 0 ? "Next" : "", TONE_PLAIN, "%s", moment);
    }
}

static void print_past(const json_t *task)
{
    const char *result = wire_text(task, "last_result");
    if (!result)
        return;
    g_autofree char *finished = style_relative(wire_number(task, "last_finished_usec"));
    g_autofree char *took = duration_format_rough(wire_number(task, "last_duration_usec"));
    print_field("Last run", tone_of(result), "%s after %s, %s", result, took, finished);

    int64_t failures = wire_number(task, "failures_in_a_row");
    g_autofree char *success = style_moment(wire_number(task, "last_success_usec"));
    if (failures)
        print_field("Last success", TONE_PLAIN, "%s (%" PRId64 " failure%s in a row)",
                    success ? success : "never", failures, plural(failures));
    g_autofree char *ended = style_counts(json_object_get(task, "counts"), ending_keys);
    if (*ended)
        print_field("Ended", TONE_PLAIN, "%s since the daemon started", ended);
}

static void print_trend(const json_t *trend)
{
    static const char *const bars[] = { "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█" };
    usec_t longest = 1;
    size_t i;
    const json_t *entry;
    json_array_foreach(trend, i, entry) longest = MAX(longest, wire_number(entry, "duration_usec"));

    g_autoptr(GString) line = g_string_new(NULL);
    json_array_foreach(trend, i, entry)
    {
        size_t height =
            MAX(wire_number(entry, "duration_usec"), 0) * (G_N_ELEMENTS(bars) - 1) / longest;
        g_string_append(line,
                        g_strcmp0(wire_text(entry, "result"), "ok") == 0 ? bars[height] : "✗");
    }
    g_autofree char *most = duration_format_rough(longest);
    print_field("Trend", TONE_PLAIN, "%s  oldest first; the longest took %s", line->str, most);
}

static void print_recent(const json_t *task)
{
    const json_t *recent = json_object_get(task, "recent");
    int64_t attempts = wire_number(recent, "attempts"), ok = wire_number(recent, "ok");
    if (!attempts)
        return;
    g_autofree char *usual = duration_format_rough(wire_number(recent, "usual_usec"));
    if (ok)
        print_field("Usually", TONE_PLAIN, "takes %s", usual);
    print_field("Succeeded", ok == attempts ? TONE_GOOD : TONE_WARNING,
                "%" PRId64 "%%: %" PRId64 " of the last %" PRId64 " attempt%s", ok * 100 / attempts,
                ok, attempts, plural(attempts));
    if (json_array_size(json_object_get(recent, "trend")) > 1)
        print_trend(json_object_get(recent, "trend"));
}

/* JSON's strings and arrays are close enough to the config's to be read as such. */
static void print_config(json_t *config)
{
    const char *origin = wire_text(config, "origin");
    g_autofree char *title =
        g_strdup_printf("As parsed%s%s:", origin ? " from " : "", origin ? origin : "");
    putchar('\n');
    print_toned(TONE_PLAIN, title);
    putchar('\n');

    const char *key;
    json_t *value;
    json_object_foreach(config, key, value)
    {
        if (g_str_equal(key, "origin"))
            continue;
        g_autofree char *text = json_dumps(value, JSON_ENCODE_ANY);
        printf("  %s = ", key);
        print_toned(TONE_PLAIN, text);
        puts(";");
    }
}

static int print_task_or_flow(const json_t *task)
{
    if (wire_number(task, "flow")) {
        flow_chart_print(task);
        return EXIT_SUCCESS;
    }
    print_heading(task);
    print_weaker_limits(task);
    print_next(task);
    print_past(task);
    print_recent(task);
    if (*wire_text(task, "name") != '@') /* the daemon's own tasks come from no config */
        print_config(json_object_get(task, "config"));
    putchar('\n');

    struct list_view recent = history_view;
    recent.if_more = NULL;
    return print_list(&recent, json_pack("{ss sO si}", "command", "history", "task",
                                         json_object_get(task, "name"), "limit", RECENT_RUNS));
}

static int show_task(char **arguments)
{
    g_autoptr(json_t) request = client_request("show");
    if (!set_run_or_task(request, arguments[0]))
        return EXIT_USAGE;
    return client_show(g_steal_pointer(&request), print_task_or_flow);
}

const struct command show_command = {
    .name = "show",
    .arguments = "TASK|RUN",
    .summary = "Show a task and its settings, or draw a run's flow",
    .min_arguments = 1,
    .max_arguments = 1,
    .run = show_task,
};
