#include "watch/watcher.h"

#include "base/fd.h"
#include "base/thread.h"
#include "watch/file_set.h"

#include <stdatomic.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/inotify.h>

#define FILE_EVENTS (IN_CREATE | IN_CLOSE_WRITE | IN_MOVED_TO | IN_MOVED_FROM | IN_DELETE)
#define FOLDER_EVENTS (IN_DELETE_SELF | IN_MOVE_SELF)

/* No event tells that a path now leads elsewhere: by a mount, a link or a parent that has moved. */
#define CHECK_PERIOD (10 * USEC_SEC)
#define CHECK_PERIOD_IN_TROUBLE USEC_SEC

/* In a flood, files go to the engine and the disk in pages rather than one by one. */
#define REST (10 * USEC_MS)

struct watch {
    struct task_conf *task;
    struct file_set *files; /* NULL until the store has been read */
    int descriptor;         /* inotify's for the folder, which tasks may share; or -1 */
    bool needs_scan;
    usec_t check_at;
    char *trouble; /* as last told */
};

struct watcher {
    struct engine *engine;
    struct database *database;
    struct event_bus *events;

    bool has_thread;
    pthread_t thread;
    int wake_fd;
    GAsyncQueue *configs; /* for each, a GPtrArray of the tasks that watch */
    atomic_bool ending;
    atomic_bool awaits_room; /* the end of a run is to wake the thread */

    /* The thread's own */
    int inotify_fd;
    GPtrArray *watches;
};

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

/* Returns NULL, or what is wrong. For a folder that it has, inotify gives the same descriptor. */
static char *attach(struct watcher *watcher, struct watch *watch)
{
    char *error = NULL;
    if (!watch->files)
        watch->files = file_set_load(watch->task, watcher->engine, watcher->database, &error);
    if (!watch->files)
        return error;
    if (watcher->inotify_fd < 0)
        watcher->inotify_fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    if (watcher->inotify_fd < 0)
        return g_strdup_printf("%s; see the sysctl fs.inotify.max_user_instances",
                               g_strerror(errno));

    g_autofree char *folder = g_path_get_dirname(watch->task->watch);
    int descriptor = inotify_add_watch(watcher->inotify_fd, folder,
                                       FILE_EVENTS | FOLDER_EVENTS | IN_ONLYDIR | IN_EXCL_UNLINK);
    int fault = errno;
    set_descriptor(watcher, watch, descriptor);
    if (descriptor < 0)
        return g_strdup(fault == ENOSPC   ? "the sysctl fs.inotify.max_user_watches is too low"
                        : fault == ENOENT ? "the folder does not exist"
                                          : g_strerror(fault));
    if (watch->needs_scan && !file_set_scan(watch->files))
        return g_strdup(g_strerror(errno));
    watch->needs_scan = false;
    return NULL;
}

/* Returns when it next has something to do. */
static usec_t serve(struct watcher *watcher, struct watch *watch, bool *awaits_room)
{
    if (g_get_monotonic_time() >= watch->check_at) {
        set_trouble(watcher, watch, attach(watcher, watch));
        watch->check_at =
            g_get_monotonic_time() + (watch->trouble ? CHECK_PERIOD_IN_TROUBLE : CHECK_PERIOD);
    }
    usec_t next = watch->trouble ? USEC_NEVER : file_set_advance(watch->files, awaits_room);
    return MIN(next, watch->check_at);
}

static void watch_free(void *item)
{
    struct watch *watch = item;
    file_set_free(watch->files);
    task_conf_unref(watch->task);
    g_free(watch->trouble);
    g_free(watch);
}

static void end_watch(struct watcher *watcher, struct watch *watch)
{
    g_autofree char *topic = g_strconcat("watch:", watch->task->name, NULL);
    if (watch->trouble)
        event_bus_recovery(watcher->events, topic, "%s no longer watches %s", watch->task->name,
                           watch->task->watch);
    set_descriptor(watcher, watch, -1);
    watch_free(watch);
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
        struct watch watch = { .task = task_conf_ref(task), .descriptor = -1 };
        g_ptr_array_add(watcher->watches, g_memdup2(&watch, sizeof watch));
    }
}

static void take_event(struct watch *watch, const struct inotify_event *event)
{
    if (event->mask & (IN_Q_OVERFLOW | IN_IGNORED | FOLDER_EVENTS)) {
        watch->needs_scan = true;
        watch->check_at = 0;
    } else if (event->len && !(event->mask & IN_ISDIR)) {
        file_set_note(watch->files, event->name,
                      event->mask & IN_CREATE                        ? HINT_CREATED
                      : event->mask & (IN_CLOSE_WRITE | IN_MOVED_TO) ? HINT_COMPLETE
                                                                     : HINT_GONE);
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
        offset += (ssize_t)(sizeof *event + event->len);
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

static void *keep_watching(void *context)
{
    struct watcher *watcher = context;
    while (!watcher->ending) {
        for (GPtrArray *tasks; (tasks = g_async_queue_try_pop(watcher->configs));) {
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
        .configs = g_async_queue_new_full((GDestroyNotify)g_ptr_array_unref),
        .inotify_fd = -1,
        .watches = g_ptr_array_new_with_free_func(watch_free),
    };
    return watcher;
}

static void start_thread(struct watcher *watcher)
{
    if (watcher->wake_fd < 0)
        watcher->wake_fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
    if (watcher->wake_fd >= 0) {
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
        g_async_queue_push(watcher->configs, g_steal_pointer(&tasks));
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
    }
    g_ptr_array_unref(watcher->watches);
    g_async_queue_unref(watcher->configs);
    fd_close(&watcher->inotify_fd);
    fd_close(&watcher->wake_fd);
    g_free(watcher);
}
