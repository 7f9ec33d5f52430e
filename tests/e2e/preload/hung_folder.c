/* For LD_PRELOAD: a watched folder named "hung" never answers. A file in it tells that it was
 * asked.
 */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

__attribute__((constructor)) static void spare_the_children(void)
{
    unsetenv("LD_PRELOAD");
}

int inotify_add_watch(int fd, const char *name, uint32_t mask)
{
    const char *last = strrchr(name, '/');
    if (!last || strcmp(last, "/hung") != 0)
        return (int)syscall(SYS_inotify_add_watch, fd, name, mask);
    mknodat(open(name, O_PATH | O_CLOEXEC), "asked", S_IFREG | 0600, 0);
    for (;;)
        pause();
}
