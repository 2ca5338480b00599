/* Counts the bytes of measured jobs' files: those that were moved, and those that were of use. */
#pragma once

#include "emulator/model/job.h"
#include "emulator/model/traffic_kind.h"

/* Bytes have crossed the network. They are waste unless one of the functions below covers them. */
void traffic_moved(struct world *world, const struct work_job *job, enum traffic_kind kind,
                   double bytes);

/* These have arrived whole, and are of use if a run on `host` that needs them is accepted. A second
 * copy is waste. */
void traffic_shared_input_arrived(struct world *world, const struct work_job *job, uint32_t host,
                                  double bytes);
void traffic_input_arrived(struct world *world, const struct work_task *task, uint32_t host,
                           double bytes);
/* A file of an earlier stage. A task may read many. */
void traffic_passed_file_arrived(struct world *world, const struct work_task *task, uint32_t host,
                                 double bytes);
void traffic_output_arrived(struct world *world, const struct work_task *task, uint32_t host,
                            double bytes);
/* These are of use whichever run wins, as a hand-over is. */
void traffic_used(struct world *world, const struct work_job *job, double bytes);

/* The rest is for the model. */

struct traffic_totals {
    double moved_bytes[TRAFFIC_KINDS], used_bytes;
};

void traffic_start(struct world *world);
void traffic_free(struct world *world);
void traffic_note_acceptance(struct world *world, const struct work_run *run);
const struct traffic_totals *traffic_totals(const struct world *world);
