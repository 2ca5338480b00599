/* Receipts away from any peer: the CSV export, and checking and totalling what it holds. */
#pragma once

#include "cli/command.h"

int receipts_export(struct invocation *invocation);
/* Both read the operands: receipts, exports, files of receipts a line each, or "-". */
int receipts_verify(struct invocation *invocation);
int receipts_merge(struct invocation *invocation);
