/* Changes gather in `staged`. They may leave it only between units, when `is_mid_unit` is false:
 * an urgent commit hands them to the writer, and the writer takes them itself once `behind_due`
 * has come. If it finds a unit half staged, it sets `is_wanted` and the next commit hands over.
 *
 * The writer merges all that was handed over into one transaction, then calls back. Between two
 * transactions it takes at most one short step of tidying, since a start may be waiting. It is
 * woken only if it would otherwise sleep past its work. */
#include "store/database.h"

#include "base/thread.h"
#include "store/backup.h"
#include "store/disk.h"
#include "store/state_file.h"
#include "store/state_folder.h"

#include <stdatomic.h>
#include <unistd.h>

/* Ids are claimed on disk this far ahead, and again when half are used: seconds at full speed. */
#define IDS_RESERVED 1000000

/* Writing behind waits longer when it is costly, so that it takes a small share of one CPU. */
#define BEHIND_DELAY USEC_SEC
#define BEHIND_DELAY_LONGEST (5 * USEC_SEC)
#define BEHIND_DELAY_PER_TASK 400

/* Lets an `rm -r` or a `mv` finish first. */
#define CHECK_FILES_DELAY (200 * USEC_MS)

struct waiter {
    store_done *done;
    void *context;
};

struct database {
    struct store store;
    struct event_bus *bus;

    /* The writer's own, but for the path and the watch, which never change. */
    struct disk disk;

    struct writer_thread thread; /* its lock guards the rest */
    pthread_cond_t written;
    usec_t writer_wakes_at; /* 0 while it is awake */
    struct changes *staged;
    GArray *staged_waiters; /* of the units in `staged` */
    bool is_mid_unit, is_wanted;
    usec_t behind_due, behind_delay;
    GQueue handed; /* struct changes, oldest first */
    GArray *handed_waiters;
    uint64_t hand_overs, hand_overs_done;
    uint64_t next_id, id_limit;
    usec_t history_age;
    uint64_t history_size;
    bool files_have_changed;
    char *trouble; /* this and the next are as last told */
    atomic_bool is_behind;
    bool has_told_behind;
    bool closing;
};

static struct changes *begin_staging(struct store *store)
{
    struct database *database = (struct database *)store;
    pthread_mutex_lock(&database->thread.lock);
    database->is_mid_unit = true;
    return database->staged;
}

static void end_staging(struct store *store)
{
    pthread_mutex_unlock(&((struct database *)store)->thread.lock);
}

static void save_task(struct store *store, const char *name, const struct task_record *record)
{
    changes_set_task(begin_staging(store), name, record);
    end_staging(store);
}

static void forget_task(struct store *store, const char *name)
{
    save_task(store, name, NULL);
}

static void save_pool(struct store *store, const char *name, const struct pool_record *record)
{
    changes_set_pool(begin_staging(store), name, record);
    end_staging(store);
}

static void save_alert(struct store *store, const char *name, const struct alert_record *record)
{
    changes_set_alert(begin_staging(store), name, record);
    end_staging(store);
}

static void save_file(struct store *store, const char *task, const struct seen_file *file)
{
    changes_set_file(begin_staging(store), task, file);
    end_staging(store);
}

static void save_marks(struct store *store, const struct saved_marks *marks)
{
    changes_set_marks(begin_staging(store), marks);
    end_staging(store);
}

static void save_run(struct store *store, const struct saved_run *run)
{
    changes_save_run(begin_staging(store), run);
    end_staging(store);
}

static void forget_run(struct store *store, uint64_t id)
{
    changes_forget_run(begin_staging(store), id);
    end_staging(store);
}

static void save_batch(struct store *store, const struct saved_batch *batch)
{
    changes_save_batch(begin_staging(store), batch);
    end_staging(store);
}

static void save_commands(struct store *store, uint64_t submission, struct command_list *commands,
                          size_t first, size_t count)
{
    changes_save_commands(begin_staging(store), submission, commands, first, count);
    end_staging(store);
}

static void forget_commands(struct store *store, uint64_t submission, struct command_list *commands,
                            size_t first, size_t count)
{
    changes_forget_commands(begin_staging(store), submission, commands, first, count);
    end_staging(store);
}

