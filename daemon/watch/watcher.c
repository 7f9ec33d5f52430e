/* One thread reads inotify, and talks to the engine and the store. All that touches a watched
 * folder is a visit, which a pool's worker makes, so a file system that hangs stops only its own
 * watches. */
#include "watch/watcher.h"

#include "base/fd.h"
#include "base/thread.h"
#include "schedule/shared.h"
#include "watch/file_set.h"

#include <stdatomic.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/inotify.h>
#include <tpool.h>

#define FILE_EVENTS (IN_CREATE | IN_CLOSE_WRITE | IN_MOVED_TO | IN_MOVED_FROM | IN_DELETE)
#define FOLDER_EVENTS (IN_DELETE_SELF | IN_MOVE_SELF)

/* No event tells that a path now leads elsewhere: by a mount, a link or a parent that has moved. */
#define ATTACH_PERIOD (10 * USEC_SEC)
#define RETRY_PERIOD USEC_SEC

/* In a flood, files go to the engine and the disk in pages rather than one by one. */
#define REST (10 * USEC_MS)

#define HUNG_AFTER USEC_MIN
#define EXIT_PATIENCE TPOOL_SEC

/* Past this much, a watch's events are dropped, and its folder is scanned. */
enum { EVENT_BYTES_MAX = 4 << 20 };

enum { VISITORS_MAX = 64 };

/* The worker's while `is_under_way` is set, as are the watch's files. */
struct visit {
    atomic_bool is_under_way;
    bool attaches;
    bool scans; /* cleared once it has */
    size_t room;
    GByteArray *events;
    int descriptor;
    char *trouble;
};

/* Counted: a visit has a reference. */
struct watch {
    struct watcher *watcher;
    struct task_conf *task;
    struct file_set *files; /* NULL until the store has been read */
    int descriptor;         /* inotify's for the folder, which tasks may share; or -1 */
    GByteArray *events;     /* struct inotify_event, for the next visit */
    bool needs_scan;
    bool has_failed; /* so it does nothing until attach_at */
    usec_t attach_at;
    char *trouble;     /* as last told */
    usec_t visited_at; /* 0 once the visit's findings have been taken */
    struct visit visit;
};

struct watcher {
    struct engine *engine;
    struct database *database;
    struct event_bus *events;
    bool has_thread;
    pthread_t thread;
    struct tpool *visitors;
    int wake_fd, inotify_fd;
    pthread_mutex_t lock; /* guards configs. ThreadSanitizer cannot see that of a GAsyncQueue. */
    GQueue configs;       /* for each, a GPtrArray of the tasks that watch */
    atomic_bool ending;
    atomic_bool awaits_room; /* the end of a run is to wake the thread */
    GPtrArray *watches;      /* the thread's own */
};

static void watch_clear(void *item)
{
    struct watch *watch = item;
    file_set_free(watch->files);
    task_conf_unref(watch->task);
    g_byte_array_unref(watch->events);
    g_byte_array_unref(watch->visit.events);
    g_free(watch->visit.trouble);
    g_free(watch->trouble);
}

static void watch_unref(void *watch)
{
    shared_unref(watch, watch_clear);
}

static size_t size_of(const struct inotify_event *event)
{
    return sizeof *event + event->len;
}

/* A visit */

static void note_events(struct file_set *files, const GByteArray *events)
{
    for (size_t offset = 0; offset < events->len;) {
        const struct inotify_event *event = (const void *)(events->data + offset);
        file_set_note(files, event->name,
                      event->mask & IN_CREATE                        ? HINT_CREATED
                      : event->mask & (IN_CLOSE_WRITE | IN_MOVED_TO) ? HINT_COMPLETE
                                                                     : HINT_GONE);
        offset += size_of(event);
    }
}

/* Returns NULL, or what is wrong. For a folder that it has, inotify gives the same descriptor. */
static const char *look_into_folder(struct watch *watch)
{
    struct visit *visit = &watch->visit;
    note_events(watch->files, visit->events);

    int known = visit->descriptor;
    if (visit->attaches) {
        g_autofree char *folder = g_path_get_dirname(watch->task->watch);
        visit->descriptor =
            inotify_add_watch(watch->watcher->inotify_fd, folder,
                              FILE_EVENTS | FOLDER_EVENTS | IN_ONLYDIR | IN_EXCL_UNLINK);
    }
    if (visit->descriptor < 0)
        return errno == ENOSPC   ? "the sysctl fs.inotify.max_user_watches is too low"
               : errno == ENOENT ? "the folder does not exist"
                                 : g_strerror(errno);
    /* The scan must wait until the new descriptor's events are being kept. */
    if (visit->descriptor != known)
        return NULL;
    if (visit->scans && !file_set_scan(watch->files))
        return g_strerror(errno);
    visit->scans = false;
    file_set_check(watch->files, visit->room);
    return NULL;
}

