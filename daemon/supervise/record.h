/* The table of records that the daemon shares with its supervisors: one for each attempt.
 * This is a stored format, which later releases adopt. A new field takes reserved bytes, which read
 * as 0 in an older record. Times are on the boot clock unless named otherwise.
 *
 *              daemon            supervisor         supervisor         supervisor
 *     FREE -------------> OFFERED --------> TAKEN -----------> ENDED ------------> DONE
 *       ^    (revoked)       | |               ^                                   ^
 *       '--------------------' '---> SENT -----+-----------------------------------'
 *                           daemon        supervisor          daemon
 *
 * The ways out of OFFERED and SENT are a compare-and-swap, so an attempt has either started or
 * never will, and is ended once. The daemon also writes the outcome and DONE for a dead supervisor.
 */
#pragma once

#include "model/deadlines.h"
#include "plugin/host_protocol.h"

#include <assert.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <string.h>

#define RECORDS_FILE "records"
#define RECORDS_MAGIC "tprecord"

enum {
    RECORD_VERSION = 1,
    RECORD_SIZE = 1024,
    RECORD_TEXT_SIZE = 768,

    /* The file's header has the place of record 0. The numbers from RECORDS_IN_FILE on are records
     * in memory, for when the file has no room. */
    RECORDS_IN_FILE = 128 * 1024,
    RECORDS_IN_MEMORY = 32 * 1024,
    RECORDS_MAX = RECORDS_IN_FILE + RECORDS_IN_MEMORY,
};

struct records_header {
    char magic[8];
    uint32_t version, record_size;
    uint8_t boot_id[16];
    uint64_t identity;
    uint32_t is_incomplete; /* a run has gone without a record in this file */
    uint32_t last_ticket;
};

enum record_state {
    RECORD_FREE,
    RECORD_OFFERED,
    RECORD_SENT, /* straight to a plugin's host; see shortcut.h */
    RECORD_TAKEN,
    RECORD_ENDED, /* it has its outcome, and the run has left something in the background */
    RECORD_DONE,  /* the supervisor has no more use for it */
};

struct record {
    _Alignas(8) _Atomic uint32_t status; /* see record_status() */
    uint32_t version;
    _Atomic uint64_t receipt;

    /* The daemon's, from before the offer. */
    uint64_t run, batch, lease;
    usec_t scheduled_wall, started_wall, started, late;
    usec_t timeout_at, kill_after;
    uint64_t log_limit, keep_output;
    int32_t supervisor;
    uint32_t attempt;
    uint8_t cause, is_outside_pool, is_mailed;

    /* The daemon's, at any time. MESSAGE_LOOK or SIGCONT tells the supervisor of a change. */
    _Atomic uint8_t asked_level, asked_reason, kills_background;
    uint8_t is_stored; /* the store has the end */
    uint8_t reserved_1;
    _Atomic(usec_t) lease_term_at, lease_kill_at;
    _Atomic uint64_t hold_position; /* output is read no further than this, for a while */
    _Atomic(usec_t) hold_renewed;
    uint64_t serial; /* of the end, once it has been reported */

    /* The supervisor's, while the run is being stopped. */
    _Atomic(usec_t) kill_at;
    _Atomic uint8_t level, stopped_as;

    /* The supervisor's: the outcome. */
    uint8_t ok, is_reply; /* is_reply: it comes from a plugin that returned */
    int16_t exit_status, signal;
    usec_t ended, cpu;
    uint64_t max_rss_kb, printed;

    /* The new process's, until it executes its program. */
    uint8_t failed_step, refused_pool_step; /* enum start_step */
    uint16_t failed_errno, refused_pool_errno;

    uint8_t limit_met, is_skipped; /* the supervisor's, with the outcome */
    uint64_t last_receipt; /* the daemon's: `receipt` once all is logged, or 0 if not known */
    uint64_t max_processes, read_bytes, written_bytes; /* likewise the supervisor's */
    uint8_t reserved_3[8];
    char text[RECORD_TEXT_SIZE]; /* the task, the pool and the error, each with its NUL */
};

static_assert(sizeof(struct record) == RECORD_SIZE && offsetof(struct record, text) == 256,
              "the layout of a record is the same in every release and on every machine");
#ifndef __GCC_HAVE_SYNC_COMPARE_AND_SWAP_8
#error "a record's 64-bit atomics must need no lock, to work between processes"
#endif

/* The ticket differs with each offer, so that a late message cannot take a later one. */
static inline uint32_t record_status(uint32_t ticket, enum record_state state)
{
    return ticket << 8 | state;
}

static inline enum record_state record_state(const struct record *record)
{
    return record->status & 0xff;
}

static inline uint32_t record_ticket(const struct record *record)
{
    return record->status >> 8;
}

static inline void record_set_state(struct record *record, enum record_state state)
{
    record->status = record_status(record_ticket(record), state);
}

/* Returns false if it has left that state already, or is in use for another attempt. */
static inline bool record_move(struct record *record, uint32_t ticket, enum record_state from,
                               enum record_state to)
{
    uint32_t expected = record_status(ticket, from);
    return atomic_compare_exchange_strong(&record->status, &expected, record_status(ticket, to));
}

enum record_text { RECORD_TASK, RECORD_POOL, RECORD_ERROR };

/* Where a text starts, and the room from there on, which is at least 1. */
static inline char *record_text(struct record *record, enum record_text which, size_t *room)
{
    size_t start = 0;
    for (unsigned i = 0; i < which && start < RECORD_TEXT_SIZE - 1; i++)
        start += strnlen(record->text + start, RECORD_TEXT_SIZE - 2 - start) + 1;
    *room = RECORD_TEXT_SIZE - start;
    return record->text + start;
}

/* Set them in order. What does not fit is cut between characters. */
static inline void record_set_text(struct record *record, enum record_text which, const char *text)
{
    size_t room;
    char *place = record_text(record, which, &room);
    size_t length = strnlen(text, room - 1);
    while (length > 0 && (text[length] & 0xc0) == 0x80)
        length--;
    *(char *)mempcpy(place, text, length) = '\0';
}

static inline void record_set_reply(struct record *record, const struct host_reply *reply)
{
    record->is_reply = true;
    record->ok = reply->ok;
    record->exit_status = !reply->ok;
    record->ended = reply->ended;
    record->cpu = reply->cpu;
    record->max_rss_kb = reply->max_rss_kb;
    record_set_text(record, RECORD_ERROR, reply->message);
}

static inline struct deadlines record_deadlines(const struct record *record)
{
    return (struct deadlines){
        .timeout_at = record->timeout_at,
        .lease_term_at = record->lease_term_at,
        .lease_kill_at = record->lease_kill_at,
        .kill_after = record->kill_after,
        .level = record->level < STOP_KILL ? record->level : STOP_KILL,
        .stopped_as = record->stopped_as < RESULT_NONE ? record->stopped_as : RESULT_NONE,
        .kill_at = record->kill_at,
    };
}
