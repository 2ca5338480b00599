#include "host/profile.h"

void profile_wire(struct wire *wire, struct profile *profile) {
    wire_text(wire, profile->name, sizeof profile->name);
    wire_text(wire, profile->version, sizeof profile->version);
    profile->selling = wire_choice(wire, profile->selling, SELLING_COUNT);
    wire_u32(wire, &profile->slots);
    wire_u32(wire, &profile->busy_slots);
    wire_bool(wire, &profile->reachable);
    wire_bool(wire, &profile->keeps);
    wire_u64(wire, &profile->keep_room);
    wire_u64(wire, &profile->instance);
}

const char *profile_state(const struct profile *profile) {
    static const char *const words[SELLING_COUNT] = {
        [SELLING_OFF] = "buying",
        [SELLING_ON] = "selling",
        [SELLING_PAUSED] = "paused",
        [SELLING_DRAINING] = "draining",
        [SELLING_OUT_OF_HOURS] = "out of hours",
        [SELLING_OWNER_ACTIVE] = "owner active",
        [SELLING_STOPPED] = "offline",
    };
    return words[profile->online ? profile->selling : SELLING_STOPPED];
}
