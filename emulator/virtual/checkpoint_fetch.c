#include "emulator/virtual/checkpoint_fetch.h"

#include "emulator/virtual/links.h"
#include "emulator/virtual/manifest.h"
#include "emulator/virtual/transfer.h"

struct checkpoint_fetch {
    struct transfer transfer;
    struct operation *waiter;
    uint32_t task, run;
    struct emulated_checkpoint checkpoint; /* None until the keeper has named it. */
    enum inputs_state state;
};

/* What the keeper, which must be up, has for the seat now; or NULL. */
static const struct result *ask_keeper(const struct checkpoint_fetch *fetch) {
    const struct transfer *transfer = &fetch->transfer;
    const struct node *node = transfer->operation.node;
    bool is_own = transfer->link == LINK_SELF;
    const struct peer *keeper = (is_own ? node : links_remote(node, transfer->link))->peer;
    link_id link = is_own ? LINK_SELF : links_remote_id(node, transfer->link);
    return peer_link_has_run(keeper, link, &transfer->call->id, fetch->task, fetch->run)
               ? peer_resumed_checkpoint(keeper, &transfer->call->id, fetch->task, fetch->run)
               : NULL;
}

static enum transfer_state move_bytes(struct transfer *transfer) {
    return transfer->link == LINK_SELF ? TRANSFER_DONE : transfer_advance(transfer, false);
}

/* The first turn moves no bytes, and learns which checkpoint it is. The second fails if the keeper
 * has let go of that one meanwhile. */
static enum inputs_state take_turn(struct checkpoint_fetch *fetch) {
    enum transfer_state state = move_bytes(&fetch->transfer);
    if (state != TRANSFER_DONE)
        return state == TRANSFER_BROKEN ? INPUTS_FAILED : INPUTS_COMING;
    const struct result *kept = ask_keeper(fetch);
    if (!kept || !manifest_checkpoint(kept).note)
        return INPUTS_FAILED;
    if (fetch->checkpoint.note)
        return fetch->checkpoint.note == manifest_checkpoint(kept).note ? INPUTS_HERE
                                                                        : INPUTS_FAILED;
    fetch->checkpoint = manifest_checkpoint(kept);
    fetch->transfer.left_bytes = (double)kept->file_bytes;
    operation_schedule(&fetch->transfer.operation, node_now(fetch->waiter->node));
    return INPUTS_COMING;
}

static void advance(struct operation *operation) {
    struct checkpoint_fetch *fetch = (struct checkpoint_fetch *)operation;
    fetch->state = take_turn(fetch);
    if (fetch->state != INPUTS_COMING)
        operation_fire(fetch->waiter);
}

static void clear(struct operation *operation) {
    transfer_clear((struct transfer *)operation);
}

static const struct operation_kind fetch_kind = {sizeof(struct checkpoint_fetch), advance, clear};

struct checkpoint_fetch *checkpoint_fetch_new(struct operation *waiter,
                                              const struct run_request *request) {
    struct checkpoint_fetch *fetch =
        operation_new(waiter->node, &fetch_kind, 0, links_reply_us(waiter->node, request->keeper));
    transfer_init(&fetch->transfer, request->keeper, request->call, TRAFFIC_CHECKPOINTS);
    fetch->waiter = waiter;
    fetch->task = request->task;
    fetch->run = request->run;
    return fetch;
}

void checkpoint_fetch_free(struct checkpoint_fetch *fetch) {
    operation_free(&fetch->transfer.operation);
}

enum inputs_state checkpoint_fetch_state(const struct checkpoint_fetch *fetch,
                                         struct emulated_checkpoint *checkpoint) {
    if (fetch->state == INPUTS_HERE)
        *checkpoint = fetch->checkpoint;
    return fetch->state;
}
