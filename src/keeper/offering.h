/* Making free seats known: first to idle sellers on open links, which costs one message each, and
 * through the DHT for whatever they leave. */
#pragma once

#include "keeper/kept.h"

struct kind *kind_find(const struct keeper *keeper, const struct id *id);
/* Sets the job's kind, which is made if it is new. */
void kind_add_job(struct kept_job *job);
/* With its jobs. */
void kind_free(struct kind *kind);
/* Seats have come free, and linked sellers are to hear of it. */
void kind_has_news(struct kind *kind);
/* The job that the next seat would be of, or NULL; `advert` is then for the whole kind. */
struct kept_job *kind_describe(const struct kind *kind, struct advert *advert);
/* Announces its news, or frees it if it has no job left. */
void kind_flush(struct kind *kind);
void kinds_tick(struct keeper *keeper);
/* It borrows from the job. */
struct offer kept_job_offer(const struct kept_job *job);
struct advert kept_job_advert(const struct kept_job *job);
/* Offers the next few kinds with news that the session has not seen, but `except`. */
void offer_news(struct keeper *keeper, struct session *session, const struct kind *except);
