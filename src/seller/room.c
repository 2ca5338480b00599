#include "seller/room.h"

#include "market/message.h"

#include <glib.h>

static int64_t signed_bytes(uint64_t bytes) {
    return (int64_t)MIN(bytes, UINT64_C(1) << 50);
}

struct room room_whole(const struct seller_settings *settings) {
    const struct resources *has = &settings->capacity;
    return (struct room){settings->slots, has->cpus, has->gpus, signed_bytes(has->ram_bytes),
                         signed_bytes(has->storage_bytes)};
}

void room_take(struct room *room, const struct resources *needs, int64_t runs) {
    room->slots -= runs;
    room->cpus -= runs * MAX(needs->cpus, 1);
    room->gpus -= runs * needs->gpus;
    room->ram_bytes -= runs * signed_bytes(needs->ram_bytes);
    room->storage_bytes -= runs * signed_bytes(needs->storage_bytes);
}

static int64_t at_most(int64_t runs, int64_t left, int64_t each) {
    return each > 0 ? MIN(runs, left / each) : runs;
}

uint32_t room_fits(const struct room *room, const struct resources *needs) {
    int64_t runs = at_most(room->slots, room->cpus, MAX(needs->cpus, 1));
    runs = at_most(runs, room->gpus, needs->gpus);
    runs = at_most(runs, room->ram_bytes, signed_bytes(needs->ram_bytes));
    runs = at_most(runs, room->storage_bytes, signed_bytes(needs->storage_bytes));
    return (uint32_t)CLAMP(runs, 0, SEATS_PER_WANT_MAX);
}
