/* For LD_PRELOAD: adds 5 ms to each sync, as on a real disk. */
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The daemon's jobs are not to pay for loading this. */
__attribute__((constructor)) static void spare_children(void)
{
    unsetenv("LD_PRELOAD");
}

static int sync_slowly(long call, int fd)
{
    usleep(5000);
    return (int)syscall(call, fd);
}

int fsync(int fd)
{
    return sync_slowly(SYS_fsync, fd);
}

int fdatasync(int fildes)
{
    return sync_slowly(SYS_fdatasync, fildes);
}
