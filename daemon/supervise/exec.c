#include "supervise/exec.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

bool exec_enter_directory(const char *directory, bool is_optional)
{
    return chdir(directory) == 0 || (is_optional && chdir("/") == 0);
}

BEFORE_EXEC static bool is_text(const char *path)
{
    char head[128];
    long fd = syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
    long length = syscall(SYS_read, fd, head, sizeof head);
    return length >= 0 && !memchr(head, '\0', length);
}

BEFORE_EXEC static struct start_failure exec_file(char *path, const struct exec_plan *plan)
{
    static char shell[] = "/bin/sh";

    execve(path, plan->argv, plan->envp);
    int error = errno;
    if (error == ENOENT && access(path, F_OK) == 0)
        return (struct start_failure){ START_INTERPRETER, error };

    /* A script with no #! line is the shell's, as it is under cron. */
    if (error == ENOEXEC && is_text(path)) {
        plan->argv[-1] = shell;
        plan->argv[0] = path;
        execve(shell, plan->argv - 1, plan->envp);
    }
    return (struct start_failure){ START_PROGRAM, error };
}

static const char *search_path_of(char **envp)
{
    for (; *envp; envp++)
        if (strncmp(*envp, "PATH=", strlen("PATH=")) == 0)
            return *envp + strlen("PATH=");
    return "/usr/bin:/bin";
}

BEFORE_EXEC static struct start_failure exec_from_path(const struct exec_plan *plan)
{
    struct start_failure verdict = { START_PROGRAM, ENOENT };
    const char *name = plan->argv[0];
    size_t name_size = strlen(name) + 1;
    char path[PATH_MAX];

    for (const char *folder = search_path_of(plan->envp);; folder++) {
        size_t length = strcspn(folder, ":");
        if (length + 1 + name_size <= sizeof path) {
            char *end = mempcpy(path, folder, length);
            if (length > 0)
                *end++ = '/';
            mempcpy(end, name, name_size);

            /* A folder that may not be searched is as good as one without the program. */
            if (access(path, F_OK) == 0) {
                verdict = exec_file(path, plan);
                if (verdict.error != EACCES)
                    return verdict;
            }
        }
        folder += length;
        if (!*folder)
            return verdict;
    }
}

BEFORE_EXEC struct start_failure exec_program(const struct exec_plan *plan)
{
    if (!exec_enter_directory(plan->directory, plan->directory_is_optional))
        return (struct start_failure){ START_DIRECTORY, errno };

    if (plan->from_fd) {
        execveat(FD_PROGRAM, "", plan->argv, plan->envp, AT_EMPTY_PATH);
        return (struct start_failure){ START_PROGRAM, errno };
    }
    char *name = plan->argv[0];
    return !name[0] || strchr(name, '/') ? exec_file(name, plan) : exec_from_path(plan);
}
