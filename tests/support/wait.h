/* Waiting on a condition, with a deadline that only a hang reaches. */
#pragma once

#include <check.h>
#include <stdbool.h>
#include <stdint.h>

int64_t wait_deadline(void);

/* Pauses for a moment; false once the deadline has passed. */
bool wait_more(int64_t deadline);

#define WAIT_UNTIL(condition)                                     \
    for (int64_t until_deadline = wait_deadline(); !(condition);) \
    ck_assert_msg(wait_more(until_deadline), "never true: %s", #condition)
