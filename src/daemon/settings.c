#include "daemon/settings.h"

#include "daemon/partition.h"
#include "daemon/selling.h"
#include "net/network.h"
#include "net/peer_directory.h"
#include "run/runner/runner.h"
#include "store/clearing.h"
#include "util/log.h"

struct files_settings settings_for_files(const struct config *config) {
    struct files_settings settings = files_default_settings();
    settings.cache_bytes = config->cache ? config->cache : settings.cache_bytes;
    settings.result_bytes = config->result_size ? config->result_size : settings.result_bytes;
    settings.keep_bytes = config->keep_quota;
    settings.url_allowed = (const char *const *)config->allow_url;
    return settings;
}

void settings_follow(struct host *host) {
    host->settings.keeper.keep_for_others = host->config->keep;
    host->settings.keeper.lease_us = host->config->lease_us;
    log_set_verbose(host->config->verbose);
}

struct offering *settings_offering(struct host *host, const struct config *config, GError **error) {
    struct offering *offering = offering_new(host->home, config, host->vocabulary, error);
    if (!offering || !config->sell)
        return offering;
    bool proven = host->shop && host->config->sell && !host->settings.seller.brokers &&
                  g_str_equal(config->sandbox, host->config->sandbox);
    if (offering->seller.brokers ? !partition_probe(offering, error)
                                 : !proven && !runner_probe(host->home, &offering->sandbox, error))
        g_clear_pointer(&offering, offering_free);
    return offering;
}

static void follow_membership(struct host *host, const struct membership *membership) {
    bool rotated = memcmp(membership->secret, host->membership.secret, MARKET_SECRET_BYTES) != 0;
    host->membership = *membership;
    if (rotated) {
        g_message("the market's secret has changed");
        network_rekey(host);
    }
    network_join(host);
    roster_announce(host, rotated);
}

bool host_reload(struct host *host, const struct config_key *changed, GError **error) {
    struct membership membership;
    g_autoptr(json_t) overrides = json_copy(host->overrides);
    if (changed)
        json_object_del(overrides, changed->name);
    struct config *config = config_load(host->home, overrides, error);
    struct offering *offering = config && membership_load(host->home, &membership, error)
                                    ? settings_offering(host, config, error)
                                    : NULL;
    if (!offering) {
        config_free(config);
        return false;
    }
    json_decref(host->overrides);
    host->overrides = g_steal_pointer(&overrides);
    shop_restock(host, offering);
    config_free(host->config);
    host->config = config;
    struct files_settings settings = settings_for_files(config);
    files_configure(host->files, &settings);
    settings_follow(host);
    peer_on_settings_changed(host_peer(host));
    shop_inform_core(host);
    follow_membership(host, &membership);
    clearing_request(host);
    g_message("settings reloaded");
    return true;
}

bool host_configure(struct host *host, const struct config_key *key, json_t *value,
                    GError **error) {
    g_autoptr(json_t) before = home_read_json(host->home, HOME_CONFIG, error);
    if (!before || !config_set(host->home, key, value, error))
        return false;
    if (host_reload(host, key, error))
        return true;
    home_write_json(host->home, HOME_CONFIG, before, NULL);
    return false;
}
