/* The steps that this host's flows have handed to the fleet's queues. They are all sent each time,
 * and the database knows those that it has, so neither a restart nor a lost answer doubles one. */
#include "fleet/steps.h"

#include "base/text.h"
#include "fleet/encoding.h"

#include <inttypes.h>
#include <string.h>

void add_turn(json_t *request, const struct fleet_turn *turn)
{
    if (turn->task)
        json_object_set_new(
            request, "flow",
            json_pack("{ss sI}", "task", turn->task, "run", (json_int_t)turn->flow));
}

json_t *step_json(const struct fleet_step *step)
{
    const struct run_spec *spec = step->spec;
    g_autoptr(GString) env = g_string_new(NULL);
    g_string_printf(env, "TPOOLD_FLOW=%" PRIu64 "%c", spec->flow, '\0');
    FOR_EACH_STRING (param, spec->params)
        g_string_append_len(env, *param, strlen(*param) + 1);
    json_t *json =
        json_pack("{sI si sI ss ss si sb so so}", "run", (json_int_t)spec->id, "attempt",
                  (int)spec->attempt, "scheduled", (json_int_t)spec->scheduled, "task", step->task,
                  "pool", step->pool, "priority", step->priority, "is_called_off",
                  step->is_called_off, "origin", json_from_text(spec->origin ? spec->origin : ""),
                  "env", json_from_bytes(env->str, env->len));
    add_turn(json, &step->turn);
    return json;
}

static void conclude_step(struct fleet_link *link, const json_t *sent, const char *run,
                          const char *end_text)
{
    if (json_object_get(link->steps, run) != json_object_get(sent, run))
        return;
    json_object_del(link->steps, run);
    json_t *end = json_loads(end_text, 0, NULL);
    if (link_begin_call(link)) {
        struct event *event = end ? event_from_end(end) : NULL;
        engine_fleet_step_ended(link->engine, g_ascii_strtoull(run, NULL, 10), event,
                                text_at(end, "host"));
        event_free(event);
        link_end_call(link);
    }
    json_decref(end);
}

void exchange_steps(struct fleet_link *link, char **error)
{
    json_t *sent = json_copy(link->steps);
    g_autofree char *text = json_dumps(sent, JSON_COMPACT);
    link->steps_are_due = false;
    g_autoptr(GPtrArray) rows = link_request(link, "exchange_steps", STRING_LIST(text), error);
    for (unsigned i = 0; rows && i < rows->len; i++)
        conclude_step(link, sent, row_text(rows, i, 0), row_text(rows, i, 1));
    json_decref(sent);
}
