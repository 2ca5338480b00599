#include "keeper/checkpoints.h"

#include "keeper/award.h"

/* A run that fails within this time, and before any checkpoint of its own, fails "at once". */
#define AT_ONCE_US MINUTE_US

enum { KEPT_PER_SELLER = 2, REJECTED_MAX = 3 };

static void row_free(void *object) {
    struct run_row *row = object;
    bytes_clear(&row->result.manifest);
    g_free(row);
}

static guint count_of(const struct checkpoints *checkpoints) {
    return checkpoints->rows != NULL ? checkpoints->rows->len : 0;
}

static struct run_row *row_at(const struct checkpoints *checkpoints, guint index) {
    return checkpoints->rows->pdata[index];
}

static struct run_row *insert(struct checkpoints *checkpoints, const struct run_row *row) {
    if (checkpoints->rows == NULL)
        checkpoints->rows = g_ptr_array_new_with_free_func(row_free);
    guint place = 0;
    while (place < count_of(checkpoints) &&
           row_at(checkpoints, place)->result.run_us > row->result.run_us)
        place++;
    struct run_row *copy = g_memdup2(row, sizeof *row);
    copy->result.manifest = bytes_copy(row->result.manifest);
    g_ptr_array_insert(checkpoints->rows, (gint)place, copy);
    return copy;
}

void checkpoints_restore(struct checkpoints *checkpoints, struct kept_job *job,
                         const struct run_row *row, bool retry) {
    if (!row->result.has_checkpoint)
        return;
    struct run_row *copy = insert(checkpoints, row);
    if (retry && row->fate == FATE_REJECTED_CHECKPOINT) {
        copy->fate = FATE_CHECKPOINT;
        kept_job_save_run(job, copy);
    }
}

void checkpoints_clear(struct checkpoints *checkpoints) {
    g_clear_pointer(&checkpoints->rows, g_ptr_array_unref);
}

static void save_without_files(struct kept_job *job, struct run_row *row) {
    bytes_clear(&row->result.manifest);
    row->result.file_bytes = 0;
    row->result.has_checkpoint = false;
    kept_job_save_run(job, row);
}

void checkpoints_discard(struct checkpoints *checkpoints, struct kept_job *job) {
    for (guint i = 0; i < count_of(checkpoints); i++)
        save_without_files(job, row_at(checkpoints, i));
    checkpoints_clear(checkpoints);
}

/* Where several sellers' results are needed, none may rest on another's work. */
static bool needs_independence(const struct kept_step *step) {
    return terms_winners_max(&step->call->terms) > 1;
}

/* One seller could otherwise use up all of a task's rejections. */
static bool is_discredited(const struct checkpoints *checkpoints, const struct public_key *seller) {
    uint32_t rejected = 0;
    for (guint i = 0; i < count_of(checkpoints); i++) {
        const struct run_row *row = row_at(checkpoints, i);
        rejected += row->fate == FATE_REJECTED_CHECKPOINT && public_key_equal(&row->seller, seller);
    }
    return rejected >= KEPT_PER_SELLER;
}

const struct run_row *checkpoints_choose(const struct checkpoints *checkpoints,
                                         const struct kept_step *step,
                                         const struct public_key *seller) {
    for (guint i = 0; i < count_of(checkpoints); i++) {
        const struct run_row *row = row_at(checkpoints, i);
        if (row->fate == FATE_CHECKPOINT &&
            (public_key_equal(&row->seller, seller) ||
             !(needs_independence(step) || is_discredited(checkpoints, &row->seller))))
            return row;
    }
    return NULL;
}

const struct result *checkpoints_find(const struct checkpoints *checkpoints, uint32_t run) {
    for (guint i = 0; i < count_of(checkpoints); i++)
        if (row_at(checkpoints, i)->run == run)
            return &row_at(checkpoints, i)->result;
    return NULL;
}

/* The most that the seat can have run, by the keeper's clocks. */
static int64_t seat_age_us(const struct seat *seat) {
    const struct env *env = kept_job_context(seat->job)->env;
    if (seat->granted_us != NEVER_US)
        return env_now(env) - seat->granted_us;
    int64_t since_wall_us =
        MAX(seat->row.started_wall_us, seat->job->row.progress.submitted_wall_us);
    return MAX(env_wall(env) - since_wall_us, env_now(env) - seat->held_since_us);
}

/* How far the task has come: the run time behind the checkpoint, over all its runs. */
static int64_t progress_us(const struct seat *seat, const struct result *checkpoint) {
    return MIN(seat->row.resumed_us + CLAMP(seat_age_us(seat), 1, MAX(checkpoint->run_us, 1)),
               WIRE_MICROS_MAX);
}

bool checkpoints_would_advance(const struct checkpoints *checkpoints, const struct seat *seat,
                               const struct result *checkpoint) {
    const struct run_row *best = checkpoints_choose(checkpoints, seat->step, &seat->row.seller);
    return checkpoint->has_checkpoint &&
           (best == NULL || progress_us(seat, checkpoint) > best->result.run_us);
}

