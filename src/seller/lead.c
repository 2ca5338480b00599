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

/* Without an open link, it goes as a note if `address` is given. */
static void tell_keeper(struct seller *seller, const struct public_key *keeper,
                        const struct address *address, const struct message *message) {
    struct patron *patron = patron_find(seller, keeper);
    if (patron == NULL && public_key_equal(keeper, &seller->env->key))
        patron = patron_get(seller, keeper, &(struct address){0});
    if (patron != NULL && patron->link.open)
        keeper_link_send(&patron->link, message);
    else if (address != NULL)
        outbox_send_note(seller->outbox,
                         &(struct contact){env_peer_id(seller->env, keeper), *keeper, *address},
                         message);
}

static bool wanted(struct seller *seller, const struct public_key *keeper, const struct call *call,
                   const struct advert *advert) {
    struct message decline = {.type = MESSAGE_DECLINE, .job = call->id};
    if (seller_accepts(seller, keeper, call, advert, &decline.lack))
        return true;
    tell_keeper(seller, keeper, advert->unanswered ? &advert->address : NULL, &decline);
    return false;
}

bool lead_still_wanted(struct seller *seller, struct lead *lead) {
    if (wanted(seller, &lead->keeper, lead->call, &lead->advert))
        return true;
    lead_free(lead);
    return false;
}

/* A call that the seller has heard of, and what its leads say of it. */
struct sighting {
    const struct public_key *keeper;
    const struct call *call; /* Its signature has yet to be checked. */
    struct bytes delegation;
    uint32_t epoch;

    struct id kind;
    struct lead *lead; /* The one that covers it. */
    uint32_t keepers_leads;
    bool superseded; /* The job has since been offered by a later keeper. */
};

static void compare_with_leads(const struct seller *seller, struct sighting *seen) {
    call_kind(seller->env, seen->call, &seen->kind);
    EACH_MEMBER (struct lead, lead, &seller->leads) {
        bool same_keeper = public_key_equal(&lead->keeper, seen->keeper);
        seen->keepers_leads += same_keeper;
        if (!id_equal(&lead->kind, &seen->kind))
            continue;
        bool same_job = id_equal(&lead->call->id, &seen->call->id);
        if (same_keeper && (same_job || seller->settings->next_seat))
            seen->lead = lead;
        seen->superseded |= same_job && !same_keeper && lead->epoch > seen->epoch;
    }
}

/* Signatures cost more than all else here, so this comes last, and once for a call that is held. */
static bool is_genuine(struct seller *seller, const struct sighting *seen) {
    if (seen->lead != NULL && id_equal(&seen->lead->call->id, &seen->call->id))
        return true;
    if (seen->superseded) {
        seller->outbox->counters.calls_stale++;
        return false;
    }
    bool genuine =
        call_is_signed(seller->env, seen->call) &&
        delegation_allows(seller->env, seen->delegation, seen->call, seen->keeper, seen->epoch);
    seller->outbox->counters.messages_forged += !genuine;
    return genuine;
}

/* The latest lead with the most runners, of `keeper`'s unless that is NULL. */
static struct lead *least_promising(const struct seller *seller, const struct public_key *keeper) {
    struct lead *worst = NULL;
    EACH_MEMBER (struct lead, lead, &seller->leads)
        if (lead->patron == NULL && (keeper == NULL || public_key_equal(&lead->keeper, keeper)) &&
            (worst == NULL || lead->advert.fewest_runners >= worst->advert.fewest_runners))
            worst = lead;
    return worst;
}

/* NULL if the call is forged, or all the room is taken by needier leads. */
static struct lead *lead_new(struct seller *seller, const struct sighting *seen,
                             const struct advert *advert) {
    bool over_share = seen->keepers_leads >= KEEPER_LEADS_MAX;
    struct lead *displaced = NULL;
    if (over_share || seller->leads.length >= LEADS_MAX) {
        displaced = least_promising(seller, over_share ? seen->keeper : NULL);
        if (displaced == NULL || displaced->advert.fewest_runners < advert->fewest_runners)
            return NULL;
    }
    if (!is_genuine(seller, seen))
        return NULL;
    if (displaced != NULL)
        lead_free(displaced);
    struct lead *lead = g_new0(struct lead, 1);
    lead->in_seller = lead->in_asking = member_of(lead);
    lead->kind = seen->kind;
    lead->keeper = *seen->keeper;
    lead->needs = seen->call->terms.resources;
    lead->found_us = env_now(seller->env);
    member_join(&lead->in_seller, &seller->leads);
    return lead;
}

