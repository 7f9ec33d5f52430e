/* backup and restore. Both work on the state's files themselves. */
#include "store/backup.h"

#include "config/paths.h"
#include "ctl/client.h"
#include "ctl/commands.h"
#include "store/state_folder.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

static char *state_option;
static gboolean salvages;

#define STATE_DIR_OPTION \
    TEXT_OPTION("state-dir", 0, &state_option, "DIR", "The state folder, if no daemon can be asked")

/* The running daemon's, unless the option names one. NULL if a daemon is there and will not say. */
static char *find_state_dir(void)
{
    g_autoptr(json_t) status = NULL;
    if (state_option)
        return g_strdup(state_option);
    client_try(client_request("status"), NULL, NULL, &status);
    if (!wire_flag(status, "ok") && !client_found_no_daemon(status)) {
        client_report(status);
        return NULL;
    }
    json_t *folder = json_object_get(status, "state_dir");
    return folder ? wire_to_bytes(folder, NULL) : default_state_dir();
}

static void print_result(const char *state_dir, const char *file, json_t *result)
{
    json_object_set_new(result, "state_dir", wire_from_bytes(state_dir, -1));
    if (file)
        json_object_set_new(result, "file", wire_from_bytes(file, -1));
    command_print_json(result);
    json_decref(result);
}

static int back_up(char **arguments)
{
    g_autofree char *state_dir = find_state_dir(), *error = NULL;
    if (!state_dir)
        return EXIT_FAILURE;

    /* A daemon writes what it has before it answers from history. */
    g_autoptr(json_t) answer = NULL;
    client_try(json_pack("{ss si}", "command", "history", "limit", 1), NULL, NULL, &answer);
    if (!backup_write(state_dir, arguments[0], &error))
        return command_fail("%s", error);
    if (common_options.json)
        print_result(state_dir, arguments[0], json_object());
    else
        printf("Backed up %s to %s.\n", state_dir, arguments[0]);
    return EXIT_SUCCESS;
}

const struct command backup_command = {
    .name = "backup",
    .arguments = "FILE",
    .summary = "Copy the state and history to a file",
    .details =
        "The daemon may be running or not. The file holds secrets, and only you can read it.",
    .min_arguments = 1,
    .max_arguments = 1,
    .options = (const GOptionEntry[]){ STATE_DIR_OPTION, { 0 } },
    .run = back_up,
};

static void report_restored(const char *state_dir, const char *file,
                            const struct restored *restored)
{
    if (common_options.json) {
        json_t *result =
            json_pack("{sI s[]}", "doubtful", (json_int_t)restored->doubtful, "paused_pools");
        for (guint i = 0; i < restored->paused_pools->len; i++)
            json_array_append_new(json_object_get(result, "paused_pools"),
                                  json_string(restored->paused_pools->pdata[i]));
        if (restored->aside)
            json_object_set_new(result, "replaced", wire_from_bytes(restored->aside, -1));
        print_result(state_dir, file, result);
        return;
    }
    printf("Restored %s from %s. Start tpoold now.\n", state_dir, file ? file : "what was left");
    if (restored->aside)
        printf("The state that this replaces is kept as %s.\n", restored->aside);
    g_autofree char *advice = restored_advice(restored);
    if (advice)
        printf("%s.\n", advice);
}

static int restore(char **arguments)
{
    if (!arguments[0] == !salvages)
        return command_usage("restore needs either a file or --salvage");
    g_autofree char *state_dir = find_state_dir(), *error = NULL;
    if (!state_dir)
        return EXIT_FAILURE;
    int lock = state_folder_lock(state_dir, &error);
    if (lock < 0 && errno == EWOULDBLOCK)
        return command_fail("tpoold is using the state in %s; stop it first", state_dir);
    if (lock < 0)
        return command_fail("%s", error);

    struct restored restored;
    bool ok = backup_restore(state_dir, arguments[0], &restored, &error);
    if (ok)
        report_restored(state_dir, arguments[0], &restored);
    restored_clear(&restored);
    close(lock);
    return ok ? EXIT_SUCCESS : command_fail("%s", error);
}

const struct command restore_command = {
    .name = "restore",
    .arguments = "FILE|--salvage",
    .summary = "Put a backup in the place of the state",
    .details =
        "Stop the daemon first. The state that is replaced is kept. Nothing that may have run\n"
        "since the backup runs again by itself.",
    .max_arguments = 1,
    .options = (const GOptionEntry[]){ FLAG_OPTION("salvage", 0, &salvages,
                                                   "Rebuild a damaged state from what can be read"),
                                       STATE_DIR_OPTION,
                                       { 0 } },
    .run = restore,
};