static bool failed_at_once(const struct seat *seat) {
    const struct result *result = &seat->row.result;
    return seat->row.resumed != 0 && seat->checkpointed_us == 0 &&
           result->outcome != OUTCOME_TIME_LIMIT && result->outcome != OUTCOME_NOT_FOUND &&
           result->run_us < AT_ONCE_US;
}

/* Whether a run may still fetch it, or have it rejected. */
static bool is_in_use(const struct run_row *checkpoint, const GQueue *seats) {
    EACH_MEMBER (const struct seat, seat, seats)
        if (seat->row.resumed == checkpoint->run && failed_at_once(seat) &&
            (seat->bidder != NULL || seat->row.fate == FATE_FAILED || seat->row.fate == FATE_WRONG))
            return true;
    return false;
}

static bool is_at_work(const struct public_key *seller, const GQueue *seats) {
    EACH_MEMBER (const struct seat, seat, seats)
        if (seat->bidder != NULL && public_key_equal(&seat->row.seller, seller))
            return true;
    return false;
}

/* Each seller keeps its own last two, so that one's bad checkpoints cannot push out every good one.
 * Those of sellers that have left give way in turn. `newest` is to come before them all. */
static bool is_outdated(const struct checkpoints *checkpoints, guint index,
                        const struct seat *newest) {
    const struct public_key *seller = &row_at(checkpoints, index)->seller;
    uint32_t own_before = public_key_equal(seller, &newest->row.seller), all_before = 1;
    for (guint i = 0; i < index; i++) {
        const struct run_row *row = row_at(checkpoints, i);
        all_before += row->fate == FATE_CHECKPOINT;
        own_before += row->fate == FATE_CHECKPOINT && public_key_equal(&row->seller, seller);
    }
    uint32_t all_max = KEPT_PER_SELLER * terms_winners_max(&newest->step->call->terms) + 1;
    return own_before >= KEPT_PER_SELLER ||
           (all_before >= all_max && !is_at_work(seller, newest->in_task.queue));
}

/* It takes over the row of one of its seller's own that it outdates, so rows do not pile up. */
void checkpoints_add(struct checkpoints *checkpoints, const struct seat *seat,
                     const struct result *checkpoint) {
    if (!checkpoints_would_advance(checkpoints, seat, checkpoint))
        return;
    struct kept_job *job = seat->job;
    struct run_row row = {.job = job->row.id,
                          .task = seat->row.task,
                          .seller = seat->row.seller,
                          .fate = FATE_CHECKPOINT,
                          .ended_wall_us = env_wall(kept_job_context(job)->env),
                          .has_result = true,
                          .result = *checkpoint,
                          .resumed = seat->row.resumed,
                          .resumed_us = seat->row.resumed_us};
    row.result.run_us = progress_us(seat, checkpoint);
    for (guint i = 0; i < count_of(checkpoints);) {
        struct run_row *old = row_at(checkpoints, i);
        if (old->fate != FATE_CHECKPOINT || !is_outdated(checkpoints, i, seat) ||
            is_in_use(old, seat->in_task.queue)) {
            i++;
            continue;
        }
        if (row.run == 0 && old->run > seat->row.run && public_key_equal(&old->seller, &row.seller))
            row.run = old->run;
        else
            save_without_files(job, old);
        g_ptr_array_remove_index(checkpoints->rows, i);
    }
    row.run = row.run != 0 ? row.run : (uint32_t)job->row.progress.sequence + 1;
    kept_job_save_run(job, insert(checkpoints, &row));
}

/* A single quick failure after a long run's failure only confirms that one, unless that run's
 * seller made the checkpoint: two opinions would then rest on one machine. And a task starts again
 * from nothing only if no run has failed in any other way. */
bool checkpoints_reject_cause(struct checkpoints *checkpoints, const struct task_row *task,
                              const GQueue *seats) {
    const struct seat *failure = NULL;
    EACH_MEMBER (const struct seat, seat, seats)
        if (award_counts_failure(task, &seat->row) && failed_at_once(seat))
            failure = seat;
    struct run_row *suspect = NULL;
    uint32_t rejected = 0, quick = 0, others = 0;
    for (guint i = 0; failure != NULL && i < count_of(checkpoints); i++) {
        struct run_row *row = row_at(checkpoints, i);
        rejected += row->fate == FATE_REJECTED_CHECKPOINT;
        suspect = row->fate == FATE_CHECKPOINT && row->run == failure->row.resumed ? row : suspect;
    }
    if (suspect == NULL || rejected >= REJECTED_MAX)
        return false;
    bool is_own = public_key_equal(&failure->row.seller, &suspect->seller);
    EACH_MEMBER (const struct seat, seat, seats) {
        if (!award_counts_failure(task, &seat->row))
            continue;
        quick += failed_at_once(seat);
        others += !failed_at_once(seat) &&
                  (is_own || !public_key_equal(&seat->row.seller, &suspect->seller));
    }
    bool has_earlier = rejected + 1 < count_of(checkpoints);
    if (others > 0 && (quick < 2 || !has_earlier))
        return false;
    suspect->fate = FATE_REJECTED_CHECKPOINT;
    kept_job_save_run(failure->job, suspect);
    return true;
}
