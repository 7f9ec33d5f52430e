#pragma once

#include "config/keys.h"
#include "config/load.h"
#include "support/suite.h"

/* 2026-01-01T00:00:00Z */
#define TEST_NOW (1767225600 * USEC_SEC)

/* Configs of one task "t" or one pool "p". */
#define TASK(keys) "tasks = ({ name = `t`; " keys " });"
#define COMMAND(keys) TASK("command = `true`; " keys)
#define POOL(keys) "pools = ({ name = `p`; " keys " });"

struct loaded {
    struct config *config; /* NULL if it was refused */
    char *messages;        /* a line for each diagnostic */
    unsigned errors, warnings;
};

/* In all texts here a backtick stands for a double quote. Returns a new string. */
char *requote(const char *text);

/* Takes both arguments. */
struct loaded *loaded_new(struct config *config, GPtrArray *diagnostics);
void loaded_free(struct loaded *loaded);
typedef struct loaded Loaded;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Loaded, loaded_free)

struct loaded *load_bytes(const char *bytes, size_t length); /* as t.conf, and as they are */
struct loaded *load(const char *text);
struct loaded *load_valid(const char *text);
struct loaded *load_path(const char *path);

const struct task_conf *task_named(const struct loaded *loaded, const char *name);
const struct pool_conf *pool_named(const struct loaded *loaded, const char *name);

void assert_says(const struct loaded *loaded, const char *part);

/* Takes described. Each member of the JSON object must be in it; one that is null must not. */
void assert_members(json_t *described, const char *members);

#define ADD_TABLE_TEST(cases, test, table) tcase_add_loop_test(cases, test, 0, G_N_ELEMENTS(table))
