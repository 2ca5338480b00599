#include "net/peer_directory.h"

#include "base/protocol.h"
#include "daemon/selling.h"
#include "util/log.h"

#define ASK_AGAIN_US (2 * SECOND_US)
#define SURVEY_US (500 * MILLISECOND_US)
#define SAVE_AGAIN_US HOUR_US
#define DUPLICATE_US (10 * MINUTE_US)    /* How long a sighting of twins is reported. */
#define INCOMPATIBLE_US (10 * MINUTE_US) /* The same for a peer of another protocol. */

struct known_peer {
    struct profile profile;
    bool known;   /* It has given its profile, now or before a restart. */
    bool awaited; /* By a survey. */
    int64_t asked_us, saved_us, duplicated_us;
    uint64_t former_instance;
    struct address asked_address, former_address;

    /* While it speaks another protocol. */
    int64_t incompatible_us;
    struct notice_allowance notices;
};

struct surveyor {
    host_done *done;
    void *owner;
};

struct roster {
    struct host *host;
    GTree *entries;
    struct profile own;
    int64_t duplicated_us;
    GArray *surveyors;
    size_t awaited;
    struct alarm survey_end;
};

struct profile_note {
    bool ask;        /* For the receiver's profile. */
    bool duplicated; /* The receiver's key is in use twice. */
    struct profile profile;
};

static void note_wire(struct wire *wire, struct profile_note *note) {
    wire_bool(wire, &note->ask);
    wire_bool(wire, &note->duplicated);
    profile_wire(wire, &note->profile);
    wire_skip_rest(wire);
}

static bool recently(const struct host *host, int64_t then_us, int64_t span_us) {
    return then_us != 0 && host->clock.now_us - then_us < span_us;
}

static struct known_peer *entry_at(GTreeNode *node) {
    return g_tree_node_value(node);
}

#define FOR_EACH_NODE(node, roster)                                                                \
    for (GTreeNode * (node) = g_tree_node_first((roster)->entries); (node);                        \
         (node) = g_tree_node_next(node))

static void stop_awaiting(struct roster *roster, struct known_peer *entry) {
    if (entry->awaited && --roster->awaited == 0)
        alarm_ring_soon(&roster->survey_end);
    entry->awaited = false;
}

static void evict_stalest(struct roster *roster) {
    struct known_peer *stalest = entry_at(g_tree_node_first(roster->entries));
    FOR_EACH_NODE(node, roster) {
        if (entry_at(node)->profile.seen_wall_us < stalest->profile.seen_wall_us)
            stalest = entry_at(node);
    }
    stop_awaiting(roster, stalest);
    struct id id = stalest->profile.contact.id;
    store_write(roster->host->store, "DELETE FROM peers WHERE id = ?", VALUES(value_id(&id)));
    g_tree_remove(roster->entries, &id);
}

static struct known_peer *entry_for(struct roster *roster, const struct contact *contact) {
    struct known_peer *entry = g_tree_lookup(roster->entries, &contact->id);
    if (entry)
        return entry;
    if (g_tree_nnodes(roster->entries) >= ROSTER_MAX)
        evict_stalest(roster);
    entry = g_new0(struct known_peer, 1);
    entry->profile.contact = *contact;
    g_tree_insert(roster->entries, &entry->profile.contact.id, entry);
    return entry;
}

const struct profile *host_own_profile(struct host *host) {
    struct profile *own = &host->roster->own;
    struct dht *dht = peer_dht(host_peer(host));
    own->contact.address = dht_own_address(dht);
    own->reachable = dht_reach(dht) != DHT_UNREACHABLE;
    own->keeps = host->config->keep;
    own->keep_room = files_keep_room(host->files);
    own->seen_wall_us = host->clock.wall_us;
    own->duplicated = recently(host, host->roster->duplicated_us, DUPLICATE_US);
    text_assign(own->name, sizeof own->name,
                *host->config->name ? host->config->name : g_get_host_name());
    shop_describe(host, own);
    return own;
}

