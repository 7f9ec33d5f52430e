/* run, backfill, wait, cancel and retry. */
#include "base/text.h"
#include "ctl/arguments.h"
#include "ctl/client.h"
#include "ctl/commands.h"
#include "ctl/launch.h"
#include "ctl/style.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static gboolean waits, output, dry_run, are_pools;
static char *from, *to;

/* The words are a task and its parameters. Returns NULL after a usage error. */
static json_t *request_for_task(const char *command, char **words)
{
    for (char **word = words + 1; *word; word++) {
        if (!strchr(*word, '=')) {
            command_usage("%s takes one task, and then NAME=VALUE; not \"%s\"", command, *word);
            return NULL;
        }
    }
    json_t *request = client_request(command);
    wire_set_text(request, "task", words[0]);
    if (words[1])
        json_object_set_new(request, "params", wire_from_strv((const char *const *)words + 1));
    return request;
}

static int run_task(char **arguments)
{
    json_t *request = request_for_task("run", arguments);
    if (!request)
        return EXIT_USAGE;
    wire_set_flag(request, "wait", waits);
    wire_set_flag(request, "output", waits);
    return launch_one(request);
}

const struct command run_command = {
    .name = "run",
    .arguments = "TASK [NAME=VALUE...]",
    .summary = "Run a configured task now",
    .details = "Prints the run's id. The task's overlap rule applies; a pause does not.\n"
               "NAME is one of its `params`. --wait covers all that follows from the run.",
    .min_arguments = 1,
    .max_arguments = -1,
    .options =
        (const GOptionEntry[]){
            FLAG_OPTION("wait", 'w', &waits, "Show its output, and exit with its status"), { 0 } },
    .run = run_task,
};

typedef int request_sender(json_t *request, json_t *results);

/* Returns the first status that is not 0. */
static int send_each(const json_t *requests, request_sender *send)
{
    g_autoptr(json_t) results = json_array();
    int first_failure = EXIT_SUCCESS;
    for (size_t i = 0; i < json_array_size(requests); i++) {
        size_t before = json_array_size(results);
        int status = send(json_incref(json_array_get(requests, i)), results);
        if (first_failure == EXIT_SUCCESS)
            first_failure = status;
        if (status == EXIT_NO_DAEMON && common_options.json && json_array_size(results) == before)
            return status;
    }
    if (common_options.json)
        command_print_json(results);
    return first_failure;
}

/* Sends a copy of pattern, which it consumes, for each id. */
static int for_each_run(char **ids, json_t *pattern, request_sender *send)
{
    g_autoptr(json_t) request = pattern;
    g_autoptr(json_t) requests = json_array();
    for (; *ids; ids++) {
        if (!set_run(request, "run", *ids))
            return EXIT_USAGE;
        json_array_append_new(requests, json_copy(request));
    }
    return send_each(requests, send);
}

static int wait_for_runs(char **arguments)
{
    return for_each_run(arguments, json_pack("{ss sb}", "command", "wait", "output", output),
                        launch);
}

const struct command wait_command = {
    .name = "wait",
    .arguments = "RUN...",
    .summary = "Wait until runs, flows or batches have ended",
    .details = "Exits with the status of the first that failed, even if it ended long ago.",
    .min_arguments = 1,
    .max_arguments = -1,
    .options =
        (const GOptionEntry[]){ FLAG_OPTION("output", 'o', &output, "Show their output"), { 0 } },
    .run = wait_for_runs,
};

static int show_backfill(const json_t *answer)
{
    g_autoptr(GPtrArray) ids = g_ptr_array_new_with_free_func(g_free);
    for (int64_t i = 0; i < wire_number(answer, "count"); i++)
        g_ptr_array_add(ids, g_strdup_printf("%" PRId64, wire_number(answer, "run") + i));
    g_ptr_array_add(ids, NULL);
    if (waits && !dry_run)
        return wait_for_runs((char **)ids->pdata);
    if (common_options.json) {
        command_print_json(answer);
        return EXIT_SUCCESS;
    }
    FOR_EACH_STRING (id, ids->pdata)
        puts(*id);
    const json_t *times = json_object_get(answer, "times");
    for (size_t i = 0; i < json_array_size(times); i++)
        puts(json_string_value(json_array_get(times, i)));
    return EXIT_SUCCESS;
}

