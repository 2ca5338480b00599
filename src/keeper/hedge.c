#include "keeper/hedge.h"

#define LATE_MIN_US SECOND_US
/* A smaller gain is not worth the messages. */
#define GAIN_MIN_US (25 * MILLISECOND_US)
#define PROBE_MIN_US MINUTE_US
/* How often one task is offered to sellers faster than any that the keeper has met. */
#define SURVEY_GAP_US MINUTE_US
/* The most that a stranger's word can cost an honest run, or else a tenth of what is left. */
#define LOSS_TO_STRANGER_US (10 * SECOND_US)
/* Of the logarithm of the ratio between two runs of one task. */
#define RERUN_VARIANCE 0.1

enum {
    GRADES_FASTER_MIN = 3,
    GRADES_FASTER_MAX = 4 * GRADES_PER_DOUBLING,
    GRADES_UNTESTED_MAX = 2 * GRADES_PER_DOUBLING,
    PROBE_RUNS = 10,
    ROUND_TRIPS_TO_SEAT = 2,
};

/* Where nothing is known of the step or its program, all jobs' runs stand in. */
static struct work_model model_of(const struct kept_step *step) {
    struct work_model model = kept_step_work(step);
    return model.count > 0 ? model : step->kind->all->work;
}

static int64_t held_us(const struct seat *seat) {
    return kept_job_now(seat->job) - seat->held_since_us;
}

static double speed_of(const struct seat *seat) {
    return grade_speed(seat->bidder->grade);
}

/* The run time that is in no checkpoint, and that another seller would have to repeat. */
static int64_t unsaved_us(const struct seat *seat) {
    return seat->unsaved_since_us != 0 ? kept_job_now(seat->job) - seat->unsaved_since_us : 0;
}

static double work_us(const struct seat *seat) {
    return (double)(held_us(seat) + seat->row.resumed_us) * speed_of(seat);
}

static double time_left_us(const struct seat *seat, const struct work_model *model) {
    return work_model_left_us(model, work_us(seat)) / speed_of(seat);
}

/* A job's first runs to end are its shortest, so its program's other runs have a say too. */
static bool is_late(const struct seat *seat) {
    const struct work_model *own = &seat->step->work;
    if (own->count == 0 || work_us(seat) <= work_model_late_us(own))
        return false;
    struct work_model program = kept_step_program_work(seat->step);
    return program.count == 0 || work_us(seat) > work_model_late_us(&program);
}

/* Other jobs say little about this one, so each kind checks only one such run at a time. */
static bool needs_probe(const struct hedge *hedge, const struct seat *seat) {
    const struct kind *kind = seat->step->kind;
    int64_t usual_us = MAX(PROBE_RUNS * kind->all->longest_run_us, PROBE_MIN_US);
    return (kind->probe == NULL || kind->probe == hedge) &&
           held_us(seat) > MAX(usual_us, 2 * seat->step->call->terms.estimate_us);
}

/* The least grade at which a second run would gain more time than passes until it has overtaken the
 * first, which is then wasted. 0 if there is none. */
static uint32_t least_paying_grade(const struct seat *seat, uint32_t grade_max) {
    struct work_model model = model_of(seat->step);
    if (model.count == 0 || !seat->started || seat->granted_us == NEVER_US)
        return 0;
    const struct dht *dht = kept_job_context(seat->job)->outbox->dht;
    double delay_us = (double)(seat->fetch_us + ROUND_TRIPS_TO_SEAT * dht_round_trip_us(dht));
    double left_us = time_left_us(seat, &model), lost_us = (double)unsaved_us(seat);
    /* With checkpoints, a seller that vanishes costs little. */
    uint32_t own =
        seat->step->call->terms.checkpoints ? seat->bidder->grade : bidder_worth(seat->bidder);
    for (uint32_t grade = own + GRADES_FASTER_MIN; grade <= MIN(own + GRADES_FASTER_MAX, grade_max);
         grade++) {
        double ratio = grade_speed(grade) / grade_speed(own);
        double gain_us = left_us - delay_us - (left_us + lost_us) / ratio;
        if (gain_us >= MAX((lost_us + delay_us) * ratio / (ratio - 1), GAIN_MIN_US))
            return grade;
    }
    return 0;
}

/* Advice changes slowly as a run grows old. */
static int64_t review_us(const struct seat *seat, bool is_offered) {
    return MAX(held_us(seat) / 4, is_offered ? GAIN_MIN_US : LATE_MIN_US);
}

static struct hedge_advice advise_on_one(const struct hedge *hedge, const struct seat *seat) {
    struct hedge_advice advice = {.review_us = review_us(seat, false)};
    const struct bidders *bidders = seat->job->all->bidders;
    bool may_be_late = held_us(seat) >= LATE_MIN_US;
    if (may_be_late && (session_is_silent(seat->bidder->session) || is_late(seat) ||
                        (advice.is_probe = needs_probe(hedge, seat)))) {
        advice.least_grade = GRADE_MIN;
        return advice;
    }
    bool surveys =
        hedge->surveys || kept_job_now(seat->job) >= seat->step->kind->all->survey_due_us;
    advice.least_grade = least_paying_grade(seat, surveys ? GRADE_MAX : bidders->fastest_grade);
    advice.review_us = review_us(seat, advice.least_grade > 0);
    return advice;
}

/* No run's progress can be seen, so only a seller's word says that it is ahead. Unless its runs
 * here bear that out, it may cost the other run little. Once such a word has proved empty, the task
 * loses no more runs. */
