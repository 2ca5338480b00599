/* The client's work fetch: it buffers each project's share of the connection interval, and leaves
 * no core idle. */
#pragma once

#include "emulator/baselines/boinc/client_state.h"

/* Fills `request` for each project that should be asked now. Returns when to call it again. */
int64_t fetch_plan(struct client *client);
/* After an answer to a request for work. */
void fetch_note_answer(struct attachment *attachment, bool got_work);
