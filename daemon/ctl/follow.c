/* It notes how far it has got with each attempt, and the time up to which it has heard of all ends.
 * The next daemon is told both, and sends the rest from history and the output files. */
#include "ctl/follow.h"

#include "ctl/stream.h"
#include "output/outputs.h"

#include <string.h>

/* Ends are not told in quite the order of their times. */
#define END_DISORDER (10 * USEC_SEC)
enum { WHOLE_LINE_MAX = 64 << 10 };

struct followed_attempt {
    struct attempt_key key;
    uint64_t position;
    usec_t ended;          /* 0 until it has */
    json_t *unfinished[2]; /* an `output` row for each stream's line that has no newline yet */
};

struct follower {
    row_handler *each_row;
    void *context;
    bool whole_lines;

    json_t *again; /* the request for the next daemon */
    usec_t began;
    usec_t earliest; /* no end before this is of interest; 0 until there has been a row */
    usec_t heard_until;
    GHashTable *attempts;
    size_t prune_at;
};

static void attempt_free(void *data)
{
    struct followed_attempt *attempt = data;
    json_decref(attempt->unfinished[0]);
    json_decref(attempt->unfinished[1]);
    g_free(attempt);
}

static usec_t missed_since(const struct follower *follower)
{
    return MAX(follower->earliest, follower->heard_until - END_DISORDER);
}

static gboolean is_long_over(void *key, G_GNUC_UNUSED void *value, void *follower)
{
    const struct followed_attempt *attempt = key;
    return attempt->ended && attempt->ended < missed_since(follower);
}

static struct followed_attempt *attempt_of(struct follower *follower, const json_t *row)
{
    struct attempt_key key = { wire_number(row, "run"), (unsigned)wire_number(row, "attempt") };
    struct followed_attempt *attempt = g_hash_table_lookup(follower->attempts, &key);
    if (attempt)
        return attempt;
    if (g_hash_table_size(follower->attempts) > follower->prune_at) {
        g_hash_table_foreach_remove(follower->attempts, is_long_over, follower);
        follower->prune_at = (size_t)2 * g_hash_table_size(follower->attempts) + 100;
    }
    attempt = g_memdup2(&(struct followed_attempt){ .key = key }, sizeof *attempt);
    g_hash_table_add(follower->attempts, attempt);
    return attempt;
}

static void pass_unfinished_lines(void *key, G_GNUC_UNUSED void *value, void *context)
{
    struct followed_attempt *attempt = key;
    struct follower *follower = context;
    for (size_t i = 0; i < G_N_ELEMENTS(attempt->unfinished); i++) {
        g_autoptr(json_t) row = g_steal_pointer(&attempt->unfinished[i]);
        if (row)
            follower->each_row(follower->context, row);
    }
}

static void set_text(json_t *row, const char *text, size_t length)
{
    json_object_set_new(row, "text", json_stringn_nocheck(text, length));
}

static void pass_whole_lines(struct follower *follower, struct followed_attempt *attempt,
                             json_t *row)
{
    json_t **unfinished = &attempt->unfinished[stream_file(row) == stderr];
    g_autoptr(json_t) start = g_steal_pointer(unfinished);
    g_autoptr(GString) text = g_string_new(NULL);
    stream_append_text(text, start);
    stream_append_text(text, row);

    const char *newline = memrchr(text->str, '\n', text->len);
    size_t whole = newline ? newline + 1 - text->str : 0;
    if (text->len - whole > WHOLE_LINE_MAX || attempt->ended)
        whole = text->len;
    if (whole < text->len) {
        *unfinished = json_copy(row);
        set_text(*unfinished, text->str + whole, text->len - whole);
    }
    set_text(row, text->str, whole);
    if (whole)
        follower->each_row(follower->context, row);
}

static void wait_next_time(struct follower *follower, const json_t *accepted)
{
    bool is_run = wire_number(accepted, "run");
    wire_set_number(follower->again, "run", wire_number(accepted, is_run ? "run" : "batch"));
    wire_set_flag(follower->again, "pace", is_run);
    follower->earliest = follower->began;
}

