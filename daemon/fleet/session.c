#include "fleet/session.h"

#include "base/text.h"
#include "fleet/schema.h"

#include <inttypes.h>
#include <stdio.h>

#define QUERY_TIMEOUT (5 * USEC_SEC)

/* A number as a parameter, good to the end of the block. */
#define NUMBER(value) number_text((char[24]){ 0 }, (int64_t)(value))

/* Whatever the server's defaults: a claim must see the one before it, and outlive a crash. */
static const char session_settings[] = "set default_transaction_isolation = 'read committed';"
                                       "select set_config('synchronous_commit', 'on', false)"
                                       " where current_setting('synchronous_commit') = 'off'";

struct session {
    struct membership member;
    struct postgres_session *connection;
};

void membership_copy(struct membership *to, const struct membership *from)
{
    *to = *from;
    to->fleet = g_strdup(from->fleet);
    to->settings = g_strdup(from->settings);
    to->host = g_strdup(from->host);
}

void membership_clear(struct membership *membership)
{
    g_free(membership->fleet);
    g_free(membership->settings);
    g_free(membership->host);
    *membership = (struct membership){ 0 };
}

static const char *number_text(char text[24], int64_t value)
{
    snprintf(text, 24, "%" PRId64, value);
    return text;
}

static GPtrArray *query(struct session *session, const char *sql, const char *const *parameters,
                        char **error)
{
    return session->member.postgres->query(session->connection, sql, parameters, QUERY_TIMEOUT,
                                           error);
}

static bool execute(struct session *session, const char *sql, const char *const *parameters,
                    char **error)
{
    g_autoptr(GPtrArray) rows = query(session, sql, parameters, error);
    return rows != NULL;
}

static const char *field(const GPtrArray *rows, unsigned row, unsigned column)
{
    return ((char **)rows->pdata[row])[column];
}

static bool prepare(struct session *session, char **error)
{
    if (!execute(session, session_settings, NULL, error))
        return false;
    g_autofree char *script = schema_script(schema_steps);
    g_autoptr(GPtrArray) rows = query(session, script, NULL, error);
    unsigned known = g_strv_length((char **)schema_steps);
    if (rows && g_ascii_strtoull(field(rows, 0, 0), NULL, 10) != known)
        *error = g_strdup_printf("its tables are version %s, and this tpoold knows version %u; "
                                 "upgrade tpoold",
                                 field(rows, 0, 0), known);
    return !*error;
}

struct session *session_open(const struct membership *membership, char **error)
{
    struct postgres_session *connection =
        membership->postgres->connect(membership->settings, error);
    if (!connection)
        return NULL;
    struct session *session = g_new(struct session, 1);
    session->connection = connection;
    membership_copy(&session->member, membership);
    if (!prepare(session, error))
        g_clear_pointer(&session, session_close);
    return session;
}

void session_close(struct session *session)
{
    if (!session)
        return;
    session->member.postgres->close(session->connection);
    membership_clear(&session->member);
    g_free(session);
}

bool session_claim(struct session *session, const struct claim *claim, struct claim_answer *answer,
                   char **error)
{
    static const char *const verdicts[] = {
        [CLAIM_WON] = "won",
        [CLAIM_TAKEN] = "taken",
        [CLAIM_SUPERSEDED] = "superseded",
        [CLAIM_OVERLAPPED] = "overlapped",
        [CLAIM_BUSY] = "busy",
        [CLAIM_EARLY] = "early",
        [CLAIM_AWAY] = NULL,
    };
    const struct membership *member = &session->member;
    g_autoptr(GPtrArray) rows =
        query(session, "select * from tpoold_claim($1, $2, $3, $4, $5, $6, $7)",
              STRING_LIST(member->fleet, claim->task, NUMBER(claim->due), claim->overlap,
                          member->host, NUMBER(claim->run), NUMBER(member->lease)),
              error);
    if (!rows)
        return false;

    int64_t number = g_ascii_strtoll(field(rows, 0, 1), NULL, 10);
    answer->verdict = word_index(verdicts, field(rows, 0, 0));
    if (answer->verdict == CLAIM_WON)
        answer->lease.id = number;
    else if (answer->verdict == CLAIM_EARLY)
        answer->ask_again_in = number;
    const char *host = field(rows, 0, 2);
    g_strlcpy(answer->host, *host ? host : "some host", sizeof answer->host);
    return true;
}

