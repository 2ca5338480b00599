/* The contacts behind a routing table's handles. A node has a directory of its own, unless its
 * driver lends one that many nodes share. */
#pragma once

#include "base/id.h"

typedef uint32_t contact_handle;

struct contact_directory {
    struct contact *contacts; /* By handle. `hold` may move them. */
    /* Equal contacts get an equal handle. Each `hold` is matched by one `release`. */
    contact_handle (*hold)(struct contact_directory *directory, const struct contact *contact);
    void (*release)(struct contact_directory *directory, contact_handle handle); /* May be NULL. */
};

/* One node's. It is searched in turn, as it holds no more than a routing table does. */
struct contact_directory *contact_directory_new(void);
void contact_directory_free(struct contact_directory *directory); /* Accepts NULL. */
/* How many different contacts a directory from directory_new holds. */
size_t contact_directory_count(const struct contact_directory *directory);
