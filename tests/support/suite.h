#pragma once

#include <check.h>

/* Each test program defines this; main() runs it. */
Suite *test_suite(void);

#if defined(__SANITIZE_THREAD__)
#define UNDER_TSAN
#elif defined(__has_feature)
#if __has_feature(thread_sanitizer)
#define UNDER_TSAN
#endif
#endif
