/* pools, tasks, runs and history. */
#include "ctl/listing.h"

#include "ctl/arguments.h"
#include "ctl/client.h"
#include "ctl/commands.h"
#include "schedule/duration.h"

#include <inttypes.h>
#include <stdio.h>

enum { RUNS_SHOWN = 100, RECENT_ENTRIES = 25, NARROWED_ENTRIES = 1000 };

static gboolean only_names, only_failed;
static char *limit, *since;

int print_list(const struct list_view *view, json_t *request)
{
    g_autoptr(json_t) answer = NULL;
    bool is_longest = wire_number(request, "limit") == LIST_MAX_ROWS;
    int status;
    if (common_options.json) {
        status = client_print_list(request, &answer);
    } else {
        struct table *table = table_new(view->columns);
        status = client_stream(request, view->add_row, table, &answer);
        table_finish(table, status == EXIT_SUCCESS ? view->if_empty : NULL);
    }
    if (wire_text(answer, "fleet_trouble"))
        command_warn("only this host's are listed: %s", wire_text(answer, "fleet_trouble"));
    if (view->if_more && wire_flag(answer, "more"))
        command_warn("%s", is_longest ? "there are more than one list holds" : view->if_more);
    return status;
}

static void print_name(G_GNUC_UNUSED void *context, json_t *row)
{
    print_toned(TONE_PLAIN, wire_text(row, "name"));
    putchar('\n');
}

static int print_named(const struct list_view *view, json_t *request)
{
    if (only_names && !common_options.json)
        return client_stream(request, print_name, NULL, NULL);
    return print_list(view, request);
}

static const GOptionEntry name_options[] = {
    FLAG_OPTION("names", 0, &only_names, "Print only the names, one a line"),
    { 0 },
};

static void add_state(struct table *table, const json_t *row, const char *key)
{
    table_add_field(table, tone_of(wire_text(row, key)), row, key);
}

static void add_queue(struct table *table, const json_t *pool)
{
    char *shared = style_fleet_load(pool);
    if (shared) {
        table_take(table, TONE_PLAIN, shared);
        return;
    }
    int64_t queued = wire_number(pool, "queued"), size = wire_number(pool, "queue_size");
    int64_t blocked = wire_number(pool, "blocked");
    GString *text = g_string_new(NULL);
    g_string_printf(text, "%" PRId64, queued);
    if (size || g_strcmp0(wire_text(pool, "queue"), "direct") == 0)
        g_string_append_printf(text, "/%" PRId64, size);
    if (blocked)
        g_string_append_printf(text, " +%" PRId64, blocked);
    table_take(table, blocked || (size && queued >= size) ? TONE_WARNING : TONE_PLAIN,
               g_string_free(text, FALSE));
}

static void add_pool(void *table, json_t *pool)
{
    table_add_field(table, TONE_PLAIN, pool, "name");
    add_state(table, pool, "state");
    table_add_field(table, TONE_PLAIN, pool, "active");
    table_addf(table, TONE_PLAIN, "%" PRId64 " (%" PRId64 "-%" PRId64 ")",
               wire_number(pool, "pool_size"), wire_number(pool, "core"), wire_number(pool, "max"));
    add_queue(table, pool);
    table_add_field(table, TONE_PLAIN, pool, "completed");
    table_add_field(table, wire_number(pool, "rejected") ? TONE_BAD : TONE_PLAIN, pool, "rejected");
    table_add_field(table, TONE_PLAIN, pool, "on_reject");
    table_take(table, TONE_PLAIN, style_budget(pool));
}

const struct list_view pools_view = {
    .columns = (const struct column[]){ { .title = "POOL" },
                                        { .title = "STATE" },
                                        { "ACTIVE", .is_number = true },
                                        { .title = "THREADS" },
                                        { "QUEUED", .is_number = true },
                                        { "DONE", .is_number = true },
                                        { "REJECTED", .is_number = true },
                                        { "WHEN FULL", .may_cut = true },
                                        { "BUDGET", .is_optional = true },
                                        { 0 } },
    .add_row = add_pool,
};

static int list_pools(G_GNUC_UNUSED char **arguments)
{
    return print_named(&pools_view, client_request("pools"));
}

const struct command pools_command = {
    .name = "pools",
    .summary = "List the pools, with their threads and queues",
    .details = "THREADS is the present number, then core and max. QUEUED is the runs in the queue\n"
               "over its size, then +N for runs that wait for room outside it.\n"
               "BUDGET is what its runs use of its limits.",
    .options = name_options,
    .run = list_pools,
};

static void add_task(void *table, json_t *task)
{
    bool is_paused = g_strcmp0(wire_text(task, "state"), "paused") == 0;
    table_add_field(table, TONE_PLAIN, task, "name");
    table_add_field(table, TONE_PLAIN, task, "pool");
    add_state(table, task, "state");
    table_take(table, TONE_PLAIN,
               is_paused ? NULL : style_relative(wire_number(task, "next_usec")));
    table_take(table, TONE_PLAIN, style_relative(wire_number(task, "last_finished_usec")));
    add_state(table, task, "last_result");
    table_add_field(table, TONE_PLAIN, task, "schedule");
}

