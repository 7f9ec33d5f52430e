/* One pool and numbered tasks ("probes") that record what happens to them.
 *
 * The same test drives a pool with threads or a stepped one: where a call waits for the threads,
 * it steps instead. After each test the pool is destroyed, and every probe that the pool accepted
 * must have ended exactly once. Lists of probes are strings such as "1 2 6". */
#pragma once

#include "support/suite.h"
#include "support/wait.h"

#include <errno.h>
#include <stdatomic.h>
#include <tpool.h>

#define MS TPOOL_MSEC
#define SEC TPOOL_SEC
#define HOUR (3600 * SEC)
#define COUNT(array) (sizeof(array) / sizeof *(array))
#define assert_ok(call) ck_assert_int_eq(call, 0)

/* For hot loops: Check's own assertions allocate, and write to a file, even when they pass. */
#define REQUIRE(condition) ((condition) ? (void)0 : ck_abort_msg("failed: %s", #condition))

enum { PROBES = 64 };
enum mode { THREADED, STEPPED, MODES };

struct probe {
    int code;         /* what the task returns... */
    int failing_run;  /* ...on this run alone, if not 0 */
    int64_t duration; /* of a run, for run_until() */
    bool held;        /* a run lasts until complete() */
    bool heeds_stop;  /* or, with threads, until it is asked to stop */

    atomic_int runs, ends;
    atomic_bool running, saw_stop;
    int thread;
    char worker[TPOOL_NAME_SIZE];
    enum tpool_state state; /* as its done callback saw it */

    bool accepted;
    struct tpool_future *future;
    struct tpool_ticket ticket;
    tpool_timer timer;
    struct tpool_step step;
    int64_t ends_at;
};

extern struct tpool *pool;
extern struct probe probes[PROBES];
extern int64_t fake_now; /* a stepped pool's clock */

/* A case whose tests get the fixture. */
TCase *fixture_case(Suite *suite, const char *name);
#define add_in_both_modes(tcase, test) tcase_add_loop_test(tcase, test, 0, MODES)

/* A queue size of 0 is a direct queue. Workers are named p-1, p-2, ... */
struct tpool_config sized(unsigned core, unsigned max, size_t queue_size);
void open_pool(struct tpool_config config, enum mode mode);

struct tpool_task quick(int id);
struct tpool_task held(int id);
struct tpool_task stoppable(int id);
struct tpool_task failing(int id, int code);
struct tpool_task lasting(int id, int64_t duration);
struct tpool_task ranked(struct tpool_task task, int priority);
int id_of(const struct tpool_task *task);

/* Tasks that are not probes. */
int do_nothing(void *unused);
int increment(void *atomic_int_counter);
int meet(void *pthread_barrier);
int echo(void *result);
int fail_with_text(void *text); /* -EIO, or -ENOENT and no message if the text is NULL */

/* Submits a task, and returns its code. */
int run_on_pool(tpool_fn *fn, void *arg);

/* Returns the future's code, and releases it. */
int finish(struct tpool_future *future);

/* A failed hook that notes each message, after "late:" if it comes without its task. */
void note_message(const struct tpool_task *task, const struct tpool_outcome *outcome,
                  void *context);

/* Each returns what the library does, and keeps the handles in the probe. */
int submit(struct tpool_task task);
int execute(struct tpool_task task);
int offer(struct tpool_task task);
int schedule(struct tpool_task task, struct tpool_timing timing);
int record_admission(struct probe *probe, int status); /* for any other way in */
bool withdraw(int id);
int evict(void); /* the probe, or the error */

/* Submits held probes, all of which must be accepted. */
void submit_held(int first, int last);

struct tpool_timing after(int64_t delay);
struct tpool_timing at_rate(int64_t delay, int64_t period);
struct tpool_timing with_delay(int64_t delay, int64_t period);

/* These wait until it is so. */
void expect_running(const char *ids);
void expect_stats(unsigned size, unsigned active, size_t queued, uint64_t completed);
void expect_end(int id, enum tpool_state state);

/* Lets a held probe return, and waits for its end. */
void complete(int id);
/* Shuts down, lets every probe return, and waits for termination. */
void drain(void);
/* Moves a stepped pool's clock from event to event, up to and including that time. */
void run_until(int64_t time);

/* Each string lasts until the next call. */
const char *start_order(void);
const char *start_times_ms(void);
const char *ended_as(enum tpool_state state);

/* A log for hooks to write to, from any thread: words joined by spaces. */
void note(const char *format, ...) __attribute__((format(printf, 1, 2)));
const char *notes(void);

struct tpool_outcome outcome_of(int id);
