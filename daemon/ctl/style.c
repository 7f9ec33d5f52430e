#include "ctl/style.h"

#include "base/text.h"
#include "config/size.h"
#include "report/format.h"
#include "schedule/duration.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

const char *const ending_keys[] = { "ok",   "failed",  "timeout", "cancelled", "interrupted",
                                    "lost", "dropped", "skipped", "missed",    NULL };

const char *const unwell_keys[] = { "failing_tasks", "overdue_tasks", "paused_tasks", NULL };

static bool takes_colour(void)
{
    static int answer = -1;
    if (answer < 0) {
        const char *no_colour = g_getenv("NO_COLOR");
        answer = isatty(STDOUT_FILENO) && !(no_colour && *no_colour) &&
                 g_strcmp0(g_getenv("TERM"), "dumb") != 0;
    }
    return answer;
}

const char *tone_colour(enum tone tone)
{
    static const char *const colours[] = {
        [TONE_GOOD] = "\033[32m",
        [TONE_WARNING] = "\033[33m",
        [TONE_BAD] = "\033[1;31m",
        [TONE_FAINT] = "\033[2m",
    };
    return takes_colour() ? colours[tone] : NULL;
}

enum tone tone_of(const char *word)
{
    static const char *const good[] = { "ok", "running", "starting", NULL };
    static const char *const bad[] = { "failed",   "timeout", "interrupted", "lost",
                                       "rejected", "overdue", NULL };
    static const char *const plain[] = { "idle", "queued", "delayed", "after", "locked_out", NULL };
    if (!word || g_strv_contains(plain, word))
        return TONE_PLAIN;
    if (g_strv_contains(good, word))
        return TONE_GOOD;
    if (g_strv_contains(bad, word))
        return TONE_BAD;
    return g_str_equal(word, "disabled") ? TONE_FAINT : TONE_WARNING;
}

void print_toned(enum tone tone, const char *text)
{
    g_autofree char *printable = text_printable(text, -1);
    const char *colour = tone_colour(tone);
    printf("%s%s%s", colour ? colour : "", printable, colour ? "\033[0m" : "");
}

void print_field(const char *label, enum tone tone, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    printf("%13s%c ", label, *label ? ':' : ' ');
    print_toned(tone, text);
    putchar('\n');
}

size_t style_screen_width(void)
{
    struct winsize screen;
    return ioctl(STDOUT_FILENO, TIOCGWINSZ, &screen) == 0 ? screen.ws_col : 0;
}

static size_t char_width(const char *text)
{
    if (g_ascii_isprint(*text))
        return 1;
    gunichar character = g_utf8_get_char(text);
    return g_unichar_iszerowidth(character) ? 0 : 1 + g_unichar_iswide(character);
}

size_t style_width(const char *text)
{
    size_t width = 0;
    for (; *text; text = g_utf8_next_char(text))
        width += char_width(text);
    return width;
}

const char *style_advance(const char *text, size_t width)
{
    for (size_t used = 0; *text && (used += char_width(text)) <= width;)
        text = g_utf8_next_char(text);
    return text;
}

char *style_fit(const char *text, size_t width)
{
    g_autofree char *printable = g_strdelimit(text_printable(text, -1), "\t", ' ');
    if (!*style_advance(printable, width))
        return g_steal_pointer(&printable);
    int kept = (int)(style_advance(printable, MAX(width, 1) - 1) - printable);
    return g_strdup_printf("%.*s…", kept, printable);
}

char *style_relative(usec_t time)
{
    if (!time)
        return NULL;
    usec_t ahead = time - g_get_real_time();
    if (ABS(ahead) < USEC_SEC)
        return g_strdup(ahead > 0 ? "in <1s" : "just now");
    usec_t unit = ABS(ahead) < USEC_MIN ? USEC_SEC : USEC_MIN;
    g_autofree char *span = duration_format_rough(ABS(ahead) / unit * unit);
    return ahead > 0 ? g_strconcat("in ", span, NULL) : g_strconcat(span, " ago", NULL);
}

char *style_local(usec_t time)
{
    struct tm local;
    char text[64];
    if (!time || !localtime_r(&(time_t){ time / USEC_SEC }, &local))
        return NULL;
    strftime(text, sizeof text, "%F %T", &local);
    return g_strdup(text);
}

char *style_moment(usec_t time)
{
    struct tm local;
    if (!time || !localtime_r(&(time_t){ time / USEC_SEC }, &local))
        return NULL;
    g_autofree char *absolute = style_local(time);
    g_autofree char *relative = style_relative(time);
    return g_strdup_printf("%s %s; %s", absolute, local.tm_zone, relative);
}

char *style_counts(const json_t *counts, const char *const *keys)
{
    GString *text = g_string_new(NULL);
    for (; *keys; keys++) {
        int64_t count = wire_number(counts, *keys);
        g_autofree char *word = g_strndup(*keys, strcspn(*keys, "_"));
        if (count)
            g_string_append_printf(text, "%s%" PRId64 " %s", text->len ? ", " : "", count, word);
    }
    return g_string_free(text, FALSE);
}

static char *command_or_task(const json_t *row)
{
    const char *command = wire_text(row, "command");
    g_auto(GStrv) argv = NULL;
    int count;
    if (!command)
        return g_strjoin(" ", wire_text(row, "task"),
                         wire_number(row, "flow") ? NULL : wire_text(row, "params"), NULL);
    if (wire_number(row, "batch") && g_shell_parse_argv(command, &count, &argv, NULL))
        command = argv[count - 1]; /* the line, without the shell that runs it */
    const char *name = wire_text(row, "name");
    return name ? g_strconcat(name, ": ", command, NULL) : g_strdup(command);
}

