/* The sink puts events in a queue, and one thread writes them with no lock held. That thread is
 * writing, napping or listening, and only when it listens does an event wake it. It naps after
 * each write, so a busy daemon wakes it at a steady rate and an idle one not at all. */
#include "report/log.h"
#include "base/clock.h"
#include "base/text.h"
#include "base/thread.h"
#include "report/format.h"
#include "report/journal.h"
#include "report/log_queue.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <syslog.h>
#include <unistd.h>

#define NAP (20 * USEC_MS)
#define BREATH 50 /* within a backlog, for any worker that waits for this CPU */
#define RETRY_DELAY (100 * USEC_MS)

struct log {
    enum log_format format;
    GString *buffer;  /* the writer's own */
    GArray *receipts; /* likewise: of the lines in the buffer */

    struct writer_thread thread; /* its lock guards the rest */
    struct log_queue *queue;
    bool listening, closing, finished;
};

bool log_format_parse(const char *name, enum log_format *format)
{
    static const char *const names[] = { "auto", "journal", "text", "json", NULL };
    g_autofree char *lower = g_ascii_strdown(name, -1);
    *format = word_index(names, lower);
    return names[*format];
}

/* Waits out a full pipe or disk. A reader that has gone for good gets nothing. */
static void flush_buffer(struct log *log)
{
    GString *buffer = log->buffer;
    for (size_t done = 0; done < buffer->len;) {
        ssize_t written = write(STDERR_FILENO, buffer->str + done, buffer->len - done);
        if (written >= 0)
            done += written;
        else if (errno == EAGAIN)
            poll(&(struct pollfd){ .fd = STDERR_FILENO, .events = POLLOUT }, 1, -1);
        else if (errno == ENOSPC || errno == EDQUOT)
            g_usleep(RETRY_DELAY);
        else if (errno != EINTR)
            break;
    }
    for (size_t i = log->receipts->len; i-- > 0;)
        receipt_sign(g_array_index(log->receipts, struct receipt, i));
    g_array_set_size(log->receipts, 0);
    g_string_truncate(buffer, 0);
}

static const char *label_of(const struct event *event)
{
    if (event_priority(event) == LOG_ERR)
        return "error: ";
    /* A warning about the config says so itself, after its file and line. */
    return event_priority(event) == LOG_WARNING && event->kind != EVENT_CONFIG_WARNING ? "warning: "
                                                                                       : "";
}

static char *text_line(const struct event *event)
{
    char stamp[32];
    struct tm local;
    strftime(stamp, sizeof stamp, "%F %T",
             localtime_r(&(time_t){ event->time / USEC_SEC }, &local));
    g_autofree char *message = event_message(event);
    return g_strdup_printf("%s.%03d %s%s", stamp, (int)(event->time % USEC_SEC / USEC_MS),
                           label_of(event), message);
}

static void write_event(void *context, const struct event *event)
{
    struct log *log = context;
    if (log->format == LOG_FORMAT_JOURNAL) {
        while (!journal_send(event))
            g_usleep(RETRY_DELAY);
        receipt_sign(event->receipt);
        return;
    }
    g_autofree char *line =
        log->format == LOG_FORMAT_JSON ? event_json_text(event) : text_line(event);
    /* A pipe takes so much whole or not at all, so a kill while it is full repeats no line. */
    if (log->buffer->len + strlen(line) >= PIPE_BUF)
        flush_buffer(log);
    g_string_append_c(g_string_append(log->buffer, line), '\n');
    if (event->receipt.word)
        g_array_append_val(log->receipts, event->receipt);
}

static void nap(struct log *log, usec_t duration)
{
    usec_t end = g_get_monotonic_time() + duration;
    while (!log->closing && writer_thread_wait(&log->thread, end))
        continue;
}

static void rest(struct log *log)
{
    nap(log, NAP);
    while (!log->closing && log_queue_next_due(log->queue) > g_get_monotonic_time()) {
        log->listening = true;
        writer_thread_wait(&log->thread, log_queue_next_due(log->queue));
        log->listening = false;
    }
}

