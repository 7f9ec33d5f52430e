/* What a program's sanitizer must be told about a library that was built without it.
 *
 * The sanitizers' calls are weak symbols, which are NULL unless the program brings them. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define SANITIZER_CALL __attribute__((weak, visibility("default")))
SANITIZER_CALL void __tsan_acquire(void *address);
SANITIZER_CALL void __tsan_release(void *address);
SANITIZER_CALL int __asan_address_is_poisoned(const volatile void *address);
SANITIZER_CALL void __asan_report_error(void *pc, void *bp, void *sp, void *address, int is_write,
                                        size_t size);

#ifdef __has_feature
#if __has_feature(thread_sanitizer)
#define BUILT_WITH_TSAN
#endif
#elif defined(__SANITIZE_THREAD__)
#define BUILT_WITH_TSAN
#endif

/* Where ThreadSanitizer sees the library's own atomics, hints would only hide their mistakes. */
static inline bool tsan_needs_hints(void)
{
#ifdef BUILT_WITH_TSAN
    return false;
#else
    return __builtin_expect(__tsan_acquire != NULL, 0);
#endif
}

static inline void tsan_acquire(const void *address)
{
    if (tsan_needs_hints())
        __tsan_acquire((void *)address);
}

static inline void tsan_release(const void *address)
{
    if (tsan_needs_hints())
        __tsan_release((void *)address);
}

static inline bool asan_is_present(void)
{
    return __builtin_expect(__asan_address_is_poisoned != NULL, 0);
}
