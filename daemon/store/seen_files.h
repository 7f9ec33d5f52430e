/* The table of watched files that have had their runs. */
#pragma once

#include "model/seen_file.h"
#include "store/changes.h"
#include "store/sql.h"

void seen_files_complete(struct sql *sql);
void seen_files_write(struct sql *sql, const struct changes *changes);
void seen_files_forget_task(struct sql *sql, const char *task);

/* Calls `found` for each of a task's files. */
void seen_files_read(struct sql *sql, const char *task, seen_file_found *found, void *context);