static void end_visit(struct watch *watch)
{
    watch->visit.is_under_way = false;
    eventfd_write(watch->watcher->wake_fd, 1);
}

static void give_up_visit(struct watch *watch, char *trouble)
{
    watch->visit.trouble = trouble;
    watch->visit.scans = true; /* for the events that nobody has seen */
    end_visit(watch);
}

static int make_visit(void *arg)
{
    struct watch *watch = arg;
    watch->visit.trouble = g_strdup(look_into_folder(watch));
    return 0;
}

static void on_visit_done(void *arg, const struct tpool_outcome *outcome)
{
    struct watch *watch = arg;
    if (outcome->state != TPOOL_SUCCEEDED)
        give_up_visit(watch, g_strdup("no thread can be started"));
    else
        end_visit(watch);
    watch_unref(watch);
}

/* The watcher's thread */

/* Takes over the text, which is NULL if all is well. */
static void set_trouble(struct watcher *watcher, struct watch *watch, char *trouble)
{
    const struct task_conf *task = watch->task;
    g_autofree char *topic = g_strconcat("watch:", task->name, NULL);
    if (trouble && g_strcmp0(trouble, watch->trouble) != 0)
        event_bus_trouble(watcher->events, topic, "%s cannot watch %s: %s. It keeps trying",
                          task->name, task->watch, trouble);
    else if (!trouble && watch->trouble)
        event_bus_recovery(watcher->events, topic, "%s is watching %s again", task->name,
                           task->watch);
    g_free(watch->trouble);
    watch->trouble = trouble;
}

static void set_descriptor(struct watcher *watcher, struct watch *watch, int descriptor)
{
    int old = watch->descriptor;
    watch->descriptor = descriptor;
    watch->needs_scan |= descriptor != old;
    for (guint i = 0; old >= 0 && i < watcher->watches->len; i++)
        if (((struct watch *)watcher->watches->pdata[i])->descriptor == old)
            return;
    if (old >= 0)
        inotify_rm_watch(watcher->inotify_fd, old);
}

static void take_findings(struct watcher *watcher, struct watch *watch, usec_t now)
{
    struct visit *visit = &watch->visit;
    watch->visited_at = 0;
    watch->needs_scan |= visit->scans;
    g_byte_array_set_size(visit->events, 0);
    set_descriptor(watcher, watch, visit->descriptor);
    watch->has_failed = visit->trouble != NULL;
    if (watch->has_failed)
        watch->attach_at = now + RETRY_PERIOD;
    if (watch->has_failed || !watch->needs_scan)
        set_trouble(watcher, watch, g_steal_pointer(&visit->trouble));
}

/* Returns NULL, or why it cannot start. */
static char *start_visitor(struct watcher *watcher, struct watch *watch)
{
    char *error = NULL;
    if (!watch->files && !(watch->files = file_set_load(watch->task, watcher->database, &error)))
        return error;
    if (watcher->inotify_fd < 0)
        watcher->inotify_fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    if (watcher->inotify_fd < 0)
        return g_strdup_printf("%s; see the sysctl fs.inotify.max_user_instances",
                               g_strerror(errno));
    struct tpool_task task = { .fn = make_visit, .arg = shared_ref(watch), .done = on_visit_done };
    if (tpool_submit_task(watcher->visitors, &task, NULL) < 0)
        g_error("out of memory for a visit"); /* as for any other allocation in the daemon */
    return NULL;
}

static void begin_visit(struct watcher *watcher, struct watch *watch, size_t room, usec_t now)
{
    GByteArray *emptied = watch->visit.events;
    watch->visit = (struct visit){
        .is_under_way = true,
        .attaches = now >= watch->attach_at,
        .scans = watch->needs_scan,
        .room = room,
        .events = watch->events,
        .descriptor = watch->descriptor,
    };
    watch->events = emptied;
    watch->needs_scan = false;
    watch->visited_at = now;
    if (watch->visit.attaches)
        watch->attach_at = now + ATTACH_PERIOD;

    char *trouble = start_visitor(watcher, watch);
    if (trouble)
        give_up_visit(watch, trouble);
}

