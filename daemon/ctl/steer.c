/* pause, resume and resize. */
#include "base/text.h"
#include "ctl/arguments.h"
#include "ctl/client.h"
#include "ctl/commands.h"
#include "ctl/listing.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>

static char **pools, *until, *core, *max;
static gboolean all;

/* Consumes request. kind and name are NULL for all tasks. */
static int pause_one(json_t *request, const char *kind, const char *name, json_t *results)
{
    bool paused = g_str_equal(wire_text(request, "command"), "pause");
    g_autofree char *end = style_local(wire_number(request, "until_usec"));
    if (kind)
        wire_set_text(request, kind, name);
    else
        wire_set_flag(request, "all", true);
    g_autoptr(json_t) answer = NULL;
    int status = client_call(request, &answer);
    if (status != EXIT_SUCCESS)
        return status;

    int64_t count = wire_number(answer, "count");
    json_t *result = json_object();
    if (kind)
        wire_set_text(result, kind, name);
    else
        wire_set_number(result, "count", count);
    wire_set_flag(result, "paused", paused);
    json_array_append_new(results, result);

    g_autofree char *subject = kind ? g_strjoin(" ", kind, name, NULL)
                                    : g_strdup_printf("%" PRId64 " task%s", count, plural(count));
    if (!common_options.json)
        printf("%s %s%s%s.%s\n", paused ? "Paused" : "Resumed", subject, end ? " until " : "",
               end ? end : "", kind || paused ? "" : " Any that was paused by name still is.");
    return EXIT_SUCCESS;
}

static int set_paused(char **tasks)
{
    const char *verb = current_command->name;
    g_autoptr(json_t) request = client_request(verb), results = json_array();
    if (!!all + !!tasks[0] + !!pools != 1)
        return command_usage("%s needs either a task or --pool, or else --all", verb);
    if (!set_future_time(request, "until_usec", "--until", until))
        return EXIT_USAGE;

    int status = all ? pause_one(json_copy(request), NULL, NULL, results) : EXIT_SUCCESS;
    char **names = pools ? pools : tasks;
    FOR_EACH_STRING (name, names) {
        int own = pause_one(json_copy(request), pools ? "pool" : "task", *name, results);
        status = status ? status : own;
    }
    if (common_options.json && json_array_size(results))
        command_print_json(g_strv_length(names) > 1 ? results : json_array_get(results, 0));
    return status;
}

#define POOL_OPTION LIST_OPTION("pool", 'p', &pools, "POOL", "A pool; repeatable")

static const GOptionEntry pause_options[] = {
    POOL_OPTION,
    FLAG_OPTION("all", 0, &all, "Every task that is not paused yet"),
    TEXT_OPTION("until", 0, &until, "TIME", "Resume by itself at 06:00, a date, or after 2h"),
    { 0 },
};

const struct command pause_command = {
    .name = "pause",
    .arguments = "TASK...|--pool POOL|--all",
    .summary = "Pause tasks' schedules, or whole pools",
    .details = "Running runs go on. A paused pool queues its runs and starts none. A pause lasts\n"
               "through reloads and restarts.",
    .max_arguments = -1,
    .options = pause_options,
    .run = set_paused,
};

const struct command resume_command = {
    .name = "resume",
    .arguments = "TASK...|--pool POOL|--all",
    .summary = "End a pause, also one by stop_after_failures",
    .max_arguments = -1,
    .options = (const GOptionEntry[]){ POOL_OPTION,
                                       FLAG_OPTION("all", 0, &all, "Undo 'pause --all'"),
                                       { 0 } },
    .run = set_paused,
};

static void print_if_named(void *name, json_t *row)
{
    if (!g_str_equal(wire_text(row, "name"), name))
        return;
    if (common_options.json) {
        command_print_json(row);
        return;
    }
    struct table *table = table_new(pools_view.columns);
    pools_view.add_row(table, row);
    table_finish(table, NULL);
}

static int resize_pool(char **arguments)
{
    g_autoptr(json_t) request = client_request("resize");
    wire_set_text(request, "pool", arguments[0]);
    if (!core && !max)
        return command_usage("resize needs --core, --max or both");
    if (!set_number(request, "core", "--core", core, 0, INT_MAX) ||
        !set_number(request, "max", "--max", max, 1, INT_MAX))
        return EXIT_USAGE;
    int status = client_call(g_steal_pointer(&request), NULL);
    if (status != EXIT_SUCCESS)
        return status;
    return client_stream(client_request("pools"), print_if_named, arguments[0], NULL);
}

static const GOptionEntry resize_options[] = {
    TEXT_OPTION("core", 0, &core, "N", "The threads that it keeps"),
    TEXT_OPTION("max", 0, &max, "N", "The most threads that it may have"),
    { 0 },
};

const struct command resize_command = {
    .name = "resize",
    .arguments = "POOL",
    .summary = "Change a pool's core or max for now",
    .details = "The size holds until a restart, or a reload that changes the pool.",
    .min_arguments = 1,
    .max_arguments = 1,
    .options = resize_options,
    .run = resize_pool,
};
