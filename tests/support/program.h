/* Runs a program and captures what it prints. A sanitizer's report fails the test. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <sys/types.h>

#define ARGV(...) ((const char *const[]){ __VA_ARGS__, NULL })

struct program {
    pid_t pid;       /* 0 once it has ended */
    int status;      /* then its exit status, or 128 + the signal */
    char *out, *err; /* what it had printed at the last program_poll() */
    size_t out_length;
    int out_fd, err_fd;
};

struct program_options {
    const char *input;      /* NULL: none */
    const char *directory;  /* NULL: the test's own */
    const char *const *env; /* NAME=value to set, NAME to unset */
    int err_fd;             /* if not 0, standard error goes there and is not captured */
};

/* options may be NULL. The program gets none of the test's systemd variables. */
struct program *program_start(const char *const *argv, const struct program_options *options);

/* Brings the fields up to date; true if the program has ended. */
bool program_poll(struct program *program);

/* Returns the status. */
int program_wait(struct program *program);

/* Starts it and waits for it. */
struct program *program_run(const char *const *argv, const struct program_options *options);

/* Kills it if it still runs. */
void program_free(struct program *program);

typedef struct program Program;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Program, program_free)

/* Fails the test if text holds a report from a sanitizer or from GLib. */
void assert_no_report(const char *text);

/* A new array of pid_t, zombies included. */
GArray *process_children(pid_t pid);

/* False for a zombie too. */
bool process_is_alive(pid_t pid);
