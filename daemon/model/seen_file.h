/* What is remembered of a watched file, so that it gets no second run. */
#pragma once

#include <stdint.h>

struct seen_file {
    const char *path;
    uint64_t stamp; /* of the file as it was when it got its run; 0: forget it */
};

typedef void seen_file_found(void *context, const struct seen_file *file);
