/* A web server on 127.0.0.1 that keeps what it is sent. It answers "pong". */
#pragma once

#include <glib.h>

struct receiver;

/* It has its port, and refuses connections until it is opened. */
struct receiver *receiver_new(void);
void receiver_open(struct receiver *receiver);
void receiver_free(struct receiver *receiver);

typedef struct receiver Receiver;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Receiver, receiver_free)

/* "http://127.0.0.1:PORT" */
const char *receiver_url(const struct receiver *receiver);

/* The status of later answers: 200 at first, and 0 for no answer at all. A 302 leads to /moved,
 * which is always 200. */
void receiver_answer(struct receiver *receiver, int status);

size_t receiver_count(struct receiver *receiver);

/* Waits for the nth request, from 1. Each returns the receiver's own text: all of it, or the body.
 */
const char *receiver_request(struct receiver *receiver, size_t nth);
const char *receiver_body(struct receiver *receiver, size_t nth);
