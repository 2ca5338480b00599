/* The part of a seller's machine that is not yet promised to any seat. */
#pragma once

#include "seller/settings.h"

/* It goes below zero when seats are queued. */
struct free_capacity {
    int64_t slots, cpus, gpus, ram_bytes, storage_bytes;
};

struct free_capacity capacity_total(const struct seller_settings *settings);
/* Negative `runs` give capacity back. */
void capacity_take(struct free_capacity *left, const struct resources *needs, int64_t runs);
/* How many such runs fit, up to as many as one request can ask for. */
uint32_t capacity_fits(const struct free_capacity *left, const struct resources *needs);
struct resources capacity_resources(const struct free_capacity *left);
/* What both have. */
struct free_capacity capacity_least(struct free_capacity a, struct free_capacity b);
