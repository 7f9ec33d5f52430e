/* What the file system says about one file. */
#pragma once

#include "schedule/usec.h"

#include <stdbool.h>
#include <stdint.h>

struct file_facts {
    uint64_t stamp; /* differs if it is another file, or has been written to; never 0 */
    usec_t changed; /* wall time of the last change of any kind */
    bool has_other_names;
};

/* Returns false, with errno set, unless it is a regular file. ENOENT also stands for another kind.
 */
bool probe_file(const char *path, struct file_facts *facts);

enum writers { WRITERS_NONE, WRITERS_SOME, WRITERS_UNKNOWN };

/* Whether any process has the file open for writing. Only its owner and root can find out. */
enum writers probe_writers(const char *path);
