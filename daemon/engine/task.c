#include "engine/task.h"

#include "engine/conditions.h"
#include "engine/due.h"
#include "engine/ending.h"
#include "engine/health.h"
#include "engine/locks.h"
#include "engine/pool.h"
#include "engine/records.h"
#include "engine/run.h"
#include "engine/tally.h"
#include "engine/timers.h"
#include "engine/turn.h"

static const struct task_record fresh_record = { .health.last_result = RESULT_NONE };

/* The daemon's senders are outside the config's pools, so that word of a stuck pool gets out. */
static struct pool *pool_of(struct engine *engine, const struct task_conf *conf)
{
    return g_str_equal(conf->pool, POOL_OVERFLOW) ? engine->overflow
                                                  : pool_find(engine, conf->pool);
}

static struct task *make_task(struct engine *engine, struct task_conf *conf)
{
    struct task *task = g_new(struct task, 1);
    *task = (struct task){
        .engine = engine,
        .name = g_strdup(conf->name),
        .conf = task_conf_ref(conf),
        .pool = pool_of(engine, conf),
        .record = fresh_record,
        .due = USEC_NEVER,
    };
    return task;
}

struct task *task_new(struct engine *engine, struct task_conf *conf)
{
    struct task *task = make_task(engine, conf);
    g_hash_table_insert(engine->tasks_by_name, task->name, task);
    return task;
}

void task_begin_tenure(struct task *task, bool follows_other_owner)
{
    task->record.tenure = (struct task_tenure){ task->engine->next_id, task->engine->now_wall,
                                                task->conf->owner, follows_other_owner };
    if (task->conf->owner || follows_other_owner)
        records_save_task(task);
}

static gboolean has_name(const void *task, const void *name)
{
    return g_str_equal(((const struct task *)task)->name, name);
}

struct task *task_for_found_run(struct engine *engine, const char *name, uint64_t id)
{
    struct task *task = g_hash_table_lookup(engine->tasks_by_name, name);
    if (task && (task->removed || task_find_for_run(engine, name, id)))
        return task;
    unsigned index;
    if (g_ptr_array_find_with_equal_func(engine->former_tasks, name, has_name, &index))
        return engine->former_tasks->pdata[index];

    struct task_conf *conf = task_conf_new(name, POOL_DEFAULT, (const char *[]){ "false", NULL });
    struct task *removed = task ? make_task(engine, conf) : task_new(engine, conf);
    task_conf_unref(conf);
    if (task)
        g_ptr_array_add(engine->former_tasks, removed);
    task_begin_tenure(removed, false);
    removed->removed = true;
    removed->pool = NULL;
    return removed;
}

void task_free(void *arg)
{
    struct task *task = arg;
    task_conf_unref(task->conf);
    g_free(task->name);
    g_free(task);
}

static bool schedule_holds(const struct task *task, const struct task_conf *conf)
{
    return !task->removed && conf->enabled && conf->schedule.kind != SCHEDULE_NONE &&
           schedule_identity(&conf->schedule) == task->record.schedule;
}

/* A file that waits for a quiet time to end finds out again when it has its place. */
static void renew_waits(struct task *task)
{
    for (GList *link = task->runs.head; link; link = link->next) {
        struct run *run = link->data;
        if (run->state == RUN_LOCKING && !locks_are_current(run)) {
            locks_give_back(run);
            locks_await(run);
        } else if (run->state == RUN_DELAYED && run->spec.cause == CAUSE_FILE &&
                   !run_is_retrying(run)) {
            run_wake_at(run, task->engine->now);
        }
    }
}

struct task *task_reload(struct engine *engine, struct task_conf *conf)
{
    struct task *task = g_hash_table_lookup(engine->tasks_by_name, conf->name);
    bool changes_hands = task && task->conf->owner != conf->owner;
    if (changes_hands) {
        g_hash_table_steal(engine->tasks_by_name, conf->name);
        g_ptr_array_add(engine->former_tasks, task);
    }
    if (!task || changes_hands) {
        task = task_new(engine, conf);
        task_begin_tenure(task, changes_hands);
        due_load(task, false);
        health_watch(task);
        return task;
    }

    /* Most tasks are shared with the last config when only a crontab has changed. */
    if (task->conf == conf && !task->removed)
        return task;

    bool same_schedule = schedule_holds(task, conf);
    bool same_watch = !task->removed && conf->expect_success == task->conf->expect_success;
    task_conf_unref(task->conf);
    task->conf = task_conf_ref(conf);
    task->pool = pool_of(engine, conf);
    if (task->removed) {
        struct task_tenure tenure = task->record.tenure;
        task->record = fresh_record;
        task->record.tenure = tenure;
        task->removed = false;
        records_save_task(task);
    }

    if (same_schedule)
        due_refresh(task);
    else
        due_load(task, false);
    if (!same_watch)
        health_watch(task);
    if (!conf->enabled)
        line_skip_scheduled(task, "disabled");
    renew_waits(task);
    line_advance(task); /* `overlap` may have changed */
    return task;
}

static bool holds_its_name(const struct task *task)
{
    return g_hash_table_lookup(task->engine->tasks_by_name, task->name) == task;
}

void task_remove(struct task *task)
{
    struct engine *engine = task->engine;
    due_arm(task, USEC_NEVER);
    timer_clear(engine, &task->overdue_timer);
    tally_health(task, fresh_record.health);
    if (holds_its_name(task))
        records_forget_task(engine, task->name);
    task->removed = true;
    task->pool = NULL;
    for (GList *link = task->runs.tail; link; link = link->prev) {
        struct run *run = link->data;
        if (run->state <= RUN_READY)
            run_skip(run, "removed", NULL, 0);
    }
    task_free_if_done(task);
}

void task_free_if_done(struct task *task)
{
    if (!task->removed || task->runs.length || task->flows.length)
        return;
    if (holds_its_name(task))
        g_hash_table_remove(task->engine->tasks_by_name, task->name);
    else
        g_ptr_array_remove_fast(task->engine->former_tasks, task);
}
