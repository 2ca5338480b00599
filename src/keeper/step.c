#include "keeper/step.h"

#include "keeper/declines.h"
#include "keeper/throttle.h"
#include "market/passing.h"

#include <assert.h>

enum { CONTRADICTIONS_MAX = 2, TURN_TASKS_MAX = 16, TURNS_REMEMBERED = 16, PASSERS_MAX = 64 };

static uint32_t step_count(const struct kept_job *job) {
    return MAX(job->call->terms.step_count, 1);
}

static int priority_order(const void *a, const void *b, void *unused) {
    (void)unused;
    const struct kept_step *left = a, *right = b;
    if (left->priority != right->priority)
        return left->priority > right->priority ? -1 : 1;
    return (left->index > right->index) - (left->index < right->index);
}

static void find_locality(struct kept_step *step, const input_key *keys) {
    if (keys == NULL || step == NULL || step->task_count == 1)
        return;
    step->locality = locality_new(keys, step->first_task, step->task_count, step->job->record);
    if (uplink_allows(&step->kind->all->uplink, kept_step_own_bytes(step)) < step->fresh_tasks)
        kept_step_count_fresh(step);
}

static void on_main_inputs(void *owner, const input_key *keys) {
    struct kept_job *job = owner;
    for (uint32_t i = 0; i < step_count(job); i++)
        find_locality(job->steps[i], keys);
    if (keys != NULL && job->order != NULL)
        job->main_inputs = g_memdup2(keys, job->call->terms.task_count * sizeof *keys);
}

/* The caller unrefs it. Limits that do not fit are left out, but a buyer does not give such. */
static const struct call *call_for_sellers(const struct kept_job *job, uint32_t index) {
    struct env *env = kept_job_context(job)->env;
    const struct task_graph *graph = job->order != NULL ? task_order_graph(job->order) : NULL;
    const struct call *call =
        graph != NULL ? call_of_step(env, job->call, graph->terms[graph->steps[index].terms])
                      : call_ref(job->call);
    struct bytes limits = amendment_limits_of(&job->amendment, index);
    const struct call *amended = limits.size > 0 ? call_with_limits(env, call, limits) : NULL;
    if (amended == NULL)
        return call;
    call_unref(call);
    return amended;
}

static struct kept_step *step_new(struct kept_job *job, uint32_t index,
                                  const struct graph_step *shape) {
    const struct call *call = call_for_sellers(job, index);
    struct kept_step *step =
        g_malloc0(sizeof *step + call->terms.mac * sizeof step->level_tasks[0]);
    job->steps[index] = step;
    step->job = job;
    step->call = call;
    step->index = index;
    step->first_task = shape->first_task;
    step->task_count = shape->task_count;
    step->priority = shape->priority;
    step->program = program_of(call);
    step->in_kind = step->in_changed = step->in_declined = step->in_declined_of_job =
        member_of(step);
    step->in_fresh = ranked_member_of(step);
    step->scores = g_tree_new_full(id_order, NULL, NULL, g_free);
    step->opened_us = step->granted_us = kept_job_now(job);
    step->kind = kinds_add_step(job->all->kinds, call, &step->in_kind);
    kept_step_count_fresh(step);
    return step;
}

void kept_job_open_steps(struct kept_job *job) {
    static const struct op_handlers handlers = {.on_main_inputs = on_main_inputs};
    struct keeper_context *context = kept_job_context(job);
    const struct terms *terms = &job->call->terms;
    job->steps = g_new0(struct kept_step *, step_count(job));
    throttle_reset(job);
    job->finding_inputs = pending_op_of(&handlers, job);
    if (terms->task_count > step_count(job) && context->settings->next_seat)
        outbox_find_main_inputs(context->outbox, &job->finding_inputs, job->call);
    if (terms->step_count > 0)
        job->by_priority = g_tree_new_with_data(priority_order, NULL);
    else
        step_new(job, 0, &(struct graph_step){.task_count = terms_tasks_max(terms)});
}

struct kept_step *kept_step_of(struct kept_job *job, uint32_t task) {
    if (job->order == NULL)
        return job->steps[0];
    const struct task_graph *graph = task_order_graph(job->order);
    uint32_t index = task_graph_step_of(graph, task);
    if (job->steps[index] != NULL)
        return job->steps[index];
    const struct graph_step *shape = &graph->steps[index];
    struct kept_step *step = step_new(job, index, shape);
    step->ready_order = g_array_new(false, false, sizeof(uint32_t));
    for (uint32_t i = 0; i < step->task_count; i++)
        step->unready_tasks += !job_record_started(job->record, step->first_task + i);
    find_locality(step, job->main_inputs);
    return step;
}

