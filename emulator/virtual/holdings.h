/* The temporaries that a node keeps out of its cache's reach: a seller's until the row of their
 * claim is deleted, and a keeper's until their job ends. They outlast a crash. */
#pragma once

#include "emulator/virtual/node.h"

/* Stores the files of a run that has succeeded, and offers its temporaries to the keeper's tracker.
 * It calls into the peer. */
void holdings_note_made(struct node *node, const struct run_request *run,
                        const struct result *result);
/* Offers all that it holds for the peer on a new link. The caller has entered the node. */
void holdings_offer_again(struct node *node, link_id link, const struct public_key *keeper);
/* A keeper has collected these temporaries. */
void holdings_note_collected(struct node *node, const struct collected_files *files,
                             const struct blob *temporaries);
void holdings_on_row_committed(struct node *node, const struct row *row);

/* A fault of its disk destroys all that it holds. Its peer is not told. */
void holdings_lose(struct node *node);
