/* All that a tpoold plugin needs. A plugin is a shared object that links to nothing of tpoold's:
 *
 *     static bool run(struct tpoold_call *call)
 *     {
 *         tpoold_log(call, "hello from %s", call->task);
 *         return true;
 *     }
 *
 *     TPOOLD_PLUGIN = { .abi = TPOOLD_PLUGIN_ABI, .run = run };
 */
#ifndef TPOOLD_PLUGIN_H
#define TPOOLD_PLUGIN_H

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define TPOOLD_PLUGIN_ABI 1

enum tpoold_type {
    TPOOLD_STRING = 1,
    TPOOLD_STRINGS, /* an array of strings, or a single one */
    TPOOLD_INTEGER,
    TPOOLD_NUMBER, /* with or without a fraction */
    TPOOLD_BOOLEAN,
    TPOOLD_DURATION, /* "1h 30min" */
    TPOOLD_SIZE,     /* "10G" */
};

/* One key of a task's `args`. tpoold refuses a config with any other key, or the wrong type. */
struct tpoold_arg {
    const char *name;
    enum tpoold_type type;
    bool required;
};

/* Use it only during the function that was given it, and from that thread. */
struct tpoold_call {
    const struct tpoold_api *api;
    void *state; /* the plugin's own: NULL at first, then kept until teardown */

    const char *task; /* "" in check */

    /* Set in setup and run. input is the task's `stdin`, or a chained run's parent's output;
     * it does not end with a NUL. */
    uint64_t run;
    unsigned attempt;
    const char *input;
    size_t input_length;
};

/* Only abi and run are required. The functions return true for success.
 * No two calls share a state at the same time: runs of a task that overlap get one each. */
struct tpoold_plugin {
    unsigned abi;
    const struct tpoold_arg *args; /* ends with a NULL name */

    /* Judges the arguments when the config is loaded, in a process that is then thrown away. */
    bool (*check)(struct tpoold_call *call);

    /* Comes before the first run with a new state. If it fails, so does that run; teardown is not
     * called, and the next run tries again. */
    bool (*setup)(struct tpoold_call *call);

    bool (*run)(struct tpoold_call *call);

    /* Not called after a crash or a kill. What it logs is dropped. */
    void (*teardown)(struct tpoold_call *call);
};

extern __attribute__((visibility("default"))) const struct tpoold_plugin tpoold_plugin;
#define TPOOLD_PLUGIN const struct tpoold_plugin tpoold_plugin

/* What the functions below are made of. */

union tpoold_value {
    const char *string;
    const char *const *strings;
    int64_t integer;
    double number;
    bool boolean;
};

struct tpoold_api {
    const union tpoold_value *(*find)(struct tpoold_call *, const char *name, enum tpoold_type);
    void (*log)(struct tpoold_call *, const char *format, va_list);
    void (*fail)(struct tpoold_call *, const char *format, va_list);
    bool (*stop_requested)(struct tpoold_call *);
};

/* Arguments. Each gives the fallback if the task does not set the key. Asking for a key that args
 * does not list with that type fails the call. Strings last until teardown. */

static inline const char *tpoold_string(struct tpoold_call *call, const char *name,
                                        const char *fallback)
{
    const union tpoold_value *value = call->api->find(call, name, TPOOLD_STRING);
    return value ? value->string : fallback;
}

/* Ends with NULL, and is empty if the key is not set. */
static inline const char *const *tpoold_strings(struct tpoold_call *call, const char *name)
{
    static const char *const none[] = { NULL };
    const union tpoold_value *value = call->api->find(call, name, TPOOLD_STRINGS);
    return value ? value->strings : none;
}

static inline int64_t tpoold_integer(struct tpoold_call *call, const char *name, int64_t fallback)
{
    const union tpoold_value *value = call->api->find(call, name, TPOOLD_INTEGER);
    return value ? value->integer : fallback;
}

static inline double tpoold_number(struct tpoold_call *call, const char *name, double fallback)
{
    const union tpoold_value *value = call->api->find(call, name, TPOOLD_NUMBER);
    return value ? value->number : fallback;
}

static inline bool tpoold_boolean(struct tpoold_call *call, const char *name, bool fallback)
{
    const union tpoold_value *value = call->api->find(call, name, TPOOLD_BOOLEAN);
    return value ? value->boolean : fallback;
}

/* In microseconds. */
static inline int64_t tpoold_duration(struct tpoold_call *call, const char *name, int64_t fallback)
{
    const union tpoold_value *value = call->api->find(call, name, TPOOLD_DURATION);
    return value ? value->integer : fallback;
}

/* In bytes. */
static inline int64_t tpoold_size(struct tpoold_call *call, const char *name, int64_t fallback)
{
    const union tpoold_value *value = call->api->find(call, name, TPOOLD_SIZE);
    return value ? value->integer : fallback;
}

/* Adds a line to the run's output. */
__attribute__((format(printf, 2, 3))) static inline void tpoold_log(struct tpoold_call *call,
                                                                    const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    call->api->log(call, format, arguments);
    va_end(arguments);
}

/* Fails the call, and says why. The first message stands. Returns false, for the caller to return.
 */
__attribute__((format(printf, 2, 3))) static inline bool tpoold_fail(struct tpoold_call *call,
                                                                     const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    call->api->fail(call, format, arguments);
    va_end(arguments);
    return false;
}

/* True after a timeout, a cancel or the daemon's stop: return soon. It is cheap to ask often.
 * In a host, a run that has asked gets `kill_after` to return, and its blocking call fails with
 * EINTR; a run that has not is ended at once. */
static inline bool tpoold_stop_requested(struct tpoold_call *call)
{
    return call->api->stop_requested(call);
}

#ifdef __cplusplus
}
#endif

#endif
