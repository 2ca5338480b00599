/* The buyer: hands jobs to their keeper and, where that is another peer, collects their results
 * and receipts whenever the two can talk. */
#pragma once

#include "buyer/submission.h"
#include "market/outbox.h"

struct buyer;

struct buyer *buyer_new(struct outbox *outbox);
void buyer_free(struct buyer *buyer);

/* After a restart: resume following a job, or reconciling with its former keeper. */
void buyer_restore_job(struct buyer *buyer, const struct job_row *job);
void buyer_restore_reconciliation(struct buyer *buyer,
                                  const struct reconciliation_row *reconciliation);

/* These are the functions of peer/peer.h with the same names. */
void buyer_submit(struct buyer *buyer, const struct submission *submission);
void buyer_withdraw(struct buyer *buyer, const struct id *job);
void buyer_command(struct buyer *buyer, const struct job_row *job, enum job_command command);
void buyer_take_back(struct buyer *buyer, const struct job_row *job);
struct wait_reason buyer_wait_reason(const struct buyer *buyer, const struct job_row *job);
struct transfer_report buyer_transfer(const struct buyer *buyer, const struct id *job);
/* As follower_bound_here. */
struct blob buyer_bound_here(const struct buyer *buyer, const struct id *job);
