/* A blob is a file of the store, named by its buyer's key and its SHA-256. Each buyer has its own
 * names, so that knowing a hash never opens another buyer's file. */
#pragma once

#include "market/blob.h"

#include <glib.h>

enum { BLOB_NAME_SIZE = 2 * ID_TEXT_SIZE };

struct blob_key {
    struct public_key buyer;
    struct id id;
};

int blob_key_order(const void *a, const void *b, void *unused);
/* Returns `name`. */
const char *blob_name(const struct blob_key *key, char name[static BLOB_NAME_SIZE]);
bool blob_key_from_name(const char *name, struct blob_key *key);

static inline struct bytes bytes_of(GBytes *bytes) {
    return (struct bytes){g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes)};
}
