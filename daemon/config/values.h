/* What the types of value share. */
#pragma once

/* What is shown in place of a secret. */
#define HIDDEN "(hidden)"

#include "config/keys.h"

bool setting_is_integer(const config_setting_t *setting);

/* Sets *text to a string that key accepts and returns NULL, or returns a new message. */
char *read_text(const struct key *key, const config_setting_t *setting, const char **text);
json_t *describe_text(const struct key *key, const void *conf);