/* Returns when it next has something to do, unless a visit or a run ends first. */
static usec_t serve(struct watcher *watcher, struct watch *watch, bool *awaits_room)
{
    usec_t now = g_get_monotonic_time();
    if (watch->visit.is_under_way) {
        if (now < watch->visited_at + HUNG_AFTER)
            return watch->visited_at + HUNG_AFTER;
        set_trouble(watcher, watch, g_strdup("its file system does not answer"));
        return USEC_NEVER;
    }
    if (watch->visited_at)
        take_findings(watcher, watch, now);

    if (watch->files && file_set_has_news(watch->files)) {
        if (!file_set_hand_over(watch->files, watcher->engine))
            return now + RETRY_PERIOD;
        if (file_set_has_news(watch->files)) {
            database_flush(watcher->database);
            return 0;
        }
    }

    if (watch->has_failed && now < watch->attach_at)
        return watch->attach_at;
    usec_t check_at = watch->files ? file_set_next_check(watch->files) : 0;
    bool must_visit = now >= watch->attach_at || watch->needs_scan || watch->events->len;
    if (!must_visit && now < check_at)
        return MIN(check_at, watch->attach_at);
    size_t room = engine_room_for_files(watcher->engine, watch->task);
    if (!must_visit && !room) {
        *awaits_room = true;
        return watch->attach_at;
    }

    begin_visit(watcher, watch, room, now);
    return now + HUNG_AFTER;
}

static void end_watch(struct watcher *watcher, struct watch *watch)
{
    g_autofree char *topic = g_strconcat("watch:", watch->task->name, NULL);
    if (watch->trouble)
        event_bus_recovery(watcher->events, topic, "%s no longer watches %s", watch->task->name,
                           watch->task->watch);
    set_descriptor(watcher, watch, -1);
    watch_unref(watch);
}

static void apply_config(struct watcher *watcher, const GPtrArray *tasks)
{
    g_autoptr(GHashTable) new_tasks = g_hash_table_new(g_str_hash, g_str_equal);
    for (guint i = 0; i < tasks->len; i++) {
        struct task_conf *task = tasks->pdata[i];
        g_hash_table_insert(new_tasks, (char *)task->name, task);
    }
    for (guint i = watcher->watches->len; i-- > 0;) {
        const struct watch *watch = watcher->watches->pdata[i];
        const struct task_conf *task = g_hash_table_lookup(new_tasks, watch->task->name);
        if (task && g_str_equal(task->watch, watch->task->watch))
            g_hash_table_remove(new_tasks, task->name);
        else
            end_watch(watcher, g_ptr_array_steal_index(watcher->watches, i));
    }
    for (guint i = 0; i < tasks->len; i++) {
        struct task_conf *task = tasks->pdata[i];
        if (!g_hash_table_contains(new_tasks, task->name))
            continue;
        struct watch *watch = shared_new(sizeof *watch);
        *watch = (struct watch){ .watcher = watcher,
                                 .task = task_conf_ref(task),
                                 .descriptor = -1,
                                 .events = g_byte_array_new(),
                                 .visit.events = g_byte_array_new() };
        g_ptr_array_add(watcher->watches, watch);
    }
}

static void take_event(struct watch *watch, const struct inotify_event *event)
{
    if (event->mask & (IN_Q_OVERFLOW | IN_IGNORED | FOLDER_EVENTS) ||
        watch->events->len > EVENT_BYTES_MAX) {
        watch->needs_scan = true;
        watch->attach_at = 0;
    } else if (event->len && !(event->mask & IN_ISDIR)) {
        g_byte_array_append(watch->events, (const guint8 *)event, size_of(event));
    }
}

/* Returns true if there may be more. */
static bool read_events(struct watcher *watcher)
{
    _Alignas(struct inotify_event) char buffer[64 << 10];
    ssize_t length = read(watcher->inotify_fd, buffer, sizeof buffer);
    for (ssize_t offset = 0; offset < length;) {
        const struct inotify_event *event = (const void *)(buffer + offset);
        for (guint i = 0; i < watcher->watches->len; i++) {
            struct watch *watch = watcher->watches->pdata[i];
            if (event->mask & IN_Q_OVERFLOW || event->wd == watch->descriptor)
                take_event(watch, event);
        }
        offset += (ssize_t)size_of(event);
    }
    return length > (ssize_t)sizeof buffer / 2;
}

static void sleep_until(struct watcher *watcher, usec_t deadline)
{
    struct pollfd sources[] = { { .fd = watcher->wake_fd, .events = POLLIN },
                                { .fd = watcher->inotify_fd, .events = POLLIN } };
    usec_t left = MAX(deadline - g_get_monotonic_time(), 0);
    poll(sources, G_N_ELEMENTS(sources), deadline == USEC_NEVER ? -1 : (int)(left / USEC_MS + 1));
    eventfd_read(watcher->wake_fd, &(eventfd_t){ 0 });
}

