#include "tests/simulation/failovers.h"

#include "tests/simulation/encounters.h"

#define TAKEOVER_US (2 * MINUTE_US)

void failovers_draw_settings(struct testbed *bed, struct random *random) {
    for (uint32_t i = 0; i < bed->count; i++) {
        struct failover_settings *settings = &bed->members[i].settings.failover;
        settings->failover_us = random_chance(random, 0.8) ? random_below(random, MINUTE_US) : 0;
        settings->stands_by = random_chance(random, 0.9);
        settings->buyer_takes_over = random_chance(random, 0.5);
    }
}

/* Those of the nodes from `first` on that can be dialled. */
static void draw_standbys(struct testbed *bed, struct random *random, uint32_t first,
                          uint32_t count) {
    bed->standby_count = 0;
    for (int tries = 0; tries < 20 && bed->standby_count < count; tries++) {
        uint32_t node = first + random_below(random, encounter_stranger(bed) - first);
        if (!bed->nodes[node].behind_nat)
            bed->standbys[bed->standby_count++] = node;
    }
}

void failovers_draw_standbys(struct testbed *bed, struct random *random) {
    draw_standbys(bed, random, KEEPER, random_below(random, 3));
}

static bool is_kept_by(const struct testbed *bed, uint32_t node, const struct id *job) {
    const struct book *book = audit_book(bed->audit, &bed->nodes[node], job);
    return book && public_key_equal(&book->job.keeper, &node_contact(&bed->nodes[node])->key);
}

/* Whether a standby has taken the job over, or has seen it end. */
static bool has_moved_on(const struct testbed *bed, const struct id *job) {
    for (uint32_t i = 0; i < bed->standby_count; i++)
        if (is_kept_by(bed, bed->standbys[i], job) ||
            testbed_progress(bed, bed->standbys[i], job).state != JOB_OPEN)
            return true;
    return false;
}

static bool has_succeeded_at_a_standby(const struct testbed *bed, const struct id *job) {
    for (uint32_t i = 0; i < bed->standby_count; i++)
        if (testbed_progress(bed, bed->standbys[i], job).state == JOB_SUCCEEDED)
            return true;
    return false;
}

static const char *leftover(const struct testbed *bed, const struct id *job) {
    const char *left = failover_audit_leftover(bed->failover_audit, job);
    return left ? left : audit_unfinished_business(bed->audit);
}

static void expect_rest_once_all_are_back(struct testbed *bed, const struct id *job) {
    for (uint32_t i = 0; i < bed->count; i++) {
        bed->nodes[i].island = 0;
        node_start(&bed->nodes[i]);
    }
    expect_success(bed, BUYER, job, "a failover");
    if (!testbed_until(bed, !leftover(bed, job), 2 * HOUR_US))
        audit_fail(bed->audit, "long after a failover, %s", leftover(bed, job));
}

/* Returns at some moment after its standby is ready. */
static struct id start_job(struct testbed *bed, struct random *random, uint32_t keeper) {
    struct id job = testbed_submit(bed, BUYER, keeper, honest_terms(bed, random));
    if (!testbed_until(bed,
                       testbed_progress(bed, keeper, &job).standby.state == STANDBY_READY ||
                           testbed_progress(bed, keeper, &job).state != JOB_OPEN,
                       TAKEOVER_US))
        audit_fail(bed->audit, "a job's standby does not get ready");
    testbed_wait(bed, random_below(random, 30 * SECOND_US >> random_below(random, 4)));
    return job;
}

/* The buyer is off too, so the standbys are on their own. */
static void lose_keeper(struct testbed *bed, struct random *random, uint32_t keeper) {
    struct id job = start_job(bed, random, keeper);
    struct job_progress before = testbed_progress(bed, keeper, &job);
    node_stop(&bed->nodes[BUYER], NODE_OFF);
    node_stop(&bed->nodes[keeper], random_chance(random, 0.5) ? NODE_OFF : NODE_CRASHED);
    if (before.standby.state == STANDBY_READY && before.state == JOB_OPEN) {
        if (!testbed_until(bed, has_moved_on(bed, &job), TAKEOVER_US))
            audit_fail(bed->audit, "no standby has replaced a lost keeper");
        if (!testbed_until(bed, has_succeeded_at_a_standby(bed, &job), 3 * HOUR_US))
            audit_fail(bed->audit, "a job does not succeed at its standby");
        node_start(&bed->nodes[BUYER]);
        expect_success(bed, BUYER, &job, "a lost keeper");
    }
    expect_rest_once_all_are_back(bed, &job);
}

static void lose_another(struct testbed *bed, struct random *random, uint32_t keeper) {
    struct id job = start_job(bed, random, keeper);
    uint32_t lost = random_chance(random, 0.7) ? bed->standbys[0] : testbed_busy_seller(bed);
    node_stop(&bed->nodes[lost], NODE_OFF);
    expect_success(bed, BUYER, &job, "a lost standby or seller");
    expect_rest_once_all_are_back(bed, &job);
}

/* Both halves may go on with the job. */
static void split_market(struct testbed *bed, struct random *random, uint32_t keeper) {
    struct id job = start_job(bed, random, keeper);
    for (uint32_t i = 0; i < bed->count; i++)
        bed->nodes[i].island = i == bed->standbys[0] || (i != keeper && random_chance(random, 0.5));
    testbed_wait(bed, random_below(random, 5 * MINUTE_US));
    expect_rest_once_all_are_back(bed, &job);
}

void failovers_encounter(struct testbed *bed, struct random *random) {
    static void (*const encounters[])(struct testbed *, struct random *, uint32_t) = {
        lose_keeper, lose_keeper, lose_another, split_market, split_market};
    bed->testnet->settings.retention_us = 0;
    for (uint32_t i = 0; i < bed->count; i++)
        bed->members[i].settings.failover = (struct failover_settings){
            .stands_by = true, .buyer_takes_over = random_chance(random, 0.5)};
    draw_standbys(bed, random, FIRST_SELLER, 1 + random_below(random, 2));
    if (bed->standby_count == 0 || random_chance(random, 0.3))
        meet_hostile_peer(bed, random);
    else
        encounters[random_below(random, G_N_ELEMENTS(encounters))](
            bed, random, random_chance(random, 0.7) ? KEEPER : BUYER);
}
