/* Answering the client that asked for a run. */
#pragma once

#include "engine/state.h"

void client_answer(struct client *client, const struct request_result *result);
void client_accept_when_stored(struct engine *engine, struct client *client,
                               struct request_result result);
void client_refuse(struct client *client, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* Does nothing if the run has no client, or no longer. error is NULL unless the run has ended. */
void run_answer(struct run *run, const char *error);

/* Sends the answers that waited for their runs to be stored. */
void answers_send_written(struct engine *engine);
