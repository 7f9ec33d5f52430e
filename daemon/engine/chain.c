#include "engine/chain.h"

#include "base/text.h"
#include "engine/conditions.h"
#include "engine/flow.h"
#include "engine/messages.h"
#include "engine/run.h"
#include "engine/tally.h"
#include "report/mail.h"

#include <inttypes.h>

static struct run *step_new(struct task *task, struct run *earlier, struct run_spec *spec)
{
    spec->flow = flow_enter(earlier)->id;
    spec->params = g_strdupv(earlier->spec.params);
    struct run *step = run_new(task, spec);
    flow_enter(step);
    return step;
}

static void add_followers(struct run *run, const char *origin, GPtrArray *steps)
{
    FOR_EACH_STRING (name, run->task->conf->followers) {
        struct task *task = task_find(run->task->engine, *name);
        const char *const *after = task ? task->conf->after : NULL;

        /* The followers of a task that a reload has removed may be out of date. */
        if (!after || flow_step(run->flow, *name)->run || !g_strv_contains(after, run->task->name))
            continue;
        struct run_spec spec = { .cause = CAUSE_CHAIN,
                                 .scheduled = run->spec.scheduled,
                                 .origin = g_strdup(origin),
                                 .after = g_strdupv((char **)after) };
        g_ptr_array_add(steps, step_new(task, run, &spec));
    }
}

void chain_add_steps(struct run *run)
{
    if (!run->task->conf->followers || run->cancelled)
        return;
    const struct flow *flow = flow_enter(run);
    g_autoptr(GPtrArray) steps = g_ptr_array_new();
    g_autofree char *origin =
        g_strdup_printf("%s (run %" PRIu64 ")", flow->first ? flow->first->name : "flow", flow->id);
    add_followers(run, origin, steps);
    for (unsigned i = 0; i < steps->len; i++)
        add_followers(steps->pdata[i], origin, steps);
    for (unsigned i = 0; i < steps->len; i++)
        run_trigger(steps->pdata[i]);
}

static char *origin_of(const struct event *cause)
{
    return cause->run ? g_strdup_printf("%s (run %" PRIu64 ")", cause->task, cause->run)
                      : g_strdup_printf("%s (overdue)", cause->task);
}

static void chain_to(struct task *child, const struct event *cause, enum run_result result,
                     GBytes *input)
{
    struct engine *engine = child->engine;
    g_autofree char *origin = origin_of(cause);
    usec_t scheduled = cause->scheduled ? cause->scheduled : engine->now_wall;

    if (!child->conf->enabled || child->chained >= BACKLOG_LIMIT) {
        struct event event = task_event(child, EVENT_SKIPPED);
        event.reason = child->conf->enabled ? "backlog" : "disabled";
        event.origin = origin;
        event.scheduled = scheduled;
        tally(engine, child, &event);
        return;
    }

    struct run_spec spec = {
        .cause = CAUSE_CHAIN,
        .scheduled = scheduled,
        .origin = g_steal_pointer(&origin),
        .parent_task = g_strdup(cause->task),
        .parent_run = cause->run,
        .parent_result = result,
        .input = input ? g_bytes_ref(input) : NULL,
    };
    struct run *parent = run_find(engine, cause->run);
    if (!parent)
        spec.params = g_strdupv((char **)cause->params);
    run_trigger(parent ? step_new(child, parent, &spec) : run_new(child, &spec));
}

static bool wants_mail(const struct task_conf *conf, enum run_result result, GBytes *output)
{
    if (!conf->mail_to || !conf->mail_to[0])
        return false;
    if (result == RESULT_OVERDUE || conf->mail_on == MAIL_ON_ALWAYS)
        return true;
    return conf->mail_on == MAIL_ON_OUTPUT ? output != NULL : is_failure(result);
}

void chain_follow(struct task *task, const struct event *cause, enum run_result result,
                  GBytes *output)
{
    const struct task_conf *conf = task->conf;
    const char *const *names = result == RESULT_OK  ? conf->on_success
                               : is_failure(result) ? conf->on_failure
                                                    : NULL;
    for (; names && *names; names++) {
        /* Only a task that a reload has removed can name one that is gone. */
        struct task *child = task_find_as_target(task->engine, *names);
        if (child)
            chain_to(child, cause, result, result == RESULT_OK ? NULL : cause->last_output);
    }

    if (wants_mail(conf, result, output)) {
        g_autoptr(GBytes) message = mail_compose(conf, cause, output);
        g_autofree char *origin = origin_of(cause);
        struct event about = {
            .origin = origin, .task = cause->task, .run = cause->run, .result = result
        };
        message_start(task->engine->mail, &about, message);
    }
}
