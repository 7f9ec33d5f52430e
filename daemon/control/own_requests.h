/* What a user without full access may ask, about their own tasks. */
#pragma once

#include "control/call.h"

/* Passes. The request is well formed, and `answer` would answer it for root. Only what a table in
 * own_requests.c lists gets through, so a new command or field is denied until it is added. */
void own_request_begin(struct call *call, call_step *answer, bool is_slow);

bool own_request_exists(const char *command);
