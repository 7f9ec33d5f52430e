/* From files to a config. */
#pragma once

#include "config/model.h"

struct diagnostic {
    bool is_error; /* else a warning */
    char *text;    /* "FILE:LINE: message" */
};

/* An array of them, which frees them. */
GPtrArray *diagnostics_new(void);
G_GNUC_PRINTF(3, 4)
void diagnostics_add(GPtrArray *diagnostics, bool is_error, const char *format, ...);

struct load_options {
    /* Called once when the config is otherwise valid, to check and load plugins. NULL skips that.
     * It calls complain for each fault, with the key that the error should point at. */
    void (*prepare)(void *context, struct config *config,
                    void (*complain)(void *loader, const struct task_conf *task, const char *key,
                                     const char *message),
                    void *loader);
    void *context;
    usec_t now;            /* wall time, to warn of an `at` in the past */
    usec_t stop_timeout;   /* for a config that sets none; 0: the usual */
    bool has_lone_crontab; /* its jobs will be added, and need their pool */
    bool runs_nothing;     /* so the files need not be trusted */

    /* To warn of what this host cannot do. */
    unsigned missing_controllers; /* enum controller */
    bool lacks_systemd;

    /* May be NULL. Gets each file's path and text, each ending with NUL. */
    GString *copy;
};

/* Reads path and its drop-ins. Returns NULL if there was any error. Either way *diagnostics is a
 * new array of every struct diagnostic, in file order. Safe from any thread. */
struct config *config_load(const char *path, const struct load_options *options,
                           GPtrArray **diagnostics);

/* The same for one file's text, with no drop-ins. */
struct config *config_load_text(const char *name, const char *text, size_t length,
                                const struct load_options *options, GPtrArray **diagnostics);

/* Like config_load(), but as if the file `replaced` held the text of `candidate`, which may be
 * anyone's. The first is path itself or one of its drop-ins, and need not exist yet. */
struct config *config_load_candidate(const char *path, const char *replaced, const char *candidate,
                                     const struct load_options *options, GPtrArray **diagnostics);

/* Loads what load_options.copy once got. A task whose plugin no longer loads is no error: its runs
 * fail. If it is not a copy of the config at path, this returns NULL and no diagnostics. */
struct config *config_load_copy(const char *path, GBytes *copy, const struct load_options *options,
                                GPtrArray **diagnostics);
