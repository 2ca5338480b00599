#include "keeper/award.h"

#include "keeper/bidder.h"

enum {
    /* A failure stands once this many sellers, or one with a success on the job, report it. */
    OPINIONS_NEEDED = 2,
    DOUBTED_FAILURES_MAX = 8,
    NOT_FOUND_MAX = 16,
};

struct tally {
    uint32_t live, queued, won, pending, agreeing;
    uint32_t failures, not_found, opinions;
    bool vouched; /* A credible seller reported one of those. */
    const struct seat *winner, *failure;
};

static bool is_proven(const struct seat *seat) {
    const struct showing *showing = g_tree_lookup(seat->task->job->showings, &seat->row.seller);
    return showing != NULL && showing->successes > 0;
}

bool award_counts_failure(const struct seat *seat) {
    return (seat->row.fate == FATE_FAILED || seat->row.fate == FATE_WRONG) &&
           seat->row.run >= seat->task->row.first_run;
}

bool award_lacks_command(const struct seat *seat) {
    return seat->row.result.outcome == OUTCOME_NOT_FOUND && !is_proven(seat);
}

static uint32_t count_agreeing(const struct seat *with) {
    uint32_t count = 0;
    EACH_MEMBER (const struct seat, seat, &with->task->seats)
        count += seat->row.fate == FATE_PENDING && id_equal(&seat->row.digest, &with->row.digest);
    return count;
}

static uint32_t weigh_opinion(const struct seat *failed) {
    if (is_proven(failed))
        return OPINIONS_NEEDED;
    if (bidder_distrusted(failed->task->job->keeper, &failed->row.seller))
        return 0;
    for (const GList *node = failed->in_task.node.prev; node != NULL; node = node->prev) {
        const struct seat *earlier = node->data;
        if (award_counts_failure(earlier) &&
            public_key_equal(&earlier->row.seller, &failed->row.seller))
            return 0;
    }
    return 1;
}

static void count_failure(struct tally *tally, const struct seat *seat) {
    bool lacks_command = award_lacks_command(seat);
    if (!lacks_command || tally->failures == 0)
        tally->failure = seat;
    tally->vouched |= bidder_is_credible(seat->task->job->keeper, &seat->row.seller);
    tally->not_found += lacks_command;
    tally->failures += !lacks_command;
    tally->opinions += lacks_command ? 0 : weigh_opinion(seat);
}

static struct tally count_seats(const struct task *task) {
    struct tally tally = {0};
    EACH_MEMBER (const struct seat, seat, &task->seats) {
        enum fate fate = seat->row.fate;
        tally.live += fate == FATE_RUNNING;
        tally.queued += fate == FATE_RUNNING && seat->ahead;
        tally.pending += fate == FATE_PENDING;
        if (fate == FATE_WON && tally.won++ == 0)
            tally.winner = seat;
        uint32_t agreeing = fate == FATE_PENDING ? count_agreeing(seat) : 0;
        if (agreeing > tally.agreeing) {
            tally.agreeing = agreeing;
            tally.winner = seat;
        }
        if (award_counts_failure(seat))
            count_failure(&tally, seat);
    }
    return tally;
}

/* Whether the task has had all the runs that it is allowed. One good result shows that it can
 * succeed, so failures and disagreement then open more seats, up to a cap. */
static bool is_spent(const struct terms *terms, const struct tally *tally) {
    uint32_t successes = tally->won + tally->pending;
    if (successes > 0)
        return successes + tally->failures >= 3 * terms_winners_max(terms) + 2 + terms->retries;
    return tally->failures > terms->retries || tally->not_found >= NOT_FOUND_MAX;
}

/* A job with the network may have effects outside, so it never runs more often than it asked. */
static bool deserves_second_opinion(const struct terms *terms, const struct tally *tally) {
    return !terms->network && tally->won + tally->pending == 0 && tally->live == 0 &&
           tally->opinions < OPINIONS_NEEDED && tally->not_found < NOT_FOUND_MAX &&
           tally->failures < terms->retries + DOUBTED_FAILURES_MAX;
}

static bool lacks_arbiter(const struct terms *terms, const struct tally *tally) {
    uint32_t successes = tally->won + tally->pending;
    if (successes > 0 && successes < terms->award_count && tally->failures > 0)
        return successes + tally->failures <= terms->award_count + terms->retries;
    return tally->pending > tally->agreeing && tally->pending <= terms->award_count;
}

static enum task_state end_for(const struct terms *terms, const struct tally *tally, bool decided) {
    if (decided || (terms->award == AWARD_ALL && tally->won > 0))
        return TASK_SUCCEEDED;
    return tally->pending > tally->agreeing ? TASK_DISAGREED : TASK_FAILED;
}

struct outlook award_assess(const struct task *task) {
    const struct terms *terms = task_terms(task);
    struct tally tally = count_seats(task);
    /* A quorum is paid all at once, but a job that was taken back may hold only part of it. */
    bool had_quorum = terms->award == AWARD_QUORUM && tally.won > 0;
    uint32_t good = had_quorum ? terms->award_count : tally.won + tally.agreeing;
    uint32_t filled = tally.live + good;
    uint32_t used = filled + (task->job->keeper->settings->refill || tally.live == 0
                                  ? 0
                                  : tally.failures + tally.pending - tally.agreeing);
    bool spent = is_spent(terms, &tally);

    struct outlook outlook = {
        .live = tally.live,
        .queued = tally.queued,
        .runners = filled < terms->award_count ? 0 : filled + 1 - terms->award_count,
        .may_retry = tally.failures <= terms->retries,
        .decided = good >= terms_winners_max(terms),
        .has_success = good > 0,
        .lacks_arbiter = lacks_arbiter(terms, &tally),
        .only_not_found = tally.not_found > 0 && tally.failures == 0,
        .failures_distrusted = tally.failures > 0 && tally.opinions == 0,
        .on_strangers_word =
            good == 0 && !tally.vouched && tally.opinions + tally.not_found < OPINIONS_NEEDED,
    };
    outlook.end = end_for(terms, &tally, outlook.decided);
    outlook.shown =
        outlook.end == TASK_FAILED && tally.failure != NULL ? tally.failure : tally.winner;
    if (spent)
        outlook.free_seats = deserves_second_opinion(terms, &tally);
    else
        outlook.free_seats = terms->mac - MIN(used, terms->mac);
    outlook.stalled =
        tally.live == 0 && (spent || outlook.end != TASK_FAILED || outlook.only_not_found ||
                            (outlook.has_success && !outlook.may_retry));
    return outlook;
}
