/* reload and restart. */
#include "ctl/reload.h"

#include "base/text.h"
#include "ctl/client.h"
#include "ctl/commands.h"
#include "ctl/stream.h"
#include "report/format.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

static gboolean is_dry_run, waits;

/* Keeps each line under its kind: "errors", "warnings" or "changes". */
static void take_line(void *report, json_t *row)
{
    g_autofree char *key = g_strconcat(wire_text(row, "kind"), "s", NULL);
    json_array_append(json_object_get(report, key), json_object_get(row, "text"));
    if (common_options.json)
        return;
    g_autofree char *text = text_printable(wire_text(row, "text"), -1);
    fprintf(g_str_equal(key, "changes") ? stdout : stderr, "%s\n", text);
}

static json_t *report_new(void)
{
    return json_pack("{s[] s[] s[]}", "errors", "warnings", "changes");
}

int reload_daemon(bool dry_run)
{
    g_autoptr(json_t) report = report_new();
    int status = client_stream(json_pack("{ss sb}", "command", "reload", "dry_run", dry_run),
                               take_line, report, NULL);
    int64_t changes = (int64_t)json_array_size(json_object_get(report, "changes"));
    wire_set_flag(report, "reloaded", status == EXIT_SUCCESS && !dry_run);
    if (common_options.json && status != EXIT_NO_DAEMON)
        command_print_json(report);
    else if (status == EXIT_SUCCESS && dry_run)
        printf("A reload would make %" PRId64 " change%s.\n", changes, plural(changes));
    else if (status == EXIT_SUCCESS)
        printf("Reloaded, with %" PRId64 " change%s.\n", changes, plural(changes));
    return status;
}

static int reload(char **arguments)
{
    (void)arguments;
    return reload_daemon(is_dry_run);
}

const struct command reload_command = {
    .name = "reload",
    .summary = "Read the config again, and say what changed",
    .details = "On any error the old config runs on, and the status is 1.",
    .options =
        (const GOptionEntry[]){
            FLAG_OPTION("dry-run", 'n', &is_dry_run, "Only say what would change"), { 0 } },
    .run = reload,
};

/* Waits for a daemon that started after old_start: without --wait, only while nothing is running.
 * *status is the last answer. */
static bool await_new_daemon(usec_t old_start, json_t **status)
{
    usec_t last_seen = g_get_monotonic_time();
    for (;; g_usleep(RESTART_POLL)) {
        g_clear_pointer(status, json_decref);
        if (client_try(client_request("status"), NULL, NULL, status) != EXIT_SUCCESS) {
            if (g_get_monotonic_time() - last_seen > RESTART_PATIENCE)
                return false;
        } else if (wire_number(*status, "started_usec") != old_start) {
            return true;
        } else if (!waits && wire_number(*status, "running") > 0) {
            return false;
        } else {
            last_seen = g_get_monotonic_time();
        }
    }
}

static int restart(char **arguments)
{
    (void)arguments;
    g_autoptr(json_t) daemon = NULL;
    g_autoptr(json_t) report = report_new();
    int status = client_call(client_request("status"), &daemon);
    if (status != EXIT_SUCCESS)
        return status;
    status = client_stream(client_request("restart"), take_line, report, NULL);
    bool is_done =
        status == EXIT_SUCCESS && await_new_daemon(wire_number(daemon, "started_usec"), &daemon);
    if (status == EXIT_SUCCESS && !wire_flag(daemon, "ok")) {
        command_warn("the daemon stopped, and has not come back; see its log");
        return EXIT_NO_DAEMON;
    }

    int64_t running = wire_number(daemon, "running");
    wire_set_flag(report, "restarted", is_done);
    if (common_options.json)
        command_print_json(report);
    else if (is_done)
        printf("Restarted: tpoold %s is running.\n", wire_text(daemon, "version"));
    else if (status == EXIT_SUCCESS)
        printf("The daemon will restart when nothing is running; %" PRId64 " run%s now.\n", running,
               running == 1 ? " is" : "s are");
    return status;
}

const struct command restart_command = {
    .name = "restart",
    .summary = "Start the installed daemon once nothing is running",
    .details = "Schedules go on until then, and no run is killed. A bad config is refused.",
    .options =
        (const GOptionEntry[]){
            FLAG_OPTION("wait", 'w', &waits, "Return only when the new daemon answers"), { 0 } },
    .run = restart,
};
