#include "emulator/baselines/boinc/cpu.h"

#include "emulator/model/workload.h"

/* Debt is capped, so that a project that could not use its share for a long time does not then take
 * over the host. */
#define SHORT_DEBT_MAX_S 86400.0

/* What is left of a host while results are chosen for it. */
struct capacity {
    uint32_t cores;
    double bytes;
};

static bool has_runnable(const struct attachment *attachment) {
    EACH_RESULT (result, attachment)
        if (is_runnable(result))
            return true;
    return false;
}

static bool could_give_work(const struct attachment *attachment) {
    return attachment->backoff_s == 0 || attachment->results;
}

static double priorities_where(struct client *client, bool (*holds)(const struct attachment *)) {
    double sum = 0;
    EACH_ATTACHMENT (attachment, client)
        sum += holds(attachment) ? priority_of(attachment) : 0;
    return sum;
}

/* Returns the core seconds that its results ran. */
static double charge_project(struct attachment *attachment, int64_t from_us, int64_t to_us) {
    struct project *project = attachment->membership->project;
    double cores = 0;
    EACH_RESULT (result, attachment) {
        if (result->state == RESULT_RUNNING) {
            result->left_us -= to_us - from_us;
            cores += result->run.cores;
        }
    }
    project->gflop += cores * attachment->client->host->speed *
                      seconds_of(world_measured_us(project->world, from_us, to_us));
    double used_s = cores * seconds_of(to_us - from_us);
    attachment->short_debt_s -= used_s;
    attachment->long_debt_s -= used_s;
    return used_s;
}

static void accrue_debts(struct client *client, double used_s) {
    double short_s = used_s / priorities_where(client, has_runnable);
    double long_s = used_s / priorities_where(client, could_give_work);
    double most_s = SHORT_DEBT_MAX_S * client->host->cores;
    EACH_ATTACHMENT (attachment, client) {
        if (has_runnable(attachment))
            attachment->short_debt_s = CLAMP(
                attachment->short_debt_s + short_s * priority_of(attachment), -most_s, most_s);
        if (could_give_work(attachment))
            attachment->long_debt_s += long_s * priority_of(attachment);
    }
}

void cpu_charge(struct client *client) {
    int64_t now_us = world_now(client->group->world);
    if (now_us == client->charged_us)
        return;
    double used_s = 0;
    EACH_ATTACHMENT (attachment, client)
        used_s += charge_project(attachment, client->charged_us, now_us);
    client->charged_us = now_us;
    if (used_s > 0)
        accrue_debts(client, used_s);
}

/* Whether a result would be late if the project had only `cores`, its share of the host. It allows
 * a margin of one time slice, because that long may pass before the next check. */
static bool is_at_risk(const struct attachment *attachment, double cores) {
    const struct client_group *group = attachment->client->group;
    int64_t from_us = world_now(group->world) + group->settings->scheduling_interval_us;
    double core_s = 0;
    EACH_RESULT (result, attachment) {
        if (!is_runnable(result))
            continue;
        core_s += result->run.cores * seconds_of(result->left_us);
        if (from_us + result->left_us > result->deadline_us ||
            core_s > cores * seconds_of(result->deadline_us - from_us))
            return true;
    }
    return false;
}

static bool can_choose(const struct result *result, const struct capacity *left) {
    return is_runnable(result) && !result->chosen && result->run.cores <= left->cores &&
           result->run.task->job->memory_bytes <= left->bytes;
}

static void choose(struct result *result, struct capacity *left) {
    result->chosen = true;
    left->cores -= result->run.cores;
    left->bytes -= result->run.task->job->memory_bytes;
    int64_t slice_us = result->attachment->client->group->settings->scheduling_interval_us;
    result->attachment->planned_s += (float)(result->run.cores * seconds_of(slice_us));
}

static struct result *first_choice(const struct attachment *attachment,
                                   const struct capacity *left) {
    EACH_RESULT (result, attachment)
        if (can_choose(result, left))
            return result;
    return NULL;
}

static struct result *most_urgent(struct client *client, const struct capacity *left) {
    struct result *best = NULL;
    EACH_ATTACHMENT (attachment, client) {
        struct result *result = attachment->at_risk ? first_choice(attachment, left) : NULL;
        if (result && (!best || result->deadline_us < best->deadline_us))
            best = result;
    }
    return best;
}

static double anticipated_debt_s(const struct attachment *attachment) {
    return attachment->short_debt_s - attachment->planned_s;
}

static struct result *highest_debt(struct client *client, const struct capacity *left) {
    struct result *best = NULL;
    EACH_ATTACHMENT (attachment, client) {
        struct result *result = first_choice(attachment, left);
        if (result &&
            (!best || anticipated_debt_s(attachment) > anticipated_debt_s(best->attachment)))
            best = result;
    }
    return best;
}

static void keep_running(struct client *client, struct capacity *left) {
    EACH_ATTACHMENT (attachment, client)
        EACH_RESULT (result, attachment)
            if (result->state == RESULT_RUNNING && can_choose(result, left))
                choose(result, left);
}

static void choose_all(struct client *client) {
    int64_t now_us = world_now(client->group->world);
    struct capacity left = {client->host->cores, client->host->memory_bytes};
    double priorities = priorities_where(client, has_runnable);
    EACH_ATTACHMENT (attachment, client) {
        attachment->planned_s = 0;
        attachment->at_risk =
            priorities > 0 &&
            is_at_risk(attachment, left.cores * priority_of(attachment) / priorities);
    }
    for (struct result *result; left.cores > 0 && (result = most_urgent(client, &left));)
        choose(result, &left);
    if (now_us < client->slice_end_us)
        keep_running(client, &left);
    else
        client->slice_end_us = now_us + client->group->settings->scheduling_interval_us;
    for (struct result *result; left.cores > 0 && (result = highest_debt(client, &left));)
        choose(result, &left);
}

static void enforce(struct world *world, struct result *result) {
    if (result->chosen == (result->state == RESULT_RUNNING))
        return;
    if (!result->chosen) {
        work_run_end(world, &result->run);
    } else if (result->started) {
        work_run_resume(world, &result->run);
    } else {
        result->run = work_run_start(world, result->run.task, result->run.host);
        result->left_us = result->run.length_us;
        result->started = true;
    }
    result->state = result->chosen ? RESULT_RUNNING : RESULT_READY;
}

int64_t cpu_schedule(struct client *client) {
    struct world *world = client->group->world;
    int64_t next_us = NEVER_US;
    if (client->host->up)
        choose_all(client);
    EACH_ATTACHMENT (attachment, client) {
        EACH_RESULT (result, attachment) {
            if (!is_runnable(result))
                continue;
            enforce(world, result);
            if (result->chosen)
                next_us = MIN(next_us, world_now(world) + result->left_us);
            else if (client->host->up)
                next_us = MIN(next_us, client->slice_end_us);
            result->chosen = false;
        }
    }
    return next_us;
}
