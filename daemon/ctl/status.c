/* status and metrics. */
#include "ctl/client.h"
#include "ctl/commands.h"
#include "ctl/listing.h"

#include <inttypes.h>
#include <stdio.h>

enum { ALERTS_SHOWN = 10 };

static void print_tasks(const json_t *status)
{
    g_autofree char *notable = style_counts(status, unwell_keys);
    print_field("Tasks", *notable ? TONE_WARNING : TONE_PLAIN, "%" PRId64 "%s%s%s",
                wire_number(status, "tasks"), *notable ? " (" : "", notable, *notable ? ")" : "");
}

static void print_status(const json_t *status)
{
    const char *state = wire_text(status, "state"), *trouble = wire_text(status, "trouble");
    print_toned(trouble || wire_number(status, "alerts") ? TONE_BAD : tone_of(state), "●");
    printf(" tpoold %s (pid %" PRId64 ")\n", wire_text(status, "version"),
           wire_number(status, "pid"));

    g_autofree char *started = style_moment(wire_number(status, "started_usec"));
    g_autofree char *loaded = style_relative(wire_number(status, "loaded_usec"));
    g_autofree char *config = wire_to_bytes(json_object_get(status, "config"), NULL);
    g_autofree char *ended = style_counts(json_object_get(status, "counts"), ending_keys);
    print_field("State", tone_of(state), "%s%s", state,
                g_str_equal(state, "restarting") ? " once the in-process plugin runs have ended"
                                                 : "");
    if (trouble)
        print_field("Trouble", TONE_BAD, "%s", trouble);
    print_weaker_limits(status);
    print_field("Started", TONE_PLAIN, "%s", started);
    if (wire_flag(status, "config_refused"))
        print_field("Config", TONE_BAD, "%s was refused; the last accepted one runs, loaded %s",
                    config, loaded);
    else
        print_field("Config", TONE_PLAIN, "%s, loaded %s", config, loaded);
    print_tasks(status);
    print_field("Runs", TONE_PLAIN, "%" PRId64 " running, %" PRId64 " waiting",
                wire_number(status, "running"), wire_number(status, "waiting"));
    print_field("Ended", TONE_PLAIN, "%s", *ended ? ended : "none yet");
    putchar('\n');
}

static int print_alerts(int64_t count)
{
    json_t *request = client_request("alerts");
    wire_set_number(request, "limit", ALERTS_SHOWN);
    int status = print_list(&alerts_view, request);
    if (count > ALERTS_SHOWN)
        printf("and %" PRId64 " more, which 'tpoolctl alerts' lists\n", count - ALERTS_SHOWN);
    putchar('\n');
    return status;
}

static int print_overview(const json_t *daemon)
{
    print_status(daemon);
    int64_t alerts = wire_number(daemon, "alerts");
    int status = alerts ? print_alerts(alerts) : EXIT_SUCCESS;
    return status == EXIT_SUCCESS ? print_list(&pools_view, client_request("pools")) : status;
}

static int show_status(char **arguments)
{
    return arguments[0] ? show_command.run(arguments)
                        : client_show(client_request("status"), print_overview);
}

const struct command status_command = {
    .name = "status",
    .arguments = "[TASK]",
    .summary = "Show the daemon and its pools at a glance",
    .details = "With a task, it is the same as 'tpoolctl show'.",
    .max_arguments = 1,
    .run = show_status,
};

static int show_metrics(G_GNUC_UNUSED char **arguments)
{
    if (!common_options.json)
        return client_print_lines(client_request("metrics"));
    g_autoptr(json_t) answer = NULL;
    int status = client_call(client_request("status"), &answer);
    if (status != EXIT_SUCCESS)
        return status;
    fputs("{\"status\": ", stdout);
    command_print_json(answer);
    static const char *const lists[] = { "pools", "tasks", "alerts", NULL };
    for (const char *const *name = lists; *name && status == EXIT_SUCCESS; name++) {
        printf(", \"%s\": ", *name);
        status = client_print_list(client_request(*name), NULL);
    }
    if (status == EXIT_SUCCESS)
        puts("}");
    return status;
}

const struct command metrics_command = {
    .name = "metrics",
    .summary = "Print the metrics as Prometheus text",
    .details = "With --json, the figures come as one object of status, pools, tasks and alerts.",
    .run = show_metrics,
};
