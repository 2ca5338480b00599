/* Deterministic simulation. Each seed draws a market, its jobs and some minutes of faults. The
 * guarantees are audited after every event; then all is healed, and every job must end as it should
 * and the ledgers must agree.
 *
 * Usage: simulate COUNT [FIRST]. SOUK_NARRATE=1 tells what happens. */
#include "tests/simulation/testbed.h"

#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#define HEALING_US (2 * HOUR_US)
#define NO_LIAR UINT32_MAX
enum { SELLERS_MIN = 4, JOBS_MAX = 6, STEPS = 60, REPLAY_EVERY = 20, FAILING_CODE = 3 };

struct order {
    struct id id;
    uint32_t buyer, keeper;
    struct terms terms;
    bool may_be_cancelled;
};

struct trial {
    struct testbed *bed;
    struct random random;
    struct order orders[JOBS_MAX];
    uint32_t order_count;
    uint32_t liar;      /* The node, if any, that lies in jobs with a quorum. */
    double ambush_rate; /* The chance of a crash after a turn that leaves saves uncommitted. */
};

static uint64_t below(struct trial *trial, uint64_t limit) {
    return random_below(&trial->random, limit);
}

static bool one_in(struct trial *trial, uint64_t count) {
    return below(trial, count) == 0;
}

/* Up to `limit`, with each power of two about as likely as the next. */
static int64_t any_scale(struct trial *trial, int64_t limit) {
    return 1 + below(trial, limit >> below(trial, 10));
}

static bool has_failing_task(const struct terms *terms) {
    return terms->name[0] != '\0';
}

static void adjust_run(struct testbed *bed, struct node *node, const struct run_request *request,
                       struct run_plan *plan) {
    struct trial *trial = bed->owner;
    const struct terms *terms = &request->call->terms;
    plan->length_us = plan->length_us / 2 + below(trial, plan->length_us);
    plan->output_bytes = one_in(trial, 3) ? any_scale(trial, 1000000) : 0;
    if (has_failing_task(terms) && request->task == 0)
        plan->code = FAILING_CODE;
    else if (terms->award == AWARD_QUORUM && node->index == trial->liar)
        plan->answer += JOB_TASKS_MAX;
}

static void crash(void *node) {
    node_stop(node, NODE_CRASHED);
}

static void ambush(struct testbed *bed, struct node *node) {
    struct trial *trial = bed->owner;
    if (node->saves > node->saves_committed && random_chance(&trial->random, trial->ambush_rate))
        events_post(&bed->events, bed->events.now_us + below(trial, 2 * node->commit_us + 1), crash,
                    node);
}

/* The last node sells nothing until all else is over. */
static uint32_t stranger(const struct trial *trial) {
    return trial->bed->count - 1;
}

static void draw_market(struct trial *trial, uint64_t seed) {
    enum market_mode mode = one_in(trial, 8) ? MODE_CLASSIC : MODE_ADAPTIVE;
    struct testbed *bed = trial->bed = testbed_new(mode, SELLERS_MIN + 1 + below(trial, 6), seed);
    bed->owner = trial;
    bed->adjust_run = adjust_run;
    bed->after_turn = ambush;
    bed->latency_us = any_scale(trial, 200 * MILLISECOND_US);
    bed->swarm->settings.retention_us = one_in(trial, 3) ? any_scale(trial, MINUTE_US) : 0;
    for (uint32_t i = 0; i < bed->count; i++) {
        struct node *node = &bed->nodes[i];
        node->commit_us = any_scale(trial, 500 * MILLISECOND_US);
        node->bytes_per_s = 1e6;
        node->skew_us = below(trial, 12 * HOUR_US) - 6 * HOUR_US;
        node->behind_nat = (i >= FIRST_SELLER || i == OTHER_BUYER) && one_in(trial, 4);
        if (i >= FIRST_SELLER || one_in(trial, 4))
            testbed_set_slots(bed, i, 1 + below(trial, 3));
    }
    testbed_set_slots(bed, stranger(trial), 0);
    trial->liar = one_in(trial, 3) ? FIRST_SELLER : NO_LIAR;
    testbed_start(bed);
    trial->ambush_rate = one_in(trial, 2) ? 0.01 : 0;
}