static bool may_displace(const struct hedge *hedge, const struct seat *second,
                         const struct seat *first) {
    if (first->granted_us == NEVER_US ||
        (hedge->displacer != 0 && hedge->displacer != first->row.run))
        return false;
    bool is_plausible = second->bidder->pace_weight > 0 ||
                        second->bidder->grade <= first->bidder->grade + GRADES_UNTESTED_MAX;
    struct work_model model = model_of(first->step);
    return (is_plausible && bidders_believe(first->job->all->bidders, &second->row.seller)) ||
           unsaved_us(first) <= LOSS_TO_STRANGER_US ||
           (model.count > 0 && (double)unsaved_us(first) <= time_left_us(first, &model) / 10);
}

static struct hedge_advice advise_on_two(const struct hedge *hedge, struct seat *first,
                                         struct seat *second) {
    struct hedge_advice advice = {.is_probe = first->step->kind->probe == hedge};
    if (first->ahead || second->granted_us == NEVER_US || seat_is_delivering(first) ||
        seat_is_delivering(second))
        return advice;
    if (second->replaces_recalled && first->suspensions == 0 &&
        held_us(second) < LOSS_TO_STRANGER_US) { /* That one has started after all. */
        advice.needless = second;
        return advice;
    }
    double lead = speed_of(second) / speed_of(first) - 1;
    if (!second->started || second->behind_us == 0 || lead <= 0)
        return advice;
    double overtakes_us = (double)(second->behind_us + second->fetch_us) / lead;
    int64_t wait_us = second->fetch_us + (int64_t)overtakes_us - held_us(second);
    if (wait_us > 0)
        advice.review_us = wait_us;
    else if (may_displace(hedge, second, first))
        advice = (struct hedge_advice){.needless = first, .displacer = second->row.run};
    return advice;
}

/* Returns how many are live, and sets the oldest two. */
static uint32_t find_runners(const GQueue *seats, struct seat *runners[static 2]) {
    uint32_t count = 0;
    EACH_MEMBER (struct seat, seat, seats)
        if (seat->row.fate == FATE_RUNNING && seat->bidder != NULL && count++ < 2)
            runners[count - 1] = seat;
    return count;
}

struct hedge_advice hedge_advise(const struct hedge *hedge, const GQueue *seats) {
    struct seat *runners[2];
    uint32_t count = find_runners(seats, runners);
    if (count == 2)
        return advise_on_two(hedge, runners[0], runners[1]);
    if (count == 1 && !runners[0]->ahead && !seat_is_delivering(runners[0]))
        return advise_on_one(hedge, runners[0]);
    return (struct hedge_advice){0};
}

void hedge_follow(struct hedge *hedge, const struct hedge_advice *advice) {
    struct kind *kind = hedge->step->kind;
    if (advice->displacer != 0)
        hedge->displacer = advice->displacer;
    if (advice->is_probe || kind->probe == hedge)
        kind->probe = advice->is_probe ? hedge : NULL;
    if (advice->least_grade == hedge->least_grade)
        return;
    if (advice->least_grade > hedge->step->job->all->bidders->fastest_grade && !hedge->surveys) {
        hedge->surveys = true;
        kind->all->survey_due_us = kept_step_now(hedge->step) + SURVEY_GAP_US;
    }
    const struct hedge *former = kind_first_hedge(kind);
    uint32_t former_grade = former != NULL ? former->least_grade : 0;
    hedge->least_grade = advice->least_grade;
    if (hedge->least_grade > 0)
        ranked_queue_join(&kind->hedges, &hedge->in_kind, hedge->least_grade);
    else
        ranked_queue_leave(&kind->hedges, &hedge->in_kind);
    const struct hedge *first = kind_first_hedge(kind);
    if (former != NULL && (former != first || former == hedge))
        kept_step_touch(former->step);
    if (first != NULL && (former != first || first->least_grade < former_grade)) {
        kept_step_touch(first->step);
        kind_has_news(kind);
    }
}

void hedge_note_grant(struct seat *seat, const GQueue *seats) {
    struct seat *runners[2];
    if (find_runners(seats, runners) != 2)
        return;
    seat->replaces_recalled = runners[0]->ahead;
    seat->behind_us = runners[0]->ahead ? 0 : MAX(unsaved_us(runners[0]), 1);
}

/* A task that had several runs is no fair sample, since long ones go to fast sellers. But a run
 * that it has beaten on equal terms was at least that much slower. */
static void correct_speeds(const struct seat *winner, const GQueue *seats) {
    struct work_model model = model_of(winner->step);
    double work = work_us(winner);
    if (seats->length == 1 && model.count >= RUNS_TO_TRUST && winner->row.resumed == 0)
        bidder_note_pace(winner->bidder, model.log_mean - log(MAX(work, 1)),
                         work_model_variance(&model));
    EACH_MEMBER (const struct seat, seat, seats)
        if (seat->row.fate == FATE_RUNNING && seat->bidder != NULL && !seat->ahead &&
            work_us(seat) > work && work > 0)
            bidder_note_pace(seat->bidder, log(work / work_us(seat)), RERUN_VARIANCE);
}

/* It goes by the keeper's own clock, so no seller can make itself seem fast. */
void hedge_note_success(const struct seat *seat, const GQueue *seats) {
    struct kinds *kinds = seat->step->kind->all;
    if (seat->bidder == NULL || seat->granted_us == NEVER_US)
        return;
    double work = work_us(seat);
    kinds->longest_run_us = MAX(held_us(seat) + seat->row.resumed_us,
                                kinds->longest_run_us - kinds->longest_run_us / 64);
    correct_speeds(seat, seats);
    work_model_add(&seat->step->work, work);
    work_model_add(&kinds->work, work);
    programs_add_run(&kinds->programs, seat->step->program, work);
    int64_t round_trip_us = dht_round_trip_us(kinds->context->outbox->dht);
    seat->job->all->sessions->spreads =
        exp(kinds->work.log_mean) < (double)run_worth_queueing_us(round_trip_us);
}
