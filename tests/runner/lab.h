/* The real runner in a temporary folder, with the test in the engine's place. */
#pragma once

#include "base/clock.h"
#include "supervise/system_runner.h"
#include "support/program.h"
#include "support/suite.h"
#include "support/wait.h"

#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

#define SUBJECT(name) BUILD_DIR "/tests/subjects/" name ".so"
#define NOBODY "65534"
#define RUNS_FOLDER "@DIR@/socket.runs"

/* Shell that waits for a file in the folder. */
#define UNTIL(name) "until [ -e @DIR@/" name " ]; do sleep 0.01; done"

struct attempt {
    struct job job; /* first, so that a cast leads back from it */
    struct run_spec spec;
    bool is_started;
    atomic_bool has_ended;

    /* Use attempt_wait_for() while it runs. */
    GString *out, *err;
    atomic_uint lines, partial_lines;
};

extern struct lab {
    char *dir;
    struct runner *runner;
    struct config *config;
    struct pool_conf pool; /* for attempts made from now on */

    /* As the store would keep them. */
    uint64_t identity, last_end;
} lab;

/* A case whose every test has a fresh lab. */
TCase *lab_case(Suite *suite, const char *name);

/* A stop and a fresh start; attempts and configs so far are freed. */
void lab_restart(const char *helper_dir);

/* If the test is root's, it goes on as nobody, with a fresh runner. */
void lab_become_ordinary(void);

/* The two halves of a restart, which frees only the configs. lab_return() adopts the attempts that
 * it finds, and returns them. */
void lab_leave(void);
const GArray *lab_return(void);

/* As if the store had taken every end so far. */
void lab_store_ends(void);

/* While it is frozen, the runner's thread hangs at its next line of output. */
void lab_freeze(bool is_frozen);

/* While the log is stuck, no event is heard and no receipt signed. */
void lab_stick_log(bool is_stuck);

/* The latest parent of supervisors, and how many there have been. */
pid_t lab_parent(void);
unsigned lab_parent_count(void);
pid_t parent_of(pid_t pid);

/* Files. In a text, @DIR@ stands for the folder. The strings last as long as the lab. */
const char *lab_expand(const char *text);
void lab_write(const char *name, const char *text, int mode);
void lab_copy(const char *from, const char *name);
const char *lab_read(const char *name);
bool lab_has(const char *name);

/* Waits for a line in the file, and returns the number that it starts with. */
int lab_await_number(const char *name);

/* Loads the groups of a `tasks` list. Returns the errors, or "" once it is lab.config. */
const char *lab_try_load(const char *tasks);
void lab_load(const char *tasks);

/* Attempts last as long as the lab. */
struct attempt *attempt_new(size_t task);
struct attempt *attempt_run(struct attempt *attempt);
struct attempt *attempt_start(struct attempt *attempt);
struct attempt *attempt_join(struct attempt *attempt);
void attempt_stop(struct attempt *attempt, enum stop_level level);
void attempt_renew(struct attempt *attempt, usec_t lease_end);

/* Waits for text on standard output, and returns the number that the output starts with. */
int attempt_wait_for(struct attempt *attempt, const char *text);

/* Load one task, named t, from its keys. */
struct attempt *prepare(const char *keys, ...) G_GNUC_PRINTF(1, 2);
#define run(...) attempt_run(prepare(__VA_ARGS__))
#define start(...) attempt_start(prepare(__VA_ARGS__))

/* Whether processes that outlived their run have printed this, as "TASK RUN LINE\n", or the runner
 * has said it. */
bool lab_heard(const char *text);

#define NEEDS_ROOT                                                   \
    if (geteuid() != 0 && printf("SKIP %s: needs root\n", __func__)) \
    return

#define assert_contains(text, part) \
    ck_assert_msg((text) && strstr(text, part), "\"%s\" lacks \"%s\"", (text) ? (text) : "", part)
void assert_prints(const struct attempt *attempt, const char *out);
void assert_fails(const struct attempt *attempt, const char *why);

/* The keys of a task of the test plugin, once it is put in the folder. */
#define UNRULY(deed, args) "plugin = \"./unruly.so\"; args = { do = \"" deed "\"; " args " };"
void lab_add_plugin(void);
