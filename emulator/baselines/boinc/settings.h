/* The `boinc` keys. A class of jobs is a project, and a group of hosts is a group of clients. */
#pragma once

#include "emulator/model/scenario.h"

struct project_settings {
    uint32_t scheduling_servers;
    uint32_t data_servers; /* With none, the scheduling servers hold the files. */
    uint32_t replication;
    double server_flops, request_fpops, disk_bytes_per_s;
    double generated_share; /* Of workunits, whose input the client makes for itself. */
    double download_share;  /* Of the other results, whose input the client does not have yet. */
    int64_t delay_bound_us;
    uint32_t min_quorum, target_results;
    uint32_t max_error_results, max_total_results, max_success_results;
    double success_share, canonical_share;
    double credit_per_gflop;
};

/* What a whole group shares on its way to one kind of server. */
struct route_settings {
    double bytes_per_s;
    int64_t latency_us; /* On top of the network's. */
};

struct attachment_settings {
    uint32_t project; /* Its class's index. */
    double priority;
    struct route_settings scheduling, data;
};

struct client_settings {
    double connection_interval_s;
    int64_t scheduling_interval_us;
    double backoff_min_s, backoff_max_s;
    struct attachment_settings *attachments;
    uint32_t attachment_count;
};

struct boinc_settings {
    struct project_settings *projects; /* By class. */
    struct client_settings *groups;    /* By group; buyers' are empty. */
};

const void *boinc_settings_read(const struct scenario *scenario, struct section *own);
