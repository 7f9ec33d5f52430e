/* Runs, and the one machine that they all move through. */
#pragma once

#include "engine/state.h"

/* What can happen to a run. */
enum run_event {
    ON_OTHER_RUN_UNFINISHED,
    ON_TOO_EARLY,
    ON_TASK_BUSY,
    ON_LOCK_HELD,
    ON_READY,
    ON_POOL_FULL,
    ON_ADMITTED,
    ON_FLEET_ASKED,
    ON_FLEET_BUSY,
    ON_ALL_TAKEN,
    ON_START_RECORDED,
    ON_ADOPTED,
    ON_CONDITION_MET,
    ON_RETRY,
    ON_DAEMON_LEAVING,
    ON_LAST_EVENT,
};

/* The only way to change a run's state. An event that does not fit the state is a bug. */
void run_move(struct run *run, enum run_event event);

/* For a due time that will wait long: it is to be stored, and never rejected. */
void run_make_owed(struct run *run);

/* Puts it first in its state's list. */
void run_move_to_front(struct run *run);

/* Each takes spec's contents over, and gives it an id if it has none. */
struct run *run_new(struct task *task, const struct run_spec *spec);
struct run *run_new_restored(struct task *task, const struct run_spec *spec);

/* For a command, which has been counted and stored already. */
struct run *run_new_submitted(struct batch *batch, const struct run_spec *spec);

/* Only when it has given back what it had taken. */
void run_free(struct run *run);

/* Finds no task that a reload has removed. */
struct task *task_find(struct engine *engine, const char *name);

/* Likewise, and none that has the name from another owner whose run that is. */
struct task *task_find_for_run(struct engine *engine, const char *name, uint64_t id);

/* For a name in a removed task's keys, which a user's crontab may have taken since. */
struct task *task_find_as_target(struct engine *engine, const char *name);
struct run *run_find(struct engine *engine, uint64_t id);

/* How many unfinished runs and commands a run, batch or flow id stands for. */
uint64_t unfinished_count(struct engine *engine, uint64_t id);

static inline bool run_is_scheduled(const struct run *run)
{
    return run->spec.cause == CAUSE_SCHEDULE || run->spec.cause == CAUSE_CATCH_UP;
}

static inline bool goes_in_series(enum run_cause cause)
{
    return cause == CAUSE_CATCH_UP || cause == CAUSE_RERUN;
}

/* By its task's `retries`, and not by hand. */
static inline bool run_is_retrying(const struct run *run)
{
    return run->spec.attempt > run->spec.first_attempt;
}

/* The first attempt at a due time. */
static inline bool run_is_due_time(const struct run *run)
{
    return run_is_scheduled(run) && run->spec.attempt == 1;
}

/* It carries a mail or an alert. Such a run would rather go twice than not at all. */
static inline bool run_is_message(const struct run *run)
{
    return run->task->conf->sends_messages && run->spec.input;
}

/* The store has it while it waits. Any other run is a due time that the next daemon finds due. */
static inline bool run_is_owed(const struct run *run)
{
    return run->is_stored || run->spec.attempt > 1;
}

/* It has left the queue, and holds a worker's place. */
static inline bool run_is_active(const struct run *run)
{
    return run->state >= RUN_CLAIMING && run->state <= RUN_RUNNING;
}

/* With `after`, the first task's `overlap` covers a flow, as if its first run had not ended. */
static inline bool flow_keeps_turn(const struct flow *flow)
{
    return flow->has_after && flow->first_has_ended;
}

/* Whether `overlap` has something to apply to. */
static inline bool task_is_busy(const struct task *task)
{
    return task->turns || task->covered_flows;
}

static inline bool is_fleet_task(const struct task *task)
{
    return task->engine->options.fleet && task->conf->scope == SCOPE_FLEET;
}

/* The fleet's database has recorded its start, so that the store need not. */
static inline bool lease_is_gate(const struct run *run)
{
    return is_fleet_id(run->spec.id) ||
           (run->lease.id && is_fleet_task(run->task) && !run_is_owed(run));
}

/* Its attempts leave a record that outlives the daemon. */
static inline bool run_is_supervised(const struct run *run)
{
    const struct task_conf *conf = run->attempt ? run->attempt->job.task : run->task->conf;
    return run->task->engine->options.records && !runs_in_process(conf);
}

static inline enum saved_state started_state(const struct run *run)
{
    return run_is_supervised(run) ? SAVED_STARTING : SAVED_STARTED;
}
