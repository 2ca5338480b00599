/* A job's prerequisites: the jobs of the same buyer that must succeed before it starts. */
#pragma once

#include "market/call.h"

enum { PREREQUISITES_MAX = 256 };

/* Whose copy of a job's outputs may become inputs of every task of its dependant. */
enum { GIVES_NO_OUTPUTS, GIVES_ANY_COPY, GIVES_BUYERS_COPY };

/* A list of these is stored and sent as their bytes, end to end. */
struct prerequisite {
    struct id job;
    uint8_t gives_outputs; /* One of the above. */
};

static inline size_t prerequisites_count(struct bytes list) {
    return list.size / sizeof(struct prerequisite);
}

static inline const struct prerequisite *prerequisite_at(struct bytes list, size_t index) {
    return (const struct prerequisite *)list.data + index;
}

/* Has the terms name the list by its hash. A job's id then depends on those of its prerequisites,
 * so no job can wait for itself. */
void prerequisites_seal(const struct env *env, struct bytes list, struct terms *terms);
/* Whether the terms name this list. */
bool prerequisites_match(const struct env *env, struct bytes list, const struct terms *terms);
