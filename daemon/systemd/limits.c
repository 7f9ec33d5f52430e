#include "systemd/limits.h"

#include <inttypes.h>
#include <string.h>

/* By their names on the bus. A manager has only those of its version. */
static const char *const limit_names[] = {
    "AllowedCPUs",
    "AllowedMemoryNodes",
    "BlockIODeviceWeight",
    "BlockIOReadBandwidth",
    "BlockIOWeight",
    "BlockIOWriteBandwidth",
    "BPFProgram",
    "CPUAccounting",
    "CPUQuotaPeriodUSec",
    "CPUQuotaPerSecUSec",
    "CPUShares",
    "CPUWeight",
    "DeviceAllow",
    "DevicePolicy",
    "IOAccounting",
    "IODeviceLatencyTargetUSec",
    "IODeviceWeight",
    "IOReadBandwidthMax",
    "IOReadIOPSMax",
    "IOWeight",
    "IOWriteBandwidthMax",
    "IOWriteIOPSMax",
    "IPAccounting",
    "IPAddressAllow",
    "IPAddressDeny",
    "IPEgressFilterPath",
    "IPIngressFilterPath",
    "MemoryAccounting",
    "MemoryHigh",
    "MemoryLimit",
    "MemoryLow",
    "MemoryMax",
    "MemoryMin",
    "MemorySwapMax",
    "MemoryZSwapMax",
    "RestrictNetworkInterfaces",
    "SocketBindAllow",
    "SocketBindDeny",
    "TasksMax",
    NULL,
};

/* Reads values up to the end of the message's container, and appends them to text. */
static int describe_values(sd_bus_message *message, GString *text)
{
    char type;
    const char *contents;
    int r;
    while ((r = sd_bus_message_peek_type(message, &type, &contents)) > 0) {
        union {
            uint64_t number;
            const char *string;
        } value = { 0 };
        if (contents) {
            r = sd_bus_message_enter_container(message, type, contents);
            if (r >= 0)
                r = describe_values(message, text);
            if (r >= 0)
                r = sd_bus_message_exit_container(message);
        } else {
            r = sd_bus_message_read_basic(message, type, &value);
        }
        if (r < 0)
            break;
        if (type == SD_BUS_TYPE_STRING)
            g_string_append_printf(text, "%s\n", value.string);
        else
            g_string_append_printf(text, "%c%" PRIx64 "\n", type, value.number);
    }
    return r;
}

/* Is called with the message at a limit's value, which it must read or skip. */
typedef int limit_visitor(void *context, const char *name, sd_bus_message *properties);

static int visit_limits(sd_bus_message *properties, limit_visitor *visit, void *context)
{
    int r = sd_bus_message_rewind(properties, true);
    if (r >= 0)
        r = sd_bus_message_enter_container(properties, 'a', "{sv}");
    while (r >= 0 && (r = sd_bus_message_enter_container(properties, 'e', "sv")) > 0) {
        const char *name;
        r = sd_bus_message_read(properties, "s", &name);
        if (r >= 0)
            r = g_strv_contains(limit_names, name) ? visit(context, name, properties)
                                                   : sd_bus_message_skip(properties, "v");
        if (r >= 0)
            r = sd_bus_message_exit_container(properties);
    }
    return r;
}

static int describe_limit(void *values, const char *name, sd_bus_message *properties)
{
    GString *text = g_string_new(NULL);
    int r = describe_values(properties, text);
    g_hash_table_insert(values, g_strdup(name), g_string_free(text, FALSE));
    return r;
}

struct change {
    GHashTable *wanted, *present; /* a limit's name, and its value as text */
    sd_bus_message *call;
    int count;
};

static int append_if_different(void *context, const char *name, sd_bus_message *properties)
{
    struct change *change = context;
    if (g_strcmp0(g_hash_table_lookup(change->wanted, name),
                  g_hash_table_lookup(change->present, name)) == 0)
        return sd_bus_message_skip(properties, "v");
    change->count++;

    /* Setting a list adds to it, so an empty one goes first. One list comes behind a flag. */
    const char *signature = NULL;
    int r = sd_bus_message_peek_type(properties, NULL, &signature);
    if (r >= 0 && strchr(signature, SD_BUS_TYPE_ARRAY))
        r = sd_bus_message_append(change->call, "(sv)", name, signature, 0, 0);
    if (r >= 0)
        r = sd_bus_message_open_container(change->call, 'r', "sv");
    if (r >= 0)
        r = sd_bus_message_append(change->call, "s", name);
    if (r >= 0)
        r = sd_bus_message_copy(change->call, properties, false);
    return r < 0 ? r : sd_bus_message_close_container(change->call);
}

/* Only what differs is set: systemd warns of an old-style limit even when it is set to none. */
int limits_append(sd_bus_message *call, const char *service, const char *scope, char **error)
{
    sd_bus *bus = sd_bus_message_get_bus(call);
    g_autoptr(sd_bus_message) from = unit_properties(bus, service, SERVICE_INTERFACE, error);
    g_autoptr(sd_bus_message) to =
        from ? unit_properties(bus, scope, SCOPE_INTERFACE, error) : NULL;
    if (!to)
        return -1;

    g_autoptr(GHashTable) wanted = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    g_autoptr(GHashTable) present = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    struct change change = { wanted, present, call, 0 };
    int r = visit_limits(from, describe_limit, wanted);
    if (r >= 0)
        r = visit_limits(to, describe_limit, present);
    if (r >= 0)
        r = visit_limits(from, append_if_different, &change);
    if (r < 0)
        *error = g_strdup_printf("cannot copy the limits of %s: %s", service, g_strerror(-r));
    return r < 0 ? -1 : change.count;
}

bool limits_copy(sd_bus *bus, const char *service, const char *scope, char **error)
{
    const int until_reboot = true;
    g_autoptr(sd_bus_message) call = manager_new_call(bus, "SetUnitProperties");
    int r = sd_bus_message_append(call, "sb", scope, until_reboot);
    if (r >= 0)
        r = sd_bus_message_open_container(call, 'a', "(sv)");
    if (r >= 0) {
        int count = limits_append(call, service, scope, error);
        if (count <= 0)
            return count == 0;
        r = sd_bus_message_close_container(call);
    }
    return manager_send(call, r, NULL, error);
}