static GPtrArray *next_config(struct watcher *watcher)
{
    pthread_mutex_lock(&watcher->lock);
    GPtrArray *tasks = g_queue_pop_head(&watcher->configs);
    pthread_mutex_unlock(&watcher->lock);
    return tasks;
}

static void *keep_watching(void *context)
{
    struct watcher *watcher = context;
    while (!watcher->ending) {
        for (GPtrArray *tasks; (tasks = next_config(watcher));) {
            apply_config(watcher, tasks);
            g_ptr_array_unref(tasks);
        }
        usec_t next = read_events(watcher) ? 0 : USEC_NEVER;

        /* Set first, so that no end goes unnoticed between the engine's answer and the sleep. */
        watcher->awaits_room = true;
        bool awaits_room = false;
        for (guint i = 0; i < watcher->watches->len && !watcher->ending; i++) {
            usec_t time = serve(watcher, watcher->watches->pdata[i], &awaits_room);
            next = MIN(next, time);
        }
        if (!awaits_room)
            watcher->awaits_room = false;
        if (next) {
            g_usleep(REST);
            sleep_until(watcher, next);
        }
    }
    return NULL;
}

static void on_event(void *context, const struct event *event)
{
    struct watcher *watcher = context;
    if (event->ends_run && atomic_exchange(&watcher->awaits_room, false))
        eventfd_write(watcher->wake_fd, 1);
}

struct watcher *watcher_new(struct engine *engine, struct database *database,
                            struct event_bus *events)
{
    struct watcher *watcher = g_new(struct watcher, 1);
    *watcher = (struct watcher){
        .engine = engine,
        .database = database,
        .events = events,
        .wake_fd = -1,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .inotify_fd = -1,
        .watches = g_ptr_array_new_with_free_func(watch_unref),
    };
    return watcher;
}

static void start_thread(struct watcher *watcher)
{
    if (watcher->wake_fd < 0)
        watcher->wake_fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
    struct tpool_config visitors = tpool_cached();
    visitors.settings.max = VISITORS_MAX;
    visitors.settings.queue = TPOOL_QUEUE_UNBOUNDED;
    visitors.settings.grow_first = true;
    visitors.settings.policy = TPOOL_DISCARD;
    visitors.threads.name = "tpoold-folder";
    if (watcher->wake_fd >= 0 &&
        (watcher->visitors || tpool_create(&visitors, &watcher->visitors) == 0)) {
        event_bus_add(watcher->events, on_event, watcher);
        watcher->has_thread = thread_start(&watcher->thread, "tpoold-watch", SIGNALS_BLOCKED,
                                           keep_watching, watcher, NULL);
    }
    if (watcher->has_thread)
        return;
    event_bus_say(watcher->events, EVENT_TROUBLE, "no folder is watched until a reload: %s",
                  g_strerror(errno));
    event_bus_remove(watcher->events, on_event, watcher);
}

void watcher_follow(struct watcher *watcher, const struct config *config)
{
    g_autoptr(GPtrArray) tasks = g_ptr_array_new_with_free_func((GDestroyNotify)task_conf_unref);
    for (size_t i = 0; i < config->task_count; i++)
        if (config->tasks[i]->watch && config->tasks[i]->enabled)
            g_ptr_array_add(tasks, task_conf_ref(config->tasks[i]));
    if (tasks->len && !watcher->has_thread)
        start_thread(watcher);
    if (watcher->has_thread) {
        pthread_mutex_lock(&watcher->lock);
        g_queue_push_tail(&watcher->configs, g_steal_pointer(&tasks));
        pthread_mutex_unlock(&watcher->lock);
        eventfd_write(watcher->wake_fd, 1);
    }
}

void watcher_free(struct watcher *watcher)
{
    if (!watcher)
        return;
    if (watcher->has_thread) {
        event_bus_remove(watcher->events, on_event, watcher);
        watcher->ending = true;
        eventfd_write(watcher->wake_fd, 1);
        pthread_join(watcher->thread, NULL);
        if (tpool_wait_idle(watcher->visitors, EXIT_PATIENCE) < 0)
            return; /* what the visit uses is left to the end of the process */
    }
    tpool_destroy(watcher->visitors);
    g_ptr_array_unref(watcher->watches);
    g_queue_clear_full(&watcher->configs, (GDestroyNotify)g_ptr_array_unref);
    fd_close(&watcher->inotify_fd);
    fd_close(&watcher->wake_fd);
    g_free(watcher);
}
