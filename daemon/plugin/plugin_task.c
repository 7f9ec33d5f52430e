/* A job keeps its task_conf, which keeps its group, which keeps the plugin loaded. So a reload
 * never unloads code that is running. */
#include "plugin/plugin_task.h"

struct plugin_group {
    struct plugin_disposal disposal; /* first, so that a cast leads back from it */
    atomic_uint references;
    struct plugin_file *file;
    plugin_defer *defer;
    void *context;
};

struct plugin_task {
    struct plugin_disposal disposal; /* likewise */
    struct plugin_group *group;

    /* In-process only. A run takes it, so a run that overlaps finds none and sets up its own. */
    _Atomic(struct plugin_instance *) instance;
};

static void dispose_group(struct plugin_disposal *disposal)
{
    plugin_file_unref(((struct plugin_group *)disposal)->file);
    g_free(disposal);
}

struct plugin_group *plugin_group_new(struct plugin_file *file, plugin_defer *defer, void *context)
{
    struct plugin_group *group = g_new(struct plugin_group, 1);
    *group = (struct plugin_group){
        .disposal = { dispose_group, group },
        .references = 1,
        .file = file,
        .defer = defer,
        .context = context,
    };
    return group;
}

void plugin_group_unref(struct plugin_group *group)
{
    if (atomic_fetch_sub(&group->references, 1) == 1)
        group->defer(group->context, &group->disposal);
}

int plugin_group_fd(const struct plugin_group *group)
{
    return plugin_file_fd(group->file);
}

static void dispose_task(struct plugin_disposal *disposal)
{
    struct plugin_task *task = (struct plugin_task *)disposal;
    plugin_instance_free(atomic_load(&task->instance));
    plugin_group_unref(task->group);
    g_free(task);
}

static void release_task(void *prepared)
{
    struct plugin_task *task = prepared;
    if (atomic_load(&task->instance))
        task->group->defer(task->group->context, &task->disposal);
    else
        dispose_task(&task->disposal);
}

void plugin_task_attach(struct task_conf *conf, struct plugin_group *group)
{
    struct plugin_task *task = g_new(struct plugin_task, 1);
    *task = (struct plugin_task){ .disposal.run = dispose_task, .group = group };
    atomic_fetch_add(&group->references, 1);
    conf->prepared = task;
    conf->release_prepared = release_task;
}

const struct plugin_group *plugin_task_group(const struct task_conf *conf)
{
    return ((const struct plugin_task *)conf->prepared)->group;
}

static struct plugin_instance *take_instance(const struct task_conf *conf, struct plugin_port *port,
                                             char **error)
{
    struct plugin_task *task = conf->prepared;
    struct plugin_instance *instance = atomic_exchange(&task->instance, NULL);
    if (instance)
        return instance;
    const struct tpoold_plugin *plugin = plugin_file_load(task->group->file, error);
    return plugin ? plugin_instance_new(plugin, conf->name, conf->plugin_args, port, error) : NULL;
}

bool plugin_task_run(const struct task_conf *conf, struct plugin_port *port, char **error)
{
    struct plugin_task *task = conf->prepared;
    struct plugin_instance *instance = take_instance(conf, port, error);
    if (!instance)
        return false;
    bool ok = plugin_instance_run(instance, port, error);
    plugin_instance_free(atomic_exchange(&task->instance, instance));
    return ok;
}

const char *job_input(const struct job *job, size_t *length)
{
    /* A program that expects its own script there must not be fed another task's output. */
    if (job->spec->input && !job->task->stdin_text)
        return g_bytes_get_data(job->spec->input, length);
    *length = job->task->stdin_text ? strlen(job->task->stdin_text) : 0;
    return job->task->stdin_text;
}
