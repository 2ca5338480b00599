/* Leads: from an offer heard, through the request for seats, to the keeper's answer. */
#include "seller/stall.h"

#define RETRY_MAX_US MINUTE_US
#define REDIAL_US (100 * MILLISECOND_US)

enum { LEADS_MAX = 64, KEEPER_LEADS_MAX = 32, BREAKS_MAX = 3 };

void lead_free(struct lead *lead) {
    member_leave(&lead->in_seller);
    member_leave(&lead->in_asking);
    call_unref(lead->call);
    g_free(lead);
}

static void decline(struct seller *seller, const struct public_key *keeper, const struct call *call,
                    const struct advert *advert, const char *reason) {
    struct message message = {.type = MESSAGE_DECLINE, .job = call->id};
    text_assign(message.reason, sizeof message.reason, reason);
    struct patron *patron = patron_find(seller, keeper);
    if (patron == NULL && public_key_equal(keeper, &seller->env->key))
        patron = patron_get(seller, keeper, &advert->address);
    if (patron != NULL && patron->line.open) {
        line_send(&patron->line, &message);
    } else if (advert->unanswered) {
        struct contact contact = {.key = *keeper, .address = advert->address};
        contact.id = env_peer_id(seller->env, keeper);
        outbox_send_note(seller->outbox, &contact, &message);
    }
}

static bool wanted(struct seller *seller, const struct public_key *keeper, const struct call *call,
                   const struct advert *advert) {
    char reason[REASON_SIZE] = "";
    if (seller_accepts(seller, call, advert, reason))
        return true;
    decline(seller, keeper, call, advert, reason);
    return false;
}

bool lead_still_wanted(struct seller *seller, struct lead *lead) {
    if (wanted(seller, &lead->keeper, lead->call, &lead->advert))
        return true;
    lead_free(lead);
    return false;
}

/* A call that the seller already holds needs no second look at its signature. */
static const struct call *open_call(struct seller *seller, const struct public_key *keeper,
                                    struct bytes encoded, struct bytes delegation, uint32_t epoch) {
    EACH_MEMBER (const struct lead, lead, &seller->leads) {
        if (!bytes_equal(lead->call->encoded, encoded))
            continue;
        if (public_key_equal(&lead->keeper, keeper))
            return call_ref(lead->call);
        if (lead->advert.epoch > epoch) {
            seller->outbox->counters.calls_stale++;
            return NULL;
        }
    }
    const struct call *call = call_open(seller->env, encoded);
    if (call != NULL && delegation_allows(seller->env, delegation, call, keeper, epoch))
        return call;
    seller->outbox->counters.messages_forged++;
    call_unref(call);
    return NULL;
}

static struct lead *find_lead(const struct seller *seller, const struct public_key *keeper,
                              const struct call *call, const struct id *kind) {
    EACH_MEMBER (struct lead, lead, &seller->leads)
        if (public_key_equal(&lead->keeper, keeper) && id_equal(&lead->kind, kind) &&
            (seller->settings->next_seat || id_equal(&lead->call->id, &call->id)))
            return lead;
    return NULL;
}

/* When there are too many, the lead to go is the latest with the most runners, and this keeper's
 * own if it has more than its share. */
static bool make_room(struct seller *seller, const struct public_key *keeper,
                      const struct advert *advert) {
    uint32_t own = 0;
    EACH_MEMBER (const struct lead, lead, &seller->leads)
        own += public_key_equal(&lead->keeper, keeper);
    if (own < KEEPER_LEADS_MAX && seller->leads.length < LEADS_MAX)
        return true;
    struct lead *worst = NULL;
    EACH_MEMBER (struct lead, lead, &seller->leads)
        if (lead->patron == NULL &&
            (own < KEEPER_LEADS_MAX || public_key_equal(&lead->keeper, keeper)) &&
            (worst == NULL || lead->advert.fewest_runners >= worst->advert.fewest_runners))
            worst = lead;
    if (worst == NULL || worst->advert.fewest_runners < advert->fewest_runners)
        return false;
    lead_free(worst);
    return true;
}

static bool note_lead(struct seller *seller, const struct public_key *keeper,
                      const struct call *call, const struct advert *advert, bool on_link) {
    struct id kind;
    call_kind(seller->env, call, &kind);
    struct lead *lead = find_lead(seller, keeper, call, &kind);
    if (lead == NULL) {
        if (!make_room(seller, keeper, advert))
            return false;
        lead = g_new0(struct lead, 1);
        lead->in_seller = lead->in_asking = member_of(lead);
        lead->kind = kind;
        lead->keeper = *keeper;
        lead->found_us = env_now(seller->env);
        member_join(&lead->in_seller, &seller->leads);
    } else if (lead->refused) {
        if (!on_link && advert->age_us >= env_now(seller->env) - lead->heard_us)
            return false; /* The refusal covered this job, and any news comes on the link. */
        lead->refused = false;
        lead->found_us = env_now(seller->env);
    } else if (!on_link && advert->fewest_runners > lead->advert.fewest_runners) {
        return true; /* A listing speaks for one job only, and another of its kind is needier. */
    }
    call_unref(lead->call);
    lead->call = call_ref(call);
    lead->advert = *advert;
    lead->heard_us = env_now(seller->env);
    lead->none_ahead &= !on_link;
    return advert->fewest_runners < seller_runners_below(seller, lead);
}

