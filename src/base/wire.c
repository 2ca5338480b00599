#include "base/wire.h"

#include <glib.h>

enum { NUMBER_BYTES_MAX = 10 };

/* A size of 0 stands for a number that is cut off, too large or not in its shortest form. */
struct sized_number {
    uint64_t value;
    size_t size;
};

/* This and write_number take no wire, so that a layout that is inlined whole keeps its wire in
 * registers. */
__attribute__((noinline)) static struct sized_number read_number(const uint8_t *next, size_t left) {
    uint64_t value = 0;
    for (size_t i = 0; i < MIN(left, NUMBER_BYTES_MAX); i++) {
        uint8_t byte = next[i];
        value |= (uint64_t)(byte & 0x7f) << 7 * i;
        if (byte < 0x80) {
            bool valid = (byte != 0 || i == 0) && (i + 1 < NUMBER_BYTES_MAX || byte == 1);
            return (struct sized_number){value, valid ? i + 1 : 0};
        }
    }
    return (struct sized_number){0};
}

static size_t number_size(uint64_t value) {
    return (size_t)(63 - __builtin_clzll(value | 1)) / 7 + 1;
}

/* Returns its size, or 0 if it does not fit. */
__attribute__((noinline)) static size_t write_number(uint8_t *next, size_t left, uint64_t value) {
    size_t size = number_size(value);
    if (size > left)
        return 0;
    for (; value >= 0x80; value >>= 7)
        *next++ = (uint8_t)(value | 0x80);
    *next = (uint8_t)value;
    return size;
}

uint64_t wire_long_number(struct wire *wire, uint64_t value, uint64_t max) {
    size_t left = wire->capacity - wire->used;
    struct sized_number number = {value, 0};
    if (!wire->failed && left > 0 && wire->reading)
        number = read_number(wire->start + wire->used, left);
    else if (!wire->failed && left > 0)
        number.size = write_number(wire->start + wire->used, left, value);
    wire->used += number.size;
    wire_require(wire, number.size > 0 && number.value <= max);
    return wire->reading && wire->failed ? 0 : number.value;
}

void wire_bytes(struct wire *wire, struct bytes *field, size_t size_max) {
    size_t size = wire_number(wire, field->size, size_max);
    if (!wire->reading) {
        if (size > 0)
            wire_raw(wire, (void *)field->data, size);
        return;
    }
    wire_require(wire, size <= wire->capacity - wire->used);
    *field = wire->failed ? (struct bytes){0} : (struct bytes){wire->start + wire->used, size};
    wire->used += field->size;
}

/* A writer returns where the length goes, and leaves one byte for it. A reader narrows its capacity
 * to the section, and returns the capacity to restore. */
size_t wire_begin_section(struct wire *wire) {
    size_t begun = wire->reading ? wire->capacity : wire->used;
    size_t size = wire_number(wire, 0, SIZE_MAX);
    wire_require(wire, size <= wire->capacity - wire->used);
    if (wire->reading && !wire->failed)
        wire->capacity = wire->used + size;
    return begun;
}

void wire_end_section(struct wire *wire, size_t begun) {
    if (wire->reading) {
        wire_skip_rest(wire);
        wire->capacity = begun;
        return;
    }
    size_t size = wire->used - begun - 1, extra = number_size(size) - 1;
    wire_require(wire, extra <= wire->capacity - wire->used);
    if (wire->failed)
        return;
    if (extra > 0)
        memmove(wire->start + begun + 1 + extra, wire->start + begun + 1, size);
    wire->used = begun + write_number(wire->start + begun, 1 + extra, size) + size;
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
