#include "net/seeds.h"

#include "net/peer_directory.h"

enum { ADDRESSES_PER_NAME = 3, REMEMBERED_SEEDS_MAX = 64 };
#define RENEW_ALONE_US (15 * SECOND_US)
#define RENEW_US (10 * MINUTE_US)

struct name {
    struct public_key key; /* This peer's own for the advertised endpoint. */
    struct endpoint endpoint;
    struct address found[ADDRESSES_PER_NAME];
    size_t count;
};

struct seeds {
    struct host *host;
    const struct port *port;
    bool resolving; /* Then `names` belongs to another thread. */
    GArray *names;
    bool stale; /* The settings changed meanwhile. */
    struct alarm alarm;
    int64_t renewed_us;
};

static void use(struct seeds *seeds, const struct name *name) {
    struct host *host = seeds->host;
    for (size_t i = 0; i < name->count; i++) {
        const struct address *address = &name->found[i];
        if (!address_to_socket(address, seeds->port->family, &(union socket_address){0}))
            continue;
        if (public_key_equal(&name->key, &host->identity.key)) {
            host->settings.dht.advertised = *address;
            peer_on_settings_changed(host_peer(host));
            return;
        }
        dht_add_seed(peer_dht(host_peer(host)), &name->key, address);
    }
}

static void resolve_names(void *owner) {
    struct seeds *seeds = owner;
    for (guint i = 0; i < seeds->names->len; i++) {
        struct name *name = &g_array_index(seeds->names, struct name, i);
        name->count = address_resolve(&name->endpoint, true, name->found, ADDRESSES_PER_NAME);
    }
}

static void on_resolved(void *owner) {
    struct seeds *seeds = owner;
    seeds->resolving = false;
    if (seeds->stale) {
        seeds_renew(seeds);
        return;
    }
    for (guint i = 0; i < seeds->names->len; i++) {
        const struct name *name = &g_array_index(seeds->names, struct name, i);
        if (name->count == 0)
            g_info("the name %s has no address", name->endpoint.host);
        use(seeds, name);
    }
}

static void add(struct seeds *seeds, const struct public_key *key, const char *text,
                uint16_t default_port) {
    struct name name = {.key = *key};
    if (!endpoint_parse(text, &name.endpoint, NULL) || !*name.endpoint.host)
        return;
    name.endpoint.port = name.endpoint.port ? name.endpoint.port : default_port;
    name.endpoint.has_port = true;
    name.count = address_resolve(&name.endpoint, false, name.found, 1);
    if (name.count > 0)
        use(seeds, &name);
    else if (!seeds->resolving)
        g_array_append_val(seeds->names, name);
}

static int last_seen_first(const void *a, const void *b) {
    const struct profile *left = *(void *const *)a, *right = *(void *const *)b;
    return (left->seen_wall_us < right->seen_wall_us) - (left->seen_wall_us > right->seen_wall_us);
}

static void add_remembered(struct seeds *seeds) {
    g_autoptr(GPtrArray) profiles = host_profiles(seeds->host);
    g_ptr_array_sort(profiles, last_seen_first);
    for (guint i = 0, added = 0; i < profiles->len && added < REMEMBERED_SEEDS_MAX; i++) {
        const struct profile *profile = profiles->pdata[i];
        if (!profile->reachable)
            continue;
        const struct contact *contact = &profile->contact;
        use(seeds, &(struct name){.key = contact->key, .found = {contact->address}, .count = 1});
        added++;
    }
}

void seeds_renew(struct seeds *seeds) {
    struct host *host = seeds->host;
    seeds->stale = seeds->resolving;
    if (!seeds->resolving)
        g_array_set_size(seeds->names, 0);
    dht_clear_seeds(peer_dht(host_peer(host)));
    seeds->renewed_us = host->clock.now_us;

    if (!*host->config->advertise)
        host->settings.dht.advertised = (struct address){0};
    add(seeds, &host->identity.key, host->config->advertise, seeds->port->endpoint.port);
    for (uint32_t i = 0; i < host->membership.seed_count; i++) {
        const struct seed *seed = &host->membership.seeds[i];
        if (public_key_equal(&seed->key, &host->identity.key))
            continue;
        add(seeds, &seed->key, seed->endpoint, DEFAULT_PORT);
    }
    add_remembered(seeds);

    if (!seeds->resolving && seeds->names->len > 0) {
        seeds->resolving = true;
        files_work(host->files, resolve_names, on_resolved, seeds);
    }
    alarm_set(&seeds->alarm, RENEW_ALONE_US);
}

static void on_alarm(void *owner) {
    struct seeds *seeds = owner;
    bool alone = dht_contact_count(peer_dht(host_peer(seeds->host))) == 0;
    bool due = seeds->host->clock.now_us - seeds->renewed_us > RENEW_US;
    if (!seeds->resolving && (due || (alone && seeds->names->len > 0)))
        seeds_renew(seeds);
    alarm_set(&seeds->alarm, RENEW_ALONE_US);
}

struct seeds *seeds_new(struct host *host, const struct port *port) {
    struct seeds *seeds = g_new(struct seeds, 1);
    *seeds = (struct seeds){.host = host, .port = port};
    seeds->names = g_array_new(false, false, sizeof(struct name));
    alarm_init(&seeds->alarm, host->events, on_alarm, seeds);
    return seeds;
}

void seeds_free(struct seeds *seeds) {
    if (!seeds)
        return;
    g_array_unref(seeds->names);
    alarm_clear(&seeds->alarm);
    g_free(seeds);
}