static void tell(struct host *host, struct known_peer *entry, const struct address *address,
                 bool ask) {
    struct contact to = {entry->profile.contact.id, entry->profile.contact.key, *address};
    struct profile_note note = {.ask = ask, .profile = *host_own_profile(host)};
    note.duplicated = recently(host, entry->duplicated_us, DUPLICATE_US);
    uint8_t buffer[DHT_NOTE_BYTES_MAX - 1];
    struct wire wire = wire_writer(buffer, sizeof buffer);
    note_wire(&wire, &note);
    peer_send_note(host->peer, &to, wire_so_far(&wire));
}

static void save(struct host *host, struct known_peer *entry) {
    struct profile *profile = &entry->profile;
    uint8_t buffer[2 * sizeof *profile];
    struct wire wire = wire_writer(buffer, sizeof buffer);
    stored_profile_wire(&wire, profile);
    entry->saved_us = host->clock.now_us;
    store_write(host->store, "REPLACE INTO peers VALUES (?, ?, ?, ?)",
                VALUES(value_id(&profile->contact.id), value_text(profile->name),
                       value_integer(profile->seen_wall_us), value_blob(wire_so_far(&wire))));
}

/* Only a note changes a known address, since other sources may be ports used once, for a probe. */
void roster_on_heard(struct host *host, const struct contact *from) {
    if (id_equal(&from->id, &host->identity.id))
        return;
    struct known_peer *entry = entry_for(host->roster, from);
    entry->profile.seen_wall_us = host->clock.wall_us;
    bool current = entry->profile.online &&
                   address_equal(&from->address, &entry->profile.contact.address) &&
                   recently(host, entry->saved_us, SAVE_AGAIN_US);
    if (current || (address_equal(&from->address, &entry->asked_address) &&
                    recently(host, entry->asked_us, ASK_AGAIN_US)))
        return;
    if (!entry->known)
        entry->profile.contact = *from;
    entry->asked_us = host->clock.now_us;
    entry->asked_address = from->address;
    tell(host, entry, &from->address, true);
}

/* A new instance is a restart, unless the former one is still there to answer. */
static void watch_for_twins(struct host *host, struct known_peer *entry, const struct contact *from,
                            uint64_t instance) {
    struct profile *profile = &entry->profile;
    if (!entry->known || instance == profile->instance ||
        address_equal(&from->address, &profile->contact.address))
        return;
    bool twins = instance == entry->former_instance;
    bool news = !recently(host, entry->duplicated_us, DUPLICATE_US);
    entry->former_instance = profile->instance;
    entry->former_address = profile->contact.address;
    if (!twins) {
        tell(host, entry, &entry->former_address, true);
        return;
    }
    entry->duplicated_us = host->clock.now_us;
    if (!news)
        return;
    char label[PEER_LABEL_SIZE], one[ADDRESS_TEXT_SIZE], other[ADDRESS_TEXT_SIZE];
    g_warning("the peers at %s and %s both use the key of %s", address_to_text(&from->address, one),
              address_to_text(&entry->former_address, other), host_label(host, &from->id, label));
    tell(host, entry, &entry->former_address, false);
    tell(host, entry, &from->address, false);
}

static void update(struct host *host, struct known_peer *entry, const struct contact *from,
                   const struct profile *said) {
    struct profile before = entry->profile, *profile = &entry->profile;
    *profile = *said;
    profile->contact = *from;
    profile->seen_wall_us = host->clock.wall_us;
    profile->online = said->selling != SELLING_STOPPED;
    profile->duplicated = recently(host, entry->duplicated_us, DUPLICATE_US);
    entry->known = true;
    entry->asked_us = host->clock.now_us;
    entry->asked_address = from->address;
    if (!recently(host, entry->saved_us, SAVE_AGAIN_US) || before.reachable != profile->reachable ||
        !address_equal(&before.contact.address, &from->address) ||
        !g_str_equal(before.name, profile->name))
        save(host, entry);
    char label[PEER_LABEL_SIZE], address[ADDRESS_TEXT_SIZE];
    if (before.online != profile->online)
        g_info("%s at %s is %s", host_label(host, &from->id, label),
               address_to_text(&from->address, address), profile_state(profile));
}

