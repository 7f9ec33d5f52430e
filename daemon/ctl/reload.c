/* reload and restart. */
#include "base/text.h"
#include "ctl/client.h"
#include "ctl/commands.h"
#include "report/format.h"

#include <inttypes.h>
#include <stdio.h>

/* A daemon that still answers after this is waiting for runs that it cannot leave behind. */
#define PROMPT_RESTART (2 * USEC_SEC)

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

static int reload(G_GNUC_UNUSED char **arguments)
{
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

static bool is_called_off(const json_t *status)
{
    return g_strcmp0(wire_text(status, "state"), "running") == 0;
}

/* Waits for a daemon that started after old_start: without --wait, only if no run holds it up.
 * *status is the last answer. */
static bool await_new_daemon(usec_t old_start, json_t **status)
{
    usec_t asked = g_get_monotonic_time(), last_seen = asked;
    for (;; g_usleep(RESTART_POLL)) {
        g_clear_pointer(status, json_decref);
        if (client_try(client_request("status"), NULL, NULL, status) != EXIT_SUCCESS) {
            if (g_get_monotonic_time() - last_seen > RESTART_TIMEOUT)
                return false;
        } else if (wire_number(*status, "started_usec") != old_start) {
            return true;
        } else if (last_seen - asked > PROMPT_RESTART &&
                   (is_called_off(*status) || (!waits && wire_number(*status, "running") > 0))) {
            return false;
        } else {
            last_seen = g_get_monotonic_time();
        }
    }
}

static int restart(G_GNUC_UNUSED char **arguments)
{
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

    if (status == EXIT_SUCCESS && !is_done && is_called_off(daemon))
        return command_fail("the daemon did not restart after all; see its log");

    wire_set_flag(report, "restarted", is_done);
    if (common_options.json)
        command_print_json(report);
    else if (is_done)
        printf("Restarted: tpoold %s is running.\n", wire_text(daemon, "version"));
    else if (status == EXIT_SUCCESS)
        puts("The daemon will restart once the runs that it cannot leave behind have ended.");
    return status;
}

const struct command restart_command = {
    .name = "restart",
    .summary = "Put the installed daemon in place of the running one",
    .details = "Runs go on, and the new daemon adopts them. Only in-process plugin runs are\n"
               "waited for. A bad config is refused.",
    .options =
        (const GOptionEntry[]){
            FLAG_OPTION("wait", 'w', &waits, "Return only when the new daemon answers"), { 0 } },
    .run = restart,
};
