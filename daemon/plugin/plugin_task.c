/* A job keeps its task_conf, which keeps its group, which keeps the plugin loaded. So a reload
 * never unloads code that is running. */
#include "plugin/plugin_task.h"

#include "plugin/host_pool.h"
#include "supervise/keeper.h"

struct plugin_group {
    const struct system *system;
    atomic_uint references;
    struct plugin_file *file;
    struct host_pool *hosts;
    struct errand disposal;
};

struct plugin_task {
    struct plugin_group *group;

    /* In-process only. A run takes it, so a run that overlaps finds none and sets up its own. */
    _Atomic(struct plugin_instance *) instance;
    struct errand disposal;
};

struct daemon_port {
    struct plugin_port port;
    struct job *job;
    struct output *output;
};

static void dispose_group(void *context)
{
    struct plugin_group *group = context;
    host_pool_free(group->hosts);
    plugin_file_unref(group->file);
    g_free(group);
}

struct plugin_group *plugin_group_new(const struct system *system, struct plugin_file *file)
{
    struct plugin_group *group = g_new(struct plugin_group, 1);
    *group = (struct plugin_group){
        .system = system,
        .references = 1,
        .file = file,
        .hosts = host_pool_new(system, plugin_file_fd(file)),
        .disposal = { .run = dispose_group, .context = group },
    };
    return group;
}

void plugin_group_unref(struct plugin_group *group)
{
    if (atomic_fetch_sub(&group->references, 1) == 1)
        keeper_defer(group->system->cleaner, &group->disposal);
}

static void dispose_task(void *context)
{
    struct plugin_task *task = context;
    plugin_instance_free(atomic_load(&task->instance));
    plugin_group_unref(task->group);
    g_free(task);
}

static void release_task(void *prepared)
{
    struct plugin_task *task = prepared;
    if (atomic_load(&task->instance))
        keeper_defer(task->group->system->cleaner, &task->disposal);
    else
        dispose_task(task);
}

void plugin_task_attach(struct task_conf *conf, struct plugin_group *group)
{
    struct plugin_task *task = g_new(struct plugin_task, 1);
    *task = (struct plugin_task){
        .group = group,
        .disposal = { .run = dispose_task, .context = task },
    };
    atomic_fetch_add(&group->references, 1);
    conf->prepared = task;
    conf->release_prepared = release_task;
}

void plugin_execute_hosted(const struct watch *watch, const struct setting *setting)
{
    const struct plugin_task *task = watch->job->task->prepared;
    host_pool_execute(task->group->hosts, watch, setting);
}

static void write_output(struct plugin_port *port, const char *text, size_t length)
{
    output_write(((struct daemon_port *)port)->output, STREAM_STDOUT, text, length);
}

static bool stop_requested(struct plugin_port *port)
{
    return atomic_load(&((struct daemon_port *)port)->job->stop) != STOP_NONE;
}

static struct plugin_instance *take_instance(struct job *job, struct plugin_port *port)
{
    struct plugin_task *task = job->task->prepared;
    struct plugin_instance *instance = atomic_exchange(&task->instance, NULL);
    if (instance)
        return instance;

    char **error = &job->outcome.error;
    const struct tpoold_plugin *plugin = plugin_file_load(task->group->file, error);
    return plugin
               ? plugin_instance_new(plugin, job->task->name, job->task->plugin_args, port, error)
               : NULL;
}

void plugin_execute_in_process(struct job *job, struct output *output)
{
    struct daemon_port daemon = {
        .port = { write_output, stop_requested, job->spec->id, job->spec->attempt, NULL, 0 },
        .job = job,
        .output = output,
    };
    daemon.port.input = job_input(job, &daemon.port.input_length);

    struct plugin_instance *instance = take_instance(job, &daemon.port);
    job->outcome.ok = instance && plugin_instance_run(instance, &daemon.port, &job->outcome.error);
    job->outcome.exit_status = !job->outcome.ok;

    struct plugin_task *task = job->task->prepared;
    if (instance)
        plugin_instance_free(atomic_exchange(&task->instance, instance));
}
