/* The binary encoding of everything that peers exchange.
 *
 * One function describes a message's layout and serves both directions: given a writer it stores
 * each field, given a reader it fills each field. Failure sticks, so the caller asks once, at the
 * end. A failed read yields zeros.
 *
 * A layout grows only at its end, so that peers of different versions understand each other. A
 * reader skips the fields that it does not know (wire_skip_rest), and leaves as zero those that the
 * writer did not know (wire_has_more). */
#pragma once

#include "base/id.h"

#include <endian.h>

struct wire {
    uint8_t *start;
    size_t used, capacity;
    bool reading, failed;
};

static inline struct wire wire_writer(uint8_t *buffer, size_t capacity) {
    return (struct wire){.start = buffer, .capacity = capacity};
}

static inline struct wire wire_reader(struct bytes input) {
    return (struct wire){.start = (uint8_t *)input.data, .capacity = input.size, .reading = true};
}

/* Whether every field fitted and, when reading, nothing is left over. */
static inline bool wire_complete(const struct wire *wire) {
    return !wire->failed && (!wire->reading || wire->used == wire->capacity);
}

/* Guards the fields that were added to a layout later: `if (wire_has_more(wire)) wire_u32(...)`.
 * Always true for a writer. Zero has to mean what a peer without the field does. */
static inline bool wire_has_more(const struct wire *wire) {
    return !wire->reading || (!wire->failed && wire->used < wire->capacity);
}

/* Ends a layout that may grow: a reader skips whatever a later version has added. */
static inline void wire_skip_rest(struct wire *wire) {
    if (wire->reading)
        wire->used = wire->capacity;
}

/* A section is a group of fields behind their total length, so that it can grow although other
 * fields follow it. Inside one, wire_has_more refers to the section. Pass what wire_begin_section
 * returns to wire_end_section, which skips the section's unknown fields. Sections may nest. */
size_t wire_begin_section(struct wire *wire);
void wire_end_section(struct wire *wire, size_t begun);

/* What has been written or read so far. */
static inline struct bytes wire_so_far(const struct wire *wire) {
    return (struct bytes){wire->start, wire->used};
}

/* Fails the wire unless a field's value is one that the message allows. */
static inline void wire_require(struct wire *wire, bool condition) {
    wire->failed |= !condition;
}

static inline void wire_raw(struct wire *wire, void *field, size_t size) {
    wire_require(wire, size <= wire->capacity - wire->used);
    if (wire->failed) {
        if (wire->reading)
            memset(field, 0, size);
        return;
    }
    if (wire->reading)
        memcpy(field, wire->start + wire->used, size);
    else
        memcpy(wire->start + wire->used, field, size);
    wire->used += size;
}

static inline void wire_u8(struct wire *wire, uint8_t *field) {
    wire_raw(wire, field, 1);
}

static inline void wire_id(struct wire *wire, struct id *field) {
    wire_raw(wire, field, sizeof *field);
}

static inline void wire_key(struct wire *wire, struct public_key *field) {
    wire_raw(wire, field, sizeof *field);
}

static inline void wire_signature(struct wire *wire, struct signature *field) {
    wire_raw(wire, field, sizeof *field);
}

static inline void wire_address(struct wire *wire, struct address *field) {
    uint16_t port = htobe16(field->port);
    wire_raw(wire, field->ip, sizeof field->ip);
    wire_raw(wire, &port, sizeof port);
    field->port = be16toh(port);
}

/* The slow path of wire_number: more than one byte, or a failure. */
uint64_t wire_long_number(struct wire *wire, uint64_t value, uint64_t max);

/* Integers are unsigned LEB128 in their shortest form. Returns the one read or written. */
static inline uint64_t wire_number(struct wire *wire, uint64_t value, uint64_t max) {
    if (wire->failed || wire->used == wire->capacity)
        return wire_long_number(wire, value, max);
    uint8_t *next = wire->start + wire->used;
    uint64_t first = wire->reading ? *next : value;
    if (first >= 0x80 || first > max)
        return wire_long_number(wire, value, max);
    wire->used++;
    if (!wire->reading)
        *next = (uint8_t)first;
    return first;
}

static inline void wire_u64(struct wire *wire, uint64_t *field) {
    *field = wire_number(wire, *field, UINT64_MAX);
}

static inline void wire_u32(struct wire *wire, uint32_t *field) {
    *field = (uint32_t)wire_number(wire, *field, UINT32_MAX);
}

static inline void wire_bool(struct wire *wire, bool *field) {
    *field = wire_number(wire, !wire->reading && *field, 1);
}

/* A time or duration from 0 to WIRE_MICROS_MAX, so that sums of a few never overflow. */
#define WIRE_MICROS_MAX (INT64_C(1) << 58)
static inline void wire_micros(struct wire *wire, int64_t *field) {
    *field = (int64_t)wire_number(wire, (uint64_t)*field, WIRE_MICROS_MAX);
}

/* An enum's value below `count`. Use as `x = wire_choice(wire, x, COUNT)`. */
static inline unsigned wire_choice(struct wire *wire, unsigned value, unsigned count) {
    return (unsigned)wire_number(wire, value, count - 1);
}

/* As wire_choice, for an enum to which later versions may add. An unknown value reads as `count`.
 */
static inline unsigned wire_open_choice(struct wire *wire, unsigned value, unsigned count) {
    uint64_t number = wire_number(wire, value, wire->reading ? UINT64_MAX : count - 1);
    return number < count ? (unsigned)number : count;
}

/* A length, then the bytes. A reader's `field` points into its input. */
void wire_bytes(struct wire *wire, struct bytes *field, size_t size_max);
/* A NUL-terminated array of `capacity` bytes that holds UTF-8 without control characters, so that
 * it is safe to print. */
void wire_text(struct wire *wire, char *field, size_t capacity);

/* Copies any text into a field for wire_text: cut to fit, with '?' for what is not allowed. */
void text_assign(char *field, size_t capacity, const char *text);
