/* run, wait, cancel and retry. */
#include "ctl/arguments.h"
#include "ctl/client.h"
#include "ctl/commands.h"
#include "ctl/launch.h"
#include "ctl/style.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

static gboolean waits, output;

static int run_task(char **arguments)
{
    json_t *request = client_request("run");
    wire_set_text(request, "task", arguments[0]);
    wire_set_flag(request, "wait", waits);
    wire_set_flag(request, "output", waits);
    return launch_one(request);
}

const struct command run_command = {
    .name = "run",
    .arguments = "TASK",
    .summary = "Run a configured task now",
    .details = "Prints the run's id. The task's overlap rule applies; a pause does not.",
    .min_arguments = 1,
    .max_arguments = 1,
    .options =
        (const GOptionEntry[]){
            FLAG_OPTION("wait", 'w', &waits, "Show its output, and exit with its status"), { 0 } },
    .run = run_task,
};

/* Sends a copy of pattern, which it consumes, for each id. Returns the first status that is not 0.
 */
static int for_each_run(char **ids, json_t *pattern, int (*send)(json_t *request, json_t *results))
{
    g_autoptr(json_t) request = pattern;
    g_autoptr(json_t) results = json_array();
    if (!check_runs(ids))
        return EXIT_USAGE;

    int first_failure = EXIT_SUCCESS;
    for (; *ids; ids++) {
        size_t before = json_array_size(results);
        set_run(request, "run", *ids);
        int status = send(json_copy(request), results);
        if (first_failure == EXIT_SUCCESS)
            first_failure = status;
        if (status == EXIT_NO_DAEMON && common_options.json && json_array_size(results) == before)
            return status;
    }
    if (common_options.json)
        command_print_json(results);
    return first_failure;
}

static int wait_for_runs(char **arguments)
{
    return for_each_run(arguments, json_pack("{ss sb}", "command", "wait", "output", output),
                        launch);
}

const struct command wait_command = {
    .name = "wait",
    .arguments = "RUN...",
    .summary = "Wait until runs or batches have ended",
    .details = "Exits with the status of the first that failed, even if it ended long ago.",
    .min_arguments = 1,
    .max_arguments = -1,
    .options =
        (const GOptionEntry[]){ FLAG_OPTION("output", 'o', &output, "Show their output"), { 0 } },
    .run = wait_for_runs,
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
    else if (count == 1)
        printf("Cancelled %" PRId64 ".\n", id);
    else
        printf("Cancelled %" PRId64 " runs of batch %" PRId64 ".\n", count, id);
    return EXIT_SUCCESS;
}

static int cancel_runs(char **arguments)
{
    return for_each_run(arguments, client_request("cancel"), cancel_one);
}

const struct command cancel_command = {
    .name = "cancel",
    .arguments = "RUN...",
    .summary = "Cancel runs or batches, running or not",
    .details = "A running one gets TERM, then KILL after its task's kill_after.",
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
    .summary = "Run failed submitted runs again",
    .details = "Of a batch, only the runs that did not succeed go again. Each keeps its id.",
    .min_arguments = 1,
    .max_arguments = -1,
    .options = retry_options,
    .run = retry_runs,
};