bool lead_consider(struct seller *seller, const struct public_key *keeper,
                   const struct offer *offer, bool on_link) {
    const struct advert *advert = &offer->advert;
    if (advert->free_seats == 0 || !seller_is_open(seller))
        return false;
    const struct call *call =
        open_call(seller, keeper, offer->call, offer->delegation, advert->epoch);
    bool useful = call != NULL && wanted(seller, keeper, call, advert) &&
                  note_lead(seller, keeper, call, advert, on_link);
    call_unref(call);
    return useful;
}

static void send_want(struct lead *lead) {
    lead->patron->told_idle = false;
    line_send(&lead->patron->line,
              &(struct message){.type = MESSAGE_WANT, .job = lead->call->id, .want = lead->want});
}

void lead_ask(struct seller *seller, struct lead *lead, const struct want *want, bool for_yield) {
    lead->patron = patron_get(seller, &lead->keeper, &lead->advert.address);
    lead->want = *want;
    lead->want.kind = lead->kind;
    lead->for_yield = for_yield;
    lead->granted = 0;
    lead->asked_us = env_now(seller->env);
    member_join(&lead->in_asking, &lead->patron->asking);
    send_want(lead);
}

static void stop_asking(struct lead *lead) {
    member_leave(&lead->in_asking);
    line_review(&lead->patron->line);
    lead->patron = NULL;
}

/* Dialling took time, so the seller decides afresh what to ask for. */
void leads_on_open(struct patron *patron) {
    EACH_MEMBER (struct lead, lead, &patron->asking) {
        stop_asking(lead);
        lead->asked_us = 0;
    }
}

static void take_as_refused(struct seller *seller, struct lead *lead) {
    lead->refused = true;
    lead->heard_us = env_now(seller->env);
    lead->advert.fewest_runners = MAC_MAX;
}

/* A dead keeper's offers outlive it by minutes, so it is tried only a few times in a row. */
void leads_on_down(struct patron *patron) {
    EACH_MEMBER (struct lead, lead, &patron->asking) {
        stop_asking(lead);
        if (lead->breaks == BREAKS_MAX)
            take_as_refused(patron->seller, lead);
        else
            lead->not_before_us = env_now(patron->seller->env) + (REDIAL_US << 2 * lead->breaks++);
    }
}

static bool was_asked_for(struct patron *patron, const struct lead *lead,
                          const struct message *message) {
    const struct call *call = patron->last_granted;
    if (lead == NULL || call == NULL || !id_equal(&call->id, &message->job) ||
        message->grant.task >= call->terms.task_count ||
        lead->granted >= lead->want.now + lead->want.ahead)
        return false;
    struct id kind = lead->kind;
    if (call != lead->call)
        call_kind(patron->seller->env, call, &kind);
    return id_equal(&kind, &lead->kind);
}

void leads_on_grant(struct patron *patron, const struct message *message) {
    struct seller *seller = patron->seller;
    const struct grant *grant = &message->grant;
    struct lead *lead = g_queue_peek_head(&patron->asking);
    if (grant->call.size > 0) {
        call_unref(patron->last_granted);
        patron->last_granted = open_call(seller, &patron->line.keeper.key, grant->call,
                                         grant->delegation, grant->epoch);
    }
    if (!was_asked_for(patron, lead, message)) {
        line_send(
            &patron->line,
            &(struct message){.type = MESSAGE_RELEASE, .job = message->job, .run = message->run});
        return;
    }
    lead->granted++;
    struct held_seat *seat = held_seat_new(patron, patron->last_granted, message->run, grant->task);
    seat->rank = grant->rank;
    seat->ahead = grant->ahead;
    if (lead->for_yield)
        seller_yield_for(seat);
}

void leads_on_answer(struct patron *patron, const struct answer *answer) {
    struct seller *seller = patron->seller;
    struct lead *lead = g_queue_peek_head(&patron->asking);
    if (lead == NULL)
        return;
    stop_asking(lead);
    lead->breaks = 0;
    const struct want *want = &lead->want;
    bool satisfied = lead->granted >= want->now;
    bool more =
        answer->advert.free_seats > 0 &&
        (satisfied || answer->advert.fewest_runners >= want->runners_below || answer->retry_us > 0);
    if (!seller->settings->next_seat && lead->granted > 0) {
        seller_start_afresh(seller);
    } else if (seller->settings->next_seat && more) {
        lead->advert = answer->advert;
        lead->heard_us = env_now(seller->env);
        lead->not_before_us = satisfied ? 0 : lead->heard_us + MIN(answer->retry_us, RETRY_MAX_US);
        lead->none_ahead = lead->granted < want->now + want->ahead;
    } else if (lead->granted == 0 && want->now > 0) {
        take_as_refused(seller, lead);
    } else {
        lead_free(lead);
    }
}
