/* Scraps of text handling that many folders need. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define UTF8_BOM "\xef\xbb\xbf"

/* An array of strings that ends with NULL. */
#define STRING_LIST(...) ((const char *const[]){ __VA_ARGS__, NULL })

/* The ending for a count's noun. */
static inline const char *plural(int64_t count)
{
    return count == 1 ? "" : "s";
}
