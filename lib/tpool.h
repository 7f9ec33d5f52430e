/* libtpool: thread pools, futures, groups, loops and timers in the manner of java.util.concurrent.
 *
 * Unless a call says otherwise:
 *   - It is safe from any thread, also from inside a task or a callback.
 *   - It returns 0 or a negative errno value, and a failed call changes nothing.
 *   - Callbacks run with no library lock held, and must return.
 *   - Times are nanoseconds. A timeout of zero or less only polls; TPOOL_FOREVER never ends.
 *   - Structures passed in are copied. Zero is the default of every optional field.
 *   - Fields named `reserved` must be zero. They are room for later versions.
 *
 * The library keeps no global state, installs no signal handler and never aborts. In the child of a
 * fork(), a pool that has threads is empty and terminated, and a wait for its unfinished futures or
 * groups fails with -EOWNERDEAD. Link with `pkg-config --cflags --libs tpool`. */
#ifndef TPOOL_H
#define TPOOL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

#define TPOOL_VERSION_MAJOR 0
#define TPOOL_VERSION_MINOR 2
#define TPOOL_VERSION_PATCH 0
/* One number to compare: 1.2.3 is 10203. */
#define TPOOL_VERSION \
    (TPOOL_VERSION_MAJOR * 10000 + TPOOL_VERSION_MINOR * 100 + TPOOL_VERSION_PATCH)

#define TPOOL_USEC INT64_C(1000)
#define TPOOL_MSEC INT64_C(1000000)
#define TPOOL_SEC INT64_C(1000000000)
#define TPOOL_FOREVER INT64_MAX

#define TPOOL_MAX_THREADS 32767
#define TPOOL_NAME_SIZE 96     /* of a worker's name, with its terminator */
#define TPOOL_MESSAGE_SIZE 256 /* of a failure's message, with its terminator */

/* "FILE:LINE" of the place where it is written. */
#define TPOOL_HERE __FILE__ ":" TPOOL_QUOTE_VALUE(__LINE__)
#define TPOOL_QUOTE_VALUE(x) TPOOL_QUOTE(x)
#define TPOOL_QUOTE(x) #x

struct tpool;
struct tpool_future;

/* TPOOL_VERSION of the library that is running. */
int tpool_version(void);

/* The time on CLOCK_MONOTONIC, which does not count suspend. */
int64_t tpool_now(void);

/* ---- Tasks ---- */

/* Returns 0 for success. Anything else is a failure's code, by convention a negative errno. A task
 * that calls pthread_exit() fails with -EOWNERDEAD, and its worker is replaced. */
typedef int tpool_fn(void *arg);

/* An accepted task ends in exactly one of the states from TPOOL_SUCCEEDED on. */
enum tpool_state {
    TPOOL_WAITING,
    TPOOL_RUNNING,
    TPOOL_SUCCEEDED,
    TPOOL_FAILED,
    TPOOL_CANCELLED,
    TPOOL_DISCARDED,   /* by a rejection policy */
    TPOOL_HANDED_BACK, /* by tpool_shutdown_now() */
};

struct tpool_outcome {
    enum tpool_state state;
    int code;            /* 0, the failure's code, or -ECANCELED in the last three states */
    const char *message; /* from tpool_fail(), else a text for the code; "" for success */
    void *result;        /* from tpool_set_result() */
    const char *origin;  /* "FILE:LINE" that submitted the task */
    int thread;          /* the kernel's id, as from gettid(), of the thread that submitted it */
    void *reserved[1];
};

/* The outcome and its message last until the callback returns. */
typedef void tpool_done_fn(void *arg, const struct tpool_outcome *outcome);

struct tpool_task {
    tpool_fn *fn;
    void *arg;
    /* Optional. Runs exactly once for an accepted task, however it ends, when fn is not running
     * and never will again: the place to free arg. It runs on the worker, or on the thread that
     * discarded, cancelled or took back the task. Unless the task was cancelled, it has returned
     * before the future's waiters wake. */
    tpool_done_fn *done;
    int priority;       /* in a priority queue, higher goes first */
    const char *origin; /* optional; replaces the caller's "FILE:LINE". Must outlive the task. */
    void *reserved[2];
};

/* The rest of this section is for the running task to call. */

