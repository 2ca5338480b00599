#include "base/wire.h"

#include <glib.h>

static uint64_t read_number(struct wire *wire) {
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64; shift += 7) {
        uint8_t byte = 0;
        wire_u8(wire, &byte);
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80) {
            wire_require(wire, (byte != 0 || shift == 0) && (shift < 63 || byte == 1));
            return wire->failed ? 0 : value;
        }
    }
    wire->failed = true;
    return 0;
}

static void write_number(struct wire *wire, uint64_t value) {
    do {
        uint8_t byte = (value & 0x7f) | (value >= 0x80 ? 0x80 : 0);
        wire_u8(wire, &byte);
        value >>= 7;
    } while (value != 0);
}

static uint64_t number_up_to(struct wire *wire, uint64_t value, uint64_t max) {
    if (wire->reading)
        value = read_number(wire);
    else
        write_number(wire, value);
    wire_require(wire, value <= max);
    return wire->reading && wire->failed ? 0 : value;
}

void wire_u64(struct wire *wire, uint64_t *field) {
    *field = number_up_to(wire, *field, UINT64_MAX);
}

void wire_u32(struct wire *wire, uint32_t *field) {
    *field = (uint32_t)number_up_to(wire, *field, UINT32_MAX);
}

void wire_bool(struct wire *wire, bool *field) {
    *field = number_up_to(wire, !wire->reading && *field, 1);
}

void wire_micros(struct wire *wire, int64_t *field) {
    *field = (int64_t)number_up_to(wire, (uint64_t)*field, WIRE_MICROS_MAX);
}

unsigned wire_choice(struct wire *wire, unsigned value, unsigned count) {
    return (unsigned)number_up_to(wire, value, count - 1);
}

void wire_address(struct wire *wire, struct address *field) {
    uint16_t port = GUINT16_TO_BE(field->port);
    wire_raw(wire, field->ip, sizeof field->ip);
    wire_raw(wire, &port, sizeof port);
    field->port = GUINT16_FROM_BE(port);
}

void wire_bytes(struct wire *wire, struct bytes *field, size_t size_max) {
    size_t size = number_up_to(wire, field->size, size_max);
    if (!wire->reading) {
        if (size > 0)
            wire_raw(wire, (void *)field->data, size);
        return;
    }
    wire_require(wire, size <= wire->capacity - wire->used);
    *field = wire->failed ? (struct bytes){0} : (struct bytes){wire->start + wire->used, size};
    wire->used += field->size;
}

/* The size of the character at `text`, or 0 if it is malformed or could steer a terminal. */
static size_t printable_size(const char *text, size_t left) {
    if (g_ascii_isprint(*text))
        return 1;
    gunichar character = g_utf8_get_char_validated(text, (gssize)left);
    return character >= 0xa0 && character <= 0x10ffff ? (size_t)(g_utf8_next_char(text) - text) : 0;
}

void wire_text(struct wire *wire, char *field, size_t capacity) {
    struct bytes text = {(const uint8_t *)field, wire->reading ? 0 : strnlen(field, capacity)};
    wire_bytes(wire, &text, capacity - 1);
    for (size_t at = 0, size = 0; at < text.size && !wire->failed; at += size) {
        size = printable_size((const char *)text.data + at, text.size - at);
        wire_require(wire, size > 0);
    }
    if (!wire->reading)
        return;
    memset(field, 0, capacity);
    if (!wire->failed && text.size > 0)
        memcpy(field, text.data, text.size);
}

void text_assign(char *field, size_t capacity, const char *text) {
    size_t used = 0;
    for (size_t left = strlen(text); left > 0;) {
        size_t size = printable_size(text, left);
        size_t step = MAX(size, 1);
        if (used + step >= capacity)
            break;
        memcpy(field + used, size > 0 ? text : "?", step);
        used += step;
        text += step;
        left -= step;
    }
    memset(field + used, 0, capacity - used);
}
