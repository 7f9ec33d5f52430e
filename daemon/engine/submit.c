/* Submitted runs: stored first, and only then answered and let go. */
#include "engine/ending.h"
#include "engine/monitor.h"
#include "engine/pool.h"
#include "engine/records.h"
#include "engine/requests.h"
#include "engine/run.h"
#include "engine/tally.h"
#include "engine/waits.h"

#include <inttypes.h>

/* Far above real use; it keeps a runaway script from taking all the memory. */
enum { SUBMITTED_LIMIT = 2000000 };

/* Runs on their way to the disk. */
struct deposit {
    struct engine *engine;
    GPtrArray *runs; /* nothing ends a run that is STORING, so these stay good */
    uint64_t id;
    bool is_retry;
    request_done *done;
    void *context;
};

static void take_back(struct deposit *deposit, const char *error)
{
    for (unsigned i = 0; i < deposit->runs->len; i++) {
        struct run *run = deposit->runs->pdata[i];
        if (deposit->is_retry) {
            run->spec.attempt--;
            records_save_run(run, SAVED_FAILED);
        } else {
            records_forget_run(run);
        }
        dependency_resolve(deposit->engine, run->spec.id, false);
        tally_refused_run(run->task);
        run_free(run);
    }
    dependency_resolve(deposit->engine, deposit->id, false);
    request_refuse(deposit->done, deposit->context, "cannot store the run: %s", error);
}

static void let_go(struct run *run)
{
    run->due = run->task->engine->now;
    if (run->cancelled) {
        run_finish_unstarted(run, RESULT_CANCELLED, NULL);
        return;
    }
    run_proceed(run);
    if (run->list != &run->task->engine->ready)
        run_answer(run, NULL);
}

static void accept(struct deposit *deposit)
{
    struct run *first = deposit->runs->pdata[0];
    if (first->batch) {
        struct request_result result = { .status = REQUEST_OK, .id = deposit->id };
        deposit->done(deposit->context, &result);
    } else {
        /* Admission answers, since the run may yet be rejected. */
        first->answer = deposit->done;
        first->answer_context = deposit->context;
    }
    for (unsigned i = 0; i < deposit->runs->len && deposit->engine->phase != PHASE_STOPPED; i++) {
        let_go(deposit->runs->pdata[i]);
        if (i % PAGE == PAGE - 1)
            let_others_in(deposit->engine);
    }
}

static void settle(struct deposit *deposit, const char *error)
{
    if (deposit->engine->phase == PHASE_STOPPED)
        request_refuse(deposit->done, deposit->context, "the daemon has stopped");
    else if (error)
        take_back(deposit, error);
    else
        accept(deposit);
    deposit->engine->storing--;
    g_ptr_array_unref(deposit->runs);
    g_free(deposit);
}

static void on_stored(void *deposit, const char *error)
{
    struct engine *engine = ((struct deposit *)deposit)->engine;
    engine_lock(engine);
    settle(deposit, error);
    engine_unlock(engine);
}

static void deposit_add(struct deposit *deposit, const struct run_spec *spec)
{
    struct run *run = run_new(deposit->engine->submitted, SOURCE_SUBMISSION, spec);
    run->state = RUN_STORING;
    run->owed = true;
    run->patient = run->batch != NULL;
    if (spec->after)
        dependency_add(run);
    records_save_run(run, SAVED_OWED);
    g_ptr_array_add(deposit->runs, run);
}

static void deposit_send(const struct deposit *filled)
{
    struct deposit *deposit = g_memdup2(filled, sizeof *filled);
    struct engine *engine = deposit->engine;
    engine->storing++;
    if (engine->options.store)
        records_commit(engine, COMMIT_SYNCED, on_stored, deposit);
    else
        settle(deposit, NULL);
}