static struct terms draw_terms(struct trial *trial) {
    struct terms terms = {
        .task_count = one_in(trial, 3) ? 1 : 1 + below(trial, 20),
        .award = one_in(trial, 2) ? AWARD_FIRST : below(trial, AWARD_RULE_COUNT),
        .award_count = 1,
        .reward = 1 + below(trial, 5),
        .retries = below(trial, 3),
        .estimate_us = any_scale(trial, MINUTE_US),
        .package_bytes = any_scale(trial, 1000000),
    };
    if (terms.award == AWARD_QUORUM || (terms.award == AWARD_FIRST && one_in(trial, 4)))
        terms.award_count = 2;
    terms.mac = terms.award_count + below(trial, SELLERS_MIN - terms.award_count);
    if (one_in(trial, 16)) { /* Its changes take more than one page. */
        terms.task_count = CHANGES_PAGE_ROWS;
        terms.estimate_us = any_scale(trial, SECOND_US);
    }
    if (one_in(trial, 8))
        text_assign(terms.name, sizeof terms.name, "its first task fails");
    return terms;
}

static void submit(struct trial *trial) {
    struct testbed *bed = trial->bed;
    struct order order = {.buyer = below(trial, FIRST_SELLER), .terms = draw_terms(trial)};
    struct node *buyer = &bed->nodes[order.buyer];
    if (trial->order_count == JOBS_MAX || buyer->state != NODE_UP)
        return;
    order.keeper = buyer->behind_nat || one_in(trial, 2) ? KEEPER : order.buyer;
    if (one_in(trial, 8))
        order.terms.deadline_wall_us = SWARM_EPOCH_US + bed->events.now_us +
                                       bed->nodes[order.keeper].skew_us + below(trial, MINUTE_US);
    order.id = testbed_submit(bed, order.buyer, order.keeper, order.terms);
    trial->orders[trial->order_count++] = order;
}

/* NULL if the one picked cannot be given a command now. */
static struct order *any_order(struct trial *trial) {
    if (trial->order_count == 0)
        return NULL;
    struct order *order = &trial->orders[below(trial, trial->order_count)];
    const struct node *buyer = &trial->bed->nodes[order->buyer];
    return buyer->state == NODE_UP && audit_book(trial->bed->audit, buyer, &order->id) ? order
                                                                                       : NULL;
}

static void change_mind(struct trial *trial) {
    struct order *order = any_order(trial);
    if (!order)
        return;
    /* A keeper that has cleared a job away refuses to retry it, which leaves it to the user. */
    bool may_retry = trial->bed->swarm->settings.retention_us == 0;
    enum job_command command = may_retry && one_in(trial, 2) ? COMMAND_RETRY : COMMAND_CANCEL;
    order->may_be_cancelled |= command == COMMAND_CANCEL;
    testbed_command(trial->bed, order->buyer, &order->id, command);
}

/* Sellers could not reach a keeper behind NAT. */
static void take_back(struct trial *trial) {
    struct order *order = any_order(trial);
    if (order && !trial->bed->nodes[order->buyer].behind_nat)
        testbed_take_back(trial->bed, order->buyer, &order->id);
}

/* Buyers and keepers are few, and are picked as often as all the sellers. */
static struct node *any_node(struct trial *trial) {
    return &trial->bed->nodes[below(trial, one_in(trial, 2) ? FIRST_SELLER : trial->bed->count)];
}

static void kill_process(struct trial *trial) {
    node_stop(any_node(trial), NODE_CRASHED);
}

static void cut_power(struct trial *trial) {
    node_stop(any_node(trial), NODE_OFF);
}

static void close_lid(struct trial *trial) {
    node_sleep(any_node(trial));
}

static void restart_some(struct trial *trial) {
    for (uint32_t i = 0; i < trial->bed->count; i++)
        if (!one_in(trial, 4))
            node_start(&trial->bed->nodes[i]);
}

static void repartition(struct trial *trial) {
    uint64_t islands = one_in(trial, 2) ? 1 : 2 + below(trial, 2);
    for (uint32_t i = 0; i < trial->bed->count; i++)
        trial->bed->nodes[i].island = below(trial, islands);
}

static void change_weather(struct trial *trial) {
    trial->bed->swarm->weather = (struct weather){
        .loss = 0.1 * below(trial, 4),
        .duplication = 0.1 * below(trial, 3),
        .jitter_us = any_scale(trial, SECOND_US),
    };
}

static void step_clock(struct trial *trial) {
    any_node(trial)->skew_us += below(trial, 6 * HOUR_US) - 3 * HOUR_US;
}

/* The founder stays put, or a peer that was away could never find the market again. */
static void move_house(struct trial *trial) {
    struct node *node = any_node(trial);
    if (node->index != KEEPER)
        node_change_address(node);
}