void database_history_sink(void *database, const struct event *event)
{
    bool is_history = event->kind == EVENT_FINISHED || event->kind == EVENT_REJECTED ||
                      event->kind == EVENT_SKIPPED || event->kind == EVENT_MISSED;
    if (is_history && event->task) {
        changes_add_event(begin_staging(database), event);
        end_staging(database);
    }
}

static void hand_over(struct database *database)
{
    g_queue_push_tail(&database->handed, database->staged);
    database->staged = changes_new(database->next_id);
    g_array_append_vals(database->handed_waiters, database->staged_waiters->data,
                        database->staged_waiters->len);
    g_array_set_size(database->staged_waiters, 0);
    database->hand_overs++;
    database->is_wanted = false;
    database->behind_due = USEC_NEVER;
}

static void hand_over_between_units(struct database *database)
{
    if (database->is_mid_unit) {
        database->is_wanted = true;
        database->behind_due = USEC_NEVER;
    } else {
        hand_over(database);
    }
}

static void set_id_limit(struct database *database, uint64_t limit)
{
    database->staged->id_limit = database->id_limit = limit;
    database->staged->needs_sync = true;
}

static void wake_writer_by(struct database *database, usec_t time)
{
    if (time >= database->writer_wakes_at)
        return;
    database->writer_wakes_at = 0;
    pthread_cond_broadcast(&database->thread.changed);
}

/* Returns when the unit has to be written. */
static usec_t end_unit(struct database *database, uint64_t next_id, enum durability durability)
{
    bool has_news = database->is_mid_unit || database->staged_waiters->len;
    database->is_mid_unit = false;
    database->next_id = MAX(database->next_id, next_id);
    if (database->next_id + IDS_RESERVED / 2 > database->id_limit)
        set_id_limit(database, database->next_id + IDS_RESERVED);
    database->staged->needs_sync |= durability == COMMIT_SYNCED;

    if (durability != COMMIT_BEHIND || database->staged->needs_sync || database->is_wanted) {
        hand_over(database);
        return 0;
    }
    if (changes_are_large(database->staged))
        database->behind_due = 0;
    else if (has_news && database->behind_due == USEC_NEVER)
        database->behind_due = g_get_monotonic_time() + database->behind_delay;
    return database->behind_due;
}

static void commit(struct store *store, uint64_t next_id, enum durability durability,
                   store_done *done, void *context)
{
    struct database *database = (struct database *)store;
    pthread_mutex_lock(&database->thread.lock);
    if (done)
        g_array_append_vals(database->staged_waiters, &((struct waiter){ done, context }), 1);
    wake_writer_by(database, end_unit(database, next_id, durability));
    pthread_mutex_unlock(&database->thread.lock);
}

void database_recount_output(void *context, struct attempt_key key)
{
    struct database *database = context;
    pthread_mutex_lock(&database->thread.lock);
    g_array_append_val(database->staged->uncounted_outputs, key);
    if (database->behind_due == USEC_NEVER)
        database->behind_due = g_get_monotonic_time() + database->behind_delay;
    wake_writer_by(database, database->behind_due);
    pthread_mutex_unlock(&database->thread.lock);
}

/* The writer's side */

static void tell_trouble(struct database *database)
{
    struct disk *disk = &database->disk;
    g_autofree char *mended = g_steal_pointer(&disk->mended);
    if (mended)
        event_bus_say(database->bus, EVENT_TROUBLE, "%s", mended);

    bool is_behind = disk->unwritten ? database->is_behind || disk_is_behind(disk) : false;
    bool has_changed = g_strcmp0(disk->trouble, database->trouble) != 0;
    /* On a full disk writes fail and succeed by turns, which is told once. */
    bool is_news = has_changed || is_behind > database->has_told_behind;
    if (is_news)
        database->has_told_behind = is_behind;
    if (!is_news && is_behind == database->is_behind)
        return;
    pthread_mutex_lock(&database->thread.lock);
    g_free(database->trouble);
    database->trouble = g_strdup(disk->trouble);
    database->is_behind = is_behind;
    pthread_mutex_unlock(&database->thread.lock);

    if (is_news && disk->trouble)
        event_bus_trouble(
            database->bus, "disk", "%s. Scheduled tasks go on, but submissions are refused%s",
            disk->trouble,
            is_behind ? ". Changes wait in memory, so after a power cut a run may start twice"
                      : "");
    else if (is_news)
        event_bus_recovery(database->bus, "disk",
                           "%s is being written again, and its guarantees hold", disk->files.path);
}

