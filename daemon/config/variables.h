/* A list of NAME=value, in which a later one takes the place of an earlier one of its name. */
#pragma once

#include <glib.h>
#include <string.h>

typedef struct variables {
    GArray *list;       /* it borrows the strings, and ends with NULL */
    GHashTable *places; /* by name: the index in the list, plus one */
    unsigned assigned;  /* how many have been set */
} Variables;

static inline struct variables variables_new(void)
{
    return (struct variables){ g_array_new(TRUE, FALSE, sizeof(char *)),
                               g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL), 0 };
}

static inline void variables_set(struct variables *variables, const char *assignment)
{
    char *name = g_strndup(assignment, strcspn(assignment, "="));
    size_t place = GPOINTER_TO_SIZE(g_hash_table_lookup(variables->places, name));
    if (!place)
        place = g_array_set_size(variables->list, variables->list->len + 1)->len;
    g_array_index(variables->list, const char *, place - 1) = assignment;
    g_hash_table_insert(variables->places, name, GSIZE_TO_POINTER(place));
    variables->assigned++;
}

static inline void variables_clear(struct variables *variables)
{
    g_array_unref(variables->list);
    g_hash_table_unref(variables->places);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Variables, variables_clear)
