/* A job keeps its task_conf, which keeps its group, which keeps the plugin loaded. So a reload
 * never unloads code that is running. */
#include "plugin/plugin_task.h"

#include "base/fd.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

/* A plugin as it was when the config was loaded: a sealed copy in memory. Rebuilding the file
 * cannot disturb running code, and nothing runs that was not checked. */

enum { SIZE_MAX_BYTES = 256 * 1024 * 1024 };

struct plugin_file {
    int fd;
    char *digest;
    unsigned references; /* under files_lock */

    pthread_mutex_t load_lock; /* guards library */
    struct plugin_library library;
};

/* One list for the process, as there is one dynamic loader. */
static pthread_mutex_t files_lock = PTHREAD_MUTEX_INITIALIZER;
static GPtrArray *files;

static const char *copy(int to, int from)
{
    struct stat status;
    if (fstat(from, &status) < 0 || !S_ISREG(status.st_mode))
        return "it is not a regular file";
    if (status.st_size > SIZE_MAX_BYTES)
        return "it is larger than 256 MB";
    for (ssize_t left = status.st_size, sent; left > 0; left -= sent)
        if ((sent = sendfile(to, from, NULL, left)) <= 0)
            return sent < 0 ? g_strerror(errno) : "it shrank while it was read";
    return NULL;
}

static char *digest_of(int fd)
{
    g_autoptr(GChecksum) checksum = g_checksum_new(G_CHECKSUM_SHA256);
    guchar buffer[16 * 1024];
    ssize_t length;
    for (off_t offset = 0; (length = pread(fd, buffer, sizeof buffer, offset)) > 0;
         offset += length)
        g_checksum_update(checksum, buffer, length);
    return g_strdup(g_checksum_get_string(checksum));
}

static gboolean has_digest(const void *file, const void *digest)
{
    return strcmp(((const struct plugin_file *)file)->digest, digest) == 0;
}

/* Copies the open file. Equal copies share one, so a reload loads only what has changed. */
static struct plugin_file *plugin_file_read(int fd, char **error)
{
    int copy_fd = memfd_create("tpoold-plugin", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    const char *fault = copy_fd < 0 ? g_strerror(errno) : copy(copy_fd, fd);
    if (!fault && fcntl(copy_fd, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_GROW | F_SEAL_SHRINK) < 0)
        fault = g_strerror(errno);
    if (fault) {
        *error = g_strdup(fault);
        fd_close(&copy_fd);
        return NULL;
    }
    g_autofree char *digest = digest_of(copy_fd);

    pthread_mutex_lock(&files_lock);
    if (!files)
        files = g_ptr_array_new();
    struct plugin_file *file;
    guint place;
    if (g_ptr_array_find_with_equal_func(files, digest, has_digest, &place)) {
        file = files->pdata[place];
        close(copy_fd);
    } else {
        file = g_new(struct plugin_file, 1);
        *file = (struct plugin_file){ .fd = copy_fd, .digest = g_steal_pointer(&digest) };
        pthread_mutex_init(&file->load_lock, NULL);
        g_ptr_array_add(files, file);
    }
    file->references++;
    pthread_mutex_unlock(&files_lock);
    return file;
}

/* May run the plugin's destructors. */
static void plugin_file_unref(struct plugin_file *file)
{
    pthread_mutex_lock(&files_lock);
    bool is_last = --file->references == 0;
    if (is_last)
        g_ptr_array_remove_fast(files, file);
    pthread_mutex_unlock(&files_lock);
    if (!is_last)
        return;

    if (plugin_library_close(&file->library, file->fd))
        close(file->fd);
    pthread_mutex_destroy(&file->load_lock);
    g_free(file->digest);
    g_free(file);
}

/* Loads it into this process, unless that is done. */
static const struct tpoold_plugin *plugin_file_load(struct plugin_file *file, char **error)
{
    pthread_mutex_lock(&file->load_lock);
    if (!file->library.plugin)
        plugin_library_open(&file->library, file->fd, error);
    const struct tpoold_plugin *plugin = file->library.plugin;
    pthread_mutex_unlock(&file->load_lock);
    return plugin;
}

/* Groups and tasks */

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

struct plugin_group *plugin_group_new(int fd, plugin_defer *defer, void *context, char **error)
{
    struct plugin_file *file = plugin_file_read(fd, error);
    if (!file)
        return NULL;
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
    return group->file->fd;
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
