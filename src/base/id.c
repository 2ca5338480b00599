#include "base/id.h"

#include <endian.h>
#include <glib.h>
#include <sodium.h>

_Static_assert(sizeof(struct id) == sizeof(struct public_key), "id_order serves both");

struct bytes bytes_copy(struct bytes bytes) {
    return (struct bytes){g_memdup2(bytes.data, bytes.size), bytes.size};
}

void bytes_clear(struct bytes *copy) {
    g_free((void *)copy->data);
    *copy = (struct bytes){0};
}

bool id_listed(const struct id *id, const void *ids, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (id_equal(id, (const struct id *)ids + i))
            return true;
    return false;
}

int id_order(const void *a, const void *b, void *unused) {
    (void)unused;
    uint64_t a_head, b_head; /* They nearly always decide. */
    memcpy(&a_head, a, sizeof a_head);
    memcpy(&b_head, b, sizeof b_head);
    if (a_head != b_head)
        return be64toh(a_head) < be64toh(b_head) ? -1 : 1;
    return id_equal(a, b) ? 0 : memcmp(a, b, ID_BYTES);
}

const char *id_to_text(const struct id *id, char text[static ID_TEXT_SIZE]) {
    return sodium_bin2hex(text, ID_TEXT_SIZE, id->bytes, ID_BYTES);
}

bool id_from_text(const char *text, struct id *id) {
    size_t size = 0;
    return sodium_hex2bin(id->bytes, ID_BYTES, text, strlen(text), NULL, &size, NULL) == 0 &&
           size == ID_BYTES;
}
