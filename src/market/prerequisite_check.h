/* Works out from this peer's own rows whether a job's prerequisites let it start, and keeps that
 * answer up to date as rows are saved. A keeper has one for each job that is not ready, and so has
 * a buyer for its copy of such a job. */
#pragma once

#include "market/outbox.h"

struct prerequisite_check;

/* Copies its arguments, except `call`. Unless the size of `bound_before` is 0, no other inputs are
 * accepted. `on_change` never comes from within a call, and may free the check. */
struct prerequisite_check *prerequisite_check_new(struct outbox *outbox, const struct call *call,
                                                  struct bytes prerequisites,
                                                  const struct blob *bound_before,
                                                  void (*on_change)(void *owner), void *owner);
void prerequisite_check_free(struct prerequisite_check *check); /* Accepts NULL. */

/* Lets it bind the job's inputs once every prerequisite has succeeded. Until then, it gets no
 * further than WAIT_BINDING. */
void prerequisite_check_allow_binding(struct prerequisite_check *check);

/* WAIT_NONE if the job can start. */
const struct wait_reason *prerequisite_check_reason(const struct prerequisite_check *check);
/* Once it can. Its size is 0 for a job that takes no outputs. */
const struct blob *prerequisite_check_bound(const struct prerequisite_check *check);
