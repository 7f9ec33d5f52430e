/* From paths to clean text. Faults are reported. */
#pragma once

#include "config/loader.h"

/* The drop-ins of a config, in name order. `also` is listed even if it does not exist yet. */
GPtrArray *source_list_drop_ins(struct loader *loader, const char *config_path, const char *also);

/* Each returns text that has no BOM, ends its lines with LF and holds no NUL; or NULL. */
char *source_read(struct loader *loader, unsigned file, const char *path, bool needs_trust);
char *source_copy(struct loader *loader, unsigned file, const char *bytes, size_t length);

/* Whether a file at path would be the config or one of its drop-ins. */
bool source_would_be_read(const char *config_path, const char *path);

/* Whether two paths name the same file, which need not exist. */
bool source_is_same(const char *a, const char *b);
