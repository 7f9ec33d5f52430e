#include "store/sweep.h"

#include "base/thread.h"
#include "store/history_rows.h"
#include "store/state_file.h"
#include "store/state_folder.h"

#include <stdatomic.h>

struct sweep {
    struct database *database;
    struct outputs *outputs;
    pthread_t thread;
    atomic_bool is_stopping;

    /* The thread's own */
    struct sql sql;
    GArray *strays; /* struct attempt_key */
};

static bool is_stray(struct sweep *sweep, struct attempt_key key)
{
    return !sweep->is_stopping && !history_rows_has_attempt(&sweep->sql, key.run, key.attempt) &&
           sql_ok(&sweep->sql);
}

/* Keeps every file for now: its row may be on its way to the disk. */
static bool note_stray(void *context, uint64_t run, unsigned attempt)
{
    struct sweep *sweep = context;
    struct attempt_key key = { run, attempt };
    if (is_stray(sweep, key))
        g_array_append_val(sweep->strays, key);
    return true;
}

static void remove_strays(struct sweep *sweep)
{
    database_flush(sweep->database);
    g_autofree char *trouble = database_trouble(sweep->database);
    for (guint i = 0; !trouble && i < sweep->strays->len; i++) {
        struct attempt_key key = g_array_index(sweep->strays, struct attempt_key, i);
        if (is_stray(sweep, key))
            outputs_remove(sweep->outputs, key.run, key.attempt);
    }
}

static void *run_sweep(void *context)
{
    struct sweep *sweep = context;
    sweep->strays = g_array_new(FALSE, FALSE, sizeof(struct attempt_key));
    if (state_file_open_reader(&sweep->sql, database_path(sweep->database))) {
        /* Each question is to see the latest rows, and not to hold up a checkpoint. */
        sql_script(&sweep->sql, "COMMIT");
        outputs_sweep(sweep->outputs, note_stray, sweep);
    }
    if (sweep->strays->len)
        remove_strays(sweep);
    sql_close(&sweep->sql);
    g_array_unref(sweep->strays);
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