static void learn_of_own_twin(struct host *host) {
    if (!recently(host, host->roster->duplicated_us, DUPLICATE_US))
        g_warning("another running peer uses this one's key; see `souk doctor`");
    host->roster->duplicated_us = host->clock.now_us;
}

void roster_on_note(void *context, const struct contact *from, struct bytes note) {
    struct host *host = context;
    struct profile_note said = {0};
    struct wire wire = wire_reader(note);
    note_wire(&wire, &said);
    if (!wire_complete(&wire) || id_equal(&from->id, &host->identity.id))
        return;
    if (said.duplicated)
        learn_of_own_twin(host);
    struct known_peer *entry = entry_for(host->roster, from);
    watch_for_twins(host, entry, from, said.profile.instance);
    update(host, entry, from, &said.profile);
    stop_awaiting(host->roster, entry);
    if (said.ask)
        tell(host, entry, &from->address, false);
}

static struct known_peer *mark_incompatible(struct host *host, const struct contact *peer,
                                            uint8_t protocol) {
    host_catch_up(host);
    struct known_peer *entry = entry_for(host->roster, peer);
    struct profile *profile = &entry->profile;
    bool news = !profile->incompatible || profile->protocol != protocol;
    profile->incompatible = entry->known = true;
    profile->protocol = protocol;
    profile->online = false;
    profile->seen_wall_us = host->clock.wall_us;
    entry->incompatible_us = host->clock.now_us;
    entry->asked_us = 0; /* It is asked for its profile as soon as it is compatible again. */
    stop_awaiting(host->roster, entry);
    if (news) {
        char label[PEER_LABEL_SIZE];
        profile->version[0] = '\0';
        log_fault("%s speaks protocol %u, and this peer speaks %u; see `souk doctor`",
                  host_label(host, &peer->id, label), protocol, protocol_own().number);
    }
    return entry;
}

void roster_on_incompatible_link(void *context, const struct public_key *key, uint8_t protocol) {
    struct host *host = context;
    if (!public_key_equal(key, &host->identity.key))
        mark_incompatible(host, &(struct contact){identity_id_of(key), *key, {{0}, 0}}, protocol);
}

struct bytes roster_on_incompatible_datagram(struct host *host, const struct contact *from,
                                             uint8_t protocol, struct bytes message,
                                             uint8_t buffer[static VERSION_NOTICE_BYTES]) {
    if (id_equal(&from->id, &host->identity.id))
        return (struct bytes){0};
    struct known_peer *entry = mark_incompatible(host, from, protocol);
    entry->profile.contact.address = from->address;
    notice_allowance_add(&entry->notices, &from->address, message.size);

    struct profile said = entry->profile;
    bool asked = false;
    struct wire wire = wire_reader(message);
    version_notice_wire(&wire, &said, &asked);
    bool is_notice = wire_complete(&wire);
    if (is_notice)
        entry->profile = said;
    if ((is_notice && !asked) || !notice_allowance_take(&entry->notices, host->clock.now_us))
        return (struct bytes){0};
    struct profile own = *host_own_profile(host);
    wire = wire_writer(buffer, VERSION_NOTICE_BYTES);
    version_notice_wire(&wire, &own, &(bool){!is_notice});
    return wire_so_far(&wire);
}

void roster_announce(struct host *host, bool ask) {
    FOR_EACH_NODE(node, host->roster) {
        struct known_peer *entry = entry_at(node);
        if (ask || entry->profile.online)
            tell(host, entry, &entry->profile.contact.address, ask);
        if (ask && entry->profile.duplicated)
            tell(host, entry, &entry->former_address, true);
    }
}