static const struct list_view tasks_view = {
    .columns = (const struct column[]){ { .title = "TASK" },
                                        { "POOL", .may_cut = true },
                                        { .title = "STATE" },
                                        { .title = "NEXT" },
                                        { .title = "LAST" },
                                        { .title = "RESULT" },
                                        { "SCHEDULE", .may_cut = true },
                                        { 0 } },
    .add_row = add_task,
    .if_empty = "No tasks. Add some with 'tpoolctl edit' or 'crontab -e'.",
};

static int list_tasks(G_GNUC_UNUSED char **arguments)
{
    json_t *request = client_request("tasks");
    wire_set_text(request, "detail", only_names ? "name" : common_options.json ? "full" : "brief");
    return print_named(&tasks_view, request);
}

const struct command tasks_command = {
    .name = "tasks",
    .summary = "List the tasks, with their next and last runs",
    .options = name_options,
    .run = list_tasks,
};

static void add_run(void *table, json_t *run)
{
    table_add_field(table, TONE_PLAIN, run, "run");
    table_add_field(table, TONE_PLAIN, run, wire_number(run, "flow") ? "flow" : "batch");
    table_add_field(table, TONE_PLAIN, run, "pool");
    add_state(table, run, "state");
    table_take(table, TONE_PLAIN, style_run_time(run));
    table_add_field(table, TONE_PLAIN, run, "attempt");
    table_take(table, TONE_PLAIN, style_obstacle(run));
    table_take(table, TONE_PLAIN, style_run_name(run));
}

static const struct list_view runs_view = {
    .columns = (const struct column[]){ { "RUN", .is_number = true },
                                        { "PART OF", .is_number = true },
                                        { .title = "POOL" },
                                        { .title = "STATE" },
                                        { .title = "WHEN" },
                                        { "TRY", .is_number = true },
                                        { "WAITS FOR", .may_cut = true },
                                        { "TASK", .may_cut = true },
                                        { 0 } },
    .add_row = add_run,
    .if_empty = "Nothing is running or waiting.",
    .if_more = "there are more runs; -n 0 lists them all",
};

static int list_runs(G_GNUC_UNUSED char **arguments)
{
    g_autoptr(json_t) request = client_request("runs");
    if (!set_limit(request, limit, common_options.json ? LIST_MAX_ROWS : RUNS_SHOWN))
        return EXIT_USAGE;
    return print_list(&runs_view, g_steal_pointer(&request));
}

const struct command runs_command = {
    .name = "runs",
    .summary = "List the runs that are running or waiting",
    .details = "WHEN is the time that a run started or, if it has not, that it is due.\n"
               "PART OF is its batch or flow.",
    .options = (const GOptionEntry[]){ TEXT_OPTION("lines", 'n', &limit, "N",
                                                   "List at most N runs (100); 0 lists all"),
                                       { 0 } },
    .run = list_runs,
};

static void add_entry(void *table, json_t *entry)
{
    const char *result = style_result(entry);
    bool went_ahead = wire_text(entry, "policy") && !wire_flag(entry, "dropped");
    bool started = wire_number(entry, "started_usec");
    table_take(table, TONE_PLAIN, style_local(wire_number(entry, "time_usec")));
    table_add_field(table, TONE_PLAIN, entry, "run");
    table_take(table, TONE_PLAIN, style_run_name(entry));
    table_add(table, went_ahead ? TONE_WARNING : tone_of(result), result);
    table_take(table, TONE_PLAIN,
               started ? duration_format_rough(wire_number(entry, "duration_usec")) : NULL);
    table_take(table, TONE_PLAIN, style_detail(entry));
}

const struct list_view history_view = {
    .columns = (const struct column[]){ { .title = "ENDED" },
                                        { "RUN", .is_number = true },
                                        { "TASK", .may_cut = true },
                                        { .title = "RESULT" },
                                        { "TOOK", .is_number = true },
                                        { "DETAIL", .may_cut = true },
                                        { 0 } },
    .add_row = add_entry,
    .if_empty = "No history.",
    .if_more = "there are older entries; -n 0 lists them all",
};

static int show_history(char **arguments)
{
    g_autoptr(json_t) request = client_request("history");
    wire_set_flag(request, "failed", only_failed);
    if (!set_run_or_task(request, arguments[0]) ||
        !set_past_time(request, "since_usec", "--since", since))
        return EXIT_USAGE;
    bool is_narrowed = common_options.json || since || wire_number(request, "run");
    if (!set_limit(request, limit, is_narrowed ? NARROWED_ENTRIES : RECENT_ENTRIES))
        return EXIT_USAGE;
    return print_list(&history_view, g_steal_pointer(&request));
}

static const GOptionEntry history_options[] = {
    FLAG_OPTION("failed", 0, &only_failed, "Only failures and dropped runs"),
    TEXT_OPTION("since", 0, &since, "TIME", "From 2h (ago), today, 09:00 or \"2027-03-01 09:00\""),
    TEXT_OPTION("lines", 'n', &limit, "N", "List at most N entries; 0 lists all"),
    { 0 },
};

const struct command history_command = {
    .name = "history",
    .arguments = "[TASK|RUN]",
    .summary = "List past runs, and rejected or missed ones",
    .details = "The newest comes first. Without -n it lists 25, or 1000 with --since, --json or\n"
               "a run or batch id.",
    .max_arguments = 1,
    .options = history_options,
    .run = show_history,
};
