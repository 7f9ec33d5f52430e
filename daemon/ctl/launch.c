#include "ctl/launch.h"

#include "ctl/client.h"
#include "ctl/command.h"
#include "ctl/follow.h"
#include "ctl/screen.h"
#include "ctl/stream.h"
#include "ctl/style.h"
#include "schedule/duration.h"

#include <inttypes.h>
#include <unistd.h>

enum { BAR_WIDTH = 24, FAILURES_NAMED = 20 };

struct launch {
    bool waits, wants_output;
    uint64_t id; /* 0 until the daemon has given one */
    bool is_batch;
    usec_t began;
    bool shows_progress; /* a progress line is on the screen */
    bool lost_output;
    unsigned failures;
    struct screen screen;
    GString *output[2]; /* for --json: standard output and error */
};

static void clear_progress(struct launch *launch)
{
    if (launch->shows_progress)
        fputs("\r\033[K", stderr);
    launch->shows_progress = false;
}

static void show_progress(struct launch *launch, const json_t *row)
{
    int64_t ended = wire_number(row, "ended"), left = wire_number(row, "unfinished");
    int64_t failed = ended - wire_number(row, "succeeded");
    launch->is_batch |= ended + left > 1;
    if (!launch->is_batch || !left || !isatty(STDERR_FILENO) ||
        g_strcmp0(g_getenv("TERM"), "dumb") == 0)
        return;

    g_autoptr(GString) line = g_string_new("\r[");
    for (int64_t i = 0; i < BAR_WIDTH; i++)
        g_string_append_c(line, i < ended * BAR_WIDTH / (ended + left) ? '#' : '.');
    g_string_append_printf(line, "] %" PRId64 "/%" PRId64, ended, ended + left);
    if (failed)
        g_string_append_printf(line, ", %" PRId64 " failed", failed);
    usec_t estimate = ended ? (g_get_monotonic_time() - launch->began) / ended * left : 0;
    if (estimate >= USEC_SEC) {
        g_autofree char *span = duration_format_rough(estimate / USEC_SEC * USEC_SEC);
        g_string_append_printf(line, ", about %s left", span);
    }
    fflush(stdout);
    fprintf(stderr, "%s\033[K", line->str);
    launch->shows_progress = true;
}

static void take_id(struct launch *launch, const json_t *object)
{
    launch->is_batch = !wire_number(object, "run");
    launch->id = wire_number(object, launch->is_batch ? "batch" : "run");
}

/* Standard output is the runs' own when theirs is shown. */
static void show_accepted(struct launch *launch, const json_t *row)
{
    take_id(launch, row);
    if (common_options.json || !launch->waits)
        return;
    if (!launch->wants_output)
        printf("%" PRIu64 "\n", launch->id);
    else if (isatty(STDERR_FILENO))
        command_warn("waiting for %s %" PRIu64 "; Ctrl-C only detaches",
                     launch->is_batch ? "batch" : "run", launch->id);
}

static void show_output(struct launch *launch, const json_t *row)
{
    FILE *file = stream_file(row);
    if (common_options.json)
        stream_append_text(launch->output[file == stderr], row);
    else if (isatty(fileno(file)))
        screen_write(&launch->screen, row, file);
    else
        stream_write(row, file);
}

static void name_failure(const json_t *event)
{
    g_autofree char *name = style_run_name(event);
    g_autofree char *detail = style_detail(event);
    command_warn("run %" PRId64 ": %s%s%s: %s", wire_number(event, "run"), style_result(event),
                 detail ? ", " : "", detail ? detail : "", name);
}

/* The run's own last event is told from the answer. */
static void show_event(struct launch *launch, const json_t *row)
{
    const char *result = wire_text(row, "result");
    bool is_member = (uint64_t)wire_number(row, "run") != launch->id;
    bool went_wrong = result ? !g_str_equal(result, "ok") : wire_flag(row, "dropped");
    launch->is_batch |= is_member;
    if (common_options.json || !launch->waits || !went_wrong)
        return;
    if (is_member && ++launch->failures <= FAILURES_NAMED)
        name_failure(row);
    else if (!is_member && wire_number(row, "retry_in_usec"))
        command_warn("%s", wire_text(row, "message"));
}

