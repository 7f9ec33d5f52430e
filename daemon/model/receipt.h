/* How far an attempt has been logged, kept in its record, so that a daemon which adopts the attempt
 * neither repeats an entry nor leaves one out. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* The word's low bits count output. The others change each time that the record is used again. */
#define RECEIPT_POSITION_BITS 48
#define RECEIPT_POSITION_MAX ((UINT64_C(1) << RECEIPT_POSITION_BITS) - 1)

/* All zero is none. */
struct receipt {
    _Atomic uint64_t *word;
    uint64_t value; /* what the word is once the event has been logged */
};

static inline bool receipt_is_for(struct receipt receipt, uint64_t word)
{
    return word >> RECEIPT_POSITION_BITS == receipt.value >> RECEIPT_POSITION_BITS;
}

static inline bool receipt_is_signed(struct receipt receipt)
{
    uint64_t word = receipt.word ? atomic_load(receipt.word) : 0;
    return receipt.word && receipt_is_for(receipt, word) && word >= receipt.value;
}

static inline void receipt_sign(struct receipt receipt)
{
    uint64_t word = receipt.word ? atomic_load(receipt.word) : 0;
    while (receipt.word && receipt_is_for(receipt, word) && word < receipt.value &&
           !atomic_compare_exchange_weak(receipt.word, &word, receipt.value))
        continue;
}
