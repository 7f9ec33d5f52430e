/* All that an attempt wrote to its standard output, for another task to read. */
#pragma once

#include "output/output.h"

/* printed is what the attempt is known to have printed. Returns NULL if any of that is missing.
 * It waits for the disk. */
GBytes *output_whole_stdout(struct output *output, uint64_t printed);
