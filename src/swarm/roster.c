#include "swarm/roster.h"

#include <assert.h>

static int name_order(const void *a, const void *b, void *unused) {
    (void)unused;
    return memcmp(a, b, sizeof(struct listed_name));
}

void roster_init(struct roster *roster) {
    *roster = (struct roster){.sellers = g_hash_table_new(NULL, NULL),
                              .blobs = g_tree_new_with_data(name_order, NULL)};
}

void roster_clear(struct roster *roster) {
    GList *sellers = g_hash_table_get_values(roster->sellers);
    for (const GList *node = sellers; node != NULL; node = node->next)
        roster_remove_seller(roster, node->data);
    g_list_free(sellers);
    g_hash_table_unref(roster->sellers);
    g_tree_unref(roster->blobs);
}

/* Sellers. */

struct listed_seller *roster_seller(const struct roster *roster, link_id link) {
    return g_hash_table_lookup(roster->sellers, GSIZE_TO_POINTER(link));
}

struct listed_seller *roster_add_seller(struct roster *roster, link_id link,
                                        const struct public_key *key) {
    struct listed_seller *seller = g_new(struct listed_seller, 1);
    *seller = (struct listed_seller){
        .link = link,
        .key = *key,
        .acquaintances = g_array_new(false, false, sizeof(struct acquaintance)),
        .jobs_read = g_array_new(false, false, sizeof(struct id)),
        .parts = g_hash_table_new(NULL, NULL),
    };
    g_hash_table_insert(roster->sellers, GSIZE_TO_POINTER(link), seller);
    return seller;
}

struct acquaintance *acquaintance_of(const struct listed_seller *seller,
                                     const struct listed_seller *other) {
    for (unsigned i = 0; i < seller->acquaintances->len; i++)
        if (g_array_index(seller->acquaintances, struct acquaintance, i).seller == other)
            return &g_array_index(seller->acquaintances, struct acquaintance, i);
    return NULL;
}

void roster_remove_seller(struct roster *roster, struct listed_seller *seller) {
    EACH_MEMBER (struct participant, participant, &seller->seeking)
        roster_remove(roster, participant);
    EACH_MEMBER (struct participant, holder, &seller->holding)
        roster_remove(roster, holder);
    for (unsigned i = 0; i < seller->acquaintances->len; i++) {
        struct listed_seller *other =
            g_array_index(seller->acquaintances, struct acquaintance, i).seller;
        const struct acquaintance *first = (void *)other->acquaintances->data;
        g_array_remove_index(other->acquaintances, acquaintance_of(other, seller) - first);
    }
    g_hash_table_remove(roster->sellers, GSIZE_TO_POINTER(seller->link));
    g_hash_table_unref(seller->parts);
    g_array_unref(seller->acquaintances);
    g_array_unref(seller->jobs_read);
    g_free(seller);
}

/* Participants. */

struct participant *roster_find(const struct roster *roster, const struct listed_seller *seller,
                                const struct listed_name *name) {
    return seller != NULL ? g_hash_table_lookup(seller->parts, g_tree_lookup(roster->blobs, name))
                          : NULL;
}

struct participant *roster_add(struct roster *roster, struct listed_seller *seller,
                               const struct listed_name *name, bool uploads) {
    struct listed_blob *blob = g_tree_lookup(roster->blobs, name);
    if (blob == NULL) {
        blob = g_new(struct listed_blob, 1);
        *blob = (struct listed_blob){.name = *name,
                                     .size = name->size == LISTED_UNSIZED ? 0 : name->size,
                                     .uploaders = g_ptr_array_new()};
        g_tree_insert(roster->blobs, &blob->name, blob);
    }
    struct participant *participant = g_new(struct participant, 1);
    *participant = (struct participant){
        .seller = seller,
        .blob = blob,
        .uploads = uploads,
        .dialable = seller->address.port != 0,
        .partners = g_ptr_array_new(),
        .in_roster = member_of(participant),
        .in_seller = member_of(participant),
        .in_dealing = member_of(participant),
    };
    blob->participants++;
    g_hash_table_insert(seller->parts, blob, participant);
    roster_set_state(roster, participant, PARTICIPANT_WAITS);
    return participant;
}

static void count(const struct participant *participant, int change) {
    struct listed_blob *blob = participant->blob;
    bool downloads = participant->state == PARTICIPANT_DOWNLOADS;
    blob->holders += participant->state == PARTICIPANT_HOLDS ? change : 0;
    blob->downloaders += downloads ? change : 0;
    blob->dialable_downloaders += downloads && participant->dialable ? change : 0;
}

static void set_uploading(struct participant *participant, bool uploading) {
    GPtrArray *uploaders = participant->blob->uploaders;
    uint32_t position = participant->position;
    if (uploading == (position < uploaders->len && uploaders->pdata[position] == participant))
        return;
    if (uploading) {
        participant->position = uploaders->len;
        g_ptr_array_add(uploaders, participant);
    } else {
        ((struct participant *)uploaders->pdata[uploaders->len - 1])->position = position;
        g_ptr_array_remove_index_fast(uploaders, position);
    }
}

void roster_unpair(struct participant *a, struct participant *b) {
    g_ptr_array_remove(a->partners, b);
    g_ptr_array_remove(b->partners, a);
}

void roster_set_state(struct roster *roster, struct participant *participant,
                      enum participant_state state) {
    count(participant, -participant->uploads);
    participant->state = state;
    count(participant, participant->uploads);
    set_uploading(participant, participant->uploads && state >= PARTICIPANT_FETCHES);
    member_leave(&participant->in_dealing);
    bool holds = state == PARTICIPANT_HOLDS;

    struct listed_seller *seller = participant->seller;
    member_join(&participant->in_roster, holds ? &roster->holders : &roster->seekers);
    member_join(&participant->in_seller, holds ? &seller->holding : &seller->seeking);
    for (unsigned i = participant->partners->len; i-- > 0;) {
        struct participant *partner = participant->partners->pdata[i];
        if (state < PARTICIPANT_FETCHES || (holds && partner->state == PARTICIPANT_HOLDS))
            roster_unpair(participant, partner);
    }
}

void roster_remove(struct roster *roster, struct participant *participant) {
    struct listed_blob *blob = participant->blob;
    blob->setbacks += participant->uploads && participant->state == PARTICIPANT_DOWNLOADS;
    roster_set_state(roster, participant, PARTICIPANT_WAITS);
    member_leave(&participant->in_roster);
    member_leave(&participant->in_seller);
    g_hash_table_remove(participant->seller->parts, blob);
    g_ptr_array_unref(participant->partners);
    g_clear_pointer(&participant->lost, g_array_unref);
    g_free(participant);
    if (blob->uploaders->len == 0) /* What was dealt has gone with them. */
        blob->next_chunk = 0;
    assert(blob->participants > 0);
    if (--blob->participants > 0)
        return;
    g_tree_remove(roster->blobs, &blob->name);
    g_ptr_array_unref(blob->uploaders);
    g_free(blob);
}
