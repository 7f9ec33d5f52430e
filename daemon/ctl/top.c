#include "ctl/top/top.h"

#include "ctl/arguments.h"
#include "ctl/commands.h"

#include <unistd.h>

#define SHORTEST_INTERVAL (50 * USEC_MS)

static char *interval_option;

static int run(G_GNUC_UNUSED char **arguments)
{
    g_autoptr(json_t) given = json_object();
    if (!set_duration(given, "interval", "--interval", interval_option))
        return EXIT_USAGE;
    usec_t interval = interval_option ? wire_number(given, "interval") : USEC_SEC;
    if (interval < SHORTEST_INTERVAL)
        return command_usage("--interval must be at least 50ms");
    if (common_options.json)
        return top_print_json();
    if (!isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO))
        return command_usage("top needs a terminal; --json prints the same facts once");
    return top_run(interval);
}

const struct command top_command = {
    .name = "top",
    .summary = "Watch and steer pools, runs and tasks, live",
    .details = "Press ? for the keys, and q to quit.",
    .options = (const GOptionEntry[]){ TEXT_OPTION("interval", 'd', &interval_option, "DURATION",
                                                   "Ask the daemon this often (1s)"),
                                       { 0 } },
    .run = run,
};
