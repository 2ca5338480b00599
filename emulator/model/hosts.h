/* The machines of one run, and the network between them. */
#pragma once

#include "emulator/model/world.h"

struct host {
    const struct host_group *group;
    uint32_t index; /* In world->hosts; schedulers keep their own state in arrays beside it. */
    uint32_t site;
    uint32_t cores;
    bool up;
    bool dead; /* Down for good. */
    float x_km, y_km;
    double speed;        /* Run times are divided by it. */
    double memory_bytes; /* INFINITY unless the scenario limits it, as is the next. */
    double bytes_per_s;
    double price_per_hour; /* Of one core. */
};

/* One way, and the same in both directions throughout a run. */
int64_t hosts_latency_us(const struct world *world, uint32_t from, uint32_t to);
/* Draws whether one datagram is lost. */
bool hosts_lose_datagram(struct world *world);
/* The time that the slower of the two links needs, with nothing else on it and without latency. */
int64_t hosts_transfer_us(const struct world *world, uint32_t from, uint32_t to, double bytes);

/* The stream from which a group's hosts are drawn. It depends on the seed and the group's name
 * only. */
struct random hosts_group_stream(const struct world *world, const struct host_group *group);

/* Draws `world->hosts`, all of them up. */
void hosts_start(struct world *world);
void hosts_free(struct world *world);
