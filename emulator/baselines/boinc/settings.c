#include "emulator/baselines/boinc/settings.h"

enum { SERVERS_MAX = 10000, RESULTS_MAX = 1000 };

/* A count of results that is 0 here follows from the others. */
static const struct project_settings usual_project = {
    .scheduling_servers = 1,
    .data_servers = 1,
    .replication = 1,
    .server_flops = 12e9,
    .request_fpops = 1e7,
    .disk_bytes_per_s = INFINITY,
    .download_share = 1,
    .delay_bound_us = 7 * DAY_US,
    .min_quorum = 1,
    .max_error_results = 3,
    .success_share = 1,
    .canonical_share = 1,
    .credit_per_gflop = 200.0 / 86400, /* BOINC's unit: 200 for a day at 1 GFLOPS. */
};

static const struct client_settings usual_client = {
    .connection_interval_s = 60,
    .scheduling_interval_us = HOUR_US,
    .backoff_min_s = 60,
    .backoff_max_s = 4 * 3600,
};

static void read_count(struct section *section, const char *key, int min, int max,
                       uint32_t *count) {
    *count = (uint32_t)section_integer(section, key, min, max, *count);
}

static void read_number(struct section *section, const char *key, enum unit unit, double *number) {
    *number = section_number(section, key, unit, *number);
}

static void read_positive(struct section *section, const char *key, enum unit unit,
                          double *number) {
    *number = section_positive(section, key, unit, *number);
}

static void read_interval(struct section *section, const char *key, int64_t *interval_us) {
    *interval_us = section_duration_us(section, key, *interval_us);
    if (*interval_us < SECOND_US)
        section_fail(section, key, "must be at least a second");
}

static struct project_settings read_project(struct section *section,
                                            struct project_settings project) {
    read_count(section, "scheduling_servers", 1, SERVERS_MAX, &project.scheduling_servers);
    read_count(section, "data_servers", 0, SERVERS_MAX, &project.data_servers);
    read_count(section, "replication", 1, SERVERS_MAX, &project.replication);
    read_positive(section, "server_flops", UNIT_NUMBER, &project.server_flops);
    read_number(section, "request_fpops", UNIT_NUMBER, &project.request_fpops);
    read_positive(section, "disk_bandwidth", UNIT_BYTES, &project.disk_bytes_per_s);
    read_number(section, "inputs_generated", UNIT_SHARE, &project.generated_share);
    read_number(section, "inputs_downloaded", UNIT_SHARE, &project.download_share);
    read_interval(section, "delay_bound", &project.delay_bound_us);
    read_count(section, "min_quorum", 1, RESULTS_MAX, &project.min_quorum);
    read_count(section, "target_results", 1, RESULTS_MAX, &project.target_results);
    read_count(section, "max_error_results", 0, RESULTS_MAX, &project.max_error_results);
    read_count(section, "max_total_results", 1, RESULTS_MAX, &project.max_total_results);
    read_count(section, "max_success_results", 1, RESULTS_MAX, &project.max_success_results);
    read_number(section, "success", UNIT_SHARE, &project.success_share);
    read_number(section, "canonical", UNIT_SHARE, &project.canonical_share);
    read_number(section, "credit_per_gflop", UNIT_NUMBER, &project.credit_per_gflop);
    return project;
}

static void complete_project(struct section *section, struct project_settings *project) {
    enum { SPARE_RESULTS = 8, SPARE_SUCCESSES = 4 };
    if (project->target_results == 0)
        project->target_results = project->min_quorum;
    if (project->max_total_results == 0)
        project->max_total_results = project->target_results + SPARE_RESULTS;
    if (project->max_success_results == 0)
        project->max_success_results = project->target_results + SPARE_SUCCESSES;
    if (project->target_results < project->min_quorum)
        section_fail(section, "target_results", "must be at least \"min_quorum\"");
    if (project->max_total_results < project->target_results)
        section_fail(section, "max_total_results", "must be at least the %u that are first made",
                     project->target_results);
    if (project->max_success_results < project->min_quorum)
        section_fail(section, "max_success_results", "must be at least \"min_quorum\"");
    uint32_t holders = project->data_servers ? project->data_servers : project->scheduling_servers;
    if (project->replication > holders)
        section_fail(section, "replication", "must be at most %u, the servers that hold files",
                     holders);
}

static struct client_settings read_client(struct section *section, struct client_settings client) {
    read_number(section, "connection_interval", UNIT_SECONDS, &client.connection_interval_s);
    read_interval(section, "scheduling_interval", &client.scheduling_interval_us);
    read_number(section, "backoff_min", UNIT_SECONDS, &client.backoff_min_s);
    read_number(section, "backoff_max", UNIT_SECONDS, &client.backoff_max_s);
    if (client.backoff_min_s < 1 || client.backoff_min_s > client.backoff_max_s)
        section_fail(section, "backoff_min", "must be from a second up to \"backoff_max\"");
    return client;
}

static struct route_settings read_route(struct section *section) {
    return (struct route_settings){
        .bytes_per_s = section_positive(section, "bandwidth", UNIT_BYTES, INFINITY),
        .latency_us =
            microseconds_of(section_number(section, "latency_ms", UNIT_MILLISECONDS, 0) / 1000),
    };
}

static uint32_t read_project_name(const struct scenario *scenario, struct section *section) {
    const char **names = section_new(section, const char *, scenario->class_count + 1);
    for (uint32_t i = 0; i < scenario->class_count; i++)
        names[i] = scenario->classes[i].name;
    if (scenario->class_count > 1 && !section_has(section, "name"))
        section_fail(section, "name", "missing; name the class that is this project");
    return (uint32_t)section_choice(section, "name", names, 0);
}

/* A group that lists no projects is attached to all, with equal shares. */
static void read_attachments(const struct scenario *scenario, struct section *section,
                             struct client_settings *client) {
    size_t listed = section_length(section, "projects");
    client->attachment_count = listed ? (uint32_t)listed : scenario->class_count;
    client->attachments =
        section_new(section, struct attachment_settings, client->attachment_count);
    for (uint32_t i = 0; i < client->attachment_count; i++) {
        struct section *item = section_item(section, "projects", i);
        client->attachments[i] = (struct attachment_settings){
            .project = listed ? read_project_name(scenario, item) : i,
            .priority = section_positive(item, "priority", UNIT_NUMBER, 1),
            .scheduling = read_route(section_child(item, "scheduling_link")),
            .data = read_route(section_child(item, "data_link")),
        };
        for (uint32_t j = 0; j < i; j++)
            if (client->attachments[j].project == client->attachments[i].project)
                section_fail(item, "name", "this project is listed twice; remove one");
    }
}

const void *boinc_settings_read(const struct scenario *scenario, struct section *own) {
    struct boinc_settings *settings = section_new(own, struct boinc_settings, 1);
    struct project_settings project = read_project(own, usual_project);
    settings->projects = section_new(own, struct project_settings, scenario->class_count);
    for (uint32_t i = 0; i < scenario->class_count; i++) {
        struct section *section = section_child(scenario->classes[i].section, "boinc");
        settings->projects[i] = read_project(section, project);
        complete_project(section, &settings->projects[i]);
    }
    struct client_settings client = read_client(own, usual_client);
    settings->groups = section_new(own, struct client_settings, scenario->group_count);
    for (uint32_t i = 0; i < scenario->group_count && !scenario->groups[i].buys; i++) {
        struct section *section = section_child(scenario->groups[i].section, "boinc");
        settings->groups[i] = read_client(section, client);
        read_attachments(scenario, section, &settings->groups[i]);
    }
    return settings;
}
