/* An input key stands for a large input, when tasks are matched with the sellers that hold it. It
 * is the start of a blob's id, so two inputs may share one. That costs at most a transfer. */
#pragma once

#include "base/id.h"

typedef uint32_t input_key;

enum {
    INPUT_KEY_NONE = 0,
    CACHED_KEYS_MAX = 8000, /* That one seller reports for one job. */
};

static inline input_key input_key_read(const uint8_t bytes[static sizeof(input_key)]) {
    return (input_key)bytes[0] << 24 | bytes[1] << 16 | bytes[2] << 8 | bytes[3];
}
