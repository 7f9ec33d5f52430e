#include "store/sweep.h"

#include "base/thread.h"
#include "store/history_rows.h"
#include "store/state_file.h"
#include "store/state_folder.h"

#include <stdatomic.h>

enum { FILES_PER_WRITE = 250 }; /* a start may wait behind one */

struct sweep {
    struct database *database;
    struct outputs *outputs;
    pthread_t thread;
    atomic_bool is_stopping;

    /* The thread's own */
    struct sql sql;
    unsigned found;
};

static void look_at_file(void *context, struct attempt_key key)
{
    struct sweep *sweep = context;
    if (sweep->is_stopping || history_rows_have_file(&sweep->sql, key) || !sql_ok(&sweep->sql))
        return;
    database_recount_output(sweep->database, key);
    if (++sweep->found % FILES_PER_WRITE == 0)
        database_flush(sweep->database);
}

static void *run_sweep(void *context)
{
    struct sweep *sweep = context;
    if (state_file_open_reader(&sweep->sql, database_path(sweep->database))) {
        /* Each question is to see the latest rows, and not to hold up a checkpoint. */
        sql_script(&sweep->sql, "COMMIT");
        outputs_visit_unused(sweep->outputs, look_at_file, sweep);
    }
    sql_close(&sweep->sql);
    return NULL;
}

struct sweep *sweep_start(struct database *database, struct outputs *outputs)
{
    if (state_file_has_aside(database_path(database)))
        return NULL;
    struct sweep *sweep = g_new(struct sweep, 1);
    *sweep = (struct sweep){ .database = database, .outputs = outputs };
    if (!thread_start(&sweep->thread, "tpoold-sweep", SIGNALS_BLOCKED, run_sweep, sweep, NULL))
        g_clear_pointer(&sweep, g_free);
    return sweep;
}

void sweep_free(struct sweep *sweep)
{
    if (!sweep)
        return;
    sweep->is_stopping = true;
    pthread_join(sweep->thread, NULL);
    g_free(sweep);
}
