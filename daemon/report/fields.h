/* The named fields of an event, which the journal and JSON share. */
#pragma once

#include "model/event.h"

enum field_type { FIELD_TEXT, FIELD_NUMBER, FIELD_FLAG };

struct field {
    const char *name; /* in lower case */
    enum field_type type;
    const char *text; /* any bytes */
    size_t length;
    int64_t number; /* for a flag too */
};

typedef void field_visitor(void *context, const struct field *field);

/* Visits each field that applies to the event. The message is not one of them. */
void event_visit_fields(const struct event *event, field_visitor *visit, void *context);