static void show_row(void *context, json_t *row)
{
    struct launch *launch = context;
    if (row_is(row, "progress")) {
        show_progress(launch, row);
        return;
    }
    clear_progress(launch);
    if (!row_is(row, "output") && screen_flush(&launch->screen))
        fputc('\n', launch->screen.file);
    launch->lost_output |=
        row_is(row, "gap") && (wire_number(row, "bytes") || wire_number(row, "run"));
    g_autofree char *gap = row_is(row, "gap") ? stream_describe(row) : NULL;
    if (row_is(row, "accepted"))
        show_accepted(launch, row);
    else if (row_is(row, "output"))
        show_output(launch, row);
    else if (gap)
        command_warn("%s", gap);
    else
        show_event(launch, row);
}

static void show_outcome(const struct launch *launch, const json_t *outcome)
{
    bool failed = wire_number(outcome, "exit_code") != 0;
    const json_t *counts = json_object_get(outcome, "counts");
    const json_t *step = json_object_get(outcome, "failed_step");
    if (step)
        command_warn("flow %" PRIu64 " failed at %s; see 'tpoolctl show %" PRIu64 "'", launch->id,
                     wire_text(step, "task"), launch->id);
    else if (failed && g_strcmp0(wire_text(outcome, "result"), "ok") == 0)
        command_warn("run %" PRIu64 " succeeded, but a later step that is not yours failed",
                     launch->id);
    else if (!counts && failed)
        command_warn("%s", wire_text(outcome, "message"));
    if (!counts || !(failed || isatty(STDERR_FILENO)))
        return;
    g_autofree char *ended = style_counts(counts, ending_keys);
    command_warn("batch %" PRIu64 ": %s", launch->id, ended);
    if (failed)
        command_warn("see 'tpoolctl history --failed %" PRIu64 "' and 'tpoolctl retry %" PRIu64 "'",
                     launch->id, launch->id);
}

static void add_result(const struct launch *launch, json_t *answer, json_t *results)
{
    static const char *const streams[] = { "stdout", "stderr" };
    for (size_t i = 0; launch->wants_output && i < G_N_ELEMENTS(streams); i++)
        json_object_set_new(
            answer, streams[i],
            wire_from_bytes(launch->output[i]->str, (gssize)launch->output[i]->len));
    json_object_del(answer, "ok");
    json_array_append(results, answer);
}

static int conclude(struct launch *launch, json_t *answer, json_t *results)
{
    int status = client_report(answer);
    if (status == EXIT_NO_DAEMON && launch->id && launch->waits)
        command_warn("once it is back, 'tpoolctl wait %" PRIu64 "' tells how that ended",
                     launch->id);
    if (status == EXIT_REJECTED && common_options.json)
        add_result(launch, answer, results);
    if (status != EXIT_SUCCESS)
        return status;

    take_id(launch, answer);
    if (common_options.json)
        add_result(launch, answer, results);
    else if (launch->waits)
        show_outcome(launch, answer);
    else
        printf("%" PRIu64 "\n", launch->id);

    /* Or a script would take a file with a hole in it for a whole one. */
    status = launch->waits ? (int)wire_number(answer, "exit_code") : EXIT_SUCCESS;
    return status == EXIT_SUCCESS && launch->lost_output
               ? command_fail("it succeeded, but some of its output did not get here")
               : status;
}

int launch(json_t *request, json_t *results)
{
    g_autoptr(GString) out = g_string_new(NULL), err = g_string_new(NULL);
    bool is_wait = g_str_equal(wire_text(request, "command"), "wait");
    struct launch launch = { .waits = is_wait || wire_flag(request, "wait"),
                             .wants_output = wire_flag(request, "output"),
                             .id = is_wait ? wire_number(request, "run") : 0,
                             .began = g_get_monotonic_time(),
                             .screen = { .has_colour = tone_colour(TONE_GOOD), .is_live = true },
                             .output = { out, err } };

    g_autoptr(json_t) answer = NULL;
    /* Runs that print side by side must do so in whole lines. */
    bool may_be_batch =
        !g_str_equal(wire_text(request, "command"), "run") && !json_object_get(request, "argv");
    follow_runs(request, may_be_batch, show_row, &launch, &answer);
    screen_flush(&launch.screen);
    clear_progress(&launch);
    return conclude(&launch, answer, results);
}

int launch_one(json_t *request)
{
    g_autoptr(json_t) results = json_array();
    int status = launch(request, results);
    if (json_array_size(results) > 0)
        command_print_json(json_array_get(results, 0));
    return status;
}