void roster_mark_offline(struct host *host, const struct id *peer) {
    struct known_peer *entry = g_tree_lookup(host->roster->entries, peer);
    if (!entry)
        return;
    entry->profile.online = false;
    tell(host, entry, &entry->profile.contact.address, true);
}

static void end_surveys(void *owner) {
    struct roster *roster = owner;
    alarm_stop(&roster->survey_end);
    FOR_EACH_NODE(node, roster) {
        entry_at(node)->profile.online &= !entry_at(node)->awaited;
        entry_at(node)->awaited = false;
    }
    roster->awaited = 0;
    g_autoptr(GArray) surveyors = roster->surveyors;
    roster->surveyors = g_array_new(false, false, sizeof(struct surveyor));
    for (guint i = 0; i < surveyors->len; i++) {
        const struct surveyor *surveyor = &g_array_index(surveyors, struct surveyor, i);
        surveyor->done(surveyor->owner, NULL);
    }
}

void roster_end_surveys(struct host *host) {
    end_surveys(host->roster);
}

void host_survey(struct host *host, host_done *done, void *owner) {
    struct roster *roster = host->roster;
    struct surveyor surveyor = {done, owner};
    g_array_append_val(roster->surveyors, surveyor);
    if (roster->surveyors->len > 1)
        return;
    FOR_EACH_NODE(node, roster) {
        entry_at(node)->awaited = entry_at(node)->profile.online;
        roster->awaited += entry_at(node)->awaited;
    }
    roster_announce(host, true);
    alarm_set(&roster->survey_end, roster->awaited > 0 ? SURVEY_US : 0);
}

const struct profile *host_profile(const struct host *host, const struct id *peer) {
    if (id_equal(peer, &host->identity.id))
        return &host->roster->own;
    const struct known_peer *entry = g_tree_lookup(host->roster->entries, peer);
    return entry && entry->known ? &entry->profile : NULL;
}

GPtrArray *host_profiles(const struct host *host) {
    GPtrArray *profiles = g_ptr_array_new();
    FOR_EACH_NODE(node, host->roster) {
        struct known_peer *entry = entry_at(node);
        entry->profile.incompatible &= recently(host, entry->incompatible_us, INCOMPATIBLE_US);
        if (entry->known)
            g_ptr_array_add(profiles, &entry->profile);
    }
    return profiles;
}

/* An unreadable record is skipped: the peer is met again. */
static void recall(struct roster *roster) {
    g_autoptr(store_cursor) peers =
        store_query(roster->host->store, "SELECT record, seen_us FROM peers");
    while (sqlite3_step(peers) == SQLITE_ROW) {
        struct profile profile = {.seen_wall_us = sqlite3_column_int64(peers, 1)};
        struct wire wire = wire_reader(store_column_bytes(peers, 0));
        stored_profile_wire(&wire, &profile);
        profile.contact.id = identity_id_of(&profile.contact.key);
        if (wire_complete(&wire))
            *entry_for(roster, &profile.contact) =
                (struct known_peer){.profile = profile, .known = true};
    }
}

void roster_open(struct host *host) {
    struct roster *roster = host->roster = g_new0(struct roster, 1);
    roster->host = host;
    roster->entries = g_tree_new_full(id_order, NULL, NULL, g_free);
    roster->surveyors = g_array_new(false, false, sizeof(struct surveyor));
    roster->own = (struct profile){.contact = {.id = host->identity.id, .key = host->identity.key},
                                   .version = SOUK_VERSION,
                                   .instance = identity_crypto.random(NULL),
                                   .online = true};
    alarm_init(&roster->survey_end, host->events, end_surveys, roster);
    recall(roster);
}

void roster_close(struct host *host) {
    struct roster *roster = g_steal_pointer(&host->roster);
    if (!roster)
        return;
    alarm_clear(&roster->survey_end);
    g_array_unref(roster->surveyors);
    g_tree_unref(roster->entries);
    g_free(roster);
}
