/* Calls to the service manager that started this process: the system's, or a user's.
 * Each waits for its answer. Errors are messages, to be freed with g_free(). */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <systemd/sd-bus.h>

#define UNIT_INTERFACE "org.freedesktop.systemd1.Unit"
#define SERVICE_INTERFACE "org.freedesktop.systemd1.Service"
#define SCOPE_INTERFACE "org.freedesktop.systemd1.Scope"

G_DEFINE_AUTOPTR_CLEANUP_FUNC(sd_bus, sd_bus_close_unref)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sd_bus_message, sd_bus_message_unref)

/* Whether systemd executed this very process, and not one of its ancestors. */
bool manager_started_us(void);

sd_bus *manager_connect(char **error);

/* Connects, and calls work, again and again for a few seconds until it succeeds: the manager hangs
 * up while it executes itself anew, and units come and go between two calls. */
typedef bool manager_work(sd_bus *bus, void *context, char **error);
bool manager_try(manager_work *work, void *context, char **error);

/* A call of a method of the manager itself, to append arguments to. A call that could not be made
 * or filled is reported by manager_send(). */
sd_bus_message *manager_new_call(sd_bus *bus, const char *method);

/* filled is what the last append returned. reply may be NULL. */
bool manager_send(sd_bus_message *call, int filled, sd_bus_message **reply, char **error);

/* In these, unit is a unit's name, or "self" for the caller's own. */

/* Its object on the bus. */
char *unit_path(const char *unit);

char *unit_text(sd_bus *bus, const char *unit, const char *interface, const char *property,
                char **error);

/* Whether this process is the unit's main one. False with an error too. */
bool unit_is_ours(sd_bus *bus, const char *service, char **error);

/* A reply that holds a{sv}. */
sd_bus_message *unit_properties(sd_bus *bus, const char *unit, const char *interface, char **error);

/* The type of the unit's job, such as "stop" or "restart"; "" if it has none. */
char *unit_job_type(sd_bus *bus, const char *unit, char **error);
