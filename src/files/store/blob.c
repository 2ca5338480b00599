#include "files/store/blob.h"

#include <glib.h>

int blob_key_order(const void *a, const void *b, void *unused) {
    (void)unused;
    return memcmp(a, b, sizeof(struct blob_key));
}

const char *blob_name(const struct blob_key *key, char name[static BLOB_NAME_SIZE]) {
    struct id buyer;
    memcpy(&buyer, &key->buyer, sizeof buyer);
    id_to_text(&buyer, name);
    name[ID_TEXT_SIZE - 1] = '-';
    id_to_text(&key->id, name + ID_TEXT_SIZE);
    return name;
}

bool blob_key_from_name(const char *name, struct blob_key *key) {
    char first[ID_TEXT_SIZE];
    struct id buyer;
    if (g_strlcpy(first, name, sizeof first) != BLOB_NAME_SIZE - 1 || !id_from_text(first, &buyer))
        return false;
    memcpy(&key->buyer, &buyer, sizeof buyer);
    return id_from_text(name + ID_TEXT_SIZE, &key->id);
}
