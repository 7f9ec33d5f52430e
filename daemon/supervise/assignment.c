#include "supervise/assignment.h"

#include "base/clock.h"

struct assignment *assignment_new(struct inbox *inbox)
{
    struct assignment *assignment = g_new0(struct assignment, 1);
    assignment->inbox = inbox;
    assignment->in_all.link.data = assignment->in_inbox.link.data = assignment;
    assignment->in_changed.link.data = assignment->waiting.link.data = assignment;
    return assignment;
}

void assignment_free(struct assignment *assignment)
{
    if (assignment->request)
        g_string_free(assignment->request, true);
    if (assignment->signature)
        g_string_free(assignment->signature, true);
    g_free(assignment->error);
    g_free(assignment);
}

void assignment_mark_changed(struct assignment *assignment)
{
    member_move(&assignment->in_changed, assignment->changed);
}

void assignment_fail(struct assignment *assignment, char *error)
{
    assignment->error = error;
    assignment_mark_changed(assignment);
}

void assignment_note_end(struct assignment *assignment)
{
    if (assignment->has_ended || record_state(assignment->record) < RECORD_ENDED)
        return;
    assignment->has_ended = true;
    feed_end(assignment->feed, assignment->record->printed);
    assignment_mark_changed(assignment);
}

void record_set_orders(struct record *record, const struct orders *orders)
{
    record->lease_kill_at = orders->lease_kill_at;
    record->lease_term_at = orders->lease_term_at;
    record->hold_renewed = orders->hold_renewed;
    record->hold_position = orders->hold_position;
    record->asked_reason = orders->reason;
    record->asked_level = orders->level;
}

struct orders record_orders(const struct record *record)
{
    return (struct orders){
        .level = MIN(record->asked_level, STOP_KILL),
        .reason = MIN(record->asked_reason, RESULT_LOST),
        .lease_term_at = record->lease_term_at,
        .lease_kill_at = record->lease_kill_at,
        .hold_position = record->hold_position,
        .hold_renewed = record->hold_renewed,
    };
}

void record_offer(struct record *record, const struct job *job, const struct orders *orders,
                  pid_t supervisor)
{
    struct feed_options output = feed_options_of(job);
    record->run = job->spec->id;
    record->attempt = job->spec->attempt;
    record->cause = job->spec->cause;
    record->scheduled_wall = job->spec->scheduled;
    record->started = job->start.time;
    record->started_wall = job->start.wall_time;
    record->late = job->start.late;
    record->lease = job->start.lease;
    record->is_outside_pool = job->start.is_outside_pool;
    record->timeout_at = job->deadlines.timeout_at;
    record->kill_after = job->deadlines.kill_after;
    record->batch = output.batch;
    record->log_limit = output.log_limit;
    record->keep_output = output.keep;
    record->is_mailed = output.is_mailed;
    record->supervisor = supervisor;
    record->stopped_as = RESULT_NONE;
    record->exit_status = -1;
    record_set_text(record, RECORD_TASK, job->task->name);
    record_set_text(record, RECORD_POOL, job->pool->name);
    record_set_orders(record, orders);
    record_set_state(record, RECORD_OFFERED);
}

void record_give_up(struct record *record)
{
    if (record_state(record) < RECORD_ENDED) {
        record->ok = false;
        record->level = STOP_KILL;
        record->stopped_as = RESULT_LOST;
        record->exit_status = -1;
        record->signal = 0;
        record->ended = boot_time();
        record->printed = OUTPUT_POSITION_NONE;
        record_set_text(record, RECORD_ERROR, "its supervisor died");
    }
    record_set_state(record, RECORD_DONE);
}

static char *copy_text(struct record *record, enum record_text which)
{
    size_t room;
    const char *text = record_text(record, which, &room);
    return g_strndup(text, strnlen(text, room));
}

struct found_attempt record_found(struct record *record)
{
    return (struct found_attempt){
        .run = record->run,
        .attempt = record->attempt,
        .cause = record->cause <= CAUSE_FILE ? record->cause : CAUSE_REQUEST,
        .task = copy_text(record, RECORD_TASK),
        .pool = copy_text(record, RECORD_POOL),
        .scheduled = record->scheduled_wall,
        .start = { .time = record->started,
                   .wall_time = record->started_wall,
                   .late = record->late,
                   .lease = record->lease,
                   .is_outside_pool = record->is_outside_pool },
        .deadlines = record_deadlines(record),
        .has_ended = record_state(record) >= RECORD_ENDED,
    };
}

struct job_outcome record_outcome(struct record *record)
{
    size_t room;
    bool has_error = *record_text(record, RECORD_ERROR, &room);
    return (struct job_outcome){
        .ok = record->ok,
        .is_skipped = record->is_skipped,
        .stopped_as = record->level ? MIN(record->stopped_as, RESULT_LOST) : RESULT_NONE,
        .exit_status = record->exit_status,
        .signal = record->signal,
        .ended = record->ended,
        .cpu = record->cpu,
        .max_rss_kb = record->max_rss_kb,
        .max_processes = record->max_processes,
        .read_bytes = record->read_bytes,
        .written_bytes = record->written_bytes,
        .limit = record->limit_met < MET_COUNT ? record->limit_met : MET_NONE,
        .error = has_error ? copy_text(record, RECORD_ERROR) : NULL,
    };
}

struct feed_options record_feed_options(const struct record *record,
                                        const struct found_attempt *found)
{
    return (struct feed_options){
        .run = found->run,
        .batch = record->batch,
        .attempt = found->attempt,
        .task = found->task,
        .pool = found->pool,
        .log_limit = record->log_limit,
        .keep = record->keep_output,
        .is_mailed = record->is_mailed,
    };
}

struct receipt record_receipt(struct record *record)
{
    return (struct receipt){ &record->receipt, record->receipt & ~RECEIPT_POSITION_MAX };
}
