/* Most plugin runs are over long before a new host could start. So when every CPU already has a
 * busy host, a run waits its turn for one, and starts another only if the line has stopped moving.
 * A thousand quick runs then share a few hosts, while slow ones hold the rest up for a moment. */
#include "plugin/host_pool.h"

#include "base/fd.h"
#include "base/thread.h"
#include "plugin/host.h"
#include "supervise/lease.h"

#include <pthread.h>
#include <sys/timerfd.h>

#define PATIENCE (5 * USEC_MS)
#define LINE_PATIENCE (2 * USEC_MS)
#define SPARE_LIFETIME (30 * USEC_SEC)
#define TEARDOWN_TIME (2 * USEC_SEC)

struct host_pool {
    const struct system *system;
    int plugin_fd;
    unsigned cpu_count;

    pthread_mutex_t line; /* held by the first of those who wait; taken before lock */

    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t returned;
    GPtrArray *idle; /* longest idle first */
    unsigned busy;   /* those being started too */
    usec_t line_moved;
    int timer_fd; /* ends spare hosts; -1 until there is one */
    bool timer_is_set;
    struct errand trimming;
};

/* Equal for runs that can share a host. */
static GString *signature_of(const struct job *job, const struct setting *setting)
{
    const struct task_conf *task = job->task;
    const uint64_t numbers[] = { task->has_nice, task->nice, task->limits.memory,
                                 task->limits.open_files };
    GString *signature = g_string_sized_new(120);
    g_string_append_len(signature, (const char *)numbers, sizeof numbers);

    /* A host inherits its pool's CPUs and nice from the worker that starts it. */
    g_string_append_c(g_string_append(signature, job->pool), '\0');
    if (setting->account->ids)
        g_string_append(signature, setting->account->ids);
    for (char **entry = setting->envp; *entry; entry++)
        if (is_start_up_variable(*entry))
            g_string_append(g_string_append_c(signature, '\0'), *entry);
    return signature;
}

/* Looks among the idle hosts from place `from` on, warmest first. */
static int find_idle(const struct host_pool *pool, const GString *signature, int from)
{
    for (int place = (int)pool->idle->len - 1; place >= from; place--)
        if (g_string_equal(((struct host *)pool->idle->pdata[place])->signature, signature))
            return place;
    return -1;
}

static int wait_in_line(struct host_pool *pool, const GString *signature)
{
    usec_t arrived = g_get_monotonic_time();
    pthread_mutex_unlock(&pool->lock);
    pthread_mutex_lock(&pool->line);
    pthread_mutex_lock(&pool->lock);

    usec_t deadline = MAX(arrived + PATIENCE, pool->line_moved + LINE_PATIENCE);
    int place;
    for (bool has_time = true; (place = find_idle(pool, signature, 0)) < 0 && has_time;)
        has_time = cond_wait_until(&pool->returned, &pool->lock, deadline);

    pool->line_moved = g_get_monotonic_time();
    pthread_mutex_unlock(&pool->line);
    return place;
}

/* NULL is leave to start a host. Either way, give_back() must follow. */
static struct host *take(struct host_pool *pool, const GString *signature)
{
    pthread_mutex_lock(&pool->lock);
    int place = find_idle(pool, signature, 0);
    if (place < 0 && pool->busy >= pool->cpu_count)
        place = wait_in_line(pool, signature);
    struct host *host = place < 0 ? NULL : g_ptr_array_steal_index(pool->idle, place);
    pool->busy++;
    if (host)
        host->is_crowded = pool->busy > pool->cpu_count;
    pthread_mutex_unlock(&pool->lock);
    return host;
}

static void set_timer(struct host_pool *pool)
{
    if (pool->timer_fd < 0) {
        pool->timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
        if (!keeper_watch(pool->system->cleaner, pool->timer_fd, &pool->trimming))
            fd_close(&pool->timer_fd);
    }
    struct itimerspec when = { .it_value.tv_sec = SPARE_LIFETIME / USEC_SEC };
    pool->timer_is_set = timerfd_settime(pool->timer_fd, 0, &when, NULL) == 0;
}

/* host is NULL if it cannot be used again. */
static void give_back(struct host_pool *pool, struct host *host)
{
    pthread_mutex_lock(&pool->lock);
    pool->busy--;
    if (host) {
        if (!pool->timer_is_set && find_idle(pool, host->signature, 0) >= 0)
            set_timer(pool);
        host->idle_since = g_get_monotonic_time();
        g_ptr_array_add(pool->idle, host);
        pthread_cond_signal(&pool->returned);
    }
    pthread_mutex_unlock(&pool->lock);
}

static void end_hosts(GPtrArray *hosts)
{
    for (guint i = 0; i < hosts->len; i++)
        host_dismiss(hosts->pdata[i]);
    usec_t deadline = g_get_monotonic_time() + TEARDOWN_TIME;
    for (guint i = 0; i < hosts->len; i++)
        host_free(hosts->pdata[i], deadline);
    g_ptr_array_unref(hosts);
}

