#include "config/words.h"

#include <glib.h>
#include <string.h>

#define COMPARED_MAX 40

static int fold(char character)
{
    if (character >= 'A' && character <= 'Z')
        return character - 'A' + 'a';
    return character == '-' ? '_' : character;
}

bool spells_keyword(const char *text, size_t length, const char *keyword)
{
    for (size_t i = 0; i < length; i++)
        if (fold(text[i]) != keyword[i] || !keyword[i])
            return false;
    return keyword[length] == '\0';
}

/* Insertions, deletions, replacements and swaps of neighbours. */
static size_t edit_distance(const char *a, size_t a_length, const char *b, size_t b_length)
{
    unsigned char cost[COMPARED_MAX + 1][COMPARED_MAX + 1];
    for (size_t i = 0; i <= a_length; i++) {
        for (size_t j = 0; j <= b_length; j++) {
            if (i == 0 || j == 0) {
                cost[i][j] = i + j;
                continue;
            }
            int best = cost[i - 1][j - 1] + (fold(a[i - 1]) != fold(b[j - 1]));
            best = MIN(best, MIN(cost[i - 1][j], cost[i][j - 1]) + 1);
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                best = MIN(best, cost[i - 2][j - 2] + 1);
            cost[i][j] = best;
        }
    }
    return cost[a_length][b_length];
}

void nearest_offer(struct nearest *nearest, const char *word)
{
    size_t typed_length = strnlen(nearest->typed, COMPARED_MAX);
    size_t word_length = strnlen(word, COMPARED_MAX);
    size_t distance = edit_distance(nearest->typed, typed_length, word, word_length);

    bool is_near = distance <= (MAX(typed_length, word_length) + 1) / 3;
    bool is_part = MIN(typed_length, word_length) >= 3 &&
                   (strstr(word, nearest->typed) || strstr(nearest->typed, word));
    if ((is_near || is_part) && (!nearest->word || distance < nearest->distance)) {
        nearest->word = word;
        nearest->distance = distance;
    }
}
