#include "base/text.h"
#include "ctl/arguments.h"
#include "ctl/client.h"
#include "ctl/commands.h"
#include "ctl/table.h"
#include "report/format.h"
#include "schedule/duration.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum { RECENT_RUNS = 25 };

#define DRAIN_POLL (250 * USEC_MS)

static char *limit;
static gboolean waits, undoes;

static char *joined(const json_t *names)
{
    GString *text = g_string_new(NULL);
    for (size_t i = 0; i < json_array_size(names); i++)
        g_string_append_printf(text, "%s%s", i ? ", " : "",
                               json_string_value(json_array_get(names, i)));
    return g_string_free(text, text->len == 0);
}

static void print_hosts(const json_t *hosts, const char *this_host)
{
    struct table *table = table_new((const struct column[]){
        { "HOST", .may_cut = true },
        { .title = "STATE" },
        { .title = "SEEN" },
        { "RUNNING", .is_number = true },
        { .title = "VERSION" },
        { "POOLS", .may_cut = true },
        { 0 },
    });
    for (size_t i = 0; i < json_array_size(hosts); i++) {
        const json_t *host = json_array_get(hosts, i);
        const char *name = wire_text(host, "host"), *state = wire_text(host, "state");
        table_addf(table, TONE_PLAIN, "%s%s", name,
                   g_strcmp0(name, this_host) ? "" : " (this one)");
        table_add(table,
                  wire_flag(host, "drained") ? TONE_WARNING
                  : g_strcmp0(state, "up")   ? TONE_BAD
                                             : TONE_GOOD,
                  state);
        table_take(table, TONE_PLAIN, style_relative(wire_number(host, "last_seen_usec")));
        table_add_field(table, TONE_PLAIN, host, "running");
        table_add_field(table, TONE_PLAIN, host, "version");
        table_take(table, TONE_PLAIN, joined(json_object_get(host, "pools")));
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

static void print_drained(const json_t *host)
{
    g_autofree char *name = text_printable(wire_text(host, "host"), -1);
    int64_t running = wire_number(host, "running");
    if (undoes)
        printf("%s takes the fleet's work again.\n", name);
    else if (running)
        printf("%s takes no more of the fleet's work, and has %" PRId64 " run%s to finish.\n", name,
               running, plural(running));
    else
        printf("%s is drained.\n", name);
}

static int drain(char **arguments)
{
    if (waits && undoes)
        return command_usage("give --wait or --undo, not both");
    for (;; g_usleep(DRAIN_POLL)) {
        json_t *request = client_request("drain");
        wire_set_text(request, "host", arguments[0]);
        wire_set_flag(request, "undo", undoes);
        g_autoptr(json_t) host = NULL;
        int status = client_call(request, &host);
        if (status != EXIT_SUCCESS)
            return status;
        if (waits && wire_number(host, "running"))
            continue;
        common_options.json ? command_print_json(host) : print_drained(host);
        return EXIT_SUCCESS;
    }
}

const struct command drain_command = {
    .name = "drain",
    .arguments = "[HOST]",
    .summary = "Give a host no more of the fleet's work",
    .details =
        "HOST is as 'tpoolctl fleet' lists it, or else this one. Its runs go on to their end,\n"
        "and it stays drained through restarts and reboots until --undo.",
    .max_arguments = 1,
    .options = (const GOptionEntry[]){ FLAG_OPTION("wait", 'w', &waits,
                                                   "Return when the last of its runs has ended"),
                                       FLAG_OPTION("undo", 0, &undoes, "Have it take work again"),
                                       { 0 } },
    .run = drain,
};
