/* Checks what standbys promise: who may keep a job, that what others have heard of survives its
 * keeper, and that sellers do not go back to an earlier keeper. */
#pragma once

#include "tests/simulation/audit.h"

struct failover_audit;

struct failover_audit *failover_audit_new(struct testnet *testnet, struct audit *audit);
void failover_audit_free(struct failover_audit *failovers);

/* `named` has the node_bit of the job's buyer, its keeper and its standbys. */
void failover_audit_submitted(struct failover_audit *failovers, const struct id *job,
                              uint64_t named);
void failover_audit_row_saved(struct failover_audit *failovers, const struct node *node,
                              const struct row *row);
void failover_audit_row_committed(struct failover_audit *failovers, const struct node *node,
                                  const struct row *row);
void failover_audit_delivered(struct failover_audit *failovers, uint32_t from, uint32_t to,
                              struct bytes on_link);
void failover_audit_stopping(struct failover_audit *failovers, const struct node *node);

/* What a successor has yet to let go of, once the job has ended and all have talked; or NULL. */
const char *failover_audit_leftover(const struct failover_audit *failovers, const struct id *job);
