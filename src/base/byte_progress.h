/* How far the copying or fetching of some files has come. */
#pragma once

#include <stdint.h>

struct byte_progress {
    uint64_t done_bytes;
    uint64_t total_bytes; /* 0 if it is not known. */
};
