/* Hashes of several values, and tables with such hashes as keys. Each value is written with its
 * length, so that no two lists of values give the same bytes. */
#pragma once

#include "files/store/hash.h"

static inline void digest_number(GByteArray *digest, uint64_t number) {
    g_byte_array_append(digest, (const uint8_t *)&number, sizeof number);
}

static inline void digest_id(GByteArray *digest, const struct id *id) {
    g_byte_array_append(digest, id->bytes, sizeof id->bytes);
}

/* NULL counts as the empty text. */
static inline void digest_text(GByteArray *digest, const char *text) {
    g_byte_array_append(digest, (const uint8_t *)(text ? text : ""), text ? strlen(text) + 1 : 1);
}

static inline void digest_list(GByteArray *digest, char *const *list) {
    digest_number(digest, list ? g_strv_length((char **)list) : 0);
    for (; list && *list; list++)
        digest_text(digest, *list);
}

static inline struct id digest_finish(const GByteArray *digest) {
    return hash_of((struct bytes){digest->data, digest->len});
}

static inline guint digest_hash(const void *id) {
    guint hash;
    memcpy(&hash, id, sizeof hash);
    return hash;
}

static inline gboolean digest_equal(const void *a, const void *b) {
    return id_equal(a, b);
}

/* A set of structs that each start with their hash, and are freed by `free_item`. */
static inline GHashTable *digest_table_new(GDestroyNotify free_item) {
    return g_hash_table_new_full(digest_hash, digest_equal, free_item, NULL);
}
