#include "fleet/desk.h"

#include "base/text.h"
#include "base/thread.h"
#include "schedule/shared.h"

enum { MOST_THREADS = 2 };

#define IDLE_TIME (3 * USEC_SEC)
#define INSISTENCE (30 * USEC_SEC)
#define RETRY_DELAY (250 * USEC_MS)

/* Counted: each thread has a reference. */
struct desk {
    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t changed;
    GQueue waiting; /* struct waiting_question */
    unsigned threads, idle;
    bool is_closed;
};

struct waiting_question {
    struct question question;
    struct membership member;
};

struct desk *desk_new(void)
{
    struct desk *desk = shared_new(sizeof *desk);
    *desk = (struct desk){ .lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER };
    return desk;
}

static void desk_clear(void *desk)
{
    pthread_cond_destroy(&((struct desk *)desk)->changed);
}

static json_t *ask_once(struct session **session, const struct waiting_question *waiting,
                        char **error)
{
    if (!*session && !(*session = session_open(&waiting->member, error)))
        return NULL;
    g_autofree char *arguments = json_dumps(waiting->question.arguments, JSON_COMPACT);
    g_autoptr(GPtrArray) rows =
        session_call(*session, waiting->question.function, STRING_LIST(arguments), error);
    json_t *answer = rows ? json_loads(row_text(rows, 0, 0), 0, NULL) : NULL;
    if (rows && !answer)
        *error = g_strdup("its answer is not JSON");
    if (!answer)
        g_clear_pointer(session, session_close);
    return answer;
}

/* Consumes waiting. */
static void conclude(struct waiting_question *waiting, json_t *answer, const char *cause)
{
    g_autofree char *error = answer ? NULL : g_strconcat(DATABASE_IS_AWAY, cause, NULL);
    json_decref(waiting->question.arguments);
    waiting->question.answered(waiting->question.context, answer, error);
    membership_clear(&waiting->member);
    g_free(waiting);
}

static void ask(struct session **session, struct waiting_question *waiting)
{
    if (*session && (!g_str_equal((*session)->member.settings, waiting->member.settings) ||
                     !g_str_equal((*session)->member.fleet, waiting->member.fleet)))
        g_clear_pointer(session, session_close);

    /* A connection that was kept may have been closed meanwhile, which shows at once. */
    usec_t patience = waiting->question.insists ? INSISTENCE : *session ? RETRY_DELAY : 0;
    usec_t deadline = g_get_monotonic_time() + patience;
    g_autofree char *error = NULL;
    json_t *answer;
    while (!(answer = ask_once(session, waiting, &error)) && g_get_monotonic_time() < deadline) {
        g_clear_pointer(&error, g_free);
        g_usleep(RETRY_DELAY);
    }
    conclude(waiting, answer, error);
}

/* NULL when the thread is to end. */
static struct waiting_question *next_question(struct desk *desk)
{
    usec_t deadline = g_get_monotonic_time() + IDLE_TIME;
    pthread_mutex_lock(&desk->lock);
    desk->idle++;
    while (!desk->waiting.length && !desk->is_closed &&
           cond_wait_until(&desk->changed, &desk->lock, deadline))
        continue;
    desk->idle--;
    struct waiting_question *waiting = g_queue_pop_head(&desk->waiting);
    desk->threads -= !waiting;
    pthread_mutex_unlock(&desk->lock);
    return waiting;
}

static void *serve(void *desk)
{
    struct session *session = NULL;
    for (struct waiting_question *waiting; (waiting = next_question(desk));)
        ask(&session, waiting);
    session_close(session);
    shared_unref(desk, desk_clear);
    return NULL;
}

void desk_ask(struct desk *desk, const struct membership *member, const struct question *question)
{
    struct waiting_question *waiting = g_new(struct waiting_question, 1);
    waiting->question = *question;
    membership_copy(&waiting->member, member);

    g_autofree char *error = NULL;
    pthread_t thread;
    pthread_mutex_lock(&desk->lock);
    if (desk->waiting.length >= desk->idle && desk->threads < MOST_THREADS &&
        thread_start(&thread, "fleet-desk", SIGNALS_BLOCKED, serve, desk, &error)) {
        shared_ref(desk);
        desk->threads++;
        pthread_detach(thread);
    }
    bool is_served = desk->threads > 0;
    if (is_served)
        g_queue_push_tail(&desk->waiting, waiting);
    pthread_cond_signal(&desk->changed);
    pthread_mutex_unlock(&desk->lock);
    if (!is_served)
        conclude(waiting, NULL, error);
}

void desk_close(struct desk *desk)
{
    pthread_mutex_lock(&desk->lock);
    desk->is_closed = true;
    pthread_cond_broadcast(&desk->changed);
    pthread_mutex_unlock(&desk->lock);
    shared_unref(desk, desk_clear);
}
