/* The limits of a config. Each lies far above real use, and is stated in the manual. */
#pragma once

#define CONFIG_MB_MAX 64    /* all files together */
#define EXPANDED_MB_MAX 256 /* with each task's defaults counted as its own */
#define TASKS_MAX 200000
#define POOLS_MAX 1000
#define NESTING_MAX 16
#define GROUP_MEMBERS_MAX 256 /* libconfig needs quadratic time for a group */
#define VALUES_MAX 100000     /* in one pool or task, or outside all of them */
#define LIST_MAX 4096
#define NAME_BYTES_MAX 200
#define ARGUMENT_BYTES_MAX 131071 /* the kernel's, for one argument or variable */
#define THREADS_MAX 32767         /* libtpool's */
#define QUEUE_SIZE_MAX 10000000

/* A user's jobs share a lock whose name starts so, and which only so many can hold at once. */
#define USER_LOCK_PREFIX "@user:"
#define USER_RUNS_MAX 256

#define MEGABYTE (1024 * 1024)

#define PROCESSES_MAX 4194304 /* the kernel's own */