static void toggle_pause(struct trial *trial) {
    struct node *node = any_node(trial);
    if (node->state == NODE_UP)
        testbed_set_presence(trial->bed, node->index,
                             (struct presence){.paused = one_in(trial, 2)});
}

static void (*const actions[])(struct trial *trial) = {
    submit,       submit,       submit,       restart_some,   restart_some, restart_some,
    restart_some, kill_process, kill_process, cut_power,      close_lid,    repartition,
    step_clock,   move_house,   toggle_pause, change_weather, change_mind,  take_back,
};

static void heal(struct trial *trial) {
    struct testbed *bed = trial->bed;
    trial->ambush_rate = 0;
    testbed_wait(bed, SECOND_US); /* For ambushes that are already set. */
    bed->swarm->weather = (struct weather){0};
    for (uint32_t i = 0; i < bed->count; i++) {
        bed->nodes[i].island = 0;
        node_start(&bed->nodes[i]);
        testbed_set_presence(bed, i, (struct presence){0});
    }
    testbed_wait(bed, 2 * SECOND_US); /* For the last submissions to commit. */
}

/* NULL if its buyer crashed before it could print the id. */
static const struct book *book_of(const struct trial *trial, const struct order *order) {
    return audit_book(trial->bed->audit, &trial->bed->nodes[order->buyer], &order->id);
}

static const char *unfinished(const struct trial *trial) {
    for (uint32_t i = 0; i < trial->order_count; i++) {
        const struct book *book = book_of(trial, &trial->orders[i]);
        if (!book)
            continue;
        const struct job_row *job = &book->job;
        if (job->progress.state == JOB_OPEN || job->command != COMMAND_NONE ||
            book->reconciliation ||
            (!public_key_equal(&job->keeper, &job->buyer) &&
             job->collected < job->progress.sequence))
            return "a job has not ended";
        const struct book *kept =
            audit_book(trial->bed->audit, &trial->bed->nodes[KEEPER], &job->id);
        if (kept && kept != book && kept->job.collected < kept->job.progress.sequence)
            return "a keeper cannot clear a job that its buyer has collected";
    }
    return audit_unfinished_business(trial->bed->audit);
}

/* With a liar about, a task may end for want of a third seller to outvote it. */
static uint32_t failures_due(const struct trial *trial, const struct book *book) {
    uint32_t failures = has_failing_task(&book->terms);
    for (uint32_t i = 0; i < book->tasks->len && trial->liar != NO_LIAR; i++)
        failures += g_array_index(book->tasks, struct audited_task, i).state == TASK_DISAGREED;
    return failures;
}

static bool ended_as_it_should(const struct trial *trial, const struct order *order,
                               const struct book *book) {
    const struct job_progress *progress = &book->job.progress;
    if (progress->state == JOB_CANCELLED)
        return order->may_be_cancelled;
    if (progress->state == JOB_EXPIRED)
        return order->terms.deadline_wall_us != 0;
    uint32_t failures = failures_due(trial, book);
    return progress->state == (failures > 0 ? JOB_FAILED : JOB_SUCCEEDED) &&
           progress->failed == failures &&
           progress->succeeded == order->terms.task_count - failures;
}

static void check_outcome(struct trial *trial, const struct order *order, const struct book *book) {
    struct audit *audit = trial->bed->audit;
    if (!ended_as_it_should(trial, order, book))
        audit_fail(audit, "job %02x%02x ended in state %d with %u failures", order->id.bytes[0],
                   order->id.bytes[1], book->job.progress.state, book->job.progress.failed);
    uint32_t results = 0;
    for (uint32_t i = 0; i < book->tasks->len; i++) {
        const struct audited_task *task = &g_array_index(book->tasks, struct audited_task, i);
        const struct audited_run *run =
            g_hash_table_lookup(book->runs, GUINT_TO_POINTER(task->shown_run));
        results += task->state == TASK_SUCCEEDED && run && run->answer == i;
    }
    if (results != book->job.progress.succeeded || book->paid != book->job.progress.paid)
        audit_fail(audit, "node %u lacks a right result that it paid for", order->buyer);
}

static uint32_t count_slots(const struct testbed *bed) {
    uint32_t slots = 0;
    for (uint32_t i = 0; i < bed->count; i++)
        slots += bed->members[i].settings.seller.slots;
    return slots;
}

/* While every slot is taken, a new seller comes and fails all that it gets. A keeper can ask only
 * those sellers that are reachable or work for it. */
