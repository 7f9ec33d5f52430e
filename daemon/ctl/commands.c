#include "ctl/commands.h"

#define COMMANDS(...) ((const struct command *const[]){ __VA_ARGS__, NULL })

const struct command_group command_groups[] = {
    { "What is happening",
      COMMANDS(&status_command, &pools_command, &tasks_command, &runs_command, &show_command,
               &alerts_command, &metrics_command, &top_command) },
    { "What happened", COMMANDS(&history_command, &logs_command, &fleet_command) },
    { "Runs", COMMANDS(&run_command, &submit_command, &wait_command, &cancel_command,
                       &retry_command, &backfill_command) },
    { "The daemon",
      COMMANDS(&pause_command, &resume_command, &resize_command, &drain_command, &reload_command,
               &edit_command, &restart_command, &backup_command, &restore_command) },
    { "Planning", COMMANDS(&next_command, &simulate_command, &import_crontab_command) },
    { NULL, NULL },
};
