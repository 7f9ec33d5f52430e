/* tpoolctl next: when a task, or a cron expression, is due. */
#include "control/rows.h"
#include "ctl/arguments.h"
#include "ctl/client.h"
#include "ctl/commands.h"

#include <stdio.h>

#define MAX_COUNT 100000

static char *expression, *zone_option, *from_option, *count_option;

static const GOptionEntry options[] = {
    TEXT_OPTION("cron", 0, &expression, "EXPR", "Try this expression; needs no daemon"),
    TEXT_OPTION("zone", 0, &zone_option, "ZONE", "The zone of EXPR, or to print TASK's times in"),
    TEXT_OPTION("from", 0, &from_option, "TIME", "Start after this time, not now"),
    TEXT_OPTION("count", 'n', &count_option, "N", "Print this many times (5)"),
    { 0 },
};

/* Consumes rows. */
static int print_times(json_t *rows, const char *subject)
{
    size_t found = json_array_size(rows);
    if (common_options.json)
        command_print_json(rows);
    else
        for (size_t i = 0; i < found; i++)
            puts(json_string_value(json_object_get(json_array_get(rows, i), "time")));
    json_decref(rows);
    return found ? EXIT_SUCCESS : command_fail("%s has no next time", subject);
}

static int next_of_expression(int64_t count)
{
    g_autofree char *error = NULL;
    g_autoptr(Zone) zone = zone_open(zone_option, &error);
    if (!zone)
        return command_fail("%s", error);
    usec_t from = g_get_real_time();
    if (from_option && !zone_parse_time(zone, from_option, &from, &error))
        return command_usage("--from: %s", error);

    g_autoptr(GPtrArray) warnings = g_ptr_array_new_with_free_func(g_free);
    struct cron *cron = cron_parse(expression, warnings, &error);
    if (!cron)
        return command_fail("--cron: %s", error);
    for (unsigned i = 0; i < warnings->len; i++)
        command_warn("warning: %s", (char *)warnings->pdata[i]);

    struct task_conf task = { .schedule = { SCHEDULE_CRON, .cron = cron, .zone = zone } };
    json_t *rows = task_next_times(&(struct task_view){ .conf = &task }, zone, from, count);
    cron_unref(cron);
    return print_times(rows, expression);
}

static int run(char **arguments)
{
    g_autoptr(json_t) request = client_request("next");
    if (!set_number(request, "count", "-n", count_option ? count_option : "5", 1, MAX_COUNT))
        return EXIT_USAGE;
    if (expression && arguments[0])
        return command_usage("give a task or --cron, not both; an expression needs quotes");
    if (!expression && g_strv_length(arguments) != 1)
        return command_usage("give one task, or an expression as in --cron '30 2 * * *'");
    if (expression)
        return next_of_expression(wire_number(request, "count"));

    wire_set_text(request, "task", arguments[0]);
    wire_set_text(request, "from", from_option);
    wire_set_text(request, "zone", zone_option);
    json_t *rows;
    int status = client_list(g_steal_pointer(&request), &rows);
    return status == EXIT_SUCCESS ? print_times(rows, arguments[0]) : status;
}

const struct command next_command = {
    .name = "next",
    .arguments = "TASK | --cron EXPR",
    .summary = "Print the next times of a task or cron expression",
    .details = "Exits with 1 if there is no next time.",
    .max_arguments = -1,
    .options = options,
    .run = run,
};
