#include "words.h"

#include <glib.h>
#include <pthread.h>
#include <stdio.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

void words_add(struct words *words, const char *word)
{
    pthread_mutex_lock(&lock);
    if (*words->text)
        g_strlcat(words->text, " ", sizeof words->text);
    g_strlcat(words->text, word, sizeof words->text);
    pthread_mutex_unlock(&lock);
}

void words_add_number(struct words *words, int64_t number)
{
    char word[32];
    snprintf(word, sizeof word, "%lld", (long long)number);
    words_add(words, word);
}

const char *words_snapshot(const struct words *words)
{
    static _Thread_local struct words copy;
    pthread_mutex_lock(&lock);
    copy = *words;
    pthread_mutex_unlock(&lock);
    return copy.text;
}
