/* Runs that are processes of their own. */
#pragma once

#include "supervise/process.h"

void command_execute(const struct system *system, const struct watch *watch,
                     const struct setting *setting);

/* Sees the job's survivor to its end. */
void command_await_survivor(const struct system *system, const struct watch *watch);
