#pragma once

#include <check.h>

/* Each test program defines this; main() runs it. */
Suite *test_suite(void);
