/* Waiting for shards in a way that Ctrl-C can end, so that they are cancelled and not left running.
 */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>

/* The signals that end a wait. The caller blocks them for as long as shards may be running. */
sigset_t interrupt_signals(void);
/* Sleeps until the time is up or a child has ended. True if the user wants this program to stop. */
bool interrupt_wait(int64_t wait_us);
