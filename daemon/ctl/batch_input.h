/* The commands of `submit --batch`. */
#pragma once

#include "control/wire.h"

#include <stdio.h>

/* A new array with each line that is neither blank nor a comment, or NULL and a new *error. */
json_t *batch_read(FILE *input, char **error);
