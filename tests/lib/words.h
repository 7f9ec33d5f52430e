/* Words joined by spaces, which any thread may add to. Starts zeroed. */
#pragma once

#include <stdint.h>

struct words {
    char text[4096];
};

void words_add(struct words *words, const char *word);
void words_add_number(struct words *words, int64_t number);

/* A copy that lasts until this thread's next call. */
const char *words_snapshot(const struct words *words);
