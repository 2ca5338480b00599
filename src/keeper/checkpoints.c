#include "keeper/checkpoints.h"

#include "keeper/award.h"

/* A run that fails within this time, and before any checkpoint of its own, fails "at once". */
#define AT_ONCE_US MINUTE_US

enum { REJECTED_MAX = 3, SELLERS_KEPT_MIN = 2 };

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

const struct run_row *checkpoints_choose(const struct checkpoints *checkpoints,
                                         const struct kept_step *step,
                                         const struct public_key *seller) {
    for (guint i = 0; i < count_of(checkpoints); i++) {
        const struct run_row *row = row_at(checkpoints, i);
        if (row->fate == FATE_CHECKPOINT &&
            (!needs_independence(step) || public_key_equal(&row->seller, seller)))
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

/* How far the task has come: the run time behind the checkpoint, over all its runs. The seller's
 * word for that is capped by the keeper's clock. */
static int64_t progress_us(const struct seat *seat, const struct result *checkpoint) {
    int64_t since_us = seat->granted_us != NEVER_US
                           ? kept_job_now(seat->job) - seat->granted_us
                           : env_wall(kept_job_context(seat->job)->env) - seat->row.started_wall_us;
    return MIN(seat->row.resumed_us + CLAMP(since_us, 1, MAX(checkpoint->run_us, 1)),
               WIRE_MICROS_MAX);
}

bool checkpoints_would_advance(const struct checkpoints *checkpoints, const struct seat *seat,
                               const struct result *checkpoint) {
    const struct run_row *best = checkpoints_choose(checkpoints, seat->step, &seat->row.seller);
    return checkpoint->has_checkpoint &&
           (best == NULL || progress_us(seat, checkpoint) > best->result.run_us);
}

static bool is_being_fetched(const struct run_row *checkpoint, const GQueue *seats) {
    EACH_MEMBER (const struct seat, seat, seats)
        if (seat->row.resumed == checkpoint->run && seat->bidder != NULL && !seat->started)
            return true;
    return false;
}

/* The furthest seller keeps two. Others keep one, so that one seller's bad checkpoints cannot push
 * out every good one. `newest` is to come before them all. */
static bool is_outdated(const struct checkpoints *checkpoints, guint index,
                        const struct seat *newest) {
    const struct public_key *seller = &row_at(checkpoints, index)->seller;
    bool is_furthest = public_key_equal(seller, &newest->row.seller);
    uint32_t own_before = is_furthest, all_before = 1;
    for (guint i = 0; i < index; i++) {
        const struct run_row *row = row_at(checkpoints, i);
        all_before += row->fate == FATE_CHECKPOINT;
        own_before += row->fate == FATE_CHECKPOINT && public_key_equal(&row->seller, seller);
    }
    bool independent = needs_independence(newest->step);
    uint32_t all_max =
        independent ? 2 * newest->step->call->terms.mac + SELLERS_KEPT_MIN : SELLERS_KEPT_MIN + 1;
    return own_before >= (is_furthest || independent ? 2 : 1) ||
           (!is_furthest && all_before >= all_max);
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
    for (guint i = count_of(checkpoints); i-- > 0;) {
        struct run_row *old = row_at(checkpoints, i);
        if (old->fate != FATE_CHECKPOINT || !is_outdated(checkpoints, i, seat) ||
            is_being_fetched(old, seat->in_task.queue))
            continue;
        if (row.run == 0 && old->run > seat->row.run && public_key_equal(&old->seller, &row.seller))
            row.run = old->run;
        else
            save_without_files(job, old);
        g_ptr_array_remove_index(checkpoints->rows, i);
    }
    row.run = row.run != 0 ? row.run : (uint32_t)job->row.progress.sequence + 1;
    kept_job_save_run(job, insert(checkpoints, &row));
}

static bool failed_at_once(const struct seat *seat, uint32_t checkpoint) {
    const struct result *result = &seat->row.result;
    return seat->row.resumed == checkpoint && !seat->has_checkpointed &&
           result->outcome != OUTCOME_TIME_LIMIT && result->outcome != OUTCOME_NOT_FOUND &&
           result->run_us < AT_ONCE_US;
}

/* One quick failure after a long run's failure only confirms that one. And a task starts again from
 * nothing only if no run has failed in any other way. */
bool checkpoints_reject_cause(struct checkpoints *checkpoints, const struct task_row *task,
                              const struct seat *failure, const GQueue *seats) {
    struct run_row *suspect = NULL;
    uint32_t rejected = 0, quick = 0, others = 0;
    for (guint i = 0; i < count_of(checkpoints); i++) {
        struct run_row *row = row_at(checkpoints, i);
        rejected += row->fate == FATE_REJECTED_CHECKPOINT;
        suspect = row->fate == FATE_CHECKPOINT && row->run == failure->row.resumed ? row : suspect;
    }
    if (suspect == NULL || rejected == REJECTED_MAX)
        return false;
    EACH_MEMBER (const struct seat, seat, seats)
        if (award_counts_failure(task, &seat->row))
            ++*(failed_at_once(seat, suspect->run) ? &quick : &others);
    bool has_earlier = rejected + 1 < count_of(checkpoints);
    if (quick == 0 || (others > 0 && (quick < 2 || !has_earlier)))
        return false;
    suspect->fate = FATE_REJECTED_CHECKPOINT;
    kept_job_save_run(failure->job, suspect);
    return true;
}
