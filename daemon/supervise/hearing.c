#include "supervise/hearing.h"

#include "base/clock.h"

#include <signal.h>

#define RECONNECT_INTERVAL (20 * USEC_MS)
#define REAP_TIME_MAX (2 * USEC_SEC)

static struct assignment *detach(struct supervisor *supervisor)
{
    struct assignment *assignment = g_steal_pointer(&supervisor->assignment);
    assignment->supervisor = NULL;
    supervisors_withdraw(assignment);
    return assignment;
}

static void take_chunk(struct assignment *assignment, const struct output_chunk *chunk,
                       bool is_stored)
{
    if (record_state(assignment->record) >= RECORD_ENDED &&
        chunk->position >= assignment->record->printed)
        assignment_note_end(assignment);
    if (feed_take(assignment->feed, chunk, is_stored))
        assignment_mark_changed(assignment);
}

static void hear_output(struct assignment *assignment, const struct envelope *envelope)
{
    const struct message *message = &envelope->message;
    if ((uint32_t)message->number >= STREAM_COUNT || message->length > MESSAGE_DATA_MAX)
        return;
    struct output_chunk chunk = {
        .position = message->position,
        .length = message->length,
        .data = envelope->data_length == message->length ? envelope->data : NULL,
        .stream = message->number,
        .time = message->time,
    };
    take_chunk(assignment, &chunk, message->flags & MESSAGE_IS_STORED);
}

static void hear_stray(struct supervisors *supervisors, struct supervisor *supervisor,
                       const struct envelope *envelope)
{
    if (!supervisor->strays)
        supervisor->strays = feed_new(supervisors->strays, &supervisor->latest);
    feed_print(supervisor->strays, envelope->message.number, envelope->data, envelope->data_length);
}

static void hear_state(struct supervisors *supervisors, struct supervisor *supervisor,
                       const struct message *message)
{
    struct assignment *assignment = supervisor->assignment;
    if (record_state(assignment->record) < RECORD_TAKEN)
        return;
    take_chunk(assignment, &(struct output_chunk){ .position = message->position }, true);
    if (message->number != RECORD_DONE || !assignment->has_ended)
        return;
    assignment_mark_changed(detach(supervisor));
    if (message->flags & MESSAGE_IS_REUSABLE && supervisor->parent)
        supervisors_make_idle(supervisors, supervisor, assignment->hosts);
}

/* Returns false if the host had nothing to say. */
static bool hear_host(struct supervisors *supervisors, struct supervisor *supervisor)
{
    struct host_reply reply;
    enum message_arrival arrival = shortcut_receive(&supervisor->shortcut, &reply);
    if (arrival == MESSAGE_NONE)
        return false;
    struct assignment *assignment = supervisor->assignment;
    if (arrival == MESSAGE_HUNG_UP)
        supervisors_unwatch(supervisors, &supervisor->shortcut.socket);
    if (!assignment || record_state(assignment->record) != RECORD_SENT)
        return true;
    if (arrival == MESSAGE_ARRIVED && reply.sequence == supervisor->sequence &&
        shortcut_end_run(&supervisor->shortcut, assignment->record, &reply)) {
        assignment_note_end(detach(supervisor));
        supervisors_make_idle(supervisors, supervisor, assignment->hosts);
    } else {
        supervisor_ask_to_look(supervisor);
    }
    return true;
}

static void hear_greeting(struct supervisors *supervisors, struct supervisor *supervisor,
                          const struct message *message)
{
    struct assignment *first = g_queue_peek_head(&supervisors->waiting);
    supervisors->forks--;
    if (message->kind == MESSAGE_READY) {
        supervisor->pid = message->number;
        supervisors_make_idle(supervisors, supervisor, NULL);
        return;
    }
    if (first && message->kind == MESSAGE_REFUSED)
        supervisors_fail(supervisors, first,
                         (struct start_failure){ START_RESOURCES, message->number });
    else if (first)
        supervisors_try_another(first);
    supervisors_unwatch(supervisors, &supervisor->fd);
    g_hash_table_remove(supervisors->all, supervisor);
}

static void catch_up(struct assignment *assignment)
{
    feed_take_file(assignment->feed);
    assignment_note_end(assignment);
    assignment_mark_changed(assignment);
}

static void forget(struct supervisors *supervisors, struct supervisor *supervisor)
{
    if (supervisor->strays)
        feed_flush(supervisor->strays);
    records_remove_socket(supervisors->options.records, supervisor->pid);
    g_hash_table_remove(supervisors->all, supervisor);
}