/* Called with the lock held, which it lets go of meanwhile. */
static void write_handed(struct database *database)
{
    GQueue handed = database->handed;
    g_queue_init(&database->handed);
    g_autoptr(GArray) waiters = database->handed_waiters;
    database->handed_waiters = g_array_new(FALSE, FALSE, sizeof(struct waiter));
    uint64_t hand_overs = database->hand_overs;
    pthread_mutex_unlock(&database->thread.lock);

    /* While writes fail, only a synced unit is worth yet another try. */
    struct disk *disk = &database->disk;
    bool worth_trying = !disk->unwritten;
    usec_t delay = 0;
    for (struct changes *changes; (changes = g_queue_pop_head(&handed));) {
        delay += g_hash_table_size(changes->tasks) * (usec_t)BEHIND_DELAY_PER_TASK;
        worth_trying |= changes->needs_sync;
        disk_add(disk, changes);
    }
    bool written = worth_trying && disk_write(disk);
    tell_trouble(database);
    for (guint i = 0; i < waiters->len; i++) {
        const struct waiter *waiter = &g_array_index(waiters, struct waiter, i);
        waiter->done(waiter->context, written ? NULL : disk->trouble);
    }

    pthread_mutex_lock(&database->thread.lock);
    database->behind_delay = CLAMP(delay, BEHIND_DELAY, BEHIND_DELAY_LONGEST);
    database->hand_overs_done = hand_overs;
    pthread_cond_broadcast(&database->written);
}

static void tidy(struct database *database)
{
    pthread_mutex_unlock(&database->thread.lock);
    disk_tidy(&database->disk);
    tell_trouble(database);
    pthread_mutex_lock(&database->thread.lock);
}

static void serve(struct database *database)
{
    struct disk *disk = &database->disk;
    usec_t now = g_get_monotonic_time();
    if (disk->history_age != database->history_age || disk->history_size != database->history_size)
        disk_set_retention(disk, database->history_age, database->history_size);
    if (database->files_have_changed && !disk->is_damaged)
        disk->tidy_at = MIN(disk->tidy_at, now + CHECK_FILES_DELAY);
    database->files_have_changed = false;
    if (now >= database->behind_due)
        hand_over_between_units(database);

    if (!database->handed.length && now < disk->tidy_at) {
        database->writer_wakes_at = MIN(database->behind_due, disk->tidy_at);
        writer_thread_wait(&database->thread, database->writer_wakes_at);
        database->writer_wakes_at = 0;
        return;
    }
    /* A failed write is tried again only with what came of its failure: a refused submission must
     * not reach the disk without the change that withdraws it. */
    if (disk->unwritten && database->behind_due != USEC_NEVER)
        hand_over_between_units(database);
    if (database->handed.length)
        write_handed(database);
    if (now >= disk->tidy_at)
        tidy(database);
}

static void *run_writer(void *context)
{
    struct database *database = context;
    pthread_mutex_lock(&database->thread.lock);
    while (!database->closing)
        serve(database);

    /* Gives back the ids that were not used. A call back may commit again. */
    do {
        set_id_limit(database, database->next_id);
        hand_over(database);
        write_handed(database);
    } while (database->handed.length || database->staged_waiters->len ||
             !changes_are_empty(database->staged));
    tidy(database);
    pthread_mutex_unlock(&database->thread.lock);
    return NULL;
}

/* The owner's side */

static struct database *database_new(const char *path, int directory, struct event_bus *bus,
                                     struct outputs *outputs, uint64_t next_id)
{
    struct database *database = g_new(struct database, 1);
    *database = (struct database){
        .store = { save_task, forget_task, save_pool, save_marks, save_run, forget_run, save_batch,
                   save_commands, forget_commands, save_alert, save_file, commit },
        .bus = bus,
        .staged = changes_new(next_id),
        .staged_waiters = g_array_new(FALSE, FALSE, sizeof(struct waiter)),
        .handed_waiters = g_array_new(FALSE, FALSE, sizeof(struct waiter)),
        .written = PTHREAD_COND_INITIALIZER,
        .behind_due = USEC_NEVER,
        .behind_delay = BEHIND_DELAY,
        .next_id = next_id,
    };
    disk_init(&database->disk, path, directory, outputs, next_id);
    writer_thread_init(&database->thread);
    return database;
}

