/* tpoolctl simulate: from the command line to a scenario, and from its forecast to the output. */
#include "config/load.h"
#include "config/paths.h"
#include "crontab/set.h"
#include "ctl/arguments.h"
#include "ctl/commands.h"
#include "ctl/simulate/report.h"
#include "report/format.h"
#include "schedule/duration.h"
#include "store/history.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#define LONGEST_SPAN (3660 * USEC_DAY)
enum { INCIDENTS_SHOWN = 5, GUESSES_SHOWN = 8 };

static char *config_option, *from_option, *span_option, *state_option, *svg_option;
static char **durations, **failures, **hand_runs;
static gboolean in_full;

static const GOptionEntry options[] = {
    TEXT_OPTION("config", 'c', &config_option, "FILE", "The config to try, with its drop-ins"),
    TEXT_OPTION("from", 0, &from_option, "TIME", "Start at this time, not now"),
    TEXT_OPTION("for", 0, &span_option, "DURATION", "Simulate this long (24h)"),
    LIST_OPTION("duration", 0, &durations, "TASK=D", "How long each run of TASK takes"),
    LIST_OPTION("fail", 0, &failures, "TASK", "Let it fail; with TASK=N, only its Nth attempt"),
    LIST_OPTION("run", 0, &hand_runs, "TASK", "Run it by hand at the start, or at TASK=TIME"),
    TEXT_OPTION("state-dir", 0, &state_option, "PATH", "Where the history is"),
    TEXT_OPTION("svg", 0, &svg_option, "FILE", "Also write the timeline as a picture"),
    FLAG_OPTION("all", 'a', &in_full, "List every rejection, skip and timeout"),
    { 0 },
};

static bool read_period(usec_t *from, usec_t *span)
{
    g_autoptr(json_t) given = json_object();
    if (!set_time(given, "from", "--from", from_option) ||
        !set_duration(given, "span", "--for", span_option))
        return false;
    *from = from_option ? wire_number(given, "from") : g_get_real_time() / USEC_SEC * USEC_SEC;
    *span = span_option ? wire_number(given, "span") : USEC_DAY;
    if (*span < USEC_MS || *span > LONGEST_SPAN)
        return !command_usage("--for takes from 1ms to 10 years");
    if (*from < USEC_DAY || *from + *span > WIRE_TIME_MAX)
        return !command_usage(
            "--from must lie after 1970-01-01, and the end before the year 10000");
    return true;
}

/* With no prepare step, no plugin is loaded. */
static struct config *load_config(usec_t from)
{
    g_autofree char *path = config_option ? g_strdup(config_option) : default_config_path();
    g_autoptr(GPtrArray) diagnostics = NULL;
    struct config *config = config_load(
        path, &(struct load_options){ .now = from - 1, .runs_nothing = true }, &diagnostics);
    g_autofree char *state_dir = state_option ? g_strdup(state_option) : default_state_dir();
    config = crontabs_add_once(config, NULL, state_dir, diagnostics);
    command_print_diagnostics(diagnostics);
    return config;
}

static void read_history(struct scenario *scenario)
{
    g_autofree char *folder = state_option ? g_strdup(state_option) : default_state_dir();
    g_autofree char *error = NULL;
    g_autoptr(GHashTable) typical = history_typical_durations(folder, &error);
    if (!typical)
        command_warn("going on without history: %s", error);
    else if (state_option && g_hash_table_size(typical) == 0)
        command_warn("there is no history in %s", folder);
    else
        scenario_use_history(scenario, typical);
}

/* Each returns false and sets *error if value is bad, or leaves it alone if tasks fits no task.
 * value is NULL if the option had no "=". */
typedef bool task_setter(struct scenario *scenario, const char *tasks, const char *value,
                         char **error);

static bool apply_duration(struct scenario *scenario, const char *tasks, const char *value,
                           char **error)
{
    usec_t duration;
    if (!value)
        *error = g_strdup("write a task and its time, as in backup=20min");
    return value && duration_parse(value, &duration, error) &&
           scenario_set_duration(scenario, tasks, duration);
}

