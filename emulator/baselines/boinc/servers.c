#include "emulator/baselines/boinc/servers.h"

#include "emulator/model/statistics.h"

enum { MESSAGE_BYTES = 10000 }; /* Of a scheduler request, and of its reply. */

enum part { PART_LINK_OUT = TO_HOST, PART_LINK_IN = FROM_HOST, PART_CPU, PART_DISK, PARTS };

struct server {
    int64_t free_us[PARTS], busy_us[PARTS];
};

struct servers {
    struct world *world;
    const struct project_settings *settings;
    const struct host *site;
    double rates[PARTS];
    struct server *scheduling, *data;
    uint32_t data_count, requests;
};

struct servers *servers_new(struct world *world, const struct project_settings *settings,
                            const struct host *site) {
    struct servers *servers = g_new(struct servers, 1);
    struct server *all =
        g_new0(struct server, settings->scheduling_servers + settings->data_servers);
    *servers = (struct servers){
        .world = world,
        .settings = settings,
        .site = site,
        .rates = {site->bytes_per_s, site->bytes_per_s, settings->server_flops,
                  settings->disk_bytes_per_s},
        .scheduling = all,
        .data = settings->data_servers ? all + settings->scheduling_servers : all,
        .data_count =
            settings->data_servers ? settings->data_servers : settings->scheduling_servers,
    };
    return servers;
}

void servers_free(struct servers *servers) {
    g_free(servers->scheduling);
    g_free(servers);
}

static int64_t reserve(const struct world *world, int64_t *free_us, double seconds) {
    *free_us =
        MIN(MAX(*free_us, world_now(world)) + microseconds_of(seconds), microseconds_of(INFINITY));
    return *free_us;
}

static int64_t use(const struct servers *servers, struct server *server, enum part part,
                   double amount) {
    int64_t start_us = MAX(server->free_us[part], world_now(servers->world));
    int64_t end_us = reserve(servers->world, &server->free_us[part], amount / servers->rates[part]);
    server->busy_us[part] += world_measured_us(servers->world, start_us, end_us);
    return end_us;
}

static int64_t later(int64_t a_us, int64_t b_us) {
    return MAX(a_us, b_us);
}

static int64_t use_links(const struct servers *servers, struct server *server, struct path path,
                         enum direction direction, double bytes) {
    const struct world *world = servers->world;
    int64_t group_us =
        reserve(world, &path.group_link->free_us[direction], bytes / path.route->bytes_per_s);
    struct duplex idle = {0}, *own_link = path.own_link ? path.own_link : &idle;
    int64_t own_us = reserve(world, &own_link->free_us[direction], bytes / path.host->bytes_per_s);
    return later(use(servers, server, (enum part)direction, bytes), later(group_us, own_us));
}

/* A request and its answer. */
static int64_t exchange_us(const struct servers *servers, struct path path) {
    statistics_message(servers->world, path.host->index, servers->site->index);
    statistics_message(servers->world, servers->site->index, path.host->index);
    return 2 * (hosts_latency_us(servers->world, path.host->index, servers->site->index) +
                path.route->latency_us);
}

int64_t servers_request(struct servers *servers, struct path path, uint32_t reports) {
    const struct project_settings *settings = servers->settings;
    struct server *server =
        &servers->scheduling[servers->requests++ % settings->scheduling_servers];
    int64_t end_us = use(servers, server, PART_CPU, settings->request_fpops * (1 + reports));
    end_us = later(end_us, use_links(servers, server, path, FROM_HOST, MESSAGE_BYTES));
    end_us = later(end_us, use_links(servers, server, path, TO_HOST, MESSAGE_BYTES));
    return end_us + exchange_us(servers, path);
}

static struct server *replica(const struct servers *servers, uint32_t file, uint32_t number) {
    return &servers->data[((uint64_t)file + number) % servers->data_count];
}

void servers_store(struct servers *servers, uint32_t file, double bytes) {
    for (uint32_t i = 0; i < servers->settings->replication; i++)
        use(servers, replica(servers, file, i), PART_DISK, bytes);
}

int64_t servers_transfer(struct servers *servers, struct path path, enum direction direction,
                         uint32_t file, double bytes) {
    if (bytes == 0)
        return world_now(servers->world);
    struct server *server = replica(servers, file, 0);
    for (uint32_t i = 1; i < servers->settings->replication; i++)
        if (replica(servers, file, i)->free_us[direction] < server->free_us[direction])
            server = replica(servers, file, i);
    if (direction == FROM_HOST)
        servers_store(servers, file, bytes);
    else
        use(servers, server, PART_DISK, bytes);
    int64_t end_us = use(servers, server, PART_CPU, servers->settings->request_fpops);
    end_us = later(end_us, server->free_us[PART_DISK]);
    end_us = later(end_us, use_links(servers, server, path, direction, bytes));
    return end_us + exchange_us(servers, path);
}

static double load_of(const struct world *world, const struct server *servers, uint32_t count) {
    double busy_us = 0;
    for (uint32_t i = 0; i < count; i++) {
        int64_t most_us = 0;
        for (enum part part = 0; part < PARTS; part++)
            most_us = later(most_us, servers[i].busy_us[part]);
        busy_us += (double)most_us;
    }
    return busy_us / count / (double)world_measured_us(world, 0, world_now(world));
}

double servers_scheduling_load(const struct servers *servers) {
    return load_of(servers->world, servers->scheduling, servers->settings->scheduling_servers);
}

double servers_data_load(const struct servers *servers) {
    return load_of(servers->world, servers->data, servers->data_count);
}
