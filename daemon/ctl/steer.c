/* pause, resume and resize. */
#include "ctl/arguments.h"
#include "ctl/client.h"
#include "ctl/commands.h"
#include "ctl/listing.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

static char *pool, *core, *max;

static int set_paused(const char *verb, const char *task)
{
    if (!task == !pool)
        return command_usage("%s needs either a task or --pool", verb);
    const char *kind = task ? "task" : "pool", *name = task ? task : pool;
    json_t *request = client_request(verb);
    wire_set_text(request, kind, name);
    int status = client_call(request, NULL);
    if (status != EXIT_SUCCESS)
        return status;

    bool paused = g_str_equal(verb, "pause");
    g_autoptr(json_t) result = json_object();
    wire_set_text(result, kind, name);
    wire_set_flag(result, "paused", paused);
    if (common_options.json)
        command_print_json(result);
    else
        printf("%s %s %s.\n", paused ? "Paused" : "Resumed", kind, name);
    return EXIT_SUCCESS;
}

static int pause_one(char **arguments)
{
    return set_paused("pause", arguments[0]);
}

static int resume_one(char **arguments)
{
    return set_paused("resume", arguments[0]);
}

static const GOptionEntry pause_options[] = {
    TEXT_OPTION("pool", 'p', &pool, "POOL", "A pool, in place of a task"),
    { 0 },
};

const struct command pause_command = {
    .name = "pause",
    .arguments = "TASK|--pool POOL",
    .summary = "Pause a task's schedule, or a whole pool",
    .details = "Running runs go on. A paused pool queues its runs and starts none. A pause lasts\n"
               "through reloads and restarts.",
    .max_arguments = 1,
    .options = pause_options,
    .run = pause_one,
};

const struct command resume_command = {
    .name = "resume",
    .arguments = "TASK|--pool POOL",
    .summary = "End a pause, also one by stop_after_failures",
    .max_arguments = 1,
    .options = pause_options,
    .run = resume_one,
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