struct kept_step *kept_step_find(const struct kept_job *job, uint32_t index) {
    return index < step_count(job) ? job->steps[index] : NULL;
}

static void step_free(struct kept_step *step) {
    assert(step->free_seats == 0);
    step->kind->free_seats -= (uint64_t)step->fresh_tasks * terms_initial_seats(&step->call->terms);
    kind_touch(step->kind);
    member_leave(&step->in_kind);
    member_leave(&step->in_changed);
    ranked_queue_leave(&step->kind->fresh, &step->in_fresh);
    uplink_stop_waiting(&step->paced);
    member_leave(&step->in_declined);
    member_leave(&step->in_declined_of_job);
    g_clear_pointer(&step->ready_order, g_array_unref);
    g_tree_unref(step->scores);
    locality_free(step->locality);
    call_unref(step->call);
    g_free(step);
}

void kept_job_free_steps(struct kept_job *job, void (*forget)(void *owner, struct kept_step *step),
                         void *owner) {
    for (uint32_t i = 0; i < step_count(job); i++) {
        if (job->steps[i] == NULL)
            continue;
        forget(owner, job->steps[i]);
        step_free(job->steps[i]);
    }
    outbox_cancel_op(kept_job_context(job)->outbox, &job->finding_inputs);
    throttle_free(job);
    g_clear_pointer(&job->by_priority, g_tree_unref);
    g_clear_pointer(&job->main_inputs, g_free);
    g_clear_pointer(&job->steps, g_free);
}

void kept_step_take_limits(struct kept_step *step) {
    assert(step->free_seats == 0 && step->fresh_tasks == 0 && step->seats_ahead == 0);
    uint32_t taken_seats = 0;
    for (GTreeNode *node = g_tree_node_first(step->scores); node; node = g_tree_node_next(node))
        taken_seats += ((const struct step_score *)g_tree_node_value(node))->seats;
    step->kind->taken_seats -= taken_seats;
    kind_touch(step->kind);
    member_leave(&step->in_kind);
    member_leave(&step->in_declined);
    member_leave(&step->in_declined_of_job);
    call_unref(step->call);
    step->call = call_for_sellers(step->job, step->index);
    step->kind = kinds_add_step(step->job->all->kinds, step->call, &step->in_kind);
    step->kind->taken_seats += taken_seats;
    kept_step_touch(step);
}

void kept_step_touch(struct kept_step *step) {
    member_join(&step->in_changed, &step->job->changed_steps);
    kept_job_touch(step->job);
    kind_touch(step->kind);
}

/* Bookmarks may name steps that this one goes in front of. */
static void join_fresh(struct kept_step *step) {
    struct kind *kind = step->kind;
    ranked_queue_join(&kind->fresh, &step->in_fresh, -(int64_t)kept_job_priority(step->job));
    if (step->in_fresh.member.node.next != NULL)
        kind->overtaken_turn = kind->turns;
}

/* How many of the step's `ready` fresh tasks the keeper's link has room for. */
static uint32_t pace(struct kept_step *step, uint32_t ready) {
    struct uplink *uplink = &step->kind->all->uplink;
    uint64_t bytes = kept_step_own_bytes(step);
    uint32_t allowed = uplink_allows(uplink, bytes);
    if (allowed == 0 && ready > 0)
        uplink_wait(uplink, &step->paced, step, bytes, kept_job_priority(step->job));
    else
        uplink_stop_waiting(&step->paced);
    return MIN(ready, allowed);
}

/* A turn lasts for about as much run time as the longest task of the kind needs, or a stream of
 * long tasks would pass an array of short ones at each of its tasks. */
static bool keeps_its_turn(const struct kept_step *step) {
    return step->in_fresh.member.queue != NULL &&
           step->in_fresh.rank == -(int64_t)kept_job_priority(step->job) && step->successes > 0 &&
           step->turn_tasks > 0 && step->turn_tasks < TURN_TASKS_MAX &&
           (step->turn_tasks + 1) * step->mean_run_us <= step->kind->turn_us;
}

