/* Scraps of text handling that many folders need. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#define UTF8_BOM "\xef\xbb\xbf"

/* Over a list that ends with NULL, or is NULL. item points to each string. */
#define FOR_EACH_STRING(item, list) \
    for (const char *const *(item) = (const char *const *)(list); (item) && *(item); (item)++)

/* An array of strings that ends with NULL. */
#define STRING_LIST(...) ((const char *const[]){ __VA_ARGS__, NULL })

static inline size_t string_count(const char *const *list)
{
    return list ? g_strv_length((char **)list) : 0;
}

/* Either may be NULL. */
static inline bool has_string(const char *const *list, const char *string)
{
    return list && string && g_strv_contains(list, string);
}

/* To sort an array of strings. */
static inline int compare_strings(const void *a, const void *b)
{
    return g_strcmp0(*(char *const *)a, *(char *const *)b);
}

static inline void add_strings(GStrvBuilder *builder, const char *const *list)
{
    FOR_EACH_STRING (item, list)
        g_strv_builder_add(builder, *item);
}

/* The ending for a count's noun. */
static inline const char *plural(int64_t count)
{
    return count == 1 ? "" : "s";
}

/* The place of a word in such an array, or that of its NULL. The word may be NULL. */
static inline unsigned word_index(const char *const *words, const char *word)
{
    unsigned index = 0;
    while (words[index] && g_strcmp0(words[index], word) != 0)
        index++;
    return index;
}
