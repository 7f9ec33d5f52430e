/* A rig whose folder stands for / wherever the daemon looks for cron's files. */
#pragma once

#include "support/rig.h"
#include "support/suite.h"

#include <string.h>
#include <unistd.h>

#define CRONTAB BUILD_DIR "/tpoold-crontab"
#define SPOOL "var/spool/cron/crontabs/"

#define assert_has(text, part) \
    ck_assert_msg(strstr(text, part), "no \"%s\" in:\n%.2000s", part, text)
#define assert_lacks(text, part) \
    ck_assert_msg(!strstr(text, part), "\"%s\" in:\n%.2000s", part, text)

/* Its config is crontabs = true. Its PAM lets everyone in. */
struct rig *cron_rig_new(void);

/* In one step. In the text, @ME@ stands for the test's user. Returns the path. */
const char *write_file(struct rig *rig, const char *name, unsigned mode, const char *text);

/* Those of the daemon's tasks, in order, each followed by a newline. */
const char *task_names(struct rig *rig);

/* The one task whose name starts so. */
const char *task_named(struct rig *rig, const char *start);

/* Runs a task and returns its output. */
const char *output_of(struct rig *rig, const char *start);

/* The result is the rig's. With a user, which needs root, the program runs as that user. */
struct program *run_as(struct rig *rig, const char *user, const char *input,
                       const char *const *argv);

Suite *suite_of(const char *name, const TTest *const *tests);
#define SUITE_OF(name, ...) suite_of(name, (const TTest *const[]){ __VA_ARGS__, NULL })
