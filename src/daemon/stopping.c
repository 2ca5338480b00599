#include "daemon/stopping.h"

#include "util/alarm.h"

#define POLL_US (2 * MILLISECOND_US)
#define SLOW_POLL_US (100 * MILLISECOND_US)
#define SLOW_POLL_AFTER_US SECOND_US
/* packaging/systemd allows for these two, and for the default `max-grace`. */
#define STORING_US (30 * SECOND_US) /* For what the runs have left, after their grace. */
#define CHECKPOINTS_US MINUTE_US

enum stopping_step {
    STEP_NOT_BEGUN,
    STEP_DRAIN,
    STEP_DELIVER,
    STEP_END_RUNS,
    STEP_SEND_CHECKPOINTS,
    STEP_HAND_BACK,
    STEP_CLOSE_LINKS,
    STEP_COUNT
};

struct stopping {
    struct stopping_parts parts;
    struct alarm alarm;
    enum stopping_step step;
    int64_t since_us;
};

static bool drained(const struct stopping_parts *parts) {
    return selling_is_idle(parts->selling);
}

static bool at_rest(const struct stopping_parts *parts) {
    return drained(parts) && !store_busy(parts->store) &&
           peer_next_deadline(loop_peek(parts->loop)) > loop_clock(parts->loop)->now_us;
}

static bool claims_judged(const struct stopping_parts *parts) {
    return at_rest(parts) && rows_count_claims(parts->store) == 0;
}

static bool runs_ended(const struct stopping_parts *parts) {
    return !selling_has_runs(parts->selling);
}

/* Other results can wait for the next start. A checkpoint would be out of date by then. */
static bool checkpoints_sent(const struct stopping_parts *parts) {
    int64_t saved_us = selling_last_checkpoint_us(parts->selling);
    return saved_us == 0 || loop_clock(parts->loop)->now_us - saved_us > CHECKPOINTS_US ||
           claims_judged(parts);
}

static bool links_closed(const struct stopping_parts *parts) {
    return links_count(parts->links) == 0 && !store_busy(parts->store);
}

/* What a step leaves undone when its time is up is on disk, and goes on at the next start. */
static const struct {
    bool (*done)(const struct stopping_parts *parts);
    int64_t timeout_us;
} steps[STEP_COUNT] = {
    [STEP_DRAIN] = {drained, NEVER_US},
    [STEP_DELIVER] = {claims_judged, 30 * SECOND_US},
    [STEP_END_RUNS] = {runs_ended, STORING_US},
    [STEP_SEND_CHECKPOINTS] = {checkpoints_sent, CHECKPOINTS_US},
    [STEP_HAND_BACK] = {at_rest, 3 * SECOND_US},
    [STEP_CLOSE_LINKS] = {links_closed, SECOND_US},
};

static void enter(struct stopping *stopping, enum stopping_step step) {
    const struct stopping_parts *parts = &stopping->parts;
    g_assert(step > stopping->step);
    stopping->step = step;
    stopping->since_us = loop_clock(parts->loop)->now_us;
    if (step == STEP_DRAIN || step == STEP_END_RUNS) {
        selling_stop(parts->selling, step == STEP_DRAIN);
        peer_directory_announce(parts->directory, false);
    } else if (step == STEP_CLOSE_LINKS) {
        g_autoptr(GError) error = g_error_new(SOUK_ERROR, SOUK_ERROR_DOWN,
                                              "the peer was stopped before the keeper had the job");
        submissions_fail_all(parts->submissions, error);
        links_shut_down(parts->links);
    } else if (step == STEP_COUNT) {
        loop_end(parts->loop);
        return;
    }
    alarm_set(&stopping->alarm, POLL_US);
}

static void check_step(void *owner) {
    struct stopping *stopping = owner;
    struct loop *loop = stopping->parts.loop;
    loop_catch_up(loop);
    int64_t waited_us = loop_clock(loop)->now_us - stopping->since_us;
    int64_t grace_us = stopping->step == STEP_END_RUNS
                           ? selling_offering(stopping->parts.selling)->sandbox.grace_max_us
                           : 0;
    if (steps[stopping->step].done(&stopping->parts) ||
        waited_us - grace_us > steps[stopping->step].timeout_us)
        enter(stopping, stopping->step + 1);
    else
        alarm_set(&stopping->alarm, waited_us > SLOW_POLL_AFTER_US ? SLOW_POLL_US : POLL_US);
}

void stopping_begin(struct stopping *stopping, bool drain) {
    enum stopping_step first = drain ? STEP_DRAIN : STEP_END_RUNS;
    if (stopping->step >= first)
        return;
    g_message(drain ? "stopping once the runs have ended" : "stopping");
    submissions_refuse_new(stopping->parts.submissions);
    loop_catch_up(stopping->parts.loop);
    enter(stopping, first);
}

struct stopping *stopping_new(const struct stopping_parts *parts) {
    struct stopping *stopping = g_new(struct stopping, 1);
    *stopping = (struct stopping){.parts = *parts};
    alarm_init(&stopping->alarm, loop_events(parts->loop), check_step, stopping);
    return stopping;
}

void stopping_free(struct stopping *stopping) {
    if (stopping)
        alarm_clear(&stopping->alarm);
    g_free(stopping);
}
