#include "plugin/in_process.h"

#include "base/clock.h"
#include "output/feed.h"
#include "plugin/plugin_task.h"
#include "schedule/shared.h"

#include <errno.h>
#include <pthread.h>
#include <tpool.h>

struct in_process {
    struct outputs *outputs;
    struct event_bus *events;
    pthread_mutex_t lock; /* guards pools */
    GHashTable *pools;    /* name -> struct thread_pool */

    atomic_bool is_closed;
    atomic_uint unfinished, calling_out;
};

struct thread_pool {
    struct in_process *runner;
    struct tpool *threads;
    const struct pool_conf *conf; /* as of its latest job */
    char *name;
};

struct plugin_run {
    bool is_in_process;
    struct plugin_port port;
    struct in_process *runner;
    struct job *job;
    struct feed *feed; /* made by the first line */

    pthread_mutex_t lock; /* guards deadlines */
    struct deadlines deadlines;
};

/* While a thread reports an end, it takes the next job of its pool itself, which saves a wake-up.
 */
static _Thread_local struct {
    const struct pool_conf *open_to;
    struct plugin_run *next;
} this_thread;

static struct plugin_run *run_of(struct plugin_port *port)
{
    return (void *)((char *)port - offsetof(struct plugin_run, port));
}

/* Returns false once the runner is closed; else closing waits for end_calling_out(). */
static bool begin_calling_out(struct in_process *runner)
{
    runner->calling_out++;
    if (!runner->is_closed)
        return true;
    runner->calling_out--;
    return false;
}

static void end_calling_out(struct in_process *runner)
{
    runner->calling_out--;
}

static void write_output(struct plugin_port *port, const char *text, size_t length)
{
    struct plugin_run *run = run_of(port);
    if (!begin_calling_out(run->runner))
        return;
    if (!run->feed) {
        struct feed_options options = feed_options_of(run->job);
        run->feed = feed_new(run->runner->outputs, &options);
    }
    feed_print(run->feed, STREAM_STDOUT, text, length);
    end_calling_out(run->runner);
}

static enum run_result stopped_as(struct plugin_run *run, usec_t now)
{
    pthread_mutex_lock(&run->lock);
    deadlines_pass(&run->deadlines, now);
    enum run_result result = run->deadlines.level ? run->deadlines.stopped_as : RESULT_NONE;
    pthread_mutex_unlock(&run->lock);
    return result;
}

static bool stop_requested(struct plugin_port *port)
{
    return stopped_as(run_of(port), boot_time()) != RESULT_NONE;
}

static void execute(struct plugin_run *run)
{
    struct job *job = run->job;
    struct job_outcome outcome = { .exit_status = -1 };
    run->port.input = job_input(job, &run->port.input_length);
    if (!stop_requested(&run->port)) {
        outcome.ok = plugin_task_run(job->task, &run->port, &outcome.error);
        outcome.exit_status = !outcome.ok;
    }
    outcome.ended = boot_time();
    outcome.stopped_as = stopped_as(run, outcome.ended);

    bool is_open = begin_calling_out(run->runner);
    run->runner->unfinished--;
    if (!is_open) {
        g_free(outcome.error);
        return;
    }
    if (run->feed)
        feed_finish(run->feed, &outcome);
    job->outcome = outcome;
    this_thread.open_to = job->pool;
    job->ended(job);
    this_thread.open_to = NULL;
    end_calling_out(run->runner);
}

static void free_run(struct plugin_run *run)
{
    feed_free(run->feed);
    pthread_mutex_destroy(&run->lock);
    g_free(run);
}

static int work(void *first)
{
    const struct pool_conf *conf = shared_ref((void *)((struct plugin_run *)first)->job->pool);
    for (struct plugin_run *run = first; run; run = g_steal_pointer(&this_thread.next)) {
        execute(run);
        free_run(run);
    }
    pool_conf_unref(conf);
    return 0;
}

static struct tpool_threads threads_of(const struct pool_conf *conf, unsigned cpus[CPU_SETSIZE])
{
    struct tpool_threads threads = {
        .name = conf->thread_name ? conf->thread_name : conf->name,
        .stack_size = conf->stack_size,
        .cpus = conf->cpus ? cpus : NULL,
        .set_nice = conf->has_nice,
        .nice = conf->nice,
    };
    for (unsigned cpu = 0; conf->cpus && cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, conf->cpus))
            cpus[threads.cpu_count++] = cpu;
    return threads;
}

static bool have_same_threads(const struct pool_conf *a, const struct pool_conf *b)
{
    bool same_cpus = a->cpus && b->cpus ? CPU_EQUAL(a->cpus, b->cpus) : a->cpus == b->cpus;
    return same_cpus && g_strcmp0(a->thread_name, b->thread_name) == 0 &&
           a->stack_size == b->stack_size && a->has_nice == b->has_nice && a->nice == b->nice;
}

