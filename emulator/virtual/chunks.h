/* Requests for chunks, and for their hashes. A source answers those of one job and one link in
 * order, if its peer allows it. */
#pragma once

#include "emulator/virtual/node.h"

#define CHUNK_HASHES UINT32_MAX

struct chunk_order {
    const struct call *call;
    struct blob blob;
    uint32_t chunk; /* Or CHUNK_HASHES. */
    link_id link;
    bool from_origin;  /* The source keeps the job, and so has the whole blob... */
    bool is_temporary; /* ...or, of a temporary, whatever it has collected. */
    /* Called from a later event, unless `owner` has been disowned. */
    void (*answered)(void *owner, link_id link, uint32_t chunk, enum delivery delivery);
    void *owner;
};

void chunks_request(struct node *node, const struct chunk_order *order);
/* A request cannot be taken back, so the chunks still travel. */
void chunks_disown(struct node *node, const void *owner);
