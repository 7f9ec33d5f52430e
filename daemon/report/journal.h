/* Events as entries of the systemd journal. */
#pragma once

#include "model/event.h"

#define JOURNAL_SOCKET "/run/systemd/journal/socket"

/* The MESSAGE_ID of each kind, as in systemd/tpoold.catalog. */
extern const char *const journal_message_ids[EVENT_KIND_COUNT];

bool journal_is_present(void);
bool journal_is_stderr(void);

/* Whether this process belongs to a unit of a user's own systemd. */
bool journal_is_for_user_unit(void);

/* Blocks while journald is stalled. Returns false if the entry should be sent again later. */
bool journal_send(const struct event *event);