static bool apply_failure(struct scenario *scenario, const char *tasks, const char *value,
                          char **error)
{
    guint64 nth = 0;
    if (value && !g_ascii_string_to_unsigned(value, 10, 1, UINT64_MAX, &nth, NULL))
        *error = g_strdup("attempts are numbered from 1");
    return !*error && scenario_set_failure(scenario, tasks, nth);
}

static bool apply_hand_run(struct scenario *scenario, const char *tasks, const char *value,
                           char **error)
{
    usec_t time = scenario->from;
    if (value && !parse_time_near(value, scenario->from, 1, &time, error))
        return false;
    if (time < scenario->from || time >= scenario->from + scenario->span)
        *error = g_strdup("that is outside the time that is simulated");
    return !*error && scenario_add_hand_run(scenario, tasks, time);
}

static bool apply_each(struct scenario *scenario, const char *option, char **words,
                       task_setter *set)
{
    for (; words && *words; words++) {
        const char *sign = scenario_behaviour(scenario, *words) ? NULL : strrchr(*words, '=');
        g_autofree char *tasks = g_strndup(*words, sign ? (size_t)(sign - *words) : strlen(*words));
        g_autofree char *error = NULL;
        if (!set(scenario, tasks, sign ? sign + 1 : NULL, &error))
            return !command_usage("%s %s: %s", option, *words,
                                  error ? error : "the config has no such task");
    }
    return true;
}

static void print_event(G_GNUC_UNUSED void *context, const struct event *event)
{
    g_autofree char *line = event_json_text(event);
    puts(line);
}

/* Written in place, so that /dev/stdout and links work. */
static bool write_svg(const struct forecast *forecast)
{
    g_autofree char *svg = timeline_svg(forecast);
    FILE *file = fopen(svg_option, "we");
    bool written = file && fputs(svg, file) >= 0;
    if ((file && fclose(file) != 0) || !written)
        return !command_fail("cannot write %s: %s", svg_option, g_strerror(errno));
    return true;
}

static int simulate(struct scenario *scenario)
{
    struct forecast_options how = { in_full && !common_options.json ? SIZE_MAX : INCIDENTS_SHOWN,
                                    common_options.json ? print_event : NULL };
    g_autofree char *error = NULL;
    g_autoptr(Forecast) forecast = forecast_make(scenario, &how, &error);
    if (!forecast)
        return command_fail("%s", error);

    g_autofree char *guesses = summary_guesses(forecast, GUESSES_SHOWN);
    if (!common_options.json)
        summary_print(forecast, scenario, in_full);
    else if (guesses)
        command_warn("guessed durations: %s", guesses);
    bool has_picture = !svg_option || write_svg(forecast);
    return has_picture && !forecast->totals.dropped ? EXIT_SUCCESS : EXIT_FAILURE;
}

static int run(G_GNUC_UNUSED char **arguments)
{
    usec_t from, span;
    if (!read_period(&from, &span))
        return EXIT_USAGE;
    struct config *config = load_config(from);
    if (!config)
        return EXIT_FAILURE;

    g_autoptr(Scenario) scenario = scenario_new(config, from, span);
    if (!apply_each(scenario, "--duration", durations, apply_duration) ||
        !apply_each(scenario, "--fail", failures, apply_failure) ||
        !apply_each(scenario, "--run", hand_runs, apply_hand_run))
        return EXIT_USAGE;
    read_history(scenario);
    return simulate(scenario);
}

const struct command simulate_command = {
    .name = "simulate",
    .summary = "Predict what a config will do, and run nothing",
    .details =
        "Needs no daemon. A run takes as long as --duration says, else as its history says,\n"
        "else a guess. TASK may be a pattern such as 'report-*'.\n"
        "Exits with 1 if a run would be dropped, or if the config is bad.",
    .options = options,
    .run = run,
};
