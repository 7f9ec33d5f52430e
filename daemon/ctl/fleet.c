#include "ctl/arguments.h"
#include "ctl/client.h"
#include "ctl/commands.h"
#include "ctl/table.h"
#include "schedule/duration.h"

#include <stdio.h>
#include <stdlib.h>

enum { RECENT_RUNS = 25 };

static char *limit;

static void print_hosts(const json_t *hosts, const char *this_host)
{
    struct table *table = table_new((const struct column[]){
        { "HOST", .may_cut = true },
        { .title = "STATE" },
        { .title = "SEEN" },
        { "RUNNING", .is_number = true },
        { .title = "VERSION" },
        { 0 },
    });
    for (size_t i = 0; i < json_array_size(hosts); i++) {
        const json_t *host = json_array_get(hosts, i);
        const char *name = wire_text(host, "host"), *state = wire_text(host, "state");
        table_addf(table, TONE_PLAIN, "%s%s", name,
                   g_strcmp0(name, this_host) ? "" : " (this one)");
        table_add(table, g_strcmp0(state, "up") ? TONE_BAD : TONE_GOOD, state);
        table_take(table, TONE_PLAIN, style_relative(wire_number(host, "last_seen_usec")));
        table_add_field(table, TONE_PLAIN, host, "running");
        table_add_field(table, TONE_PLAIN, host, "version");
    }
    table_finish(table, "No host has joined yet.");
}

static void print_runs(const json_t *runs)
{
    struct table *table = table_new((const struct column[]){
        { .title = "STARTED" },
        { "TASK", .may_cut = true },
        { "HOST", .may_cut = true },
        { "RUN", .is_number = true },
        { .title = "RESULT" },
        { "TOOK", .is_number = true },
        { 0 },
    });
    for (size_t i = 0; i < json_array_size(runs); i++) {
        const json_t *run = json_array_get(runs, i);
        usec_t duration = wire_number(run, "duration_usec");
        table_take(table, TONE_PLAIN, style_local(wire_number(run, "started_usec")));
        table_add_field(table, TONE_PLAIN, run, "task");
        table_add_field(table, TONE_PLAIN, run, "host");
        table_add_field(table, TONE_PLAIN, run, "run");
        table_add_field(table, tone_of(wire_text(run, "result")), run, "result");
        table_take(table, TONE_PLAIN, duration > 0 ? duration_format_rough(duration) : NULL);
    }
    table_finish(table, "No runs.");
}

static int show_fleet(char **arguments)
{
    g_autoptr(json_t) request = client_request("fleet");
    wire_set_text(request, "task", arguments[0]);
    if (!set_limit(request, limit, RECENT_RUNS))
        return EXIT_USAGE;

    g_autoptr(json_t) report = NULL;
    int status = client_call(g_steal_pointer(&request), &report);
    if (status != EXIT_SUCCESS)
        return status;
    if (common_options.json) {
        command_print_json(report);
    } else {
        print_hosts(json_object_get(report, "hosts"), wire_text(report, "host"));
        putchar('\n');
        print_runs(json_object_get(report, "runs"));
    }
    return EXIT_SUCCESS;
}

const struct command fleet_command = {
    .name = "fleet",
    .arguments = "[TASK]",
    .summary = "List the fleet's hosts, and who ran what",
    .details = "The newest run comes first. RUN is its id in that host's log.",
    .max_arguments = 1,
    .options =
        (const GOptionEntry[]){
            TEXT_OPTION("lines", 'n', &limit, "N", "List at most N runs; 25 by default"), { 0 } },
    .run = show_fleet,
};
