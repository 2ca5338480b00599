#include "swarm/choice.h"

#include "swarm/fetch.h"

#include <math.h>

#define SILENCE_US (200 * MILLISECOND_US)
#define SILENCE_MAX_US (2 * SECOND_US)

enum { NO_CHUNK = UINT32_MAX };
/* The keeper is asked for what a partner has only if it is so many times faster. */
enum { KEEPER_ADVANTAGE = 4 };
/* No other source could bring a seat's own blob sooner, so a long queue costs nothing. */
enum { OWN_WINDOWS = 8 };

/* The wanted chunks that are in one set, or in any if that is NULL, and in none of some others. */
struct chunk_search {
    const struct chunk_set *among;
    const struct chunk_set *avoided[PAIRINGS_MAX];
    uint32_t avoided_count;
};

/* The first from `start` on, wrapping around. */
static uint32_t search_from(const struct fetch *fetch, const struct chunk_search *search,
                            uint32_t start) {
    uint32_t words = fetch->wanted.count > 0 ? chunk_set_words(&fetch->wanted) : 0;
    for (uint32_t step = 0; words > 0 && step <= words; step++) {
        uint32_t i = (start / CHUNKS_PER_WORD + step) % words;
        uint64_t found = fetch->wanted.words[i];
        found &= search->among != NULL ? search->among->words[i] : UINT64_MAX;
        found &= step == 0 ? UINT64_MAX << start % CHUNKS_PER_WORD : UINT64_MAX;
        for (uint32_t j = 0; found != 0 && j < search->avoided_count; j++)
            found &= ~search->avoided[j]->words[i];
        if (found != 0)
            return i * CHUNKS_PER_WORD + __builtin_ctzll(found);
    }
    return NO_CHUNK;
}

/* Sellers that choose differently have more to give each other. */
static uint32_t random_start(const struct fetch *fetch) {
    return (uint32_t)env_random_below(fetch->origin->all->outbox->env, fetch->wanted.capacity);
}

/* A chunk that others have taken too long over, and that `source` could bring. */
static uint32_t find_overdue(const struct fetch *fetch, const struct source *source,
                             const struct chunk_set *among) {
    int64_t due_us = env_now(source->all->outbox->env) - source_patience_us(source);
    for (const GList *node = fetch->requests.head; node != NULL; node = node->next) {
        const struct chunk_request *request = node->data;
        if (request->timing.sent_us > due_us)
            break;
        bool taken_over = among != NULL && !chunk_set_has(among, request->chunk);
        for (const GList *later = node; !taken_over && later != NULL; later = later->next) {
            const struct chunk_request *other = later->data;
            taken_over = other->chunk == request->chunk &&
                         (other->source == source || other->timing.sent_us > due_us);
        }
        if (!taken_over && fetch_find_request(fetch, source, request->chunk) == NULL)
            return request->chunk;
    }
    return NO_CHUNK;
}

/* From a partner: first what no other partner has, since the rest can come from those. */
static uint32_t choose_from_partner(const struct fetch *fetch, const struct pairing *pairing) {
    struct chunk_search search = {.among = &pairing->held};
    uint32_t start = random_start(fetch), any = search_from(fetch, &search, start);
    if (any == NO_CHUNK)
        return find_overdue(fetch, pairing->partner, &pairing->held);
    EACH_MEMBER (const struct pairing, other, &fetch->share->pairings)
        if (other != pairing && other->held.count > 0)
            search.avoided[search.avoided_count++] = &other->held;
    uint32_t rare = search_from(fetch, &search, start);
    return rare != NO_CHUNK ? rare : any;
}

static void ask_partner(struct source *partner) {
    EACH_MEMBER (const struct pairing, pairing, &partner->pairings) {
        struct fetch *fetch = pairing->share->fetch;
        if (!source_has_room(partner, partner->awaited_bytes, 1))
            return;
        if (fetch == NULL || pairing->held.count == 0)
            continue;
        if (fetch->keeper_lacks && fetch->state == FETCH_NEW)
            fetch_prepare(fetch, partner);
        for (uint32_t chunk; fetch->state == FETCH_READY &&
                             source_has_room(partner, partner->awaited_bytes, 1) &&
                             (chunk = choose_from_partner(fetch, pairing)) != NO_CHUNK;)
            fetch_ask(fetch, partner, chunk);
    }
}

static bool has_partners(const struct fetch *fetch) {
    return fetch->share != NULL && fetch->share->pairings.length > 0;
}

/* What only the origin can give: the chunks dealt to this seller, or all if it is on its own. */
static uint32_t choose_own_part(struct fetch *fetch) {
    if (fetch->dealt.count > 0)
        return search_from(fetch, &(struct chunk_search){.among = &fetch->dealt}, 0);
    if (fetch->undealt > 0 || has_partners(fetch))
        return NO_CHUNK;
    uint32_t chunk = search_from(fetch, &(struct chunk_search){0}, 0);
    return chunk != NO_CHUNK ? chunk : find_overdue(fetch, fetch->origin, NULL);
}

/* Whether the keeper is much faster than this many bytes a microsecond. */
static bool keeper_outruns(const struct fetch *fetch, double rate) {
    return fetch->origin->us_per_byte > 0 &&
           rate * KEEPER_ADVANTAGE * fetch->origin->us_per_byte < 1;
}

/* A partner that has not been timed is taken to be fast. */
static double rate_of(const struct source *partner) {
    return partner->us_per_byte > 0 ? 1 / partner->us_per_byte : INFINITY;
}