/* What a task did before the request is of no interest, but for the one run that is shown. */
static void note_first_row(struct follower *follower, const json_t *row)
{
    usec_t time = wire_number(row, "time_usec");
    if (!wire_text(follower->again, "task"))
        follower->earliest = 1;
    else if (!row_is(row, "gap"))
        follower->earliest = time ? MIN(time, follower->began) : follower->began;
}

static void take_row(void *context, json_t *row)
{
    struct follower *follower = context;
    if (row_is(row, "accepted"))
        wait_next_time(follower, row);
    else if (!follower->earliest)
        note_first_row(follower, row);
    if (row_is(row, "finished") || row_is(row, "progress"))
        follower->heard_until = MAX(follower->heard_until, wire_number(row, "time_usec"));

    bool has_position = json_object_get(row, "position");
    struct followed_attempt *attempt =
        has_position || row_is(row, "finished") ? attempt_of(follower, row) : NULL;
    if (has_position)
        attempt->position = wire_number(row, "position") + wire_number(row, "bytes") +
                            json_string_length(json_object_get(row, "text"));
    else if (attempt)
        attempt->ended = wire_number(row, "time_usec");

    if (attempt && follower->whole_lines && row_is(row, "output")) {
        pass_whole_lines(follower, attempt, row);
        return;
    }
    if (attempt)
        pass_unfinished_lines(attempt, NULL, follower);
    follower->each_row(follower->context, row);
}

static void add_seen(void *key, G_GNUC_UNUSED void *value, void *seen)
{
    const struct followed_attempt *attempt = key;
    json_array_append_new(seen,
                          json_pack("{sI sI sI sb}", "run", (json_int_t)attempt->key.run, "attempt",
                                    (json_int_t)attempt->key.attempt, "position",
                                    (json_int_t)attempt->position, "ended", attempt->ended != 0));
}

static json_t *request_for_the_rest(const struct follower *follower)
{
    json_t *request = json_copy(follower->again);
    if (follower->earliest) {
        json_t *seen = json_array();
        g_hash_table_foreach(follower->attempts, add_seen, seen);
        json_object_set_new(request, "seen", seen);
        json_object_del(request, "lines");
        wire_set_number(request, "since_usec", missed_since(follower));
    }
    return request;
}

static json_t *request_to_repeat(json_t *request)
{
    const char *command = wire_text(request, "command");
    if (g_str_equal(command, "logs") || g_str_equal(command, "wait"))
        return json_copy(request);
    return json_pack("{ss sb sb}", "command", "wait", "binary", true, "output",
                     wire_flag(request, "output"));
}

/* Whether a daemon answers again in time. */
static bool await_daemon(void)
{
    for (usec_t deadline = g_get_monotonic_time() + RESTART_TIMEOUT;
         g_get_monotonic_time() < deadline; g_usleep(RESTART_POLL)) {
        g_autoptr(json_t) status = NULL;
        client_try(client_request("status"), NULL, NULL, &status);
        if (!client_lost_daemon(status))
            return true;
    }
    return false;
}

void follow_runs(json_t *request, bool whole_lines, row_handler *each_row, void *context,
                 json_t **answer)
{
    if (wire_flag(request, "output") || g_str_equal(wire_text(request, "command"), "logs"))
        wire_set_flag(request, "binary", true);
    g_autoptr(json_t) again = request_to_repeat(request);
    g_autoptr(GHashTable) attempts = attempt_table_new(attempt_free);
    struct follower follower = {
        each_row, context, whole_lines, again, .began = g_get_real_time(), .attempts = attempts
    };

    client_try(request, take_row, &follower, answer);
    bool can_repeat =
        (wire_number(again, "run") || wire_text(again, "task")) && !client_found_no_daemon(*answer);
    while (can_repeat && client_lost_daemon(*answer) && await_daemon()) {
        json_decref(*answer);
        client_try(request_for_the_rest(&follower), take_row, &follower, answer);
    }
    g_hash_table_foreach(attempts, pass_unfinished_lines, &follower);
}
