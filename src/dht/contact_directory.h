/* A routing table stores 4-byte handles, and a directory maps them to contacts. A node has its own
 * directory, unless its driver lends one that many nodes share. */
#pragma once

#include "base/id.h"

typedef uint32_t contact_handle;

struct contact_directory {
    struct contact *contacts; /* By handle. `hold` may move them. */
    /* Equal contacts get an equal handle. Each `hold` is matched by one `release`. */
    contact_handle (*hold)(struct contact_directory *directory, const struct contact *contact);
    void (*release)(struct contact_directory *directory, contact_handle handle); /* May be NULL. */
};

/* A directory for one node. It uses linear search, since it is no larger than a routing table. */
struct contact_directory *contact_directory_new(void);
void contact_directory_free(struct contact_directory *directory); /* Accepts NULL. */
/* How many different contacts a directory from contact_directory_new holds. */
size_t contact_directory_count(const struct contact_directory *directory);
