/* What this version speaks. docs/protocol.md says how versions mix. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { PROTOCOL_FEATURES_SIZE = 512 };

struct protocol {
    /* Peers work together only if their numbers are equal, so raising it splits every market until
     * all of its peers are upgraded. Add a field, a kind of message or a feature instead. */
    uint8_t number;
    /* The names of what was added within this number and has to be asked for, with a space between.
     * Names let an older peer say which feature it lacks. */
    const char *features;
};

struct protocol protocol_own(void);

bool features_include(const char *features, const char *name);
