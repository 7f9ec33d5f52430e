/* What a run waits for before admission: another run, its time, and its turn in its task. */
#pragma once

#include "engine/state.h"

/* Sends the run on to the first wait that applies to it, or makes it ready. */
void run_proceed(struct run *run);

/* Waits until an elapsed time, then proceeds. */
void run_delay(struct run *run, usec_t deadline);

/* Applies `overlap` for a run that is due or asked for. Returns 0 if it may be made, else the run
 * that it must be skipped for. Under `replace`, the earlier runs are cancelled. */
uint64_t overlap_clear_way(struct task *task);

/* Lines up a run that overlap_clear_way() allowed. */
void overlap_enter(struct run *run);

/* Lines up a run that must go alone, after those before it, whatever `overlap` says. */
void line_join(struct run *run);

/* Counts a run as past the line without waiting. */
void line_take_turn(struct run *run);

/* Gives up the run's turn or its place in the line, and lets the next one go. */
void line_leave(struct run *run);
void line_advance(struct task *task);

/* Skips the due times that wait in the line. */
void line_skip_scheduled(struct task *task, const char *reason);

/* Has the run told when spec.after ends. */
void dependency_add(struct run *run);

/* Tells the runs that wait for a run or batch how it ended. */
void dependency_resolve(struct engine *engine, uint64_t id, bool succeeded);
