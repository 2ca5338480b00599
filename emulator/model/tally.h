/* The running counts behind statistics.h, for the model's own files. */
#pragma once

#include "emulator/model/estimate.h"
#include "emulator/model/statistics.h"

/* The area under a quantity that changes in steps, in its unit times seconds. */
struct integral {
    double level, total;
    int64_t since_us;
};

struct tally {
    uint64_t tasks_arrived, tasks_open;
    uint64_t tasks_waiting; /* Open, with no live run: the backlog. */
    uint64_t measured_open;
    uint64_t measured_running; /* Open, with a live run. */
    int64_t settled_us;        /* When a task that arrived within the duration last settled. */
    int64_t running_us;        /* When a measured task was last seen running. */
    int64_t longest_run_us;
    bool draining;      /* The run ends with the last measured task. */
    uint64_t successes; /* From the warm-up to the duration, as are the next two. */
    struct integral up_cores, busy_cores;
    struct integral measured_cores,
        measured_price; /* Of measured tasks' runs, whenever they ran. */
    struct integral up_sellers, watts;
    uint32_t *runs_by_seller;
    uint64_t failures;       /* Sellers that went down, from the warm-up to the duration. */
    double sampled_failures; /* And `up_sellers.total`, at the last point of the series. */
    double sampled_seller_s;
    double ended_core_s, useful_core_s;
    struct fit fit;
    double *incomes; /* By seller. */

    uint64_t messages, lookups, hops;
    uint32_t *loads; /* Messages by host. */

    GArray *gauges;
    json_t *metrics, *series;
};

void tally_start(struct world *world);
void tally_free(struct world *world);

/* `change` is 1 for a host that came up or a run that started, and -1 for the opposite. */
void tally_host(struct world *world, const struct host *host, int change);
void tally_run(struct world *world, const struct work_run *run, int change);
void tally_arrival(struct world *world, const struct work_job *job);
void tally_acceptance(struct world *world, const struct work_run *run, double credits);
void tally_settlement(struct world *world, const struct work_task *task);

/* Adds a point to each series against time. */
void tally_sample(struct world *world);
/* Brings the areas up to now. */
void tally_close(struct world *world);

/* Most of the object that world_run describes. `followed` is false if the measured tasks were given
 * up behind a growing backlog. */
json_t *outcome_of(struct world *world, bool followed);
