#include "systemd/unit_state.h"

#include "base/text.h"

static bool read_number(sd_bus_message *reply, const char *name, struct unit_state *state)
{
    uint64_t *amount = g_str_equal(name, "CPUUsageNSec") ? &state->cpu_nsec
                       : g_str_equal(name, "MemoryPeak") ? &state->peak_memory
                       : g_str_equal(name, "ConditionTimestampMonotonic")
                           ? &state->conditions_tried_at
                       : g_str_equal(name, "IOReadBytes")  ? &state->read_bytes
                       : g_str_equal(name, "IOWriteBytes") ? &state->written_bytes
                                                           : NULL;
    if (!amount || sd_bus_message_read(reply, "v", "t", amount) <= 0)
        return false;
    if (*amount == UINT64_MAX)
        *amount = 0;
    return true;
}

static bool read_text(sd_bus_message *reply, const char *name, struct unit_state *state)
{
    const char *text;
    if (!g_strv_contains(STRING_LIST("LoadState", "SubState", "Result"), name) ||
        sd_bus_message_read(reply, "v", "s", &text) <= 0)
        return false;
    if (g_str_equal(name, "LoadState")) {
        state->is_loaded = g_str_equal(text, "loaded");
    } else if (g_str_equal(name, "SubState")) {
        state->has_failed = g_str_equal(text, "failed");
        state->is_busy |= !g_strv_contains(STRING_LIST("dead", "exited", "failed"), text);
    } else {
        g_strlcpy(state->result, text, sizeof state->result);
    }
    return true;
}

static int read_property(sd_bus_message *reply, struct unit_state *state)
{
    const char *name;
    int r = sd_bus_message_read(reply, "s", &name);
    if (r < 0 || read_number(reply, name, state) || read_text(reply, name, state))
        return r;
    if (g_str_equal(name, "ExecMainCode"))
        return sd_bus_message_read(reply, "v", "i", &state->main_code);
    if (g_str_equal(name, "ExecMainStatus"))
        return sd_bus_message_read(reply, "v", "i", &state->main_status);
    if (g_str_equal(name, "ConditionResult"))
        return sd_bus_message_read(reply, "v", "b", &state->meets_conditions);
    if (!g_str_equal(name, "Job"))
        return sd_bus_message_skip(reply, "v");
    uint32_t job = 0;
    r = sd_bus_message_read(reply, "v", "(uo)", &job, NULL);
    state->is_busy |= job != 0;
    return r;
}

static int read_properties(sd_bus_message *message, struct unit_state *state)
{
    int r = sd_bus_message_enter_container(message, 'a', "{sv}");
    while (r >= 0 && (r = sd_bus_message_enter_container(message, 'e', "sv")) > 0)
        if ((r = read_property(message, state)) >= 0)
            r = sd_bus_message_exit_container(message);
    return r;
}

/* One call for all interfaces, so that the answers belong together. */
bool unit_state_read(sd_bus *bus, const char *service, struct unit_state *state, char **error)
{
    *state = (struct unit_state){ 0 };
    g_autoptr(sd_bus_message) reply = unit_properties(bus, service, "", error);
    if (!reply)
        return false;
    int r = read_properties(reply, state);
    if (r < 0)
        *error = g_strdup_printf("cannot read the state of %s: %s", service, g_strerror(-r));
    return r >= 0;
}

bool unit_has_news(sd_bus *bus, const char *unit, struct unit_state *heard)
{
    g_autofree char *path = unit_path(unit);
    bool has_news = false;
    for (int r = 1; r > 0;) {
        g_autoptr(sd_bus_message) message = NULL;
        r = sd_bus_process(bus, &message);
        bool is_about_it = message && g_strcmp0(sd_bus_message_get_path(message), path) == 0;
        if (is_about_it && sd_bus_message_is_signal(message, NULL, "PropertiesChanged") > 0 &&
            sd_bus_message_skip(message, "s") >= 0)
            read_properties(message, heard);
        has_news |= r < 0 || is_about_it;
    }
    return has_news;
}

bool unit_was_skipped(const struct unit_state *state)
{
    return g_str_equal(state->result, "exec-condition") ||
           (state->conditions_tried_at && !state->meets_conditions);
}
