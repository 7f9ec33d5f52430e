#include "systemd/manager.h"

#include "schedule/usec.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#define MANAGER_NAME "org.freedesktop.systemd1"
#define MANAGER_PATH "/org/freedesktop/systemd1"

#define ANSWER_LIMIT (25 * USEC_SEC)
#define RETRY_LIMIT (3 * USEC_SEC)
#define FIRST_RETRY_DELAY (2 * USEC_MS)

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(sd_bus_error, sd_bus_error_free)

bool manager_started_us(void)
{
    const char *started = g_getenv("SYSTEMD_EXEC_PID");
    return started && g_ascii_strtoll(started, NULL, 10) == getpid();
}

static bool succeeded(int r, const sd_bus_error *failure, const char *what, char **error)
{
    if (r < 0)
        *error = g_strdup_printf("%s: %s", what,
                                 failure && failure->message ? failure->message : g_strerror(-r));
    return r >= 0;
}

/* The manager's own socket needs no dbus. It sends every signal to whoever is connected, so no
 * connection is kept. Only a user's manager sets MANAGERPID. */
sd_bus *manager_connect(char **error)
{
    const char *runtime = g_getenv("MANAGERPID") ? g_get_user_runtime_dir() : "/run";
    g_autofree char *path = g_build_filename(runtime, "systemd", "private", NULL);
    g_autofree char *escaped = g_uri_escape_string(path, "/", FALSE);
    g_autofree char *address = g_strconcat("unix:path=", escaped, NULL);

    g_autoptr(sd_bus) bus = NULL;
    int r = sd_bus_new(&bus);
    if (r >= 0)
        r = sd_bus_set_address(bus, address);
    if (r >= 0)
        r = sd_bus_set_method_call_timeout(bus, ANSWER_LIMIT);
    if (r >= 0)
        r = sd_bus_start(bus);
    bool is_connected = succeeded(r, NULL, path, error);
    errno = is_connected ? 0 : -r;
    return is_connected ? g_steal_pointer(&bus) : NULL;
}

bool manager_try(manager_work *work, void *context, char **error)
{
    usec_t deadline = g_get_monotonic_time() + RETRY_LIMIT;
    for (usec_t delay = FIRST_RETRY_DELAY;; delay += delay / 2) {
        g_autoptr(sd_bus) bus = manager_connect(error);
        if (!bus && errno == EACCES)
            return false;
        if (bus && work(bus, context, error))
            return true;
        if (g_get_monotonic_time() + delay > deadline)
            return false;
        g_clear_pointer(error, g_free);
        g_usleep(delay);
    }
}

sd_bus_message *manager_new_call(sd_bus *bus, const char *method)
{
    sd_bus_message *call = NULL;
    sd_bus_message_new_method_call(bus, &call, MANAGER_NAME, MANAGER_PATH, MANAGER_NAME ".Manager",
                                   method);
    return call;
}

bool manager_send(sd_bus_message *call, int filled, sd_bus_message **reply, char **error)
{
    if (!call)
        return succeeded(-ENOTCONN, NULL, "systemd", error);
    g_auto(sd_bus_error) failure = SD_BUS_ERROR_NULL;
    int r = filled < 0 ? filled : sd_bus_call(NULL, call, 0, &failure, reply);
    return succeeded(r, &failure, sd_bus_message_get_member(call), error);
}

char *unit_path(const char *unit)
{
    char *path = NULL;
    sd_bus_path_encode(MANAGER_PATH "/unit", unit, &path);
    return path;
}

static char *object_text(sd_bus *bus, const char *path, const char *interface, const char *property,
                         char **error)
{
    g_auto(sd_bus_error) failure = SD_BUS_ERROR_NULL;
    char *text = NULL;
    int r =
        sd_bus_get_property_string(bus, MANAGER_NAME, path, interface, property, &failure, &text);
    succeeded(r, &failure, property, error);
    return text;
}

char *unit_text(sd_bus *bus, const char *unit, const char *interface, const char *property,
                char **error)
{
    g_autofree char *path = unit_path(unit);
    return object_text(bus, path, interface, property, error);
}

bool unit_is_ours(sd_bus *bus, const char *service, char **error)
{
    if (!g_str_has_suffix(service, ".service"))
        return false;
    g_autofree char *path = unit_path(service);
    g_auto(sd_bus_error) failure = SD_BUS_ERROR_NULL;
    uint32_t pid = 0;
    int r = sd_bus_get_property_trivial(bus, MANAGER_NAME, path, SERVICE_INTERFACE, "MainPID",
                                        &failure, 'u', &pid);
    return succeeded(r, &failure, "MainPID", error) && (pid_t)pid == getpid();
}

sd_bus_message *unit_properties(sd_bus *bus, const char *unit, const char *interface, char **error)
{
    g_autofree char *path = unit_path(unit);
    g_auto(sd_bus_error) failure = SD_BUS_ERROR_NULL;
    sd_bus_message *reply = NULL;
    int r = sd_bus_call_method(bus, MANAGER_NAME, path, "org.freedesktop.DBus.Properties", "GetAll",
                               &failure, &reply, "s", interface);
    succeeded(r, &failure, unit, error);
    return reply;
}

char *unit_job_type(sd_bus *bus, const char *unit, char **error)
{
    g_autofree char *path = unit_path(unit);
    g_auto(sd_bus_error) failure = SD_BUS_ERROR_NULL;
    g_autoptr(sd_bus_message) reply = NULL;
    uint32_t id = 0;
    const char *job = NULL;
    int r = sd_bus_get_property(bus, MANAGER_NAME, path, UNIT_INTERFACE, "Job", &failure, &reply,
                                "(uo)");
    if (r >= 0)
        r = sd_bus_message_read(reply, "(uo)", &id, &job);
    if (!succeeded(r, &failure, "Job", error))
        return NULL;
    return id ? object_text(bus, job, MANAGER_NAME ".Job", "JobType", error) : g_strdup("");
}
