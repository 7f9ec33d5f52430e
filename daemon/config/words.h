/* Matching what people type against the words that exist. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Whether length bytes of text spell keyword, ignoring case and taking - for _. */
bool spells_keyword(const char *text, size_t length, const char *keyword);

/* Finds the word that a misspelt one was meant to be. Zero it, set typed, and offer each word. */
struct nearest {
    const char *typed;
    const char *word; /* NULL while nothing is near enough */
    size_t distance;
};

void nearest_offer(struct nearest *nearest, const char *word);
