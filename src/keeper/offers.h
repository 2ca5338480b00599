/* Making free seats known: first to idle sellers on open links, which costs one message each, and
 * through the DHT for whatever they leave. */
#pragma once

#include "keeper/listings.h"

struct offers {
    struct kept_jobs *jobs;
    struct listings *listings;
    GQueue wanting; /* Kinds that lack a first runner, for the tick. */
};

/* For the flush: announces a kind's news. */
void offers_review(struct offers *offers, struct kind *kind);
/* Reminds sellers of first seats that have gone untaken. */
void offers_tick(struct offers *offers);
/* Offers the next few kinds with news that the session has not seen, other than `except`. */
void offers_send_news(struct offers *offers, struct session *session, const struct kind *except);
/* The step that the kind's next seat would be of, or NULL. `advert` is for the whole kind. */
struct kept_step *offers_describe(const struct kind *kind, struct advert *advert);
void offers_on_decline(struct kind *kind, const struct public_key *seller, const struct lack *lack);
void offers_forget_kind(struct kind *kind);