static void meet_stranger(struct trial *trial) {
    struct testbed *bed = trial->bed;
    uint32_t slots = count_slots(bed);
    uint32_t other = bed->nodes[FIRST_SELLER + 1].behind_nat || one_in(trial, 2) ? KEEPER : BUYER;
    bed->adjust_run = NULL;
    testbed_submit(bed, other, other,
                   (struct terms){.task_count = slots, .estimate_us = 10 * MINUTE_US});
    testbed_until(bed, testbed_running(bed) == slots, 5 * MINUTE_US);

    struct node *node = &bed->nodes[stranger(trial)];
    bed->members[node->index].script = (struct machine_script){.code = FAILING_CODE};
    testbed_set_slots(bed, node->index, 1);
    peer_on_settings_changed(node_enter(node));
    node_leave(node);
    struct id job = testbed_submit(bed, KEEPER, KEEPER, (struct terms){0});
    testbed_until(bed, testbed_progress(bed, KEEPER, &job).state != JOB_OPEN, HOUR_US);
    if (testbed_progress(bed, KEEPER, &job).state != JOB_SUCCEEDED)
        audit_fail(bed->audit, "a stranger that fails everything has failed a job");
}

struct verdict {
    char *failure;
    uint64_t trace, messages, runs;
};

static struct verdict try_seed(uint64_t seed) {
    struct trial trial = {.random = random_stream(seed, "trial")};
    draw_market(&trial, seed);
    struct testbed *bed = trial.bed;
    for (int step = 0; step < STEPS && !audit_failure(bed->audit); step++) {
        actions[below(&trial, G_N_ELEMENTS(actions))](&trial);
        testbed_wait(bed, any_scale(&trial, MINUTE_US));
    }
    heal(&trial);
    if (!testbed_until(bed, !unfinished(&trial), HEALING_US))
        audit_fail(bed->audit, "long after healing, %s", unfinished(&trial));
    for (uint32_t i = 0; i < trial.order_count; i++)
        if (book_of(&trial, &trial.orders[i]))
            check_outcome(&trial, &trial.orders[i], book_of(&trial, &trial.orders[i]));
    if (one_in(&trial, 4))
        meet_stranger(&trial);
    struct verdict verdict = {g_strdup(audit_failure(bed->audit)), bed->trace, bed->messages,
                              testbed_started(bed)};
    testbed_free(bed);
    return verdict;
}

static char last_words[64];

static void say_last_words(int signal_number) {
    (void)!write(STDERR_FILENO, last_words, strlen(last_words));
    (void)signal(signal_number, SIG_DFL);
    (void)raise(signal_number);
}

static struct verdict try_and_replay(uint64_t seed) {
    g_snprintf(last_words, sizeof last_words, "seed %" G_GUINT64_FORMAT ": crashed\n", seed);
    struct verdict verdict = try_seed(seed);
    if (!verdict.failure && seed % REPLAY_EVERY == 0) {
        struct verdict again = try_seed(seed);
        if (again.trace != verdict.trace)
            verdict.failure = g_strdup("a second run gave another trace");
        g_free(again.failure);
    }
    return verdict;
}

int main(int argc, char **argv) {
    guint64 count, first = 1;
    if (argc < 2 || !g_ascii_string_to_unsigned(argv[1], 10, 1, UINT32_MAX, &count, NULL) ||
        (argc > 2 && !g_ascii_string_to_unsigned(argv[2], 10, 0, UINT32_MAX, &first, NULL))) {
        g_printerr("usage: %s COUNT [FIRST_SEED]\n", argv[0]);
        return 2;
    }
    (void)signal(SIGABRT, say_last_words);
    (void)signal(SIGSEGV, say_last_words);
    uint64_t failures = 0, messages = 0, runs = 0;
    for (uint64_t seed = first; seed < first + count; seed++) {
        struct verdict verdict = try_and_replay(seed);
        if (verdict.failure)
            g_print("seed %" G_GUINT64_FORMAT ": %s\n", seed, verdict.failure);
        failures += verdict.failure != NULL;
        messages += verdict.messages;
        runs += verdict.runs;
        g_free(verdict.failure);
    }
    g_print("%" G_GUINT64_FORMAT " seeds, %" G_GUINT64_FORMAT " failed (%" G_GUINT64_FORMAT
            " runs, %" G_GUINT64_FORMAT " messages)\n",
            count, failures, runs, messages);
    return failures > 0;
}
