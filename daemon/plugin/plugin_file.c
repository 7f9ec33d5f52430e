#include "plugin/plugin_file.h"

#include "base/fd.h"

#include <fcntl.h>
#include <glib.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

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

struct plugin_file *plugin_file_read(int fd, char **error)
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

void plugin_file_unref(struct plugin_file *file)
{
    if (!file)
        return;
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

int plugin_file_fd(const struct plugin_file *file)
{
    return file->fd;
}

const struct tpoold_plugin *plugin_file_load(struct plugin_file *file, char **error)
{
    pthread_mutex_lock(&file->load_lock);
    if (!file->library.plugin)
        plugin_library_open(&file->library, file->fd, error);
    const struct tpoold_plugin *plugin = file->library.plugin;
    pthread_mutex_unlock(&file->load_lock);
    return plugin;
}
