/* A scratch state folder, with a bus that writes down what is logged. */
#pragma once

#include "output/cursor.h"
#include "output/feed.h"
#include "output/file.h"
#include "support/suite.h"

extern struct outputs *outputs;
extern GString *logged; /* a line for each event: 1 or 2 for its stream, its text, + if partial */

/* The log takes so many more events, and signs their receipts. It drops the rest, as a kill does.
 */
extern size_t log_room;

/* A suite of the tests, each with a fresh folder. */
Suite *output_suite(const char *name, const TTest *const *tests);

/* While it is set, no file grows past the size. */
void limit_file_size(uint64_t size);
