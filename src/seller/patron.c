/* The seller's line to one keeper, and the messages that come on it. */
#include "seller/stall.h"

/* A new link costs a TLS handshake, and an open one is offered work at once. */
#define LINGER_US MINUTE_US
/* A line that has just opened must last until the plan that asks on it. */
#define LINGER_BRIEFLY_US MILLISECOND_US
#define CLAIM_LIFE_US (14 * DAY_US)

static void on_open(void *owner) {
    struct patron *patron = owner;
    for (GTreeNode *node = g_tree_node_first(patron->seats); node; node = g_tree_node_next(node))
        held_seat_resume(g_tree_node_value(node));
    leads_on_open(patron);
    seller_plan_soon(patron->seller);
}

static void on_rank(struct held_seat *seat, uint32_t runners) {
    struct seller *seller = seat->seller;
    seat->rank = MIN(runners, seat->rank - 1);
    if (seller->yielding != seat)
        return;
    seller->yielding = NULL;
    EACH_MEMBER (struct held_seat, queued, &seller->queued)
        if (!queued->ahead)
            held_seat_give_back(queued);
}

static void on_seat_message(struct held_seat *seat, const struct message *message) {
    if (message->type == MESSAGE_VERDICT)
        held_seat_on_verdict(seat, message->receipt);
    else if (message->type == MESSAGE_STOP)
        held_seat_stop(seat);
    else if (message->type == MESSAGE_RECALL && seat->stage == SEAT_QUEUED)
        held_seat_give_back(seat);
    else if (message->type == MESSAGE_RANK && seat->rank > 0)
        on_rank(seat, message->runners);
}

static void on_message(void *owner, const struct message *message) {
    struct patron *patron = owner;
    struct held_seat *seat = held_seat_find(patron, message);
    if (message->type == MESSAGE_OFFER) {
        patron->told_idle = false;
        lead_consider(patron->seller, &patron->link.keeper.key, &message->offer, true);
    } else if (message->type == MESSAGE_CANVASS) {
        seller_on_canvass(patron->seller, &patron->link.keeper.key, &message->offer);
    } else if (message->type == MESSAGE_ANSWER) {
        leads_on_answer(patron, &message->answer);
    } else if (message->type == MESSAGE_GRANT) {
        leads_on_grant(patron, message);
    } else if (seat != NULL && seat->task == message->task) {
        on_seat_message(seat, message);
    }
    seller_plan_soon(patron->seller);
}

static GPtrArray *seats_of(const struct patron *patron) {
    GPtrArray *seats = g_ptr_array_new();
    for (GTreeNode *node = g_tree_node_first(patron->seats); node; node = g_tree_node_next(node))
        g_ptr_array_add(seats, g_tree_node_value(node));
    return seats;
}

/* Runs go on, and their results wait for the keeper's return. */
static void on_down(void *owner) {
    struct patron *patron = owner;
    struct seller *seller = patron->seller;
    patron->told_idle = false;
    call_unref(g_steal_pointer(&patron->last_granted));
    if (seller->yielding != NULL && seller->yielding->patron == patron)
        seller->yielding = NULL;
    leads_on_down(patron);
    GPtrArray *seats = seats_of(patron);
    for (guint i = 0; i < seats->len; i++) {
        struct held_seat *seat = seats->pdata[i];
        /* Both clocks must agree, so that a step of the date drops no result. */
        bool forsaken = seat->stage == SEAT_CLAIMED &&
                        env_wall(seller->env) - seat->ended_wall_us > CLAIM_LIFE_US &&
                        env_now(seller->env) - seat->since_us > DAY_US;
        if (seat->stage == SEAT_QUEUED || forsaken)
            held_seat_on_verdict(seat, (struct bytes){0});
    }
    g_ptr_array_unref(seats);
    seller_plan_soon(seller);
}

static bool is_needed(void *owner) {
    const struct patron *patron = owner;
    return g_tree_nnodes(patron->seats) > 0 || patron->asking.length > 0;
}

void patron_free(void *owner) {
    struct patron *patron = owner;
    while (g_tree_nnodes(patron->seats) > 0)
        held_seat_free(g_tree_node_value(g_tree_node_first(patron->seats)));
    keeper_link_clear(&patron->link);
    member_leave(&patron->in_seller);
    call_unref(patron->last_granted);
    g_tree_unref(patron->seats);
    g_free(patron);
}

static const struct keeper_link_listener listener = {on_open, on_message, on_down, is_needed,
                                                     patron_free};

struct patron *patron_find(const struct seller *seller, const struct public_key *keeper) {
    struct keeper_link *line = keeper_link_to(seller->outbox, &listener, keeper);
    return line != NULL ? line->owner : NULL;
}

struct patron *patron_get(struct seller *seller, const struct public_key *keeper,
                          const struct address *address) {
    struct patron *patron = patron_find(seller, keeper);
    if (patron != NULL) {
        keeper_link_hint(&patron->link, address);
        return patron;
    }
    patron = g_new0(struct patron, 1);
    patron->seller = seller;
    patron->in_seller = member_of(patron);
    patron->seats = g_tree_new_with_data(held_seat_order, NULL);
    member_join(&patron->in_seller, &seller->patrons);
    keeper_link_init(&patron->link, seller->outbox, keeper, address,
                     seller->settings->next_seat ? LINGER_US : LINGER_BRIEFLY_US, &listener,
                     patron);
    return patron;
}

void patron_tell_idle(struct patron *patron, bool idle) {
    if (!patron->link.open || patron->told_idle == idle)
        return;
    patron->told_idle = idle;
    /* Sent past the line, as this is no reason to keep it open. */
    outbox_send(patron->seller->outbox, patron->link.id,
                &(struct message){.type = MESSAGE_IDLE, .idle = idle});
}