char *style_obstacle(const json_t *run)
{
    const char *lock = wire_text(run, "lock");
    int64_t other = wire_number(run, "blocked_by");
    if (lock)
        return other ? g_strdup_printf("run %" PRId64 " (lock %s)", other, lock)
                     : g_strconcat("lock ", lock, NULL);
    return other ? g_strdup_printf("run %" PRId64, other) : NULL;
}

char *style_run_name(const json_t *row)
{
    g_autofree char *name = command_or_task(row);
    const char *host = wire_text(row, "host");
    return host ? g_strdup_printf("[%s] %s", host, name) : g_steal_pointer(&name);
}

char *style_fleet_load(const json_t *pool)
{
    GString *text = g_string_new(NULL);
    if (json_object_get(pool, "fleet_queued"))
        g_string_printf(text, "fleet: %" PRId64 ", with %" PRId64,
                        wire_number(pool, "fleet_queued"), wire_number(pool, "fleet_active"));
    if (wire_number(pool, "fleet_max"))
        g_string_append_printf(text, "/%" PRId64, wire_number(pool, "fleet_max"));
    return g_string_free(text->len ? g_string_append(text, " taken") : text, text->len == 0);
}

char *style_run_time(const json_t *run)
{
    usec_t started = wire_number(run, "started_usec");
    usec_t due = MAX(wire_number(run, "not_before_usec"), wire_number(run, "scheduled_usec"));
    return style_relative(started ? started : due);
}

const char *style_result(const json_t *entry)
{
    return wire_text(entry, wire_text(entry, "result") ? "result" : "event");
}

static void describe_ending(GPtrArray *details, const json_t *entry)
{
    int signal = (int)wire_number(entry, "signal");
    if (wire_text(entry, "error"))
        g_ptr_array_add(details, g_strdup(wire_text(entry, "error")));
    else if (signal && sigabbrev_np(signal))
        g_ptr_array_add(details, g_strconcat("SIG", sigabbrev_np(signal), NULL));
    else if (signal)
        g_ptr_array_add(details, g_strdup_printf("signal %d", signal));
    else if (wire_number(entry, "exit_status"))
        g_ptr_array_add(details,
                        g_strdup_printf("status %" PRId64, wire_number(entry, "exit_status")));
    if (wire_number(entry, "attempt") > 1)
        g_ptr_array_add(details,
                        g_strdup_printf("attempt %" PRId64, wire_number(entry, "attempt")));
    if (wire_number(entry, "late_usec") >= USEC_SEC) {
        g_autofree char *late = duration_format_rough(wire_number(entry, "late_usec"));
        g_ptr_array_add(details, g_strconcat(late, " late", NULL));
    }
}

char *style_detail(const json_t *entry)
{
    g_autoptr(GPtrArray) details = g_ptr_array_new_with_free_func(g_free);
    const char *reason = wire_text(entry, "reason"), *policy = wire_text(entry, "policy");
    if (wire_number(entry, "count") > 1)
        g_ptr_array_add(details, g_strdup_printf("%" PRId64 " times", wire_number(entry, "count")));
    if (policy && g_strcmp0(reason, "full") == 0)
        g_ptr_array_add(details,
                        g_strdup_printf("pool %s full: %s", wire_text(entry, "pool"), policy));
    else if (reason)
        g_ptr_array_add(details, g_strdup(reason));
    if (wire_text(entry, "note"))
        g_ptr_array_add(details, g_strdup(wire_text(entry, "note")));
    if (wire_number(entry, "blocked_by"))
        g_ptr_array_add(details, g_strdup_printf("run %" PRId64, wire_number(entry, "blocked_by")));
    enum limit_met limit = word_index(limit_met_names, wire_text(entry, "limit"));
    if (limit > MET_NONE && limit < MET_COUNT)
        g_ptr_array_add(details, limit_describe(limit, wire_number(entry, "max_rss_kb"),
                                                wire_number(entry, "max_processes")));
    if (wire_text(entry, "result"))
        describe_ending(details, entry);
    g_ptr_array_add(details, NULL);
    return details->len > 1 ? g_strjoinv(", ", (char **)details->pdata) : NULL;
}

void print_weaker_limits(const json_t *row)
{
    if (wire_text(row, "weaker_limits"))
        print_field("Limits", TONE_WARNING, "%s", wire_text(row, "weaker_limits"));
}

static char *style_amount(const json_t *pool, const char *key)
{
    if (!json_object_get(pool, key))
        return g_strdup("?");
    int64_t amount = wire_number(pool, key);
    return g_str_has_prefix(key, "memory") && amount ? size_format_rough(amount)
                                                     : g_strdup_printf("%" PRId64, amount);
}

char *style_budget(const json_t *pool)
{
    static const char *const parts[][3] = { { "memory", "memory_limit", "" },
                                            { "cpu", "cpu_limit", "% CPU" },
                                            { "processes", "processes_limit", " procs" } };
    GString *text = g_string_new(NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(parts); i++) {
        if (!wire_number(pool, parts[i][1]))
            continue;
        g_autofree char *use = style_amount(pool, parts[i][0]);
        g_autofree char *limit = style_amount(pool, parts[i][1]);
        g_string_append_printf(text, "%s%s/%s%s", text->len ? ", " : "", use, limit, parts[i][2]);
    }
    return g_string_free(text, text->len == 0);
}