/* The warmest host of each signature stays for good; the others are spares. */
static void trim(void *context)
{
    struct host_pool *pool = context;
    GPtrArray *expired = g_ptr_array_new();
    usec_t now = g_get_monotonic_time();
    bool has_spares = false;

    pthread_mutex_lock(&pool->lock);
    for (int place = (int)pool->idle->len - 1; place >= 0; place--) {
        struct host *host = pool->idle->pdata[place];
        if (find_idle(pool, host->signature, place + 1) < 0)
            continue;
        if (now - host->idle_since >= SPARE_LIFETIME)
            g_ptr_array_add(expired, g_ptr_array_steal_index(pool->idle, place));
        else
            has_spares = true;
    }
    uint64_t expirations;
    pool->timer_is_set = read(pool->timer_fd, &expirations, sizeof expirations) < 0;
    if (has_spares)
        set_timer(pool);
    pthread_mutex_unlock(&pool->lock);
    end_hosts(expired);
}

struct host_pool *host_pool_new(const struct system *system, int plugin_fd)
{
    struct host_pool *pool = g_new(struct host_pool, 1);
    *pool = (struct host_pool){
        .system = system,
        .plugin_fd = plugin_fd,
        .cpu_count = g_get_num_processors(),
        .idle = g_ptr_array_new(),
        .timer_fd = -1,
        .trimming = { .run = trim, .context = pool },
    };
    pthread_mutex_init(&pool->line, NULL);
    pthread_mutex_init(&pool->lock, NULL);
    pthread_cond_init(&pool->returned, NULL);
    return pool;
}

void host_pool_free(struct host_pool *pool)
{
    end_hosts(pool->idle);
    if (pool->timer_fd >= 0)
        keeper_unwatch(pool->system->cleaner, pool->timer_fd);
    fd_close(&pool->timer_fd);
    pthread_cond_destroy(&pool->returned);
    pthread_mutex_destroy(&pool->lock);
    pthread_mutex_destroy(&pool->line);
    g_free(pool);
}

static void end_host(void *host)
{
    host_free(host, g_get_monotonic_time() + TEARDOWN_TIME);
}

static void retire(struct host *host)
{
    host_dismiss(host);
    host->retirement = (struct errand){ .run = end_host, .context = host };
    keeper_defer(host->system->cleaner, &host->retirement);
}

static GString *request_for(const struct job *job, const struct setting *setting, bool is_crowded)
{
    GString *request = host_request_new(&(struct host_request){
        .verb = HOST_RUN,
        .run = job->spec->id,
        .attempt = job->spec->attempt,
        .umask = setting->umask,
        .cpu_limit = job->task->limits.cpu_time,
        .directory_is_optional = setting->directory_is_optional,
        .is_crowded = is_crowded,
    });
    host_request_add(request, job->task->name);
    host_request_add(request, job->task->plugin_args);
    host_request_add(request, setting->directory);
    for (char **entry = setting->envp; *entry; entry++)
        host_request_add(request, *entry);
    host_request_end(request, setting->input, setting->input_length);
    return request;
}

static struct job_outcome outcome_of(const struct host_reply *reply)
{
    bool ok = reply->verdict == HOST_OK;
    return (struct job_outcome){
        .ok = ok,
        .exit_status = !ok,
        .cpu = reply->cpu,
        .max_rss_kb = reply->max_rss_kb,
        .error = ok ? NULL : g_strdup(reply->message),
    };
}

/* Returns false if the host did not get the run. */
static bool hand_over(struct host *host, const struct watch *watch, const struct setting *setting)
{
    const struct tree *tree = &host->process.tree;
    struct lease *lease = watch->job->lease;
    if (lease && !lease_sign(lease, tree->leader, tree->cgroup ? tree->cgroup->number : 0))
        return false;
    g_autoptr(GString) request = request_for(watch->job, setting, host->is_crowded);
    return host_send(host, request, watch);
}

/* Returns the host if it is fit for another run. */
static struct host *finish_run(struct host *host, bool has_begun, const struct watch *watch,
                               const struct setting *setting)
{
    struct job *job = watch->job;
    struct host_reply reply;
    bool has_reply = has_begun && host_receive(host, &reply, watch);
    bool is_stopped = atomic_load(&job->stop) != STOP_NONE;
    bool has_ended = is_stopped || !has_reply;
    if (has_ended)
        host_wind_up(host, !is_stopped, watch);

    bool is_overdue = process_end_lease(&host->process, host->system, watch) ||
                      (job->kill_at && !has_reply && boot_time() >= job->kill_at);
    if (has_reply) {
        job->outcome = outcome_of(&reply);
        host->cpu += reply.cpu;
        if (!has_ended && !is_overdue && !reply.is_spent)
            return host;
    } else {
        host_reap(host, setting, &job->outcome);
        if (is_overdue)
            process_explain_overdue(&job->outcome);
    }
    retire(host);
    return NULL;
}

void host_pool_execute(struct host_pool *pool, const struct watch *watch,
                       const struct setting *setting)
{
    struct job *job = watch->job;
    g_autoptr(GString) signature = signature_of(job, setting);

    /* A host that has died while it was idle is no fault of this run. */
    struct host *host = take(pool, signature);
    bool has_begun = host && hand_over(host, watch, setting);
    if (!has_begun) {
        g_clear_pointer(&host, retire);
        host = host_start(pool->system, job->task, setting, pool->plugin_fd, &job->outcome);
    }
    if (host && !has_begun) {
        host->signature = g_steal_pointer(&signature);
        has_begun = hand_over(host, watch, setting);
    }
    give_back(pool, host ? finish_run(host, has_begun, watch, setting) : NULL);
}