bool session_release(struct session *session, uint64_t lease, enum run_result result, char **error)
{
    return execute(session, "select tpoold_release($1, $2, $3)",
                   STRING_LIST(NUMBER(lease), session->member.host, run_result_names[result]),
                   error);
}

/* Consumes rows, which may be NULL. */
static bool read_news(GPtrArray *rows, news_reader *read, void *context)
{
    static const char *const kinds[] = {
        [NEWS_TIME] = "time",
        [NEWS_RENEWED] = "renewed",
        [NEWS_REPLACED] = "replaced",
        [NEWS_SUCCEEDED] = "succeeded",
        [NEWS_LOST] = "lost",
        [NEWS_MARK] = "mark",
        NULL,
    };
    if (!rows)
        return false;
    for (unsigned i = 0; i < rows->len; i++)
        read(context, &(struct news){ word_index(kinds, field(rows, i, 0)),
                                      g_ascii_strtoll(field(rows, i, 1), NULL, 10),
                                      field(rows, i, 2), field(rows, i, 3) });
    g_ptr_array_unref(rows);
    return true;
}

bool session_beat(struct session *session, const GArray *leases, usec_t since, bool reaps,
                  news_reader *read, void *context, char **error)
{
    const struct membership *member = &session->member;
    g_autoptr(GString) held = g_string_new("{");
    for (unsigned i = 0; i < leases->len; i++)
        g_string_append_printf(held, "%s%" PRIu64, i ? "," : "",
                               g_array_index(leases, uint64_t, i));
    g_string_append_c(held, '}');

    return read_news(
        query(session, "select * from tpoold_beat($1, $2, $3, $4, $5, $6, $7)",
              STRING_LIST(member->fleet, member->host, TPOOLD_VERSION, NUMBER(member->lease),
                          held->str, NUMBER(since), reaps ? "true" : "false"),
              error),
        read, context);
}

bool session_marks(struct session *session, const char *const *tasks, news_reader *read,
                   void *context, char **error)
{
    /* A task's name holds no control character. */
    g_autofree char *names = g_strjoinv("\n", (char **)tasks);
    return read_news(query(session,
                           "select 'mark', coalesce(mark, 0), name, ''"
                           " from unnest(string_to_array($2, chr(10))) name"
                           " left join tpoold_marks on fleet = $1 and task = name",
                           STRING_LIST(session->member.fleet, names), error),
                     read, context);
}

bool session_leave(struct session *session, char **error)
{
    return execute(session, "delete from tpoold_hosts where fleet = $1 and host = $2",
                   STRING_LIST(session->member.fleet, session->member.host), error);
}

json_t *session_report(struct session *session, const char *task, unsigned limit, char **error)
{
    static const char sql[] =
        "select json_strip_nulls(json_build_object('fleet', $1::text, 'host', $2::text,"
        " 'hosts', (select coalesce(json_agg(h), '[]') from ("
        "   select host, version, last_seen as last_seen_usec,"
        "     case when last_seen + lease > tpoold_now() then 'up' else 'gone' end as state,"
        "     (select count(*) from tpoold_runs r where r.fleet = $1 and r.host = hosts.host"
        "       and ended is null) as running"
        "   from tpoold_hosts hosts where fleet = $1 order by host) h),"
        " 'runs', (select coalesce(json_agg(r), '[]') from ("
        "   select task, host, run, nullif(due, 0) as scheduled_usec, started as started_usec,"
        "     ended - started as duration_usec, coalesce(result, 'running') as result"
        "   from tpoold_runs where fleet = $1 and $3 in ('', task) order by id desc limit $4) r)))";
    const struct membership *member = &session->member;
    g_autoptr(GPtrArray) rows =
        query(session, sql,
              STRING_LIST(member->fleet, member->host, task ? task : "", NUMBER(limit)), error);
    if (!rows)
        return NULL;
    json_error_t fault;
    json_t *report = json_loads(field(rows, 0, 0), 0, &fault);
    if (!report)
        *error = g_strdup(fault.text);
    return report;
}
