/* Measures a transfer twice a second, and reports its bytes and recent rate. The first report comes
 * after a second, so a short transfer has none. */
#pragma once

#include "base/byte_progress.h"
#include "market/transfer_report.h"

struct event_base;

typedef struct byte_progress meter_measure(void *owner);
typedef void transfer_listener(void *owner, const struct transfer_report *report);

struct transfer_meter *meter_new(struct event_base *base, enum transfer_stage stage,
                                 meter_measure *measure, transfer_listener *report, void *owner);
/* Both accept NULL. If the meter has made a report, the second makes a last one of TRANSFER_NONE.
 */
void meter_free(struct transfer_meter *meter);
void meter_finish_and_free(struct transfer_meter *meter);