/* Moving the step to the back after each turn keeps a huge array from starving those behind it. */
void kept_step_count_fresh(struct kept_step *step) {
    struct kind *kind = step->kind;
    struct kept_job *job = step->job;
    uint32_t ready = job->order != NULL ? step->ready_tasks : job_record_unstarted(job->record);
    uint32_t fresh_tasks = throttle_fresh_tasks(
        job, &(struct throttled){THROTTLED_STEPS, step, step->priority, step->index},
        kept_job_is_on_offer(job) ? ready : 0);
    fresh_tasks = pace(step, fresh_tasks);
    if (job->by_priority != NULL && fresh_tasks == 0)
        g_tree_remove(job->by_priority, step);
    else if (job->by_priority != NULL && step->fresh_tasks == 0)
        g_tree_insert(job->by_priority, step, step);
    kind->free_seats +=
        ((int64_t)fresh_tasks - step->fresh_tasks) * terms_initial_seats(&step->call->terms);
    if (fresh_tasks > step->fresh_tasks)
        kind_has_news(kind);
    step->fresh_tasks = fresh_tasks;
    kept_step_touch(step);
    if (fresh_tasks > 0 && keeps_its_turn(step))
        return;
    ranked_queue_leave(&step->kind->fresh, &step->in_fresh);
    if (fresh_tasks > 0)
        join_fresh(step);
    step->turn = ++kind->turns;
    step->turn_tasks = 0;
}

void kept_job_count_fresh(struct kept_job *job) {
    for (uint32_t i = 0; i < step_count(job); i++)
        if (job->steps[i] != NULL)
            kept_step_count_fresh(job->steps[i]);
    kept_job_touch(job);
}

void kept_step_set_ready(struct kept_step *step, uint32_t task, bool ready) {
    step->ready_tasks += ready ? 1 : -1;
    step->unready_tasks += ready ? -1 : 1;
    if (ready)
        g_array_append_val(step->ready_order, task);
    kept_step_count_fresh(step);
}

uint32_t kept_step_next_fresh(struct kept_step *step) {
    const struct kept_job *job = step->job;
    const GArray *order = step->ready_order;
    for (;; step->cursor++) {
        assert(step->cursor < (order != NULL ? order->len : step->task_count));
        uint32_t task = order != NULL ? g_array_index(order, uint32_t, step->cursor) : step->cursor;
        if (!job_record_started(job->record, task) && kept_job_is_ready(job, task))
            return task;
    }
}

bool kept_step_has_own_inputs(const struct kept_step *step) {
    const struct terms *terms = &step->call->terms;
    return step->locality != NULL ||
           (terms->task_count == 1 && terms->package_bytes >= LARGE_PACKAGE_BYTES &&
            kept_step_context(step)->settings->next_seat);
}

uint64_t kept_step_own_bytes(const struct kept_step *step) {
    const struct terms *terms = &step->job->call->terms;
    uint64_t bytes = terms->package_bytes / terms_tasks_max(terms);
    bool are_own = step->locality != NULL ? locality_is_mostly_unshared(step->locality)
                                          : terms->task_count == 1;
    return are_own && bytes >= CHUNK_BYTES_MIN && kept_step_context(step)->settings->next_seat
               ? bytes
               : 0;
}

struct work_model kept_step_program_work(const struct kept_step *step) {
    return programs_work(&step->kind->all->programs, step->program);
}

/* The first runs to end are the shortest, so they say little while most are still under way. */
struct work_model kept_step_work(const struct kept_step *step) {
    int64_t estimate_us = step->call->terms.estimate_us;
    if (estimate_us > 0)
        return step->work.count < RUNS_TO_TRUST ? work_model_guess(estimate_us) : step->work;
    if (step->work.count >= RUNS_TO_TRUST &&
        step->successes >= 4 * (uint64_t)step->job->row.progress.running)
        return step->work;
    struct work_model program = kept_step_program_work(step);
    return program.count > step->work.count ? program : step->work;
}

static struct waiting_task waiting_task_of(const struct kept_step *step) {
    return (struct waiting_task){.work_us = (int64_t)kept_step_work(step).mean_work_us,
                                 .age_us = kept_step_now(step) - step->opened_us,
                                 .cpus = 1};
}

