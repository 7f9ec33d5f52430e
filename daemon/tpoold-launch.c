/* Becomes a task's user, then its program. The daemon cannot do this in its own child, which
 * shares the daemon's memory until it executes something. The arguments are in runner/exec.h. */
#include "supervise/exec.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <limits.h>
#include <linux/capability.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { ID_USER, ID_GROUP, ID_FIRST_SUPPLEMENTARY };

/* A daemon that changes user by capability, without being root, would pass the capability on. */
static bool drop_capabilities(void)
{
    struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = { 0 };
    return syscall(SYS_capset, &header, none) == 0;
}

static bool become(char *text)
{
    static id_t ids[ID_FIRST_SUPPLEMENTARY + NGROUPS_MAX];
    size_t count = 0;
    while (text && count < sizeof ids / sizeof *ids)
        ids[count++] = strtoul(strsep(&text, ":"), NULL, 10);
    if (text || count < ID_FIRST_SUPPLEMENTARY) {
        errno = EINVAL;
        return false;
    }

    /* Only its owner can open a pipe again, as `echo >/dev/stderr` does. */
    uid_t uid = ids[ID_USER];
    gid_t gid = ids[ID_GROUP];
    for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++)
        if (fchown(fd, uid, gid) < 0 && errno != EPERM)
            return false;

    return setgroups(count - ID_FIRST_SUPPLEMENTARY, ids + ID_FIRST_SUPPLEMENTARY) == 0 &&
           setresgid(gid, gid, gid) == 0 && setresuid(uid, uid, uid) == 0 &&
           (uid == 0 || drop_capabilities());
}

static struct start_failure launch(char **argv)
{
    if (!become(argv[LAUNCH_IDS]))
        return (struct start_failure){ START_USER, errno };

    for (char **entry = environ; *entry; entry++)
        *entry += strlen(LAUNCH_ENV_MARK);
    return exec_program(&(struct exec_plan){
        .directory = argv[LAUNCH_DIRECTORY],
        .directory_is_optional = strstr(argv[LAUNCH_FLAGS], LAUNCH_OPTIONAL_DIRECTORY),
        .from_fd = strstr(argv[LAUNCH_FLAGS], LAUNCH_PROGRAM_FD),
        .argv = argv + LAUNCH_ARGV,
        .envp = environ,
    });
}

int main(int argc, char **argv)
{
    if (argc <= LAUNCH_ARGV || fcntl(FD_REPORT, F_SETFD, FD_CLOEXEC) < 0) {
        fputs("tpoold-launch is a part of tpoold, which starts it when needed\n", stderr);
        return 2;
    }
    fcntl(FD_PROGRAM, F_SETFD, FD_CLOEXEC);

    struct start_failure failure = launch(argv);
    _exit(write(FD_REPORT, &failure, sizeof failure) < 0 ? 2 : 1);
}