static int backfill(char **arguments)
{
    if (!from)
        return command_usage("backfill needs --from");
    json_t *request = request_for_task("backfill", arguments);
    if (!request)
        return EXIT_USAGE;
    wire_set_text(request, "from", from);
    wire_set_text(request, "to", to);
    wire_set_flag(request, "dry_run", dry_run);
    g_autoptr(json_t) answer = NULL;
    int status = client_call(request, &answer);
    return status == EXIT_SUCCESS ? show_backfill(answer) : status;
}

static const GOptionEntry backfill_options[] = {
    TEXT_OPTION("from", 0, &from, "TIME", "The span's start, in the task's zone: 2027-03-01"),
    TEXT_OPTION("to", 0, &to, "TIME", "Its end, which counts too (now)"),
    FLAG_OPTION("dry-run", 0, &dry_run, "Only list the due times"),
    FLAG_OPTION("wait", 'w', &waits, "Wait for all, and exit with the first failure's status"),
    { 0 },
};

const struct command backfill_command = {
    .name = "backfill",
    .arguments = "TASK [NAME=VALUE...]",
    .summary = "Run a task for each due time in a past span",
    .details = "Prints the runs' ids. They go one at a time, the earliest first, whether or not\n"
               "those times had a run. 'tpoolctl cancel TASK' ends them.",
    .min_arguments = 1,
    .max_arguments = -1,
    .options = backfill_options,
    .run = backfill,
};

static int cancel_one(json_t *request, json_t *results)
{
    g_autoptr(json_t) answer = NULL;
    int status = client_call(request, &answer);
    int64_t id = wire_number(answer, "run"), count = wire_number(answer, "count");
    if (status != EXIT_SUCCESS)
        return status;
    if (common_options.json)
        json_array_append(results, answer);
    else if (!id)
        printf("Cancelled %" PRId64 " run%s.\n", count, plural(count));
    else if (count == 1)
        printf("Cancelled %" PRId64 ".\n", id);
    else
        printf("Cancelled %" PRId64 " runs of %" PRId64 ".\n", count, id);
    return EXIT_SUCCESS;
}

static int cancel_runs(char **arguments)
{
    /* Among ids, a word is more likely a slip than a task. */
    bool are_ids = !are_pools && is_run_id(arguments[0]);
    if (are_ids && !check_runs(arguments))
        return EXIT_USAGE;

    g_autoptr(json_t) requests = json_array();
    for (; *arguments; arguments++) {
        json_t *request = client_request("cancel");
        json_array_append_new(requests, request);
        if (are_pools)
            wire_set_text(request, "pool", *arguments);
        else if (!set_run_or_task(request, *arguments))
            return EXIT_USAGE;
    }
    return send_each(requests, cancel_one);
}

const struct command cancel_command = {
    .name = "cancel",
    .arguments = "RUN|TASK...",
    .summary = "Cancel runs, flows or batches, running or not",
    .details = "A running one gets TERM, then KILL after its task's kill_after. A task stands for\n"
               "its unfinished runs and flows; the --name of submissions does too.",
    .options =
        (const GOptionEntry[]){
            FLAG_OPTION("pool", 'p', &are_pools, "The names are pools: cancel all that is in them"),
            { 0 } },
    .min_arguments = 1,
    .max_arguments = -1,
    .run = cancel_runs,
};

static int retry_runs(char **arguments)
{
    return for_each_run(
        arguments,
        json_pack("{ss sb sb}", "command", "retry", "wait", waits || output, "output", output),
        launch);
}

static const GOptionEntry retry_options[] = {
    FLAG_OPTION("wait", 'w', &waits, "Wait for each, and exit with its status"),
    FLAG_OPTION("output", 'o', &output, "The same, and show their output"),
    { 0 },
};

const struct command retry_command = {
    .name = "retry",
    .arguments = "RUN...",
    .summary = "Run failed runs again, or resume a flow",
    .details = "Of a batch or flow, only the runs that did not succeed go again. Each keeps its\n"
               "id, and a task's run keeps its due time and parameters.",
    .min_arguments = 1,
    .max_arguments = -1,
    .options = retry_options,
    .run = retry_runs,
};
