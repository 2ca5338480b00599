#include "keeper/award.h"

enum {
    /* Any seller can break at any time, so a failure stands only once this many report it. */
    OPINIONS_NEEDED = 2,
    DOUBTED_FAILURES_MAX = 8,
    NOT_FOUND_MAX = 16,
};

struct seat_counts {
    uint32_t live, queued, won, pending, agreeing;
    uint32_t failures, not_found;
    uint32_t sellers_heard;
    uint32_t opinions; /* Sellers that report a failure, except those that are often wrong. */
    bool believed, over_time;
    const struct seat *winner, *failure;
};

bool award_counts_failure(const struct task_row *task, const struct run_row *run) {
    return (run->fate == FATE_FAILED || run->fate == FATE_WRONG) && run->run >= task->first_run;
}

bool award_lacks_command(const struct seat *seat) {
    return seat->row.result.outcome == OUTCOME_NOT_FOUND && seat->score->successes == 0;
}

/* results.c caps the run time by the keeper's own clock, so a seller cannot fake a timeout. */
static bool passed_time_limit(const struct seat *seat) {
    int64_t limit_us = seat->step->call->terms.time_limit_us;
    return seat->row.result.outcome == OUTCOME_TIME_LIMIT && limit_us > 0 &&
           seat->row.result.run_us >= limit_us;
}

static bool counts_as_result(const struct task_row *task, const struct seat *seat) {
    return seat->row.fate == FATE_PENDING || seat->row.fate == FATE_WON ||
           award_counts_failure(task, &seat->row);
}

static bool is_sellers_first_result(const struct task_row *task, const struct seat *seat) {
    for (const GList *node = seat->in_task.node.prev; node != NULL; node = node->prev) {
        const struct seat *earlier = node->data;
        if (counts_as_result(task, earlier) &&
            public_key_equal(&earlier->row.seller, &seat->row.seller))
            return false;
    }
    return true;
}

static uint32_t count_agreeing(const GQueue *seats, const struct seat *with) {
    uint32_t count = 0;
    EACH_MEMBER (const struct seat, seat, seats)
        count += seat->row.fate == FATE_PENDING && id_equal(&seat->row.digest, &with->row.digest);
    return count;
}

static void count_failure(struct seat_counts *counts, const struct seat *seat, bool is_first) {
    const struct bidders *bidders = seat->job->all->bidders;
    bool lacks_command = award_lacks_command(seat);
    if (!lacks_command || counts->failures == 0)
        counts->failure = seat;
    counts->believed |= bidders_believe(bidders, &seat->row.seller);
    counts->over_time |= passed_time_limit(seat);
    counts->not_found += lacks_command;
    counts->failures += !lacks_command;
    counts->opinions += !lacks_command && is_first && !bidders_distrust(bidders, &seat->row.seller);
}

static struct seat_counts count_seats(const struct task_row *task, const GQueue *seats) {
    struct seat_counts counts = {0};
    EACH_MEMBER (const struct seat, seat, seats) {
        enum fate fate = seat->row.fate;
        counts.live += fate == FATE_RUNNING;
        counts.queued += fate == FATE_RUNNING && seat->ahead;
        counts.pending += fate == FATE_PENDING;
        if (fate == FATE_WON && counts.won++ == 0)
            counts.winner = seat;
        uint32_t agreeing = fate == FATE_PENDING ? count_agreeing(seats, seat) : 0;
        if (agreeing > counts.agreeing && counts.won == 0)
            counts.winner = seat;
        counts.agreeing = MAX(counts.agreeing, agreeing);
        bool is_first = counts_as_result(task, seat) && is_sellers_first_result(task, seat);
        counts.sellers_heard += is_first;
        if (award_counts_failure(task, &seat->row))
            count_failure(&counts, seat, is_first);
    }
    return counts;
}

/* Whether the task has had all the runs that it is allowed. One good result shows that it can
 * succeed, so failures and disagreement then open more seats, up to a cap. */
static bool is_spent(const struct terms *terms, const struct seat_counts *counts) {
    uint32_t successes = counts->won + counts->pending;
    if (successes > 0)
        return successes + counts->failures >= 3 * terms_winners_max(terms) + 2 + terms->retries;
    return counts->failures > terms->retries || counts->not_found >= NOT_FOUND_MAX;
}

/* A job with the network may have effects outside, so it never runs more often than it asked. A run
 * that has used up the job's own time limit would only use it up again. */
static bool deserves_second_opinion(const struct terms *terms, const struct seat_counts *counts) {
    return !terms->network && !counts->over_time && counts->won + counts->pending == 0 &&
           counts->live == 0 && counts->opinions < OPINIONS_NEEDED &&
           counts->not_found < NOT_FOUND_MAX &&
           counts->failures < terms->retries + DOUBTED_FAILURES_MAX;
}

static enum task_state end_for(const struct terms *terms, const struct seat_counts *counts,
                               bool decided) {
    if (decided || (terms->award == AWARD_ALL && counts->won > 0))
        return TASK_SUCCEEDED;
    return counts->pending > counts->agreeing ? TASK_DISAGREED : TASK_FAILED;
}

struct assessment award_assess(const struct kept_step *step, const struct task_row *task,
                               const GQueue *seats) {
    const struct terms *terms = &step->call->terms;
    struct seat_counts counts = count_seats(task, seats);
    /* A quorum is paid all at once, but a job that was taken back may hold only part of it. */
    bool had_quorum = terms->award == AWARD_QUORUM && counts.won > 0;
    uint32_t good = had_quorum ? terms->award_count : counts.won + counts.agreeing;
    uint32_t filled = counts.live + good;
    uint32_t used = filled + (kept_step_context(step)->settings->refill || counts.live == 0
                                  ? 0
                                  : counts.failures + counts.pending - counts.agreeing);
    bool spent = is_spent(terms, &counts);

    struct assessment result = {
        .live = counts.live,
        .queued = counts.queued,
        .runners = filled < terms->award_count ? 0 : filled + 1 - terms->award_count,
        .sellers_heard = counts.sellers_heard,
        .may_retry = counts.failures <= terms->retries,
        .decided = good >= terms_winners_max(terms),
        .has_success = good > 0,
        .failure_confirmed = counts.opinions + counts.not_found >= OPINIONS_NEEDED,
        .only_not_found = counts.not_found > 0 && counts.failures == 0,
        .failures_distrusted = counts.failures > 0 && counts.opinions == 0,
        .failure_believed = counts.believed,
    };
    result.end = end_for(terms, &counts, result.decided);
    result.needs_tiebreak =
        good > 0 && result.end != TASK_SUCCEEDED && counts.sellers_heard <= good + 1;
    result.shown =
        result.end == TASK_FAILED && counts.failure != NULL ? counts.failure : counts.winner;
    if (spent)
        result.free_seats = deserves_second_opinion(terms, &counts);
    else
        result.free_seats = terms->mac - MIN(used, terms->mac);
    result.stalled =
        counts.live == 0 && (spent || result.end != TASK_FAILED || result.only_not_found ||
                             (result.has_success && !result.may_retry));
    return result;
}
