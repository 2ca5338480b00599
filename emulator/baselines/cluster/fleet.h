/* Which hosts a cluster rents, and what it pays for them. It rents the cheapest that are up and
 * within their bid. One that has become too expensive keeps working until its replacement has
 * booted. */
#pragma once

#include "emulator/baselines/cluster/settings.h"
#include "emulator/model/hosts.h"

struct fleet;

/* A host has joined the cluster or left it. */
typedef void fleet_listener(void *owner, const struct host *host, bool working);

/* The first hosts join at once, with no boot. */
struct fleet *fleet_new(struct world *world, const struct cluster_settings *settings,
                        fleet_listener *listener, void *owner);
void fleet_free(struct fleet *fleet);

void fleet_host_changed(struct fleet *fleet, const struct host *host);
/* What the hosts have cost in the measured time so far, whether booting, idle or busy. */
double fleet_rent(struct fleet *fleet);
uint32_t fleet_working(const struct fleet *fleet);
