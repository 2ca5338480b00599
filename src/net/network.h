/* The peer's port: sealed datagrams for the DHT, links for the market, and the seeds to join by. */
#pragma once

#include "daemon/internal.h"
#include "dht/envelope.h"

/* Binds the port, and sets `host->network` and `host->links`. Nothing arrives before host_run. */
bool network_open(struct host *host, GError **error);
void network_close(struct host *host);

/* Gives the DHT its seeds and the advertised address, at once or when their names are resolved. */
void network_join(struct host *host);
/* The market's secret has changed. */
void network_rekey(struct host *host);

extern const struct dht_driver network_dht_driver;
const struct envelope_counters *network_counters(const struct host *host);
