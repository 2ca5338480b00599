/* The words for why a job waits, or why its keeper refused it. */
#pragma once

#include "market/call.h"
#include "market/transfer_report.h"
#include "market/wait.h"

/* Each returns text to be freed with g_free. `vocabulary` may be NULL. */

/* What a seller lacks, in words that follow "none has" or "2 lack": "arch aarch64". */
char *lack_text(const struct lack *lack, const struct terms *terms,
                const struct vocabulary *vocabulary);
/* NULL for WAIT_NONE. `keeper` is that peer's name. */
char *wait_text(const struct wait_reason *reason, const struct terms *terms,
                const struct vocabulary *vocabulary, const char *keeper);
/* "12 MiB of 32 MiB, 4 MiB/s, 5s left", without what is not known. */
char *transfer_figures_text(const struct transfer_report *report);
/* What waits for the files, and their figures. Not for TRANSFER_NONE. */
char *transfer_wait_text(const struct transfer_report *report);
