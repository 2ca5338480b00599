/* How far the files that a user waits for have come. It changes too often to be stored, and is
 * only ever shown: no decision depends on it. */
#pragma once

#include "base/wire.h"

/* In the order in which a job's files pass them. */
enum transfer_stage {
    TRANSFER_NONE,
    TRANSFER_COPYING_INPUTS, /* Into the buyer's store. */
    TRANSFER_INPUTS_TO_KEEPER,
    TRANSFER_INPUTS_TO_SELLER,
    TRANSFER_RESULTS_TO_KEEPER,
    TRANSFER_RESULTS_TO_BUYER,
    TRANSFER_WRITING_RESULTS, /* Into the user's folder. */
    TRANSFER_STAGE_COUNT,
};

struct transfer_report {
    enum transfer_stage stage;
    uint32_t tasks; /* That wait at this stage; 0 if the whole job does. */
    uint64_t done_bytes;
    uint64_t total_bytes; /* 0 if it is not known. */
    uint64_t bytes_per_s;
};

/* A petabyte, so that the figures of other peers can be added up and written as JSON. */
#define TRANSFER_BYTES_MAX (UINT64_C(1) << 50)

/* Adds one more task's figures to `sum`. */
void transfer_report_add(struct transfer_report *sum, const struct transfer_report *one);
/* Rounded up. 0 if nothing moves, nothing is left, or the total is not known. */
uint64_t transfer_report_left_s(const struct transfer_report *report);

/* Brings the figures within range, whatever another peer has sent. */
void transfer_report_wire(struct wire *wire, struct transfer_report *report);
