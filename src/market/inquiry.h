/* Links for asking a job's successors who keeps it now. They open when there is a question, and
 * close soon after the last. A question may be lost, so whoever asks does so again until it knows.
 * The answer is a KEEPS message, which peer.c hands to every part. */
#pragma once

#include "market/outbox.h"
#include "market/succession.h"

/* Replaces any question about that job that is still waiting for the link. */
void inquiry_send(struct outbox *outbox, const struct successor *to, const struct message *message);
/* Sends WHO_KEEPS to each member after `epoch` that can be dialled. */
void inquiry_ask_all(struct outbox *outbox, const struct id *job, struct bytes succession,
                     uint32_t epoch);
/* Frees the links, and does not hang up. */
void inquiries_clear(struct outbox *outbox);

/* Whether the answer names a keeper later than `epoch`, whom the buyer allows. The caller has
 * checked that it comes from a peer that would know. */
bool inquiry_names_successor(struct env *env, const struct keeper_answer *answer,
                             const struct call *call, uint32_t epoch);
/* What a stored row says of who keeps the job. It borrows from the row. */
struct message inquiry_answer_of(const struct outbox *outbox, const struct job_row *job);
