/* Whether somebody is using a graphical desktop on this machine, as logind reports it. Nothing
 * here blocks or polls. Without logind, no desktop is ever in use. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct desktop;
struct event_base;

/* Connects to the system bus. `changed` is called from the event loop after news of a session. */
struct desktop *desktop_new(struct event_base *base, void (*changed)(void *owner), void *owner);
void desktop_free(struct desktop *desktop); /* Accepts NULL. */

bool desktop_in_use(const struct desktop *desktop, int64_t wall_us);