struct kept_step *kind_next_step(const struct kind *kind) {
    GList *node = kind->fresh.members.head;
    if (node == NULL)
        return NULL;
    struct kept_step *next = members_step(&node);
    struct waiting_task task = waiting_task_of(next);
    for (uint32_t seen = 0;
         node != NULL && seen < PASSERS_MAX && can_be_passed_within(task, PASSED_BY_OWN_BUYER_RUNS);
         seen++) {
        struct kept_step *later = members_step(&node);
        if (later->in_fresh.rank != next->in_fresh.rank)
            break;
        struct waiting_task other = waiting_task_of(later);
        if (later->job != next->job && passes_as_shorter(other, task, PASSED_BY_OWN_BUYER_RUNS)) {
            next = later;
            task = other;
        }
    }
    return next;
}

struct advert kept_step_advert(const struct kept_step *step) {
    const struct keeper_context *context = kept_step_context(step);
    const struct terms *terms = &step->call->terms;
    uint64_t first_seats =
        (uint64_t)step->fresh_tasks * terms_initial_seats(terms) + step->seats_ahead;
    struct advert advert = {
        .address = dht_own_address(context->outbox->dht),
        .epoch = step->job->row.epoch,
        .free_seats = (uint32_t)(step->free_seats + first_seats),
        .age_us = env_now(context->env) - step->opened_us,
        .mean_run_us = step->successes > 0 ? step->mean_run_us : terms->estimate_us,
        .longest_run_us = step->longest_run_us,
        .work_us = (int64_t)kept_step_work(step).mean_work_us,
        .priority = kept_job_priority(step->job),
        .own_inputs = kept_step_has_own_inputs(step),
        .unanswered = declines_are_wanted(step->kind),
    };
    while (first_seats == 0 && advert.fewest_runners + 1 < terms->mac &&
           step->level_tasks[advert.fewest_runners] == 0)
        advert.fewest_runners++;
    const struct hedge *hedge = kind_first_hedge(step->kind);
    if (advert.free_seats == 0 && hedge != NULL && hedge->step == step) {
        advert.free_seats = advert.fewest_runners = 1;
        advert.least_grade = hedge->least_grade;
    }
    if (terms->deadline_wall_us != 0)
        advert.time_left_us = MAX(terms->deadline_wall_us - env_wall(context->env), 1);
    return advert;
}

struct offer kept_step_offer(const struct kept_step *step) {
    return (struct offer){step->call->encoded, step->job->row.delegation, kept_step_advert(step)};
}

const struct step_score *kept_step_find_score(const struct kept_step *step,
                                              const struct public_key *seller) {
    return g_tree_lookup(step->scores, seller);
}

struct step_score *kept_step_score(struct kept_step *step, const struct public_key *seller) {
    struct step_score *score = g_tree_lookup(step->scores, seller);
    if (score == NULL) {
        score = g_new(struct step_score, 1);
        *score = (struct step_score){.seller = *seller, .in_working = member_of(score)};
        g_tree_insert(step->scores, &score->seller, score);
    }
    return score;
}

void kept_step_note_success(struct kept_step *step, const struct public_key *seller,
                            int64_t run_us) {
    /* The seller's word for a run's length is capped by what the keeper saw. */
    run_us = MIN(run_us, kept_step_now(step) - step->opened_us);
    step->successes++;
    step->mean_run_us += (run_us - step->mean_run_us) / (int64_t)MIN(step->successes, 16);
    step->longest_run_us = MAX(step->longest_run_us, run_us);
    int64_t *kind_mean_us = &step->kind->mean_run_us;
    *kind_mean_us += (run_us - *kind_mean_us) / (*kind_mean_us == 0 ? 1 : 16);
    step->kind->turn_us = MAX(step->kind->turn_us - run_us / TURNS_REMEMBERED, step->mean_run_us);
    struct step_score *score = kept_step_score(step, seller);
    score->successes++;
    score->failures_in_a_row = 0;
}

bool kept_step_bars(const struct kept_step *step, const struct public_key *seller,
                    const struct id *seller_id) {
    const struct step_score *score = kept_step_find_score(step, seller);
    if (score != NULL && score->successes == 0 && score->contradicted >= CONTRADICTIONS_MAX)
        return true;
    return step->job->row.only_listed != id_listed(seller_id, step->job->row.sellers.data,
                                                   step->job->row.sellers.size / ID_BYTES);
}
