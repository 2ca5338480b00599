#include "seller/capacity.h"

#include "market/message.h"

#include <glib.h>

static int64_t signed_bytes(uint64_t bytes) {
    return (int64_t)MIN(bytes, UINT64_C(1) << 50);
}

struct free_capacity capacity_total(const struct seller_settings *settings) {
    const struct resources *has = &settings->capacity;
    return (struct free_capacity){settings->slots, has->cpus, has->gpus,
                                  signed_bytes(has->ram_bytes), signed_bytes(has->storage_bytes)};
}

void capacity_take(struct free_capacity *left, const struct resources *needs, int64_t runs) {
    left->slots -= runs;
    left->cpus -= runs * MAX(needs->cpus, 1);
    left->gpus -= runs * needs->gpus;
    left->ram_bytes -= runs * signed_bytes(needs->ram_bytes);
    left->storage_bytes -= runs * signed_bytes(needs->storage_bytes);
}

struct free_capacity capacity_least(struct free_capacity a, struct free_capacity b) {
    return (struct free_capacity){MIN(a.slots, b.slots), MIN(a.cpus, b.cpus), MIN(a.gpus, b.gpus),
                                  MIN(a.ram_bytes, b.ram_bytes),
                                  MIN(a.storage_bytes, b.storage_bytes)};
}

static int64_t at_most(int64_t runs, int64_t left, int64_t each) {
    return each > 0 ? MIN(runs, left / each) : runs;
}

uint32_t capacity_fits(const struct free_capacity *left, const struct resources *needs) {
    int64_t runs = at_most(left->slots, left->cpus, MAX(needs->cpus, 1));
    runs = at_most(runs, left->gpus, needs->gpus);
    runs = at_most(runs, left->ram_bytes, signed_bytes(needs->ram_bytes));
    runs = at_most(runs, left->storage_bytes, signed_bytes(needs->storage_bytes));
    return (uint32_t)CLAMP(runs, 0, SEATS_PER_WANT_MAX);
}

struct resources capacity_resources(const struct free_capacity *left) {
    return (struct resources){(uint32_t)MAX(left->cpus, 0), (uint32_t)MAX(left->gpus, 0),
                              (uint64_t)MAX(left->ram_bytes, 0),
                              (uint64_t)MAX(left->storage_bytes, 0)};
}
