/* The files of src/web/page, which src/web/embed builds into the program. */
#pragma once

#include <stddef.h>

struct web_asset {
    const char *name; /* NULL ends the table. */
    const char *bytes;
    size_t size;
};

extern const struct web_asset assets[];
