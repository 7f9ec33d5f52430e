/* Events, and the counters that they stand for. Both change here alone, so they always agree. */
#pragma once

#include "engine/state.h"

/* An event with the fields that name its subject filled in. */
struct event task_event(const struct task *task, enum event_kind kind);
struct event run_event(const struct run *run, enum event_kind kind);

/* Counts the event and sends it to the sinks. task may be NULL. */
void tally(struct engine *engine, struct task *task, struct event *event);

/* Sends an event that is only a message. pool and origin may be NULL. */
void tally_say(struct engine *engine, enum event_kind kind, const char *pool, const char *origin,
               const char *format, ...) G_GNUC_PRINTF(5, 6);

/* Counts runs as due and unfinished. Nothing takes that back: each must get a last event. */
void tally_new_runs(struct task *task, uint64_t count);

/* The only way to change a task's health, since the engine keeps totals of it. */
void tally_health(struct task *task, struct task_health health);
