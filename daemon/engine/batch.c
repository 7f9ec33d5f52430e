#include "engine/batch.h"

#include "engine/tally.h"

#include <stdlib.h>

struct batch *batch_new(struct engine *engine, const struct saved_batch *saved)
{
    struct batch *batch = g_new(struct batch, 1);
    *batch = (struct batch){
        .engine = engine,
        .id = saved->submission->id,
        .saved = *saved,
        .backlog_link.data = batch,
        .link.data = batch,
        .last_duration = USEC_NEVER,
    };
    submission_ref(saved->submission);
    batch->saved.cancelled_by = g_strdup(saved->cancelled_by);
    batch->saved.commands = NULL;
    g_tree_insert(engine->batches, &batch->id, batch);
    return batch;
}

void batch_free(struct batch *batch)
{
    struct engine *engine = batch->engine;
    batch_list(batch, NULL);
    if (batch->commands)
        g_queue_unlink(&engine->backlogs, &batch->backlog_link);
    while (batch->portions.length)
        portion_free(g_queue_pop_head(&batch->portions));
    g_clear_pointer(&batch->storing, portion_free);
    g_tree_remove(engine->batches, &batch->id);
    submission_unref(batch->saved.submission);
    g_free(batch->saved.cancelled_by);
    g_free(batch);
}

void batch_free_if_done(struct batch *batch)
{
    if (!batch->unfinished && !batch->storing)
        batch_free(batch);
}

struct batch *batch_find(struct engine *engine, uint64_t id)
{
    return g_tree_lookup(engine->batches, &id);
}

struct portion *portion_new(struct command_list *commands)
{
    struct portion *portion = g_new(struct portion, 1);
    *portion = (struct portion){
        .commands = command_list_ref(commands),
        .taken = g_new0(bool, commands->items->len),
        .left = commands->items->len,
    };
    return portion;
}

void portion_free(struct portion *portion)
{
    command_list_unref(portion->commands);
    g_free(portion->taken);
    g_free(portion);
}

void portion_take(struct portion *portion, size_t index)
{
    portion->taken[index] = true;
    portion->left--;
    while (portion->left && portion->taken[portion->next])
        portion->next++;
}

void batch_add_portion(struct batch *batch, struct portion *portion)
{
    if (!batch->commands)
        g_queue_push_tail_link(&batch->engine->backlogs, &batch->backlog_link);
    g_queue_push_head(&batch->portions, portion);
    batch->commands += portion->left;
    batch->unfinished += portion->left;
    tally_new_runs(batch->engine->submitted, portion->left);
    batch_changed(batch);
}

/* A submission's runs have the ids from its own on, so only the last one before can have this. */
static struct batch *batch_before(struct engine *engine, uint64_t id)
{
    GTreeNode *later = g_tree_upper_bound(engine->batches, &id);
    GTreeNode *node = later ? g_tree_node_previous(later) : g_tree_node_last(engine->batches);
    return node ? g_tree_node_value(node) : NULL;
}

struct command_place command_find(struct engine *engine, uint64_t id)
{
    struct batch *batch = batch_before(engine, id);
    for (GList *link = batch ? batch->portions.head : NULL; link; link = link->next) {
        struct portion *portion = link->data;
        const struct queued_command *first = command_list_at(portion->commands, 0);
        const struct queued_command *command =
            bsearch(&id, first, portion->commands->items->len, sizeof *first, compare_ids);
        if (command && !portion->taken[command - first])
            return (struct command_place){ batch, portion, command - first };
    }
    return (struct command_place){ 0 };
}

struct command_place batch_next_command(struct batch *batch)
{
    struct portion *portion = g_queue_peek_head(&batch->portions);
    return portion ? (struct command_place){ batch, portion, portion->next }
                   : (struct command_place){ 0 };
}

struct run_spec command_spec(struct command_place place)
{
    const struct saved_batch *saved = &place.batch->saved;
    const struct queued_command *command = command_list_at(place.portion->commands, place.index);
    bool is_retry = command->attempt > 1;
    return (struct run_spec){
        .id = command->id,
        .cause = CAUSE_SUBMISSION,
        .scheduled = is_retry ? place.batch->engine->now_wall : saved->scheduled,
        .not_before = is_retry ? 0 : saved->not_before,
        .attempt = command->attempt,
        .first_attempt = command->attempt,
        .submission = submission_ref(saved->submission),
        .argv = queued_command_argv(command, saved->submission),
    };
}

struct run_spec command_take(struct command_place place)
{
    struct batch *batch = place.batch;
    struct run_spec spec = command_spec(place);
    portion_take(place.portion, place.index);
    if (!place.portion->left) {
        g_queue_remove(&batch->portions, place.portion);
        portion_free(place.portion);
    }
    if (!--batch->commands)
        g_queue_unlink(&batch->engine->backlogs, &batch->backlog_link);
    return spec;
}

void batch_list(struct batch *batch, GQueue *list)
{
    if (batch->list)
        g_queue_unlink(batch->list, &batch->link);
    if (list)
        g_queue_push_tail_link(list, &batch->link);
    batch->list = list;
}

void batch_changed(struct batch *batch)
{
    if (!batch->list && (batch->commands || batch->cancel_from))
        batch_list(batch, &batch->engine->changed_batches);
}