/* Gives the coming failure a message, and returns code: `return tpool_fail(-EIO, "no %s", x);` */
int tpool_fail(int code, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* What tpool_fail() was last given in this run or, outside a task, on this thread; else "". A loop,
 * an invoke call or a wait for a group gives it the message of the failure that it returns. */
const char *tpool_message(void);

/* Sets the outcome's result. The library never looks at it or frees it. */
void tpool_set_result(void *result);

/* Whether this run was asked to stop, through its future or group, or by tpool_shutdown_now(). A
 * request never reaches the worker's next task. False outside a task. */
bool tpool_stop_requested(void);

/* Sleeps in real time. Returns 0, or -ECANCELED as soon as the run is asked to stop. */
int tpool_sleep(int64_t duration);

/* Waits as poll() does for one descriptor, and returns the events that it is ready for. Fails with
 * -ECANCELED as soon as the run is asked to stop, -ETIMEDOUT, -EBADF, or as eventfd() does. */
int tpool_wait_fd(int fd, int events, int64_t timeout);

/* The calling worker's name, such as "io-3", valid until it exits; NULL on any other thread. */
const char *tpool_worker_name(void);

/* ---- Configuration ---- */

enum tpool_queue {
    TPOOL_QUEUE_BOUNDED,   /* first in, first out; exactly queue_size places */
    TPOOL_QUEUE_UNBOUNDED, /* never full, so only grow_first takes the pool past core */
    TPOOL_QUEUE_DIRECT,    /* no places: a task needs an idle worker or a new one */
    TPOOL_QUEUE_PRIORITY,  /* queue_size places; higher priority first, ties in order */
};

/* What becomes of a task that the pool cannot take. After shutdown each is TPOOL_ABORT. If every
 * worker would wait for room in its own pool, their tasks are queued beyond the bound instead. */
enum tpool_policy {
    TPOOL_ABORT,          /* the call fails */
    TPOOL_DISCARD,        /* the call succeeds, and the task ends as TPOOL_DISCARDED */
    TPOOL_DISCARD_OLDEST, /* tpool_evict()'s choice is discarded instead; if none, this task */
    TPOOL_CALLER_RUNS,    /* it runs inside the call, without hooks, not counted as completed */
    TPOOL_BLOCK,          /* the call waits up to block_timeout for room */
    TPOOL_RETRY,          /* only as a rejection handler's answer: try admission again */
};

/* What can change while the pool runs.
 *
 * Admission is Java's: a new thread below core, else an idle worker or the queue, else a new thread
 * below max, else rejection. An idle worker counts as handed a task at once, so a pool takes
 * exactly as many tasks as it has idle workers and free places before it grows or rejects. */
struct tpool_settings {
    unsigned core;
    unsigned max;       /* from 1 to TPOOL_MAX_THREADS, and at least core */
    int64_t keep_alive; /* how long a worker above core stays idle; not negative */
    bool core_timeout;  /* keep_alive, which must then be positive, applies to every worker */
    bool grow_first;    /* with no worker idle, start a thread up to max before queueing */
    enum tpool_queue queue;
    size_t queue_size; /* at least 1 where the kind uses it; memory is taken only as it fills */
    enum tpool_policy policy; /* TPOOL_DISCARD_OLDEST does not go with a direct queue */
    int64_t block_timeout;    /* for TPOOL_BLOCK; 0 is no limit */
    size_t timer_limit;       /* of scheduled tasks at one time; 0 is 1,048,576 */
    /* A task that a worker submits goes on that worker's deque, as a group's does: it takes no
     * place in the queue, and has no order. Ignored with a priority queue, and by stepped pools. */
    bool keep_local;
    void *reserved[4];
};

/* The thread factory. What is not set here, and the signal mask, is as on the thread that created
 * the pool, whichever thread's submission starts the worker. Only, without privilege, a worker
 * cannot be less nice than the thread that starts it. */
struct tpool_threads {
    const char *name;     /* workers are NAME-1, NAME-2, ...; "tpool" by default; cut to fit */
    size_t stack_size;    /* 0, or at least PTHREAD_STACK_MIN */
    const unsigned *cpus; /* the CPUs that workers may use, each below 1,024 */
    size_t cpu_count;
    bool set_nice;
    int nice; /* -20 to 19. If the system refuses, hooks.failed is told and the worker goes on. */
    void (*start)(const char *name, void *context); /* on the new thread, before any task */
    void (*exit)(const char *name, void *context);  /* on that thread, after its last */
    void *reserved[4];
};

struct tpool_stats {
    unsigned pool_size;
    unsigned largest_pool_size;
    unsigned active;    /* workers that have been handed a task */
    size_t queued;      /* tasks that wait for a worker */
    size_t scheduled;   /* scheduled tasks that have not ended */
    uint64_t completed; /* runs that workers have finished, failed ones included */
    uint64_t tasks;     /* completed + active + queued */
    uint64_t rejected;  /* submissions that met the rejection policy, and refused offers */
    bool paused;
    uint64_t reserved[4];
};

/* Every hook is optional, and gets the configuration's context. */
struct tpool_hooks {
    /* On the worker, around each run. */
    void (*before)(const struct tpool_task *task, void *context);
    void (*after)(const struct tpool_task *task, const struct tpool_outcome *outcome,
                  void *context);
    /* A failure that no future holds, and every failure of a periodic task. By default a line goes
     * to standard error. Task is NULL if a worker could not be set up, or if the report comes
     * after the task's end, as when its future is released unread. */
    void (*failed)(const struct tpool_task *task, const struct tpool_outcome *outcome,
                   void *context);
    /* An accepted task that has no done callback was discarded, cancelled or handed back: the
     * place to free its argument. A task cancelled while it ran comes here too, once it returns. */
    void (*dropped)(const struct tpool_task *task, const struct tpool_outcome *outcome,
                    void *context);
    /* Replaces the settings' policy, on the submitting thread. The reason is -EAGAIN (full),
     * -ESHUTDOWN or -ECHILD (no thread). It returns what to do with the task; to submit it again,
     * as after resizing the pool, it returns TPOOL_RETRY. */
    enum tpool_policy (*rejected)(struct tpool *pool, const struct tpool_task *task, int reason,
                                  void *context);
    /* See tpool_arm_room(). */
    void (*room)(struct tpool *pool, void *context);
    /* Once, after the last task and thread exit callback, before tpool_await() returns. It runs on
     * the last worker or, with no threads left, INSIDE the tpool_shutdown(), tpool_shutdown_now(),
     * tpool_destroy() or tpool_step_*() call that ends the pool. It must not destroy the pool, but
     * may tell another thread to. */
    void (*terminated)(struct tpool *pool, void *context);
    void *reserved[4];
};

struct tpool_config {
    struct tpool_settings settings;
    struct tpool_threads threads;
    struct tpool_hooks hooks;
    void *context;
    bool stepped; /* no threads: see tpool_step_take() */
    /* The time for a stepped pool's keep-alive and timers; tpool_now() by default. It is called
     * with the pool's lock held, so it must not call the pool. */
    int64_t (*clock)(void *context);
    void *reserved[4];
};

/* Presets, to pass to tpool_create() as they are or changed. Each has TPOOL_ABORT, a keep-alive of
 * 60 s and, but for the cached one, a bounded queue of 1,024. Zero threads means one for each CPU.
 * They differ only in their settings: every pool can schedule, and every pool's workers steal. */
struct tpool_config tpool_fixed(unsigned threads);
struct tpool_config tpool_single(void);
struct tpool_config tpool_cached(void); /* core 0, max 256, direct queue */
struct tpool_config tpool_scheduled(unsigned threads);
struct tpool_config tpool_single_scheduled(void);
struct tpool_config tpool_work_stealing(unsigned threads); /* with keep_local */

/* ---- A pool's life ---- */

/* Starts no thread yet. Fails with -EINVAL (a rule above is broken, or a clock is given to a pool
 * that is not stepped) or -ENOMEM. */
int tpool_create(const struct tpool_config *config, struct tpool **pool);

/* Shuts down, waits for termination and for the threads, and frees the pool; NULL is fine. A
 * stepped pool's unfinished tasks are handed back or cancelled instead. Only the pool's own tasks
 * and callbacks may use the pool, or cancel its futures, during the call. Futures outlive it.
 * Fails with -EDEADLK on one of the pool's workers. */
int tpool_destroy(struct tpool *pool);

/* Refuses new tasks and lets the accepted ones run, lifting a pause. Cancels periodic tasks,
 * delayed ones that are not yet due and, once nothing else is left, those that still follow an
 * unfinished future. Does not wait. Harmless to repeat. */
void tpool_shutdown(struct tpool *pool);

/* Also asks running tasks to stop, and ends each task that has not started as TPOOL_HANDED_BACK:
 * first `each`, if not NULL, gets it, then its done callback or hooks.dropped. Returns how many.
 * Tasks that still wait for a future, or for their turn in a serial queue, are cancelled. */
size_t tpool_shutdown_now(struct tpool *pool,
                          void (*each)(const struct tpool_task *task, void *context),
                          void *context);

/* Waits for termination. Fails with -ETIMEDOUT, or -EDEADLK on one of the pool's workers. */
int tpool_await(struct tpool *pool, int64_t timeout);

/* Waits until no task is running or waiting for a worker. Timers that are not yet due, and tasks
 * that follow an unfinished future, do not count. Fails as tpool_await() does. */
int tpool_wait_idle(struct tpool *pool, int64_t timeout);

bool tpool_is_shutdown(struct tpool *pool);
bool tpool_is_terminated(struct tpool *pool);

/* ---- Live control. None of these waits, calls a callback or disturbs a running task. ---- */

struct tpool_settings tpool_get_settings(struct tpool *pool);

/* Applies all the settings at once. A smaller queue drops nothing. Raising core starts threads for
 * queued tasks; workers above a lowered max leave as they finish. Fails with -EINVAL or -ENOMEM. */
int tpool_configure(struct tpool *pool, const struct tpool_settings *settings);

/* tpool_configure() for some of the settings, atomically leaving the others. */
int tpool_set_core(struct tpool *pool, unsigned core);
int tpool_set_max(struct tpool *pool, unsigned max);
int tpool_set_keep_alive(struct tpool *pool, int64_t keep_alive, bool core_timeout);
int tpool_set_queue(struct tpool *pool, enum tpool_queue queue, size_t queue_size);
int tpool_set_policy(struct tpool *pool, enum tpool_policy policy, int64_t block_timeout);

/* Replaces the thread factory. Each worker gives way to a new one as soon as it is idle, or goes on
 * as it is if no thread can be started. Numbers start again from 1 if the name is new. The queue
 * is untouched. Fails with -EINVAL. */
int tpool_set_threads(struct tpool *pool, const struct tpool_threads *threads);

/* While paused, workers take no task, and only the queue's places admit new ones. Pauses do not
 * nest, and do nothing after shutdown. */
void tpool_pause(struct tpool *pool);
void tpool_resume(struct tpool *pool);

/* Starts idle workers up to core. Returns how many, or -ECHILD if it needed to and none started. */
int tpool_prestart(struct tpool *pool);

/* One consistent snapshot, except that tasks on the workers' deques may move while it is taken. */
struct tpool_stats tpool_get_stats(struct tpool *pool);

/* ---- Submitting ----
 *
 * On success the task is accepted. On failure none of its callbacks runs, and arg is still the
 * caller's. The failures are:
 *   -EAGAIN     the pool is full
 *   -ETIMEDOUT  it stayed full for block_timeout
 *   -ESHUTDOWN  it is shut down
 *   -ECHILD     the task needed a new thread, and the system refused one
 *   -ENOMEM
 *   -EINVAL     fn is NULL, or a reserved field is not zero
 * Each macro adds the caller's file and line to the function whose name ends in _from. */

/* Runs fn(arg). The fastest way in: it allocates nothing for the task, unless the pool has been
 * called from more than a few hundred places. */
#define tpool_execute(...) tpool_execute_from(TPOOL_HERE, __VA_ARGS__)
int tpool_execute_from(const char *origin, struct tpool *pool, tpool_fn *fn, void *arg);

/* Runs fn(arg), with a future that the caller must release. */
#define tpool_submit(...) tpool_submit_from(TPOOL_HERE, __VA_ARGS__)
int tpool_submit_from(const char *origin, struct tpool *pool, tpool_fn *fn, void *arg,
                      struct tpool_future **future);

/* The general form. With a NULL future it is tpool_execute(). */
#define tpool_submit_task(...) tpool_submit_task_from(TPOOL_HERE, __VA_ARGS__)
int tpool_submit_task_from(const char *origin, struct tpool *pool, const struct tpool_task *task,
                           struct tpool_future **future);

/* Submits in order up to the first failure, which it returns. Sets *accepted either way, and that
 * many futures. Both futures and accepted may be NULL. */
#define tpool_submit_batch(...) tpool_submit_batch_from(TPOOL_HERE, __VA_ARGS__)
int tpool_submit_batch_from(const char *origin, struct tpool *pool, const struct tpool_task *tasks,
                            size_t count, struct tpool_future **futures, size_t *accepted);

/* The two invoke calls wait for room whatever the policy. When they are done or give up, they
 * cancel what is unfinished, asking it to stop, and wait for it to return, but only until 20 ms
 * past the timeout. So with a timeout, a task may outlast the call: let its done callback free its
 * argument. Each task's done callback runs once whatever they return, except -EINVAL. */

/* Runs every task, and waits until all have ended. Given `futures`, it returns 0 whatever their
 * states, or -ETIMEDOUT, and either way sets `count` futures for the caller to release; with any
 * other failure of submitting it sets none. Given NULL, it returns the code of the first task in
 * the array that did not succeed, in place of 0. */
#define tpool_invoke_all(...) tpool_invoke_all_from(TPOOL_HERE, __VA_ARGS__)
int tpool_invoke_all_from(const char *origin, struct tpool *pool, const struct tpool_task *tasks,
                          size_t count, int64_t timeout, struct tpool_future **futures);

/* Runs the tasks until one succeeds, and gives its index and result; either pointer may be NULL.
 * Fails with the last task's code if none succeeds, -ETIMEDOUT, -EINVAL if count is 0, or a
 * failure of submitting. */
#define tpool_invoke_any(...) tpool_invoke_any_from(TPOOL_HERE, __VA_ARGS__)
int tpool_invoke_any_from(const char *origin, struct tpool *pool, const struct tpool_task *tasks,
                          size_t count, int64_t timeout, size_t *index, void **result);

/* ---- Futures ----
 *
 * A task may wait for other tasks of its pool. With no timeout, it runs the awaited one itself if
 * that has not started. If all workers wait for their own pool while it has work, the pool starts a
 * spare one above max, up to 256 of them; then the work waits. A task that waits for itself, or for
 * a later task of its serial queue, gets -EDEADLK. */

enum tpool_state tpool_future_state(const struct tpool_future *future);

/* Waits for a final state. Returns 0, or -ETIMEDOUT, which does not cancel the task. Fills in
 * *outcome unless it is NULL; the message lasts until the future is released. */
int tpool_future_wait(struct tpool_future *future, int64_t timeout, struct tpool_outcome *outcome);

/* Waits without limit, and returns the outcome's code. Sets *result unless that is NULL. */
int tpool_future_get(struct tpool_future *future, void **result);

/* Ends the task as TPOOL_CANCELLED; false if it had already ended. A waiting task frees its place
 * in the queue at once. A running one goes on, and is asked to stop if `stop` is true: its future
 * is final, but its argument is in use until its done callback, or until tpool_future_settle()
 * returns 0. */
bool tpool_future_cancel(struct tpool_future *future, bool stop);

/* Waits until the task has ended, and its function and callback have returned. 0 or -ETIMEDOUT. */
int tpool_future_settle(struct tpool_future *future, int64_t timeout);

/* Gives up the future, once no other call on it is under way. The task goes on. NULL is fine. A
 * failure that nobody has read goes to hooks.failed, or to standard error if the pool has gone. */
void tpool_future_release(struct tpool_future *future);

/* ---- Composing futures ----
 *
 * These never wait. What follows a future goes on once that has settled. The futures passed in may
 * be of any pool, and may be released as soon as the call returns. Cancelling a new future leaves
 * them alone. Each call can fail with -ENOMEM. */

/* Runs the task once `previous` has succeeded. If that fails, the task fails in the same way
 * without running; if it ends otherwise, the task is cancelled. The task is accepted now, so no
 * bound or policy applies later. The new future may be NULL. Fails with -ESHUTDOWN or -EINVAL. */
#define tpool_then(...) tpool_then_from(TPOOL_HERE, __VA_ARGS__)
int tpool_then_from(const char *origin, struct tpool *pool, struct tpool_future *previous,
                    const struct tpool_task *task, struct tpool_future **future);

/* The same, but the task runs however `previous` ends: to recover, or to clean up. */
#define tpool_after(...) tpool_after_from(TPOOL_HERE, __VA_ARGS__)
int tpool_after_from(const char *origin, struct tpool *pool, struct tpool_future *previous,
                     const struct tpool_task *task, struct tpool_future **future);

/* In a task from those two calls, the outcome that it follows; else NULL. It lasts for the run. */
const struct tpool_outcome *tpool_previous(void);

/* Ends when all have: in success, or as the first of them that did not succeed. */
#define tpool_all_of(...) tpool_all_of_from(TPOOL_HERE, __VA_ARGS__)
int tpool_all_of_from(const char *origin, struct tpool *pool, struct tpool_future *const *futures,
                      size_t count, struct tpool_future **future);

/* Ends as the first of them to end, with its result or failure. Fails with -EINVAL if count is 0.
 */
#define tpool_any_of(...) tpool_any_of_from(TPOOL_HERE, __VA_ARGS__)
int tpool_any_of_from(const char *origin, struct tpool *pool, struct tpool_future *const *futures,
                      size_t count, struct tpool_future **future);

/* The other end of a future that has no task. */
struct tpool_promise;

/* The future is TPOOL_RUNNING until the promise is completed. Both outlive the pool. */
#define tpool_promise_create(...) tpool_promise_create_from(TPOOL_HERE, __VA_ARGS__)
int tpool_promise_create_from(const char *origin, struct tpool *pool,
                              struct tpool_promise **promise, struct tpool_future **future);

/* Ends the future as a task's return would, and frees the promise: call it exactly once. The
 * message may be NULL. False if the future had been cancelled, so that nobody gets the result. */
bool tpool_promise_complete(struct tpool_promise *promise, int code, void *result,
                            const char *message);

/* ---- Completions for an event loop ---- */

struct tpool_completions;

/* Fails with -ENOMEM, or as eventfd() does. */
int tpool_completions_create(struct tpool_completions **completions);

/* Closes the descriptor, and releases the futures not yet taken. Their tasks go on. NULL is fine.
 */
void tpool_completions_destroy(struct tpool_completions *completions);

/* Readable while there is a future to take. Only wait on it: do not read or close it. */
int tpool_completions_fd(const struct tpool_completions *completions);

/* Takes charge of the future until it has settled and is taken. Until then the caller may use it,
 * as to cancel it, but not release it. Fails with -ENOMEM. */
int tpool_completions_add(struct tpool_completions *completions, struct tpool_future *future,
                          void *tag);

/* The future that settled first, for the caller to release; or NULL. The tag may be NULL. */
struct tpool_future *tpool_completions_take(struct tpool_completions *completions, void **tag);

/* ---- Groups ----
 *
 * A group's tasks go on deques, from which idle workers steal. They take no place in the queue,
 * meet no policy and have no order. The first to fail cancels the group, and is its outcome for
 * good. On a stepped pool they run inside the call that spawns them. */

struct tpool_group;

/* Fails with -ENOMEM. */
int tpool_group_create(struct tpool *pool, struct tpool_group **group);

/* Waits for the tasks and frees the group, before its pool is destroyed; NULL is fine. A failure
 * that no wait has returned goes to hooks.failed. Fails with -EDEADLK in one of the group's tasks.
 */
int tpool_group_destroy(struct tpool_group *group);

/* Fails with -ECANCELED if the group is cancelled, -ESHUTDOWN, -ENOMEM or -EINVAL. The group's own
 * tasks may still spawn after tpool_shutdown(), so that what has begun can finish. */
#define tpool_spawn(...) tpool_spawn_from(TPOOL_HERE, __VA_ARGS__)
int tpool_spawn_from(const char *origin, struct tpool_group *group, tpool_fn *fn, void *arg);

#define tpool_spawn_task(...) tpool_spawn_task_from(TPOOL_HERE, __VA_ARGS__)
int tpool_spawn_task_from(const char *origin, struct tpool_group *group,
                          const struct tpool_task *task);

/* Waits until every task has ended and its callback has returned. With no timeout, the caller runs
 * the group's tasks meanwhile, and no others. Returns 0, the first failure's code, -ECANCELED,
 * -ETIMEDOUT, or -EDEADLK in one of the group's tasks. After 0 the group can be used again. */
int tpool_group_wait(struct tpool_group *group, int64_t timeout);

/* Asks the running tasks to stop. The others end as TPOOL_CANCELLED when their turn comes. */
void tpool_group_cancel(struct tpool_group *group);

/* ---- Serial queues ----
 *
 * A serial queue's tasks run one at a time, in order, on any of the pool's workers. Each starts
 * after the done callback of the one before. An idle queue costs its pool nothing. */

struct tpool_serial;

/* It holds at most `limit` unfinished tasks; 0 is 1,024. The pool's own bound and policy do not
 * apply. Fails with -ENOMEM. */
int tpool_serial_create(struct tpool *pool, size_t limit, struct tpool_serial **serial);

/* Does not wait: the tasks go on, and the queue is freed after the last. NULL is fine. */
void tpool_serial_destroy(struct tpool_serial *serial);

/* The future may be NULL. A cancelled task keeps its place until its turn. Fails with -EAGAIN (the
 * limit), -ESHUTDOWN, -ECHILD, -ENOMEM or -EINVAL. */
#define tpool_serial_submit(...) tpool_serial_submit_from(TPOOL_HERE, __VA_ARGS__)
int tpool_serial_submit_from(const char *origin, struct tpool_serial *serial,
                             const struct tpool_task *task, struct tpool_future **future);

/* ---- Admission for callers that must never wait ----
 *
 * These call no callback and never wait for room, so they are safe under the caller's own lock. */

/* Names an offered task for as long as its pool lives. The fields are private; all zero is none. */
struct tpool_ticket {
    uint64_t serial;
    int priority;
};

/* Admission with no rejection policy or handler. The ticket may be NULL. Fails with -EAGAIN (full),
 * -ESHUTDOWN, -ECHILD (no thread), -ENOMEM or -EINVAL. */
int tpool_offer(struct tpool *pool, const struct tpool_task *task, struct tpool_ticket *ticket);

/* True if the offered task will now never run: its place is free, and it is the caller's again, so
 * its done callback does not run. False if a worker has it, or it is gone. */
bool tpool_withdraw(struct tpool *pool, struct tpool_ticket ticket);

/* Takes out the task that has been queued longest or, in a priority queue, the least urgent (the
 * newest of those). Never one that counts as handed to an idle worker. The task is the caller's
 * again, so its done callback does not run; its future, if any, ends as TPOOL_DISCARDED. One that
 * follows a failed future fails as it would have, and the next is taken.
 * Fails with -ENOENT if nothing is queued, or -ENOMEM. */
int tpool_evict(struct tpool *pool, struct tpool_task *task);

/* Asks for one call of hooks.room, the next time a worker finishes, starts a task, goes idle or
 * exits and leaves room for an offer. Arm, then offer again, and no room is missed. The hook runs
 * on that worker, or inside tpool_step_take(), _finish() or _expire(). Room that the caller makes
 * itself, by withdrawing, evicting, resuming or configuring, is not reported until then. */
void tpool_arm_room(struct tpool *pool);

/* ---- Scheduling ----
 *
 * An idle worker waits for the next due time itself. Scheduled tasks take no place in the queue,
 * and run in order of due time, then of submission. One with no delay also keeps its order among
 * the queued tasks; otherwise timers and the queue take turns. */

/* Names a timer. 0 is none, and a handle whose timer has ended is harmless. */
typedef uint64_t tpool_timer;

enum tpool_repeat {
    TPOOL_ONCE,
    TPOOL_FIXED_RATE,  /* due one period after the last due time */
    TPOOL_FIXED_DELAY, /* due one period after the last run's end */
};

struct tpool_timing {
    int64_t delay; /* before the first run; negative is 0 */
    enum tpool_repeat repeat;
    int64_t period;     /* positive, unless TPOOL_ONCE. Runs of one task never overlap. */
    bool merge_overdue; /* at a fixed rate, make one run for all overdue times, not a burst */
    bool keep_going;    /* a failure is reported, but does not end a periodic task */
    void *reserved[2];
};

/* Both timer and future may be NULL. A periodic task's future ends when it fails or is cancelled.
 * No rejection policy applies. Fails with -EAGAIN (timer_limit), -ESHUTDOWN, -ECHILD, -ENOMEM or
 * -EINVAL. */
#define tpool_schedule(...) tpool_schedule_from(TPOOL_HERE, __VA_ARGS__)
int tpool_schedule_from(const char *origin, struct tpool *pool, const struct tpool_task *task,
                        const struct tpool_timing *timing, tpool_timer *timer,
                        struct tpool_future **future);

/* Sets *left to the time until the next run: negative if that is overdue, or under way.
 * Fails with -ENOENT if the task has ended. */
int tpool_timer_left(struct tpool *pool, tpool_timer timer, int64_t *left);

/* Makes the next run due after `delay`, keeping the handle. Putting it off costs next to nothing,
 * as an idle timeout needs. Fails with -ENOENT if the task has ended or its only run has begun, or,
 * when bringing it forward, with -ENOMEM. */
int tpool_timer_reset(struct tpool *pool, tpool_timer timer, int64_t delay);

/* Ends the task as TPOOL_CANCELLED; a periodic task's current run goes on. False if it had ended,
 * or its only run has begun. */
bool tpool_timer_cancel(struct tpool *pool, tpool_timer timer);

/* Waits until the task has ended and is not running. Fails with -ETIMEDOUT, or with -EDEADLK in
 * the task itself. */
int tpool_timer_wait(struct tpool *pool, tpool_timer timer, int64_t timeout);

/* ---- Fork/join and loops ---- */

/* Lives with the caller, usually on its stack, from fork to join. The fields are private. */
struct tpool_subtask {
    tpool_fn *fn;
    void *arg;
    void *parent;
    int code;
    unsigned state;
};

/* Puts fn(arg) on the calling worker's own deque, from which idle workers steal. It cannot fail:
 * outside the pool, or with the deque full, fn runs at once. Forks meet no queue, policy or hook.
 * The function that forks must join, in any order, before it returns or ends its thread. */
void tpool_fork(struct tpool_subtask *subtask, tpool_fn *fn, void *arg);

/* Returns what fn returned. Runs it here if nobody has stolen it, else helps with other forks.
 * Either way, what fn gave to tpool_fail() or tpool_set_result() is by now the caller's run's. */
int tpool_join(struct tpool_subtask *subtask);

/* Calls body on pieces of [begin, end), none longer than grain (0 picks one), and waits. The caller
 * runs pieces too, in the place of one worker, so a loop never waits behind queued tasks. Returns
 * 0; the code of a piece that failed, after which no more begin; -ECANCELED if asked to stop;
 * -ESHUTDOWN, unless called from the pool's own task; or -EINVAL. */
typedef int tpool_range_fn(size_t begin, size_t end, void *arg);
int tpool_parallel_for(struct tpool *pool, size_t begin, size_t end, size_t grain,
                       tpool_range_fn *body, void *arg);

/* A loop that gathers a value of `size` bytes. *value starts as the identity, such as 0 for a sum,
 * and each partial value as a copy of it. `fold` adds a piece to a partial value, and `merge` adds
 * a later one to an earlier, on the caller's thread. For one range and grain the grouping is always
 * the same, so floating-point results repeat, and merging need not commute. Fails as
 * tpool_parallel_for() does, or with -ENOMEM, and then leaves *value alone. */
typedef int tpool_fold_fn(size_t begin, size_t end, void *partial, void *arg);
typedef void tpool_merge_fn(void *earlier, const void *later, void *arg);
int tpool_parallel_reduce(struct tpool *pool, size_t begin, size_t end, size_t grain,
                          tpool_fold_fn *fold, tpool_merge_fn *merge, void *arg, void *value,
                          size_t size);

/* ---- Stepped pools ----
 *
 * A stepped pool admits, counts and shuts down as any other, but its workers are only records, and
 * move when the caller says. The thread factory gives them names and nothing else. */

struct tpool_worker;

struct tpool_step {
    struct tpool_task task;
    struct tpool_worker *worker; /* private */
    const char *name;            /* the worker's; valid until the step is finished */
    unsigned number;             /* the N of NAME-N */
    void *reserved[2];
};

/* Starts the next task that a worker has been handed, or a timer that is due. False if none. */
bool tpool_step_take(struct tpool *pool, struct tpool_step *step);

/* Starts a step for work that is under way already, on a new worker, even if the pool is paused or
 * has max of them. Fails with -ESHUTDOWN, -ENOMEM or -EINVAL. */
int tpool_step_adopt(struct tpool *pool, const struct tpool_task *task, struct tpool_step *step);

/* Optional: calls the task here as its worker would, between the before and after hooks, and
 * returns its code. */
int tpool_step_run(const struct tpool_step *step);

/* Ends the run with that code, and frees its worker. Once for each step taken. */
void tpool_step_finish(const struct tpool_step *step, int code);

/* Retires the workers whose keep-alive has passed. Returns when the next keep-alive ends or, if a
 * worker is free for it, the next timer is due; TPOOL_FOREVER if never. */
int64_t tpool_step_expire(struct tpool *pool);

/* Expires, then takes, runs and finishes until nothing is left to take. Returns how many ran. */
size_t tpool_step_all(struct tpool *pool);

/* ---- The timer heap on its own ----
 *
 * It has no thread, lock or clock: the caller serialises the calls, and passes the time in any
 * unit. A timer takes 56 bytes, and an empty heap next to nothing. */

struct tpool_timers;
typedef void tpool_timer_fn(void *arg);

/* Fails with -ENOMEM. */
int tpool_timers_create(struct tpool_timers **timers);

/* Pending timers do not fire. NULL is fine. Not from a timer's callback. */
void tpool_timers_destroy(struct tpool_timers *timers);

/* Equal deadlines fire in the order added. The handle may be NULL. Fails with -ENOMEM, or
 * -EINVAL if fn is NULL. */
int tpool_timers_add(struct tpool_timers *timers, int64_t deadline, tpool_timer_fn *fn, void *arg,
                     tpool_timer *timer);

/* True if the timer was pending, and now will not fire. */
bool tpool_timers_cancel(struct tpool_timers *timers, tpool_timer timer);

/* Gives a pending timer a new deadline, keeping its handle. Fails as tpool_timer_reset() does. */
int tpool_timers_reset(struct tpool_timers *timers, tpool_timer timer, int64_t deadline);

size_t tpool_timers_count(const struct tpool_timers *timers);

/* When to call tpool_timers_run() next: the earliest deadline, or TPOOL_FOREVER if there is none.
 * No call clears more than a few hundred cancelled or reset timers, so just after more than that at
 * the front were changed the answer may be early. It is never late. */
int64_t tpool_timers_next(struct tpool_timers *timers);

/* Fires, in order, up to `limit` timers whose deadline is at or before now, and returns how many.
 * A timer has ended by the time its callback runs. Callbacks may add and cancel; a timer that they
 * add fires in this same call if it is due. */
size_t tpool_timers_run(struct tpool_timers *timers, int64_t now, size_t limit);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
