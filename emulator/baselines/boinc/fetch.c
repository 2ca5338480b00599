#include "emulator/baselines/boinc/fetch.h"

enum { RESULTS_PER_CORE_MAX = 100 };

/* One project's results on a client. */
struct work_buffer {
    double core_s; /* Still to be run. */
    uint32_t cores, running_cores, results;
};

static struct work_buffer buffer_of(const struct attachment *attachment) {
    struct work_buffer buffer = {0};
    EACH_RESULT (result, attachment) {
        buffer.results++;
        if (result->state > RESULT_RUNNING)
            continue;
        buffer.core_s += result->run.cores * seconds_of(result->left_us);
        buffer.cores += result->run.cores;
        buffer.running_cores += result->state == RESULT_RUNNING ? result->run.cores : 0;
    }
    return buffer;
}

static uint32_t room_for_results(const struct attachment *attachment, struct work_buffer buffer) {
    return RESULTS_PER_CORE_MAX * attachment->client->host->cores - buffer.results;
}

/* A client's state as a whole. */
struct client_summary {
    int64_t idle_cores; /* With nothing to run even once all downloads and calls have ended. */
    double priorities;
    double most_debt_s; /* Among the projects that may be asked. */
    bool at_risk;
};

static struct client_summary summarise_client(struct client *client) {
    struct client_summary summary = {.idle_cores = client->host->cores, .most_debt_s = -INFINITY};
    EACH_ATTACHMENT (attachment, client) {
        struct work_buffer buffer = buffer_of(attachment);
        summary.idle_cores -= buffer.cores;
        if (attachment->request.results > 0)
            summary.idle_cores -= attachment->request.cores;
        summary.priorities += priority_of(attachment);
        summary.at_risk |= attachment->at_risk;
        if (attachment->retry_us <= world_now(client->group->world) &&
            room_for_results(attachment, buffer) > 0)
            summary.most_debt_s = fmax(summary.most_debt_s, attachment->long_debt_s);
    }
    return summary;
}

/* Returns when to consider this project again. */
static int64_t plan_request(struct attachment *attachment, struct client_summary *summary) {
    const struct client *client = attachment->client;
    const struct client_settings *settings = client->group->settings;
    int64_t now_us = world_now(client->group->world);
    uint32_t cores = client->host->cores;
    struct work_buffer buffer = buffer_of(attachment);
    if (attachment->calling || room_for_results(attachment, buffer) == 0)
        return NEVER_US;
    if (attachment->retry_us > now_us)
        return attachment->retry_us;

    double behind_s = summary->most_debt_s - attachment->long_debt_s;
    bool fills_idle = summary->idle_cores > 0 && behind_s == 0;
    bool overworked = behind_s > cores * seconds_of(settings->scheduling_interval_us);
    if (!fills_idle && (summary->at_risk || overworked))
        return client->slice_end_us;
    double lacking_s =
        settings->connection_interval_s * cores * priority_of(attachment) / summary->priorities -
        buffer.core_s;
    if (!fills_idle && lacking_s < 0)
        return buffer.running_cores
                   ? now_us + 1 + microseconds_of(-lacking_s / buffer.running_cores)
                   : NEVER_US;
    attachment->request = (struct work_request){
        .core_s = lacking_s,
        .cores = fills_idle ? summary->idle_cores : 0,
        .results = room_for_results(attachment, buffer),
    };
    summary->idle_cores -= attachment->request.cores;
    return NEVER_US;
}

int64_t fetch_plan(struct client *client) {
    struct client_summary summary = summarise_client(client);
    int64_t next_us = NEVER_US;
    EACH_ATTACHMENT (attachment, client) {
        int64_t again_us = plan_request(attachment, &summary);
        next_us = MIN(next_us, again_us);
    }
    return next_us;
}

/* The wait is drawn from the upper half of the back-off, so that clients do not return in step. */
void fetch_note_answer(struct attachment *attachment, bool got_work) {
    struct client_group *group = attachment->client->group;
    if (got_work) {
        attachment->backoff_s = 0;
        return;
    }
    double backoff_s = CLAMP(2.0 * attachment->backoff_s, group->settings->backoff_min_s,
                             group->settings->backoff_max_s);
    attachment->backoff_s = (float)backoff_s;
    attachment->retry_us = world_now(group->world) +
                           microseconds_of(backoff_s * (1 + random_uniform(&group->random)) / 2);
}
