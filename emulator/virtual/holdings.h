/* The temporaries that a node keeps out of its cache's reach: a seller's until the row of their
 * claim is deleted, and a keeper's until their job ends. They outlast a crash. */
#pragma once

#include "emulator/virtual/node.h"

/* A seller's run has made these files. */
void holdings_note_made(struct node *node, const struct task_files *files);
/* A keeper has collected these temporaries. */
void holdings_note_collected(struct node *node, const struct id *job,
                             const struct blob *temporaries);
void holdings_on_row_committed(struct node *node, const struct row *row);

/* A fault of its disk destroys all that it holds. Its peer is not told. */
void holdings_lose(struct node *node);