static bool may_submit(struct engine *engine, const struct submission *submission, size_t count,
                       request_done *done, void *context)
{
    const struct pool *pool = pool_find(engine, submission->pool);
    if (engine->phase != PHASE_RUNNING)
        request_refuse(done, context, "the daemon is stopping");
    else if (!pool || pool->draining)
        request_refuse(done, context, "there is no pool named \"%s\"", submission->pool);
    else if (count == 0)
        request_refuse(done, context, "there is nothing to run");
    else if (engine->submitted->runs.length + count > SUBMITTED_LIMIT)
        request_refuse(done, context, "at most %d submitted runs may be unfinished",
                       SUBMITTED_LIMIT);
    else
        return true;
    return false;
}

static bool may_wait_for(struct engine *engine, uint64_t after, request_done *done, void *context)
{
    const struct batch *batch = batch_find(engine, after);
    if (batch && batch->failed) {
        request_refuse(done, context, "batch %" PRIu64 " has already failed", after);
        return false;
    }
    if (!after || request_unfinished(engine, after))
        return true;
    struct request_result result = {
        .status = REQUEST_AFTER_ENDED,
        .error = "the run to wait for has ended",
    };
    done(context, &result);
    return false;
}

void engine_submit(struct engine *engine, struct submission *submission, GPtrArray *commands,
                   usec_t not_before, uint64_t after, request_done *done, void *context)
{
    size_t count;
    g_autofree char ***argvs = (char ***)g_ptr_array_steal(commands, &count);
    g_ptr_array_unref(commands);
    if (!submission->pool)
        submission->pool = g_strdup(POOL_SUBMITTED);

    engine_lock(engine);
    if (may_submit(engine, submission, count, done, context) &&
        may_wait_for(engine, after, done, context)) {
        submission->id = engine->next_id;
        engine->next_id += submission->is_batch;
        struct deposit deposit = {
            engine, g_ptr_array_sized_new(count), submission->id, false, done, context,
        };
        for (size_t i = 0; i < count; i++) {
            struct run_spec spec = {
                .scheduled = MAX(not_before, engine->now_wall),
                .not_before = not_before,
                .after = after,
                .submission = submission_ref(submission),
                .argv = g_steal_pointer(&argvs[i]),
            };
            deposit_add(&deposit, &spec);
        }
        deposit_send(&deposit);
    }
    engine_unlock(engine);

    for (size_t i = 0; i < count; i++)
        g_strfreev(argvs[i]);
    submission_unref(submission);
}

/* True while the run, or the process that it left behind, is unfinished. */
static bool still_going(struct engine *engine, uint64_t id)
{
    return run_find(engine, id) || g_hash_table_contains(engine->survivors, &id);
}

void engine_retry(struct engine *engine, const GArray *runs, request_done *done, void *context)
{
    g_autoptr(GPtrArray) ended = g_ptr_array_new();
    engine_lock(engine);
    for (unsigned i = 0; i < runs->len; i++) {
        struct run_spec *spec = &g_array_index(runs, struct saved_run, i).spec;
        if (!still_going(engine, spec->id))
            g_ptr_array_add(ended, spec);
    }

    const struct run_spec *first = ended->len ? ended->pdata[0] : NULL;
    const struct batch *batch = first ? batch_find(engine, first->submission->id) : NULL;
    if (!first) {
        request_refuse(done, context, "there is no failed run to retry");
    } else if (batch && batch->sweep_from) {
        request_refuse(done, context, "the batch is still being cancelled");
    } else if (may_submit(engine, first->submission, ended->len, done, context)) {
        struct deposit deposit = {
            engine, g_ptr_array_new(), first->submission->id, true, done, context,
        };
        for (unsigned i = 0; i < ended->len; i++) {
            struct run_spec spec;
            run_spec_copy(&spec, ended->pdata[i]);
            spec.attempt++;
            spec.scheduled = engine->now_wall;
            spec.not_before = 0;
            spec.after = 0;
            deposit_add(&deposit, &spec);
        }
        deposit_send(&deposit);
    }
    engine_unlock(engine);
}
