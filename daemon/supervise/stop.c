/* A worker connects and then reads job->stop; a request sets job->stop and then looks for a
 * connection. Both are sequentially consistent, so one of them sees the other. */
#include "supervise/stop.h"

#include <pthread.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <unistd.h>

/* Held while a request uses a line, and to free one. */
static pthread_mutex_t lines_lock = PTHREAD_MUTEX_INITIALIZER;

static void free_line(void *data)
{
    struct stop_line *line = data;
    pthread_mutex_lock(&lines_lock);
    close(line->fd);
    g_free(line);
    pthread_mutex_unlock(&lines_lock);
}

struct stop_line *stop_connect(struct job *job)
{
    static GPrivate own_line = G_PRIVATE_INIT(free_line);

    struct stop_line *line = g_private_get(&own_line);
    if (!line) {
        int fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
        if (fd < 0)
            return NULL;
        line = g_new0(struct stop_line, 1);
        line->fd = fd;
        g_private_set(&own_line, line);
    }
    atomic_store(&job->handle, line);
    return line;
}

/* Under the lock, so that a late request cannot kill the next job's child. */
void stop_disconnect(struct job *job)
{
    pthread_mutex_lock(&lines_lock);
    atomic_store(&job->handle, NULL);
    pthread_mutex_unlock(&lines_lock);
}

void stop_acknowledge(const struct stop_line *line)
{
    eventfd_t count;
    eventfd_read(line->fd, &count);
}

void stop_request(struct job *job, enum stop_level level)
{
    pthread_mutex_lock(&lines_lock);
    if (level > atomic_load(&job->stop))
        atomic_store(&job->stop, level);

    struct stop_line *line = atomic_load(&job->handle);
    if (line) {
        eventfd_write(line->fd, 1);
        pid_t starting = atomic_load(&line->starting);
        if (starting > 0 && level == STOP_KILL)
            kill(starting, SIGKILL);
    }
    pthread_mutex_unlock(&lines_lock);
}
