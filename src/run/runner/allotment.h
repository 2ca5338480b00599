/* What one run gets of this machine: the owner's settings met with its job's terms. */
#pragma once

#include "job/recipe.h"
#include "market/call.h"
#include "run/sandbox/view.h"

/* The owner's settings, and which GPUs are taken. */
struct stock {
    struct sandbox_settings settings;
    GPtrArray *copies;     /* What `settings` points to. */
    GPtrArray *gpus_taken; /* Paths. */
};

/* A zeroed stock can be set. Copies `settings`. */
void stock_set(struct stock *stock, const struct sandbox_settings *settings);
void stock_clear(struct stock *stock);

/* The limits of a run of a job with `terms`. `disk_bytes` is how much disk could be had. */
struct limits stock_limits(const struct stock *stock, uint64_t disk_bytes,
                           const struct terms *terms);

/* Zeroed, it is nothing. */
struct allotment {
    struct view view; /* Borrows from the stock, so it lasts only until the next stock_set. */
    GArray *shares;
    GPtrArray *gpus;
};

/* Fills in the view's network, shares and GPUs, and keeps those GPUs from other runs until
 * allotment_return, which is needed even if this fails. */
bool allotment_take(struct allotment *allotment, struct stock *stock, const struct terms *terms,
                    char *const *required, GError **error);
void allotment_return(struct allotment *allotment, struct stock *stock);

/* Tells a JVM, which finds no limit by itself without cgroups, the run's among its arguments. */
void stock_fit_command(const struct stock *stock, const struct terms *terms, struct task *task);
/* The run's whole environment. `folder` is the path of its folder. Free with g_strfreev. */
char **allotment_environment(const struct allotment *allotment, const struct call *call,
                             const struct task *task, const char *folder);
