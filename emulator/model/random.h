/* Seeded streams of random numbers. Each purpose has streams of its own, so that what one part of
 * an emulation draws never shifts what another does, and all schedulers meet the same arrivals, run
 * times and failures. The generator is SplitMix64. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct random {
    uint64_t state;
};

static inline uint64_t random_next(struct random *random) {
    uint64_t bits = random->state += UINT64_C(0x9e3779b97f4a7c15);
    bits = (bits ^ (bits >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
    bits = (bits ^ (bits >> 27)) * UINT64_C(0x94d049bb133111eb);
    return bits ^ (bits >> 31);
}

/* An independent stream for each `index`, such as a host's. Cheap enough to make for one draw. */
static inline struct random random_branch(struct random parent, uint64_t index) {
    struct random child = {random_next(&parent) ^ (index * UINT64_C(0xd1342543de82ef95))};
    return (struct random){random_next(&child)};
}

static inline struct random random_stream(uint64_t seed, const char *purpose) {
    struct random stream = {seed};
    for (; *purpose; purpose++)
        stream = random_branch(stream, (unsigned char)*purpose);
    return stream;
}

/* From 0 to `limit` - 1. */
static inline uint64_t random_below(struct random *random, uint64_t limit) {
    return (uint64_t)(((__uint128_t)random_next(random) * limit) >> 64);
}

/* At least 0 and less than 1. */
static inline double random_uniform(struct random *random) {
    return (double)(random_next(random) >> 11) * 0x1p-53;
}

static inline bool random_chance(struct random *random, double probability) {
    return random_uniform(random) < probability;
}
