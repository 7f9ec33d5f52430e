#include "ctl/arguments.h"
#include "ctl/client.h"
#include "ctl/commands.h"
#include "ctl/listing.h"
#include "schedule/duration.h"

enum { RECENT_ENTRIES = 25, NARROWED_ENTRIES = 1000 };

static gboolean only_failed;
static char *since, *limit;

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

static const GOptionEntry options[] = {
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
    .options = options,
    .run = show_history,
};
