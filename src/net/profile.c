#include "net/profile.h"

#include "base/protocol.h"

void profile_wire(struct wire *wire, struct profile *profile) {
    size_t section = wire_begin_section(wire);
    wire_text(wire, profile->name, sizeof profile->name);
    wire_text(wire, profile->version, sizeof profile->version);
    profile->selling = wire_open_choice(wire, profile->selling, SELLING_COUNT);
    wire_u32(wire, &profile->slots);
    wire_u32(wire, &profile->busy_slots);
    wire_bool(wire, &profile->reachable);
    wire_bool(wire, &profile->keeps);
    wire_u64(wire, &profile->keep_room);
    wire_u64(wire, &profile->instance);
    wire_end_section(wire, section);
}

void stored_profile_wire(struct wire *wire, struct profile *profile) {
    wire_key(wire, &profile->contact.key);
    wire_address(wire, &profile->contact.address);
    wire_text(wire, profile->name, sizeof profile->name);
    wire_text(wire, profile->version, sizeof profile->version);
    wire_u8(wire, &(uint8_t){0}); /* Unused. */
    wire_u32(wire, &profile->slots);
    wire_u32(wire, &profile->busy_slots);
    wire_bool(wire, &profile->reachable);
    wire_bool(wire, &profile->keeps);
    wire_u64(wire, &profile->keep_room);
    wire_u64(wire, &profile->instance);
}

bool profile_is_newer(const struct profile *profile) {
    return profile->protocol > protocol_own().number;
}

const char *selling_state_name(enum selling_state state) {
    static const char *const words[] = {
        [SELLING_OFF] = "buying",
        [SELLING_ON] = "selling",
        [SELLING_PAUSED] = "paused",
        [SELLING_DRAINING] = "draining",
        [SELLING_OUT_OF_HOURS] = "out of hours",
        [SELLING_OWNER_ACTIVE] = "owner active",
        [SELLING_STOPPED] = "offline",
        [SELLING_COUNT] = "online",
    };
    return words[state];
}

const char *profile_state(const struct profile *profile) {
    if (profile->incompatible)
        return "incompatible";
    return selling_state_name(profile->online ? profile->selling : SELLING_STOPPED);
}
