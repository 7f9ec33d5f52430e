/* What the control suites share: a started daemon, checks on tpoolctl, and a bare client. */
#pragma once

#include "control/wire.h"
#include "schedule/usec.h"
#include "support/rig.h"
#include "support/suite.h"

#include <stdio.h>
#include <string.h>

/* A task's command that blocks while the gate "gate" is closed. */
#define AT_GATE "flock -s @DIR@/gate true"

struct rig *started(const char *config);
struct rig *started_with_tasks(int count); /* t0, t1, ... */

#define assert_has(text, part) \
    ck_assert_msg(strstr(text, part), "no \"%s\" in:\n%.2000s", part, text)
#define assert_lacks(text, part) \
    ck_assert_msg(!strstr(text, part), "\"%s\" in:\n%.2000s", part, text)

/* ^ and $ match at each line. */
#define assert_matches(text, pattern)                                        \
    ck_assert_msg(g_regex_match_simple(pattern, text, G_REGEX_MULTILINE, 0), \
                  "no /%s/ in:\n%.2000s", pattern, text)

/* tpoolctl must exit with that status, and say that on standard error. */
void assert_ended(struct program *program, int status, const char *complaint);
#define assert_fails(rig, status, complaint, ...) \
    assert_ended(rig_ctl(rig, __VA_ARGS__), status, complaint)

/* The id that a command printed, without its newline. */
const char *id_from(struct rig *rig, const char *output);
#define submitted(rig, ...) id_from(rig, rig_ctl_ok(rig, "submit", __VA_ARGS__))

/* Runs a shell command in the rig's folder, with tpoolctl on its PATH. The result is the rig's. */
struct program *shell(struct rig *rig, const char *command);

/* The same with a terminal as its input and output; returns what was shown. */
const char *on_terminal(struct rig *rig, const char *command);

/* The row of a list with that name. */
json_t *named(const json_t *rows, const char *name);

/* A connection to the socket, for reading. */
FILE *dial(struct rig *rig);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(FILE, fclose)

/* Sends text as it is; false if the daemon has hung up. */
bool say(FILE *client, const char *text);

/* The next line, which is the rig's, or NULL at the end. */
json_t *hear(struct rig *rig, FILE *client);

/* Skips the rows, and returns the last line. */
json_t *hear_answer(struct rig *rig, FILE *client);

/* Sends a request and a newline, and returns the last line of its answer. */
json_t *ask(struct rig *rig, FILE *client, const char *request);

Suite *suite_of(const char *name, const TTest *const *tests);
#define SUITE_OF(name, ...) suite_of(name, (const TTest *const[]){ __VA_ARGS__, NULL })
