/* A share is a seller's part in the swarm of one blob of one job: the chunks that it has, and the
 * partners that the job's keeper has paired it with. It lasts until the link to that keeper closes.
 */
#pragma once

#include "swarm/chunk_set.h"
#include "swarm/driver.h"
#include "swarm/source.h"

struct fetch;

enum { PAIRINGS_MAX = 32 };

struct blob_shares {
    struct sources *sources;
    const struct swarm_settings *settings;
    GTree *by_name;
    GQueue unused;    /* Those that no fetch fills, the least recently needed first. */
    GQueue with_news; /* Those with chunks that their partners have not been told of. */
    struct timer announce;
};

struct share_name {
    struct id job, blob;
};

struct share {
    struct blob_shares *all;
    struct share_name name;
    struct public_key buyer;
    uint64_t size;
    bool keeper_lacks;
    struct source *keeper;
    struct fetch *fetch;         /* While one is filling it. Set by fetch.c. */
    struct chunk_set held, news; /* They can hold nothing until the size is known. */
    GQueue pairings;
    struct member in_keeper, in_unused, in_news;
};

struct pairing {
    struct share *share;
    struct source *partner;
    struct chunk_set held; /* By the partner. It can hold nothing until the partner has spoken. */
    bool may_read;
    int64_t made_us;
    struct member in_share, in_partner;
};

void blob_shares_init(struct blob_shares *shares, struct sources *sources,
                      const struct swarm_settings *settings);
/* Sends nothing. */
void blob_shares_clear(struct blob_shares *shares);

struct share *share_find(const struct blob_shares *shares, const struct id *job,
                         const struct id *blob);
/* Tells the keeper, after leaving any share of the same name, which must have no fetch. */
struct share *share_join(struct blob_shares *shares, struct source *keeper,
                         const struct fetch_request *request, bool whole);
/* Tells the keeper and the partners, and frees it. It has no fetch. */
void share_leave(struct share *share);
void share_set_size(struct share *share, uint64_t size);
/* For a share that no fetch fills. Of those, the least recently needed are left. */
void share_note_needed(struct share *share);
void share_add_chunk(struct share *share, uint32_t chunk);
void share_tell_keeper(const struct share *share, enum message_type type, struct blob_message body);

/* Dials the partner if it has no link, and `address` has a port. */
void share_meet(struct share *share, const struct public_key *key, const struct address *address,
                bool may_read);
struct pairing *share_find_pairing(const struct share *share, const struct public_key *partner);

/* Frees it, and has the keeper name another partner if this share still lacks chunks. `at_fault`
 * says that the partner is of no use for other blobs either. */
void pairing_give_up(struct pairing *pairing, bool at_fault);
/* Says what is held here, and asks for the same in return. */
void pairing_greet(const struct pairing *pairing);
void pairing_on_have(struct pairing *pairing, const struct blob_message *have);
/* The partner has ended the pairing. Frees it. */
void pairing_on_part(struct pairing *pairing);
/* The partner has no seat of the job any more. May free the pairing. */
void pairing_revoke(struct pairing *pairing);