static void *run_writer(void *context)
{
    struct log *log = context;
    pthread_mutex_lock(&log->thread.lock);
    while (!log->closing || log_queue_next_due(log->queue) != USEC_NEVER) {
        GQueue entries = G_QUEUE_INIT;
        bool has_more = log_queue_take(log->queue, g_get_monotonic_time(), log->closing, &entries);

        pthread_mutex_unlock(&log->thread.lock);
        log_entries_consume(&entries, write_event, log);
        flush_buffer(log);
        pthread_mutex_lock(&log->thread.lock);

        if (has_more)
            nap(log, BREATH);
        else
            rest(log);
    }
    log->finished = true;
    pthread_cond_broadcast(&log->thread.changed);
    pthread_mutex_unlock(&log->thread.lock);
    return NULL;
}

static void log_free(struct log *log)
{
    log_queue_free(log->queue);
    g_string_free(log->buffer, TRUE);
    g_array_unref(log->receipts);
    writer_thread_destroy(&log->thread);
    g_free(log);
}

struct log *log_open(enum log_format format, char **error)
{
    if (format == LOG_FORMAT_AUTO)
        format = journal_is_stderr() && journal_is_present() ? LOG_FORMAT_JOURNAL : LOG_FORMAT_TEXT;
    if (format == LOG_FORMAT_JOURNAL && !journal_is_present()) {
        *error =
            g_strdup("there is no journal at " JOURNAL_SOCKET "; use --log=text or --log=json");
        return NULL;
    }

    bool is_limited =
        (format == LOG_FORMAT_JOURNAL || journal_is_stderr()) && journal_is_for_user_unit();
    struct log *log = g_new(struct log, 1);
    *log = (struct log){ .format = format,
                         .buffer = g_string_new(NULL),
                         .receipts = g_array_new(FALSE, FALSE, sizeof(struct receipt)),
                         .queue = log_queue_new(is_limited ? LOG_RATE_USER_UNIT : LOG_RATE_FULL) };
    writer_thread_init(&log->thread);
    if (!thread_start(&log->thread.id, "tpoold-log", SIGNALS_BLOCKED, run_writer, log, error)) {
        log_free(log);
        return NULL;
    }
    return log;
}

void log_sink(void *context, const struct event *event)
{
    struct log *log = context;
    if (receipt_is_signed(event->receipt))
        return;
    pthread_mutex_lock(&log->thread.lock);
    /* A few milliseconds behind g_get_monotonic_time(), at a fifth of the cost. */
    usec_t now = clock_read(CLOCK_MONOTONIC_COARSE);
    bool wake = log_queue_push(log->queue, event, now) && log->listening;
    if (wake)
        log->listening = false;
    pthread_mutex_unlock(&log->thread.lock);
    if (wake)
        pthread_cond_broadcast(&log->thread.changed);
}

void log_leave_output(struct log *log)
{
    pthread_mutex_lock(&log->thread.lock);
    log_queue_drop_replayable(log->queue);
    pthread_mutex_unlock(&log->thread.lock);
}

static bool await_finish(struct log *log, usec_t deadline)
{
    while (!log->finished && writer_thread_wait(&log->thread, deadline))
        continue;
    return log->finished;
}

bool log_close(struct log *log, usec_t limit)
{
    usec_t now = g_get_monotonic_time();
    pthread_mutex_lock(&log->thread.lock);
    log->closing = true;
    pthread_cond_broadcast(&log->thread.changed);
    if (!await_finish(log, usec_add(now, limit / 2)))
        log_queue_shed_output(log->queue, g_get_monotonic_time());
    bool finished = await_finish(log, usec_add(now, limit));
    pthread_mutex_unlock(&log->thread.lock);

    if (!finished) {
        pthread_detach(log->thread.id);
        return false;
    }
    pthread_join(log->thread.id, NULL);
    log_free(log);
    return true;
}

size_t log_backlog(struct log *log)
{
    pthread_mutex_lock(&log->thread.lock);
    size_t length = log_queue_length(log->queue);
    pthread_mutex_unlock(&log->thread.lock);
    return length;
}
