#include "daemon/standbys.h"

enum { SUGGESTED_SEEDS_MAX = STANDBYS_MAX };

struct standby_list standbys_of_setting(const struct peer_directory *directory,
                                        char *const *setting, const struct id *self) {
    struct standby_list list = {0};
    for (struct id id; *setting; setting++) {
        const struct profile *peer = id_from_text(*setting, &id) && !id_equal(&id, self)
                                         ? peer_directory_get(directory, &id)
                                         : NULL;
        if (peer && peer->reachable)
            standby_list_add(&list, &peer->contact);
    }
    return list;
}

const char *standby_fault(const struct profile *peer) {
    if (peer && peer->incompatible)
        return "speaks another protocol";
    if (peer && !peer->reachable)
        return "cannot be reached from outside";
    if (peer && !peer->keeps)
        return "does not keep jobs for others; run `souk config set keep yes` there";
    return NULL;
}

bool is_inviter(const struct membership *membership, const struct public_key *peer) {
    for (uint32_t i = 0; i < membership->seed_count; i++)
        if (membership->seeds[i].role == SEED_INVITER &&
            public_key_equal(&membership->seeds[i].key, peer))
            return true;
    return false;
}

bool contacts_have(const GArray *contacts, const struct id *peer) {
    for (guint i = 0; i < contacts->len; i++)
        if (id_equal(&g_array_index(contacts, struct contact, i).id, peer))
            return true;
    return false;
}

static void add_once(GArray *contacts, const struct contact *peer) {
    if (!contacts_have(contacts, &peer->id))
        g_array_append_vals(contacts, peer, 1);
}

static const struct profile *profile_of_seed(const struct peer_directory *directory,
                                             const struct seed *seed) {
    struct id id = identity_id_of(&seed->key);
    return peer_directory_get(directory, &id);
}

static bool knows_an_inviter(const struct peer_directory *directory,
                             const struct membership *membership) {
    for (uint32_t i = 0; i < membership->seed_count; i++)
        if (membership->seeds[i].role == SEED_INVITER &&
            profile_of_seed(directory, &membership->seeds[i]))
            return true;
    return false;
}

GArray *standbys_of_inviters(const struct peer_directory *directory,
                             const struct membership *membership) {
    GArray *standbys = g_array_new(false, false, sizeof(struct contact));
    bool by_invitation = !knows_an_inviter(directory, membership);
    for (const struct seed *seed = membership->seeds;
         seed < membership->seeds + membership->seed_count; seed++) {
        const struct profile *peer = profile_of_seed(directory, seed);
        if (peer && seed->role == SEED_STANDBY && by_invitation)
            add_once(standbys, &peer->contact);
        for (uint32_t i = 0; peer && seed->role == SEED_INVITER && i < peer->standbys.count; i++)
            add_once(standbys, &peer->standbys.peers[i]);
    }
    return standbys;
}

static bool has_one_inviter(const struct membership *membership) {
    const struct public_key *first = NULL;
    for (const struct seed *seed = membership->seeds;
         seed < membership->seeds + membership->seed_count; seed++) {
        if (seed->role != SEED_INVITER)
            continue;
        if (first && !public_key_equal(first, &seed->key))
            return false;
        first = &seed->key;
    }
    return true;
}

struct standby_list standbys_beside(const struct peer_directory *directory,
                                    const struct membership *membership, const struct id *standby) {
    for (uint32_t i = 0; i < membership->seed_count; i++) {
        const struct profile *peer = profile_of_seed(directory, &membership->seeds[i]);
        if (peer && membership->seeds[i].role == SEED_INVITER &&
            standby_list_has(&peer->standbys, standby))
            return peer->standbys;
    }
    /* An invitation does not say whose standbys it names, so it will do only with one inviter. */
    struct standby_list list = {0};
    g_autoptr(GArray) all = standbys_of_inviters(directory, membership);
    if (has_one_inviter(membership) && contacts_have(all, standby))
        for (guint i = 0; i < all->len; i++)
            standby_list_add(&list, &g_array_index(all, struct contact, i));
    return list;
}

struct standby_list standbys_of_job(const struct job_row *job) {
    struct succession list = succession_read(job->succession);
    struct standby_list standbys = {0};
    for (uint32_t i = 0; i + 1 < list.count; i++) {
        const struct successor *member = &list.members[i];
        if (member->epoch > job->epoch)
            standby_list_add(&standbys, &(struct contact){identity_id_of(&member->key), member->key,
                                                          member->address});
    }
    return standbys;
}

static void add_seed(struct membership *found, const struct contact *peer, enum seed_role role) {
    struct seed seed = {.key = peer->key, .role = role};
    g_strlcpy(seed.endpoint, address_to_text(&peer->address, (char[ADDRESS_TEXT_SIZE]){0}),
              sizeof seed.endpoint);
    if (found->seed_count < SUGGESTED_SEEDS_MAX)
        membership_add_seed(found, &seed);
}

json_t *standbys_suggest_seeds(struct peer_directory *directory,
                               const struct membership *membership) {
    const struct profile *own = peer_directory_self(directory);
    g_autoptr(GArray) standbys = standbys_of_inviters(directory, membership);
    g_array_prepend_vals(standbys, own->standbys.peers, own->standbys.count);
    struct membership found = {0};
    for (guint i = 0; i < standbys->len; i++)
        add_seed(&found, &g_array_index(standbys, struct contact, i), SEED_STANDBY);
    /* Peers that keep jobs come first, since they are likely to stay on. */
    g_autoptr(GPtrArray) profiles = peer_directory_list(directory);
    for (int keeps = 1; keeps >= 0; keeps--) {
        for (guint i = 0; i < profiles->len; i++) {
            const struct profile *peer = profiles->pdata[i];
            if (peer->online && peer->reachable && peer->keeps == keeps &&
                !is_inviter(membership, &peer->contact.key))
                add_seed(&found, &peer->contact, SEED_MEMBER);
        }
    }
    return membership_seeds_to_json(&found);
}
