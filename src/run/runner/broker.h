/* Has Slurm execute runs, in place of this machine's sandbox. Its jobs outlive this process. */
#pragma once

#include "market/driver.h"
#include "run/runner/commission.h"
#include "run/runner/folders.h"

struct broker;
struct brokered_run;
struct event_base;

/* Both come from the event loop. After `ended` only broker_release is left to call. */
struct broker_events {
    void (*started)(void *owner);
    void (*ended)(void *owner, const struct report *report);
};

/* Finds the jobs of an earlier process. Those not adopted before the loop's first turn are
 * cancelled and cleared. The arguments outlive it. */
struct broker *broker_new(struct event_base *base, struct files *files, const struct site *site,
                          struct folders *folders);
/* Call after files_shut_down, and after every broker_release. Accepts NULL. */
void broker_free(struct broker *broker);

/* Copies `settings`. With NULL, as at first, it only follows the jobs that it has. */
void broker_configure(struct broker *broker, const struct slurm_settings *settings);
bool broker_is_open(const struct broker *broker);

/* Only while it is open. `events` is borrowed until the release. */
struct brokered_run *broker_start(struct broker *broker, const struct brief *brief,
                                  const struct broker_events *events, void *owner);
/* The job that an earlier process left for this seat, or NULL. Hands over its `brief`. */
struct brokered_run *broker_adopt(struct broker *broker, const struct run_request *request,
                                  struct brief *brief, const struct broker_events *events,
                                  void *owner);
/* Cancels it. `ended` still comes. */
void broker_stop(struct brokered_run *run);
/* Returns false if the run has not ended, and so leaves its job and its folder to the next process;
 * that is allowed only after files_shut_down. */
bool broker_release(struct brokered_run *run);