static void database_free(struct database *database)
{
    disk_close(&database->disk);
    changes_free(database->staged);
    g_array_unref(database->staged_waiters);
    g_array_unref(database->handed_waiters);
    pthread_cond_destroy(&database->written);
    writer_thread_destroy(&database->thread);
    g_free(database->trouble);
    g_free(database);
}

static bool restore_in_place(const char *state_dir, const char *path, struct event_bus *bus,
                             char **error)
{
    struct restored restored;
    bool ok = backup_restore(state_dir, path, &restored, error);
    g_autofree char *advice = ok ? restored_advice(&restored) : NULL;
    if (ok)
        event_bus_say(bus, EVENT_TROUBLE, "%s was a backup, and has been restored%s%s", path,
                      advice ? ". " : "", advice ? advice : "");
    restored_clear(&restored);
    return ok;
}

struct database *database_open(const char *state_dir, struct event_bus *bus,
                               struct outputs *outputs, struct saved *saved, char **error)
{
    int directory = state_folder_lock(state_dir, error);
    if (directory < 0)
        return NULL;

    g_autofree char *path = state_file_path(state_dir);
    if (backup_is_at(path) && !restore_in_place(state_dir, path, bus, error)) {
        close(directory);
        return NULL;
    }
    struct saved loaded;
    bool ok = state_file_load(path, &loaded, error);
    struct database *database = database_new(path, directory, bus, outputs, loaded.next_id);
    if (!ok || !thread_start(&database->thread.id, "tpoold-store", SIGNALS_BLOCKED, run_writer,
                             database, error)) {
        saved_clear(&loaded);
        database_free(database);
        return NULL;
    }

    /* The first ids are reserved before any is given out. */
    commit(&database->store, loaded.next_id, COMMIT_SYNCED, NULL, NULL);
    database_flush(database);
    outputs_visit_grown(outputs, database_recount_output, database);
    *saved = loaded;
    return database;
}

bool database_load_commands(struct database *database, struct saved *saved, char **error)
{
    return state_file_load_commands(database_path(database), saved, error);
}

struct store *database_store(struct database *database)
{
    return &database->store;
}

const char *database_path(const struct database *database)
{
    return database->disk.files.path;
}

void database_flush(struct database *database)
{
    pthread_mutex_lock(&database->thread.lock);
    uint64_t awaited = database->hand_overs;
    if (database->behind_due != USEC_NEVER || database->is_wanted) {
        awaited++;
        hand_over_between_units(database);
        pthread_cond_broadcast(&database->thread.changed);
    }
    while (database->hand_overs_done < awaited)
        pthread_cond_wait(&database->written, &database->thread.lock);
    pthread_mutex_unlock(&database->thread.lock);
}

void database_set_retention(struct database *database, usec_t age, uint64_t size)
{
    pthread_mutex_lock(&database->thread.lock);
    database->history_age = MAX(age, 1);
    database->history_size = size;
    pthread_cond_broadcast(&database->thread.changed);
    pthread_mutex_unlock(&database->thread.lock);
}

int database_files_watch(const struct database *database)
{
    return database->disk.files.watch;
}

void database_check_files(struct database *database)
{
    char events[4096];
    while (read(database_files_watch(database), events, sizeof events) > 0)
        continue;
    pthread_mutex_lock(&database->thread.lock);
    database->files_have_changed = true;
    pthread_cond_broadcast(&database->thread.changed);
    pthread_mutex_unlock(&database->thread.lock);
}

char *database_trouble(struct database *database)
{
    pthread_mutex_lock(&database->thread.lock);
    char *trouble = g_strdup(database->trouble);
    pthread_mutex_unlock(&database->thread.lock);
    return trouble;
}

char *database_lag(struct database *database)
{
    return database->is_behind ? database_trouble(database) : NULL;
}

void database_close(struct database *database)
{
    outputs_visit_grown(database->disk.outputs, NULL, NULL);
    pthread_mutex_lock(&database->thread.lock);
    database->closing = true;
    pthread_cond_broadcast(&database->thread.changed);
    pthread_mutex_unlock(&database->thread.lock);
    pthread_join(database->thread.id, NULL);
    database_free(database);
}
