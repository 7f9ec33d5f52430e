/* Each test gets a fresh rig. */
#pragma once

#include "support/rig.h"
#include "support/suite.h"

#include <inttypes.h>
#include <signal.h>

/* A task's action that lasts as long as the gate named "gate" is closed. */
#define HELD "exec = [\"flock\", \"-s\", \"@DIR@/gate\", \"true\"];"

/* A task to watch while something else goes wrong. */
#define TICK "{ name = \"tick\"; fixed_rate = \"100ms\"; exec = [\"true\"]; }"

extern struct rig *rig;

/* A suite of one case, which is returned in *tests. */
Suite *suite_with_rig(const char *name, TCase **tests);

/* Waits until TICK has finished this many more times. */
void await_ticks(size_t more);

/* Waits for the task's first line of output, and returns it as a process id. */
pid_t await_printed_pid(const char *task);

size_t count_lines(const char *text);

/* The number after a label in a file such as /proc/PID/status. */
int64_t proc_number(const char *path, const char *label);

#define assert_contains(text, part) \
    ck_assert_msg(strstr((text), (part)), "no \"%s\" in: %.1000s", (part), (text))

#define assert_before(first, second) \
    ck_assert_uint_lt(rig_position(rig, (first)), rig_position(rig, (second)))
