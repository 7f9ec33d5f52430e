/* The last steps before a task's program. They run in the launcher, or in a child that still
 * shares the daemon's memory, and so they allocate nothing and take no lock. */
#pragma once

#include <stdbool.h>

/* Marks a function that execve() may never return to. A sanitizer would go on believing that the
 * daemon's thread is inside it. */
#ifdef __clang__
#define BEFORE_EXEC \
    __attribute__((no_sanitize("address", "undefined"), disable_sanitizer_instrumentation))
#else
#define BEFORE_EXEC __attribute__((no_sanitize("address", "thread", "undefined")))
#endif

/* Where a new process finds its descriptors. Those from FD_REPORT on never reach the task. */
enum child_fd {
    FD_CHANNEL = 3, /* a plugin host's socket */
    FD_PLUGIN,      /* and its plugin */
    FD_REPORT,      /* takes the launcher's struct start_failure */
    FD_PROGRAM,     /* the plugin host's own program */
    FD_LAUNCHER,
    CHILD_FD_COUNT,
};

/* The launcher's arguments. It finds the task's environment in its own, each entry behind
 * LAUNCH_ENV_MARK so that none can act on it while it is still privileged. */
enum { LAUNCH_IDS = 1, LAUNCH_FLAGS, LAUNCH_DIRECTORY, LAUNCH_ARGV };
#define LAUNCH_ENV_MARK ":"
#define LAUNCH_OPTIONAL_DIRECTORY "o"
#define LAUNCH_PROGRAM_FD "f"

enum start_step {
    START_DONE,
    START_RESOURCES,
    START_CGROUP,
    START_LEASE,
    START_NICE,
    START_MEMORY_LIMIT,
    START_CPU_LIMIT,
    START_FILE_LIMIT,
    START_LAUNCHER,
    START_USER,
    START_DIRECTORY,
    START_INTERPRETER,
    START_PROGRAM,
};

struct start_failure {
    enum start_step step;
    int error;
};

struct exec_plan {
    const char *directory;
    bool directory_is_optional; /* then / will do */
    bool from_fd;               /* run FD_PROGRAM in place of argv[0] */
    char **argv;                /* argv[-1] and argv[0] may be overwritten */
    char **envp;
};

bool exec_enter_directory(const char *directory, bool is_optional);

/* Enters the directory and becomes the program, found on the PATH of envp. Returns on failure. */
struct start_failure exec_program(const struct exec_plan *plan);
