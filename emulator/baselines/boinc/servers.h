/* A project's servers. Each CPU, disk and direction of a link is a first-come, first-served queue,
 * so the end of a piece of work is known when it begins. A request or transfer uses several of them
 * in parallel, and ends with the slowest. */
#pragma once

#include "emulator/baselines/boinc/settings.h"
#include "emulator/baselines/staging.h"

/* When a link is next free, by enum direction. */
struct duplex {
    int64_t free_us[2];
};

/* The network path from one client to the scheduling servers or the data servers. */
struct path {
    const struct host *host;
    struct duplex *own_link; /* NULL for requests, which do not wait behind files there. */
    struct duplex *group_link;
    const struct route_settings *route;
};

struct servers;

/* Each server has a link like that of `site`, and is as far from every client. */
struct servers *servers_new(struct world *world, const struct project_settings *settings,
                            const struct host *site);
void servers_free(struct servers *servers);

/* Writes a new input file to its replicas. `file` is any number, and decides where it is kept. */
void servers_store(struct servers *servers, uint32_t file, double bytes);
/* These return the time at which the client has its answer. */
int64_t servers_request(struct servers *servers, struct path path, uint32_t reports);
int64_t servers_transfer(struct servers *servers, struct path path, enum direction direction,
                         uint32_t file, double bytes);

/* The mean share of the measured time for which a server's busiest part was at work. */
double servers_scheduling_load(const struct servers *servers);
double servers_data_load(const struct servers *servers);
