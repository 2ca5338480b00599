#include "dht/local_node.h"

#include <sodium.h>

uint64_t local_node_token(const struct local_node *node, const struct contact *peer) {
    uint64_t token = 0;
    crypto_shorthash((uint8_t *)&token, (const uint8_t *)&peer->address, sizeof peer->address,
                     (const uint8_t *)node->secret);
    return token;
}

bool local_node_check_record(struct local_node *node, const struct contact *from,
                             const struct id *key, const struct record *record) {
    if (public_key_equal(&from->key, &record->owner) || record_verify(node->env, key, record))
        return true;
    node->counters.dropped_forged++;
    return false;
}
