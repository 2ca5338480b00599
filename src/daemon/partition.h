/* Offering a Slurm partition in place of this machine. Both functions block. */
#pragma once

#include "daemon/offering.h"

/* Sets the offering's `slurm`, slots and capacity from what Slurm says of the partition. */
bool partition_offer(struct offering *offering, const struct config *config, GError **error);
/* Whether Slurm would take a job from this seller. */
bool partition_probe(const struct offering *offering, GError **error);
