/* Turns a run's bytes into lines, within its output_limit and in bounded memory. */
#pragma once

#include "model/job.h"

enum { STREAM_COUNT = 2, OUTPUT_LINE_MAX = 3968 };

typedef void output_sink(void *context, enum output_stream stream, const char *line, size_t length,
                         bool is_partial);

/* It allocates nothing until it has to, and may be moved. A zeroed one drops everything. */
struct output {
    output_sink *sink;
    void *context;
    struct job *tapped; /* NULL unless the job has a tap */
    uint64_t limit, logged;
    struct output_line *unfinished[STREAM_COUNT];
    struct output_tail *tail; /* set once the limit is reached */
};

/* Sends the lines to the job. */
void output_init(struct output *output, struct job *job);

void output_write(struct output *output, enum output_stream stream, const char *data,
                  size_t length);

/* Logs a line of the daemon's own, whatever the limit. */
void output_remark(struct output *output, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* Logs all that is held back, and frees it. More may be written afterwards. */
void output_flush(struct output *output);

/* Reads a pipe that is ready. Returns how many bytes it took: 0 at the end. */
size_t output_read(struct output *output, enum output_stream stream, int fd);

/* Reads what a pipe holds now, and no more. */
void output_drain(struct output *output, enum output_stream stream, int fd);