/* A chunk that no partner has is mostly on its way to one. So the keeper is asked only once the
 * partners have fallen silent or behind, and then until they have something new. */
static uint32_t choose_last_resort(struct fetch *fetch) {
    if (!has_partners(fetch))
        return NO_CHUNK;
    struct chunk_search search = {0};
    int64_t silence_us = SILENCE_US;
    bool is_late = false;

    EACH_MEMBER (const struct pairing, pairing, &fetch->share->pairings) {
        if (!keeper_outruns(fetch, rate_of(pairing->partner)))
            silence_us = MAX(silence_us, MIN(2 * pairing->partner->latency_us, SILENCE_MAX_US));
        is_late |= chunk_set_is_full(&pairing->held) && fetch->missing > fetch->wanted.capacity / 2;
        if (pairing->held.count > 0 && !keeper_outruns(fetch, rate_of(pairing->partner)))
            search.avoided[search.avoided_count++] = &pairing->held;
    }
    const struct source *keeper = fetch->origin;
    bool untimed = is_late && keeper->us_per_byte == 0 && keeper->requests.length == 0;
    if (untimed) /* Nothing was dealt to this seller. One chunk tells how fast the keeper is. */
        search.avoided_count = 0;
    else if (!fetch->needs_keeper && !keeper_outruns(fetch, fetch->intake.rate) &&
             env_now(keeper->all->outbox->env) - fetch->progress_us < silence_us)
        return NO_CHUNK;
    uint32_t chunk = search_from(fetch, &search, random_start(fetch));
    fetch->needs_keeper = chunk != NO_CHUNK && !untimed;
    return chunk != NO_CHUNK ? chunk : find_overdue(fetch, fetch->origin, NULL);
}

/* Each job has a window of its own at an origin, because a keeper holds back the requests of an
 * extra seat, and those for what it is still collecting. */
static uint64_t awaited_bytes_of(const struct source *origin, const struct id *job) {
    uint64_t awaited_bytes = 0;
    EACH_MEMBER (const struct fetch, fetch, &origin->fetches) {
        if (!id_equal(&fetch->job, job))
            continue;
        for (const GList *node = fetch->requests.head; node != NULL; node = node->next) {
            const struct chunk_request *request = node->data;
            awaited_bytes += request->source == origin ? request->timing.size : 0;
        }
    }
    return awaited_bytes;
}

static void ask_origin_for(struct source *origin, const struct id *job,
                           uint32_t (*choose)(struct fetch *fetch)) {
    uint64_t awaited_bytes = awaited_bytes_of(origin, job);
    EACH_MEMBER (struct fetch, fetch, &origin->fetches) {
        if (!source_has_room(origin, awaited_bytes, OWN_WINDOWS))
            return;
        if (!id_equal(&fetch->job, job) || fetch->keeper_lacks ||
            (fetch->state != FETCH_READY && !fetch->is_own))
            continue;
        for (uint32_t chunk;
             source_has_room(origin, awaited_bytes, fetch->is_own ? OWN_WINDOWS : 1) &&
             (chunk = choose(fetch)) != NO_CHUNK;) {
            fetch_ask(fetch, origin, chunk);
            awaited_bytes += chunk_size(fetch->size, chunk);
        }
    }
}

/* Keeps a window of dealt chunks in hand, so that the keeper's link does not idle while it deals.
 * False once there are none, and it has none left to deal. */
static bool stock_up(struct source *keeper, const struct id *job) {
    uint64_t stock_bytes = 0;
    EACH_MEMBER (struct fetch, fetch, &keeper->fetches) {
        if (!id_equal(&fetch->job, job))
            continue;
        uint32_t stride = chunk_stride(fetch->size);
        stock_bytes += (uint64_t)fetch->dealt.count * stride;
        if (stock_bytes > 0 && stock_bytes >= keeper->window_bytes)
            break;
        if (fetch->undealt > 0 && fetch->asked_for == 0) {
            uint64_t count = MAX((keeper->window_bytes - stock_bytes + stride - 1) / stride, 1);
            fetch_ask_for_deal(fetch, MIN(count, MIN(fetch->undealt, DEAL_CHUNKS_MAX)));
        }
        stock_bytes += (uint64_t)fetch->asked_for * stride;
    }
    return stock_bytes > 0;
}

static bool is_first_of_its_job(const struct fetch *fetch) {
    for (const GList *node = fetch->in_origin.node.prev; node != NULL; node = node->prev)
        if (id_equal(&((const struct fetch *)node->data)->job, &fetch->job))
            return false;
    return true;
}

static void ask_origin(struct source *origin) {
    EACH_MEMBER (struct fetch, fetch, &origin->fetches) {
        if (fetch->keeper_lacks && fetch->share == NULL)
            fetch_end(fetch, FETCH_NO_PARTNER);
        else if (!fetch->keeper_lacks && fetch->state == FETCH_NEW)
            fetch_prepare(fetch, origin);
    }
    EACH_MEMBER (const struct fetch, first, &origin->fetches) {
        if (!is_first_of_its_job(first))
            continue;
        ask_origin_for(origin, &first->job, choose_own_part);
        if (!stock_up(origin, &first->job))
            ask_origin_for(origin, &first->job, choose_last_resort);
    }
}

void choose_for(struct source *source) {
    ask_origin(source);
    if (source->open)
        ask_partner(source);
}
