/* Every command of tpoolctl. */
#pragma once

#include "ctl/command.h"

extern const struct command status_command, pools_command, tasks_command, runs_command,
    show_command, alerts_command, metrics_command, top_command;
extern const struct command history_command, logs_command, fleet_command, drain_command;
extern const struct command next_command, simulate_command, import_crontab_command;
extern const struct command run_command, submit_command, wait_command, cancel_command,
    retry_command, backfill_command;
extern const struct command pause_command, resume_command, resize_command, reload_command,
    edit_command, restart_command, backup_command, restore_command;

/* As --help lists them. Both arrays end with NULL. */
struct command_group {
    const char *title;
    const struct command *const *commands;
};
extern const struct command_group command_groups[];

/* Runs the command that argv names, and returns the exit status. */
int command_main(int argc, char **argv);

/* For `edit`: has the daemon read its config, prints what came of it, and returns the status. */
int reload_daemon(bool dry_run);
