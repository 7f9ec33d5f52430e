/* Questions about the past. Each waits for the disk, so none is for the main loop or a sink. They
 * are safe from several threads, and see everything that was committed before the call.
 * On failure they return NULL or false, and *error is to be freed with g_free(). */
#pragma once

#include "store/database.h"

struct history_query {
    const char *task; /* NULL: any */
    uint64_t id;      /* a run or a batch; 0: any */
    bool failed;      /* only dropped runs, and attempts that failed, timed out or were cut off */
    usec_t since;     /* wall time; 0: ever */
    size_t limit;     /* 0: no limit */
    bool with_output; /* fill last_output */
};

/* A new array of struct event, newest first, which frees them: `finished` (one for each attempt),
 * `rejected`, `skipped` and `missed`. An entry whose count is above 1 is the latest of those that
 * it stands for. */
GPtrArray *history_list(struct database *database, const struct history_query *query, char **error);

/* The same for several tasks together. */
GPtrArray *history_list_of_tasks(struct database *database, struct history_query query,
                                 const char *const *tasks, char **error);

/* The latest `finished` event of a run or, if run is 0, of a task, with its last_output.
 * *event is NULL if there is none; free it with event_free(). */
bool history_last_output(struct database *database, uint64_t run, const char *task,
                         struct event **event, char **error);

/* The latest entry of each run of a flow, by id, with its last_output. id is the first run's. */
GPtrArray *history_flow(struct database *database, uint64_t id, char **error);

/* How the runs of a batch, or one run, ended. A retried run counts once, by its latest end. */
struct history_totals {
    uint64_t finished[FINISHED_RESULT_COUNT];
    uint64_t dropped, skipped;
};

bool history_totals(struct database *database, uint64_t id, struct history_totals *totals,
                    char **error);

/* The SAVED_FAILED runs of a run or batch id, as engine_retry() wants them: each command has the
 * attempt that failed. Those that are being retried are left out. If there is none, `commands` is
 * empty and `submission` is NULL. limit 0 gives them all. Free it with saved_batch_clear(), also
 * after a failure. */
bool history_failed_runs(struct database *database, uint64_t id, size_t limit,
                         struct saved_batch *failed, char **error);

/* Calls `found` for each watched file that has had its run of the task. */
bool history_seen_files(struct database *database, const char *task, seen_file_found *found,
                        void *context, char **error);

/* Needs no daemon, and changes nothing. A new table from task name to usec_t *: the median duration
 * of its latest successful runs, or of its latest runs if none succeeded. The table is empty if
 * state_dir holds no database. */
GHashTable *history_typical_durations(const char *state_dir, char **error);
