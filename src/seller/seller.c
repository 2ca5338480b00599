/* The seller's life, and its dealings with the crawler. */
#include "seller/stall.h"

/* How often a seller that one keeper keeps busy looks for other buyers. */
#define LOOK_AROUND_US (2 * SECOND_US)

void seller_plan_soon(struct seller *seller) {
    timer_start_within(seller->env, &seller->plan, 0);
}

void seller_look_around(struct seller *seller) {
    if (seller->settings->next_seat && env_now(seller->env) >= seller->looked_us + LOOK_AROUND_US) {
        seller->looking = true;
        seller->looked_us = env_now(seller->env);
    }
    seller_plan_soon(seller);
}

static void crawl_again(struct seller *seller) {
    crawler_set_appetite(seller->crawler, APPETITE_NONE);
    seller_look_around(seller);
}

void seller_start_afresh(struct seller *seller) {
    EACH_MEMBER (struct lead, lead, &seller->leads)
        if (lead->patron == NULL)
            lead_free(lead);
    seller->crawling = false;
    crawl_again(seller);
}

static bool on_offer(void *owner, const struct public_key *keeper, const struct offer *offer) {
    struct seller *seller = owner;
    bool useful = lead_consider(seller, keeper, offer, false);
    seller->crawling = true;
    seller->crawl_was_useful |= useful;
    seller_plan_soon(seller);
    return useful;
}

static void on_crawled(void *owner) {
    struct seller *seller = owner;
    seller->fruitless_crawls = seller->crawl_was_useful ? 0 : seller->fruitless_crawls + 1;
    seller->crawl_was_useful = seller->crawling = seller->looking = false;
    seller_plan_soon(seller);
}

static int64_t cooldown_us(void *owner) {
    const struct seller *seller = owner;
    const struct seller_settings *settings = seller->settings;
    if (settings->policy->cooldown_us == NULL)
        return settings->cooldown_us;
    return settings->policy->cooldown_us(settings->cooldown_us, seller->fruitless_crawls);
}

struct seller *seller_new(struct outbox *outbox, const struct seller_settings *settings,
                          const struct discovery_settings *discovery) {
    static const struct crawler_listener listener = {
        .on_offer = on_offer, .on_done = on_crawled, .cooldown_us = cooldown_us};
    struct seller *seller = g_new(struct seller, 1);
    *seller = (struct seller){
        .env = outbox->env,
        .outbox = outbox,
        .settings = settings,
        .looked_us = env_now(outbox->env),
        .plan = timer_of(seller_plan, seller),
    };
    seller->crawler = crawler_new(outbox->env, outbox->dht, discovery, &listener, seller);
    seller_plan_soon(seller);
    return seller;
}

void seller_free(struct seller *seller) {
    if (seller == NULL)
        return;
    EACH_MEMBER (struct lead, lead, &seller->leads)
        lead_free(lead);
    EACH_MEMBER (struct patron, patron, &seller->patrons)
        patron_free(patron);
    EACH_MEMBER (struct held_seat, stopping, &seller->running)
        held_seat_free(stopping);
    crawler_free(seller->crawler);
    timer_stop(seller->env, &seller->plan);
    if (seller->debts != NULL)
        g_tree_unref(seller->debts);
    g_free(seller);
}

void seller_restore_claim(struct seller *seller, const struct claim_row *claim) {
    held_seat_restore(patron_get(seller, &claim->keeper, &claim->keeper_address), claim);
}

void seller_set_presence(struct seller *seller, const struct presence *presence) {
    seller->presence = *presence;
    seller_plan_soon(seller);
}

void seller_on_settings_changed(struct seller *seller) {
    crawl_again(seller);
}

const struct call *seller_call_held_from(const struct seller *seller,
                                         const struct public_key *keeper, const struct id *job) {
    const struct patron *patron = patron_find(seller, keeper);
    GTreeNode *node =
        patron ? g_tree_lower_bound(patron->seats, &(struct seat_key){*job, 0}) : NULL;
    const struct held_seat *seat = node != NULL ? g_tree_node_value(node) : NULL;
    return seat != NULL && id_equal(&seat->key.job, job) ? seat->call : NULL;
}

static void visit_queue(const GQueue *seats, seat_visitor *visit, void *owner) {
    EACH_MEMBER (const struct held_seat, seat, seats)
        if (seat->patron != NULL)
            visit(owner, &(struct seat_view){
                             .call = seat->call,
                             .task = seat->task,
                             .run = seat->key.run,
                             .other = seat->patron->link.keeper.key,
                             .link = seat->patron->link.id,
                             .started = seat->started,
                         });
}

void seller_visit_seats(const struct seller *seller, seat_visitor *visit, void *owner) {
    visit_queue(&seller->running, visit, owner);
    visit_queue(&seller->queued, visit, owner);
}