static bool reconnect(struct supervisors *supervisors, struct supervisor *supervisor)
{
    supervisor->fd = records_connect(supervisors->options.records, supervisor->pid);
    if (supervisors_watch(supervisors, &supervisor->fd, supervisor))
        supervisor_move_to(supervisor, NULL);
    return supervisor->fd >= 0;
}

/* An unconnected supervisor has exited, has died, or cannot be reached: its socket was deleted, or
 * there is no descriptor for it. A dead one's parent reaps it only once its processes have gone. */
static void look_at_unconnected(struct supervisors *supervisors, struct supervisor *supervisor,
                                usec_t now)
{
    struct assignment *assignment = supervisor->assignment;
    struct record *record = assignment->record;
    if (assignment->request &&
        record_move(record, record_ticket(record), RECORD_OFFERED, RECORD_FREE)) {
        detach(supervisor);
        forget(supervisors, supervisor);
        if (supervisors_try_another(assignment))
            supervisors_queue(supervisors, assignment);
        return;
    }
    bool is_alive = records_supervisor_is_alive(supervisors->options.records, supervisor->pid);
    bool is_reaped = supervisor->pid <= 0 || kill(supervisor->pid, 0) < 0 ||
                     now - supervisor->queued_at >= REAP_TIME_MAX;
    if (record_state(record) == RECORD_DONE || (!is_alive && is_reaped)) {
        record_give_up(record);
        detach(supervisor);
        forget(supervisors, supervisor);
    } else if (is_alive) {
        supervisor->queued_at = now;
        reconnect(supervisors, supervisor);
    }
    catch_up(assignment);
}

usec_t hearing_look_for_unconnected(struct supervisors *supervisors, usec_t now)
{
    if (now >= supervisors->reconnect_at) {
        supervisors->reconnect_at = now + RECONNECT_INTERVAL;
        for (GList *link = supervisors->unconnected.head, *next; link; link = next) {
            next = link->next;
            look_at_unconnected(supervisors, link->data, now);
        }
    }
    return supervisors->unconnected.head ? supervisors->reconnect_at : USEC_NEVER;
}

static void hear_hang_up(struct supervisors *supervisors, struct supervisor *supervisor)
{
    supervisors_unwatch(supervisors, &supervisor->fd);
    supervisors_unwatch(supervisors, &supervisor->shortcut.socket);
    if (!supervisor->assignment) {
        forget(supervisors, supervisor);
        return;
    }
    supervisor_move_to(supervisor, &supervisors->unconnected);
    look_at_unconnected(supervisors, supervisor, boot_time());
}

void hearing_take_event(struct supervisors *supervisors, void *source)
{
    if (source == supervisors) {
        supervisors_lose_parent(supervisors);
        return;
    }
    /* It has two sockets, and may have been freed on hearing the other. */
    struct supervisor *supervisor = source;
    if (!g_hash_table_contains(supervisors->all, supervisor) || supervisor->fd < 0 ||
        (supervisor->shortcut.socket >= 0 && hear_host(supervisors, supervisor)))
        return;
    struct envelope envelope;
    enum message_arrival arrival = message_receive(supervisor->fd, &supervisors->buffer, &envelope);
    if (envelope.message.kind == MESSAGE_SHORTCUT && supervisor->parent &&
        !supervisor->shortcut.memory) {
        shortcut_accept(&supervisor->shortcut, &envelope);
        supervisors_watch(supervisors, &supervisor->shortcut.socket, supervisor);
    }
    envelope_close(&envelope);
    if (arrival == MESSAGE_NONE)
        return;
    if (supervisor->parent && !supervisor->pid)
        hear_greeting(supervisors, supervisor, &envelope.message);
    else if (arrival == MESSAGE_HUNG_UP)
        hear_hang_up(supervisors, supervisor);
    else if (supervisor->latest.task && envelope.message.kind == MESSAGE_STRAY)
        hear_stray(supervisors, supervisor, &envelope);
    else if (supervisor->assignment && envelope.message.kind == MESSAGE_OUTPUT)
        hear_output(supervisor->assignment, &envelope);
    else if (supervisor->assignment && envelope.message.kind == MESSAGE_STATE)
        hear_state(supervisors, supervisor, &envelope.message);
}

void hearing_adopt(struct supervisors *supervisors, struct assignment *assignment)
{
    struct record *record = assignment->record;
    if (record_state(record) != RECORD_DONE) {
        struct supervisor *supervisor = assignment->supervisor = supervisors_add(supervisors);
        supervisor->pid = record->supervisor;
        supervisor->assignment = assignment;
        if (!reconnect(supervisors, supervisor)) {
            supervisor_move_to(supervisor, &supervisors->unconnected);
            look_at_unconnected(supervisors, supervisor, boot_time());
        }
    }
    catch_up(assignment);
}
