/* The part of a seller's machine that is not yet promised. */
#pragma once

#include "seller/settings.h"

/* It goes below zero when seats are queued. */
struct room {
    int64_t slots, cpus, gpus, ram_bytes, storage_bytes;
};

struct room room_whole(const struct seller_settings *settings);
/* Negative `runs` give room back. */
void room_take(struct room *room, const struct resources *needs, int64_t runs);
/* How many such runs it has room for, up to as many as one request can ask for. */
uint32_t room_fits(const struct room *room, const struct resources *needs);
