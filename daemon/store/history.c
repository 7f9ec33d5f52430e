/* Each question has a connection of its own, so it never delays the writer and costs no memory
 * afterwards. */
#include "store/history.h"
#include "store/history_rows.h"
#include "store/migrations.h"
#include "store/run_rows.h"
#include "store/state_file.h"
#include "store/state_folder.h"
#include "store/state_rows.h"

#define SHELF(shelf) (1U << (shelf))
#define ALL_SHELVES (SHELF(SHELF_COUNT) - 1)
#define DURATIONS_SAMPLED 20

/* Returns the format, or 0 if there is nothing to read. */
static int begin(struct sql *sql, struct database *database)
{
    database_flush(database);
    return state_file_open_reader(sql, database_path(database));
}

/* Whose rows are wanted, and the index that finds them. ?1 is an id, and ?2 a task. */
struct subject {
    const char *index, *condition;
};

static struct subject subject_of(struct sql *sql, uint64_t id, const char *task)
{
    if (!id)
        return task ? (struct subject){ "task", "task = ?2" } : (struct subject){ "failure", "1" };
    bool is_batch = sql_number(sql,
                               "SELECT 1 FROM history WHERE batch = ?1 AND batch > 0"
                               " UNION ALL SELECT 1 FROM recent WHERE batch = ?1",
                               VALUES(NUMBER(id)));
    /* A partial index is used only if its own condition is repeated. */
    return is_batch ? (struct subject){ "batch", "batch = ?1 AND batch > 0" }
                    : (struct subject){ "run", "run = ?1 AND run > 0" };
}

/* One SELECT for `recent` and one for each shelf. Each walks an index from its newest row and
 * SQLite merges them, so the work is in proportion to the answer. */
static sqlite3_stmt *select_rows(struct sql *sql, const struct history_query *query,
                                 unsigned shelves, bool finished_only)
{
    struct subject subject = subject_of(sql, query->id, query->task);
    g_autofree char *filter = g_strconcat(subject.condition, " AND id >= ?3 AND time >= ?3",
                                          query->id && query->task ? " AND task = ?2" : "",
                                          finished_only ? " AND event = 'finished'" : "", NULL);

    g_autoptr(GString) text = g_string_new(NULL);
    g_string_printf(text, "SELECT * FROM recent WHERE %s AND (1 << shelf) & %u", filter, shelves);
    if (!query->id && !query->task && shelves == ALL_SHELVES) {
        g_string_append_printf(text, " UNION ALL SELECT * FROM history WHERE %s", filter);
        shelves = 0;
    }
    for (enum shelf shelf = 0; shelf < SHELF_COUNT; shelf++)
        if (shelves & SHELF(shelf))
            g_string_append_printf(text,
                                   " UNION ALL SELECT * FROM history INDEXED BY history_by_%s"
                                   " WHERE %s AND shelf = %d",
                                   subject.index, filter, shelf);
    g_string_append(text, " ORDER BY id DESC LIMIT ?4");

    return sql_query(sql, g_intern_string(text->str),
                     VALUES(NUMBER(query->id), STRING(query->task), NUMBER(query->since),
                            NUMBER(query->limit ? query->limit : INT64_MAX)));
}

static void add_entries(struct sql *sql, const struct history_query *query, GPtrArray *events)
{
    sqlite3_stmt *select =
        select_rows(sql, query, query->failed ? SHELF(SHELF_FAILED) : ALL_SHELVES, false);
    for (struct event *event; (event = history_rows_next(sql, select));) {
        if (!query->with_output)
            g_clear_pointer(&event->last_output, g_bytes_unref);
        g_ptr_array_add(events, event);
    }
}

GPtrArray *history_list(struct database *database, const struct history_query *query, char **error)
{
    g_autoptr(GPtrArray) events = g_ptr_array_new_with_free_func((GDestroyNotify)event_free);
    struct sql sql;
    if (begin(&sql, database))
        add_entries(&sql, query, events);
    return state_file_close(&sql, database_path(database), error) ? g_steal_pointer(&events) : NULL;
}

bool history_seen_files(struct database *database, const char *task, seen_file_found *found,
                        void *context, char **error)
{
    struct sql sql;
    if (begin(&sql, database))
        seen_files_read(&sql, task, found, context);
    return state_file_close(&sql, database_path(database), error);
}

static int newest_first(const void *left, const void *right)
{
    return COMPARE((*(struct event *const *)right)->time, (*(struct event *const *)left)->time);
}

/* Nothing older than what it then drops is worth reading. */
static void keep_newest(GPtrArray *events, struct history_query *query)
{
    g_ptr_array_sort(events, newest_first);
    if (!query->limit || events->len < query->limit)
        return;
    g_ptr_array_set_size(events, (int)query->limit);
    query->since = ((struct event *)events->pdata[events->len - 1])->time;
}

GPtrArray *history_list_of_tasks(struct database *database, struct history_query query,
                                 const char *const *tasks, char **error)
{
    g_autoptr(GPtrArray) events = g_ptr_array_new_with_free_func((GDestroyNotify)event_free);
    struct sql sql;
    for (bool has_rows = begin(&sql, database); has_rows && (query.task = *tasks++);) {
        add_entries(&sql, &query, events);
        if (query.limit && events->len >= 2 * query.limit)
            keep_newest(events, &query);
    }
    keep_newest(events, &query);
    return state_file_close(&sql, database_path(database), error) ? g_steal_pointer(&events) : NULL;
}