/* work() never fails, so this is a thread that could not be set up. */
static void on_failed(G_GNUC_UNUSED const struct tpool_task *task,
                      const struct tpool_outcome *outcome, void *context)
{
    struct thread_pool *pool = context;
    event_bus_say(pool->runner->events, EVENT_TROUBLE, "pool %s: %s", pool->name, outcome->message);
}

static void free_pool(void *data)
{
    struct thread_pool *pool = data;
    tpool_destroy(pool->threads);
    pool_conf_unref(pool->conf);
    g_free(pool->name);
    g_free(pool);
}

static gboolean has_no_threads(G_GNUC_UNUSED void *name, void *pool, G_GNUC_UNUSED void *unused)
{
    return tpool_get_stats(((struct thread_pool *)pool)->threads).pool_size == 0;
}

/* Takes the place of those that are unused, since a reload may have removed them. */
static struct thread_pool *add_pool(struct in_process *runner, const char *name)
{
    struct thread_pool *pool = g_new(struct thread_pool, 1);
    *pool = (struct thread_pool){ .runner = runner, .name = g_strdup(name) };
    struct tpool_config config = tpool_cached();
    config.settings.max = TPOOL_MAX_THREADS;
    config.hooks.failed = on_failed;
    config.context = pool;
    if (tpool_create(&config, &pool->threads) < 0) {
        free_pool(pool);
        return NULL;
    }
    g_hash_table_foreach_remove(runner->pools, has_no_threads, NULL);
    g_hash_table_insert(runner->pools, pool->name, pool);
    return pool;
}

/* Returns 0 or a negative errno. */
static int offer(struct in_process *runner, struct plugin_run *run)
{
    const struct pool_conf *conf = run->job->pool;
    struct thread_pool *pool = g_hash_table_lookup(runner->pools, conf->name);
    if (!pool && !(pool = add_pool(runner, conf->name)))
        return -ENOMEM;
    if (pool->conf != conf) {
        if (!pool->conf || !have_same_threads(pool->conf, conf)) {
            unsigned cpus[CPU_SETSIZE];
            struct tpool_threads threads = threads_of(conf, cpus);
            int failure = tpool_set_threads(pool->threads, &threads);
            if (failure)
                return failure;
        }
        pool_conf_unref(pool->conf);
        pool->conf = shared_ref((void *)conf);
    }
    return tpool_offer(pool->threads, &(struct tpool_task){ .fn = work, .arg = run }, NULL);
}

int in_process_start(struct in_process *runner, struct job *job)
{
    struct plugin_run *run = job->handle = g_new(struct plugin_run, 1);
    *run = (struct plugin_run){
        .is_in_process = true,
        .port = { write_output, stop_requested, job->spec->id, job->spec->attempt, NULL, 0 },
        .runner = runner,
        .job = job,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .deadlines = job->deadlines,
    };
    runner->unfinished++;
    if (this_thread.open_to == job->pool && !this_thread.next) {
        this_thread.next = run;
        return 0;
    }
    pthread_mutex_lock(&runner->lock);
    int failure = offer(runner, run);
    pthread_mutex_unlock(&runner->lock);
    if (failure) {
        runner->unfinished--;
        free_run(run);
    }
    return failure == -ECHILD ? EAGAIN : -failure;
}

void in_process_stop(struct job *job, enum run_result reason, enum stop_level level)
{
    struct plugin_run *run = job->handle;
    usec_t now = boot_time();
    pthread_mutex_lock(&run->lock);
    deadlines_pass(&run->deadlines, now);
    deadlines_stop(&run->deadlines, reason, level, now);
    pthread_mutex_unlock(&run->lock);
}

void in_process_renew(struct job *job, const struct fleet_lease *lease)
{
    struct plugin_run *run = job->handle;
    pthread_mutex_lock(&run->lock);
    deadlines_pass(&run->deadlines, boot_time());
    run->deadlines.lease_term_at = lease->term_at;
    run->deadlines.lease_kill_at = lease->kill_at;
    pthread_mutex_unlock(&run->lock);
}

struct in_process *in_process_new(struct outputs *outputs, struct event_bus *events)
{
    struct in_process *runner = g_new(struct in_process, 1);
    *runner = (struct in_process){
        .outputs = outputs,
        .events = events,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .pools = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, free_pool),
    };
    return runner;
}

bool in_process_close(struct in_process *runner)
{
    runner->is_closed = true;
    while (runner->calling_out > 0)
        g_usleep(100);
    return runner->unfinished == 0;
}

void in_process_free(struct in_process *runner)
{
    g_hash_table_unref(runner->pools);
    pthread_mutex_destroy(&runner->lock);
    g_free(runner);
}
