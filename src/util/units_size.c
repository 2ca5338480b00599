/* This is apart from units.c because the sandbox's helper uses it too, and links only libc. */
#include "util/units.h"

#include <stdio.h>

const char *units_format_size(uint64_t bytes, char text[static UNITS_TEXT_SIZE]) {
    static const char *const names[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    double value = (double)bytes;
    size_t unit = 0;
    for (; value >= 1024; unit++)
        value /= 1024;
    snprintf(text, UNITS_TEXT_SIZE, value < 100 ? "%.3g %s" : "%.0f %s", value, names[unit]);
    return text;
}