static bool note_lead(struct seller *seller, const struct sighting *seen,
                      const struct advert *advert, bool direct) {
    int64_t now_us = env_now(seller->env);
    struct lead *lead = seen->lead;
    if (lead != NULL && !direct) {
        if (lead->refused && advert->age_us >= now_us - lead->heard_us)
            return false; /* The refusal covered this job, and any news comes on the link. */
        if (!lead->refused && advert->fewest_runners > lead->advert.fewest_runners)
            return true; /* A listing speaks for one job, and another of its kind is needier. */
    }
    if (lead == NULL)
        lead = lead_new(seller, seen, advert);
    else if (!is_genuine(seller, seen))
        lead = NULL;
    if (lead == NULL)
        return false;
    if (lead->refused)
        lead->found_us = now_us;
    lead->refused = false;
    if (lead->call == NULL || !id_equal(&lead->call->id, &seen->call->id))
        lead->epoch = seen->epoch;
    call_unref(lead->call);
    lead->call = call_ref(seen->call);
    lead->advert = *advert;
    lead->heard_us = now_us;
    lead->none_ahead &= !direct;
    return advert->fewest_runners < seller_runners_below(seller, lead);
}

/* Gives the job's id if the seller has a use for the offer. */
static bool consider(struct seller *seller, const struct public_key *keeper,
                     const struct offer *offer, bool direct, struct id *job) {
    const struct advert *advert = &offer->advert;
    if (advert->free_seats == 0 || !seller_is_open(seller))
        return false;
    const struct call *call = call_restore(seller->env, offer->call);
    bool useful = call != NULL && wanted(seller, keeper, call, advert);
    seller->outbox->counters.messages_forged += call == NULL;
    if (useful) {
        struct sighting seen = {.keeper = keeper,
                                .call = call,
                                .delegation = offer->delegation,
                                .epoch = advert->epoch};
        compare_with_leads(seller, &seen);
        useful = note_lead(seller, &seen, advert, direct);
        *job = call->id;
    }
    call_unref(call);
    return useful;
}

bool lead_consider(struct seller *seller, const struct public_key *keeper,
                   const struct offer *offer, bool direct) {
    return consider(seller, keeper, offer, direct, &(struct id){0});
}

void seller_on_canvass(struct seller *seller, const struct public_key *keeper,
                       const struct offer *offer) {
    struct message willing = {.type = MESSAGE_WILLING};
    if (seller->presence.draining || !consider(seller, keeper, offer, true, &willing.job))
        return;
    tell_keeper(seller, keeper, &offer->advert.address, &willing);
    seller_plan_soon(seller);
}

static void send_want(struct lead *lead) {
    lead->patron->told_idle = false;
    keeper_link_send(
        &lead->patron->link,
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
    keeper_link_review(&lead->patron->link);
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

/* NULL if it is malformed or forged. */
static const struct call *open_granted_call(struct patron *patron, const struct grant *grant) {
    struct seller *seller = patron->seller;
    struct sighting seen = {
        .keeper = &patron->link.keeper.key,
        .call = call_restore(seller->env, grant->call),
        .delegation = grant->delegation,
        .epoch = grant->epoch,
    };
    if (seen.call == NULL) {
        seller->outbox->counters.messages_forged++;
        return NULL;
    }
    compare_with_leads(seller, &seen);
    patron->last_granted_kind = seen.kind;
    if (is_genuine(seller, &seen))
        return seen.call;
    call_unref(seen.call);
    return NULL;
}

static bool was_asked_for(const struct patron *patron, const struct lead *lead,
                          const struct message *message) {
    const struct call *call = patron->last_granted;
    return lead != NULL && call != NULL && id_equal(&call->id, &message->job) &&
           id_equal(&patron->last_granted_kind, &lead->kind) &&
           message->task < call->terms.task_count &&
           lead->granted < lead->want.now + lead->want.ahead;
}

void leads_on_grant(struct patron *patron, const struct message *message) {
    const struct grant *grant = &message->grant;
    struct lead *lead = g_queue_peek_head(&patron->asking);
    if (grant->call.size > 0) {
        call_unref(patron->last_granted);
        patron->last_granted = open_granted_call(patron, grant);
    }
    /* A keeper that has lost changes can give out a number that this seller still holds. */
    if (!was_asked_for(patron, lead, message) || held_seat_find(patron, message) != NULL) {
        keeper_link_send(&patron->link, &(struct message){.type = MESSAGE_RELEASE,
                                                          .job = message->job,
                                                          .task = message->task,
                                                          .run = message->run});
        return;
    }
    lead->granted++;
    struct held_seat *seat =
        held_seat_new(patron, patron->last_granted, message->run, message->task);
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