bool history_last_output(struct database *database, uint64_t run, const char *task,
                         struct event **event, char **error)
{
    struct history_query query = { .id = run, .task = run ? NULL : task, .limit = 1 };
    unsigned shelves = SHELF(SHELF_FINISHED) | SHELF(SHELF_FAILED);
    struct sql sql;
    *event = begin(&sql, database) && (run || task)
                 ? history_rows_next(&sql, select_rows(&sql, &query, shelves, true))
                 : NULL;
    return state_file_close(&sql, database_path(database), error);
}

GPtrArray *history_flow(struct database *database, uint64_t id, char **error)
{
    static const char query[] = "SELECT * FROM recent WHERE flow = ?1 OR run = ?1"
                                " UNION ALL SELECT * FROM history WHERE flow = ?1 AND flow > 0"
                                " UNION ALL SELECT * FROM history WHERE run = ?1 AND run > 0"
                                " ORDER BY run, id DESC";
    g_autoptr(GPtrArray) events = g_ptr_array_new_with_free_func((GDestroyNotify)event_free);
    struct sql sql;
    sqlite3_stmt *select =
        begin(&sql, database) ? sql_query(&sql, query, VALUES(NUMBER(id))) : NULL;
    uint64_t last_run = 0;
    for (struct event *event; select && (event = history_rows_next(&sql, select));) {
        if (event->run == last_run) {
            event_free(event);
            continue;
        }
        last_run = event->run;
        g_ptr_array_add(events, event);
    }
    return state_file_close(&sql, database_path(database), error) ? g_steal_pointer(&events) : NULL;
}

static void add_up_ends(struct sql *sql, uint64_t id, struct history_totals *totals)
{
    /* With max(), SQLite takes a group's other columns from the row that has the maximum. */
    const char *condition = subject_of(sql, id, NULL).condition;
    g_autofree char *text = g_strdup_printf(
        "SELECT coalesce(result, event), sum(count) FROM (SELECT max(id), event, result, count FROM"
        " (SELECT id, run, event, result, count FROM recent WHERE %s AND ends_run UNION ALL"
        "  SELECT id, run, event, result, count FROM history WHERE %s AND ends_run)"
        " GROUP BY CASE run WHEN 0 THEN -id ELSE run END) GROUP BY 1",
        condition, condition);

    sqlite3_stmt *select = sql_query(sql, g_intern_string(text), VALUES(NUMBER(id)));
    while (sql_next(sql, select)) {
        const char *outcome = (const char *)sqlite3_column_text(select, 0);
        uint64_t *total = g_strcmp0(outcome, "skipped") == 0 ? &totals->skipped : &totals->dropped;
        for (int result = 0; result < FINISHED_RESULT_COUNT; result++)
            if (g_strcmp0(outcome, run_result_names[result]) == 0)
                total = &totals->finished[result];
        *total += sqlite3_column_int64(select, 1);
    }
}

bool history_totals(struct database *database, uint64_t id, struct history_totals *totals,
                    char **error)
{
    *totals = (struct history_totals){ 0 };
    struct sql sql;
    if (begin(&sql, database))
        add_up_ends(&sql, id, totals);
    return state_file_close(&sql, database_path(database), error);
}

bool history_failed_runs(struct database *database, uint64_t id, size_t limit,
                         struct saved_batch *failed, char **error)
{
    *failed = (struct saved_batch){ .commands = command_list_new() };
    struct sql sql;
    int format = begin(&sql, database);
    if (format == STATE_FORMAT)
        run_rows_load_failed(&sql, id, limit, failed);
    else if (format)
        sql_fail(&sql, SQLITE_FULL, "it cannot be written, and so still has an earlier format");
    return state_file_close(&sql, database_path(database), error);
}

static void add_typical_durations(struct sql *sql, GHashTable *durations)
{
    static const char median[] =
        "WITH latest AS "
        "  (SELECT duration FROM history INDEXED BY history_by_task"
        "    WHERE task = ?1 AND shelf = ?2 AND duration > 0 AND result != 'cancelled'"
        "   ORDER BY id DESC LIMIT ?3)"
        " SELECT duration FROM latest ORDER BY duration"
        " LIMIT 1 OFFSET (SELECT count(*) / 2 FROM latest)";

    sqlite3_stmt *shelves =
        sql_query(sql, "SELECT task, shelf FROM shelves WHERE shelf <= ? ORDER BY task, shelf",
                  VALUES(NUMBER(SHELF_FAILED)));
    while (sql_next(sql, shelves)) {
        const char *task = (const char *)sqlite3_column_text(shelves, 0);
        if (g_hash_table_contains(durations, task))
            continue;
        usec_t duration = sql_number(sql, median,
                                     VALUES(STRING(task), NUMBER(sqlite3_column_int(shelves, 1)),
                                            NUMBER(DURATIONS_SAMPLED)));
        if (duration)
            g_hash_table_insert(durations, g_strdup(task), g_memdup2(&duration, sizeof duration));
    }
}

GHashTable *history_typical_durations(const char *state_dir, char **error)
{
    g_autoptr(GHashTable) durations =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    g_autofree char *path = state_file_path(state_dir);
    struct sql sql;
    if (state_file_open_reader(&sql, path))
        add_typical_durations(&sql, durations);
    return state_file_close(&sql, path, error) ? g_steal_pointer(&durations) : NULL;
}
