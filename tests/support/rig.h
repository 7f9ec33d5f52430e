/* A real tpoold in a temporary folder, with its own config, state and socket.
 *
 *     g_autoptr(Rig) rig = rig_new();
 *     rig_config(rig, "tasks = ({ name = \"a\"; command = \"echo hi\"; });");
 *     rig_start(rig);
 *     rig_ctl_ok(rig, "run", "a");
 *     json_t *finished = rig_wait(rig, "event=finished task=a");
 *     ck_assert_str_eq(field_text(finished, "result"), "ok");
 *
 * Every call fails the test if it cannot do its job. What a call returns is the rig's, and lasts
 * until rig_free(). A failed test leaves its folder behind, and the test runner prints the log.
 *
 * A match is a list of terms, split as the shell splits words, that must all hold for an event:
 * FIELD=VALUE (also for numbers and booleans) or FIELD~TEXT (contains).
 */
#pragma once

#include "support/program.h"
#include "support/wait.h"

#include <jansson.h>

#define TPOOLD BUILD_DIR "/tpoold"
#define TPOOLCTL BUILD_DIR "/tpoolctl"

struct rig {
    const char *dir, *config, *state_dir, *socket, *log;

    /* The test may change these before a start. */
    const char *program;            /* TPOOLD */
    struct program_options options; /* with err_fd set, rig_start() cannot see `ready` */

    struct program *daemon; /* NULL while it is down */
    json_t *events;         /* as far as they were read, from every start, in order */

    size_t log_offset;
    GString *stray; /* lines of the log that are not JSON */
    GStringChunk *strings;
    GPtrArray *programs;
    json_t *values;
    GHashTable *gates;
};

struct rig *rig_new(void);

/* Opens all gates, stops a running daemon as rig_stop() does, and removes the folder. */
void rig_free(struct rig *rig);

typedef struct rig Rig;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Rig, rig_free)

/* Files. Names are relative to the folder. In a text, @DIR@ stands for the folder. */

const char *rig_path(struct rig *rig, const char *name);
const char *rig_write(struct rig *rig, const char *name, const char *text); /* returns the path */
const char *rig_read(struct rig *rig, const char *name);                    /* "" if missing */
const char *rig_write_script(struct rig *rig, const char *name, const char *commands);
void rig_config(struct rig *rig, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* A task that runs `flock -s @DIR@/GATE true` blocks while that gate is closed. */
void rig_close_gate(struct rig *rig, const char *gate);
void rig_open_gate(struct rig *rig, const char *gate);

/* The daemon. It may be started again on the same state. */

void rig_launch(struct rig *rig); /* does not wait */
void rig_start(struct rig *rig);  /* waits for `ready` */
void rig_signal(struct rig *rig, int signal);
void rig_reload(struct rig *rig); /* SIGHUP; waits for `reloaded` */
int rig_wait_exit(struct rig *rig);
void rig_stop(struct rig *rig);    /* SIGTERM; expects status 0 */
void rig_kill(struct rig *rig);    /* SIGKILL, which the runs outlive */
void rig_restart(struct rig *rig); /* `tpoolctl restart`; waits for `ready` */

/* Events. A folded event counts as many times as its `count` says. */

json_t *rig_wait(struct rig *rig, const char *match, ...) G_GNUC_PRINTF(2, 3);
json_t *rig_wait_nth(struct rig *rig, size_t nth, const char *match, ...) G_GNUC_PRINTF(3, 4);
size_t rig_count(struct rig *rig, const char *match, ...) G_GNUC_PRINTF(2, 3);
json_t *rig_find(struct rig *rig, const char *match, ...) G_GNUC_PRINTF(2, 3); /* an array */

/* One field of each matching event so far, joined by spaces: "a b c". */
const char *rig_values(struct rig *rig, const char *field, const char *match, ...)
    G_GNUC_PRINTF(3, 4);

/* The event's place in the log, to compare order. */
size_t rig_position(struct rig *rig, const json_t *event);

/* Both fail if the object has no such field. */
const char *field_text(const json_t *object, const char *field);
int64_t field_number(const json_t *object, const char *field);

/* tpoolctl, run in the folder with TPOOLD_SOCKET set. */

struct program *rig_ctl_start(struct rig *rig, const char *input, const char *const *arguments);
struct program *rig_ctl_run(struct rig *rig, const char *input, const char *const *arguments);
const char *rig_ctl_output(struct rig *rig, const char *const *arguments);
json_t *rig_parse(struct rig *rig, const char *json);

#define rig_ctl(rig, ...) rig_ctl_run(rig, NULL, ARGV(__VA_ARGS__))

/* These expect status 0, and return the output. */
#define rig_ctl_ok(rig, ...) rig_ctl_output(rig, ARGV(__VA_ARGS__))
#define rig_ctl_json(rig, ...) rig_parse(rig, rig_ctl_ok(rig, __VA_ARGS__, "--json"))
