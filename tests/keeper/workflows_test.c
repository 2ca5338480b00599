/* The order in which a workflow's tasks run, and where its temporaries go. */
#include "emulator/virtual/holdings.h"
#include "tests/simulation/story.h"

enum { FILE_BYTES = 10000000, LINK_BYTES_PER_S = 10000000, TASKS_MAX = 64 };

/* When each task first started, and where it last did. */
struct starts {
    struct {
        int64_t us;
        uint32_t node, count;
    } of[TASKS_MAX];
};

static void note_start(struct testbed *bed, struct node *node, const struct run_request *request,
                       struct run_plan *plan) {
    (void)plan;
    struct starts *starts = bed->owner;
    if (starts->of[request->task].count++ == 0)
        starts->of[request->task].us = bed->events.now_us;
    starts->of[request->task].node = node->index;
}

static struct testbed *market(void **state, uint32_t sellers, struct starts *starts) {
    struct testbed *bed = story_market(state, MODE_ADAPTIVE, sellers);
    bed->owner = starts;
    bed->adjust_run = note_start;
    for (uint32_t i = 0; i < bed->count; i++)
        bed->nodes[i].bytes_per_s = LINK_BYTES_PER_S;
    return bed;
}

static uint32_t add_step(struct graph_writer *writer, struct terms terms, int32_t priority) {
    terms = testbed_terms(terms);
    return graph_writer_add_step(writer, &terms, priority, NO_GROUP);
}

/* Task i of each step reads the temporary of task i of the step before. */
static struct scripted_workflow *chains(uint32_t count, uint32_t steps, uint64_t bytes) {
    struct graph_writer *writer = graph_writer_new();
    for (uint32_t i = 0; i < steps; i++)
        add_step(writer, (struct terms){.task_count = count}, 0);
    for (uint32_t task = count; task < count * steps; task++)
        graph_writer_add_need(writer, task, task - count, true);
    struct scripted_workflow *workflow = scripted_workflow_new(writer, true);
    for (uint32_t task = 0; task < count * (steps - 1); task++)
        workflow->tasks[task].temporary_bytes = bytes;
    return workflow;
}

/* Two tasks make a temporary each, and one reads both. */
static struct scripted_workflow *merge(uint64_t first_bytes, uint64_t second_bytes) {
    struct graph_writer *writer = graph_writer_new();
    add_step(writer, (struct terms){.task_count = 2, .estimate_us = MINUTE_US}, 0);
    add_step(writer, (struct terms){0}, 0);
    graph_writer_add_need(writer, 2, 0, true);
    graph_writer_add_need(writer, 2, 1, true);
    struct scripted_workflow *workflow = scripted_workflow_new(writer, true);
    workflow->tasks[0].temporary_bytes = first_bytes;
    workflow->tasks[1].temporary_bytes = second_bytes;
    return workflow;
}

static struct id submit(struct testbed *bed, struct scripted_workflow *workflow) {
    return testbed_submit(bed, BUYER, KEEPER,
                          testbed_add_workflow(bed, workflow, (struct terms){0}));
}

static void assert_succeeds(struct testbed *bed, struct id job, uint64_t paid) {
    assert_ends(bed, HOUR_US, BUYER, job, JOB_SUCCEEDED);
    assert_int_equal(testbed_progress(bed, BUYER, &job).paid, paid);
    assert_comes_to_rest(bed);
}

static bool waits_for(const struct testbed *bed, const struct id *job, enum wait_cause cause) {
    return testbed_wait_reason(bed, BUYER, job).cause == cause;
}

static void test_one_sample_goes_on_while_another_is_at_its_first_step(void **state) {
    struct starts starts = {0};
    struct testbed *bed = market(state, 2, &starts);
    testbed_start(bed);
    struct scripted_workflow *workflow = chains(2, 2, 1000);
    workflow->tasks[0].length_us = 10 * MINUTE_US;
    assert_succeeds(bed, submit(bed, workflow), 4);
    assert_true(starts.of[3].us < starts.of[0].us + 2 * SECOND_US);
    assert_true(starts.of[2].us > starts.of[0].us + 10 * MINUTE_US);
}

static void test_chains_stay_with_the_sellers_that_hold_their_files(void **state) {
    struct starts starts = {0};
    struct testbed *bed = market(state, 4, &starts);
    testbed_start(bed);
    assert_succeeds(bed, submit(bed, chains(12, 3, FILE_BYTES)), 36);
    for (uint32_t task = 12; task < 36; task++)
        assert_int_equal(starts.of[task].node, starts.of[task - 12].node);
    for (enum traffic_kind kind = 0; kind < TRAFFIC_KINDS; kind++)
        assert_true(bed->moved_bytes[kind] == 0);
}

/* The holder of the small one finishes last, so it is the one that asks for work just then. */
static void test_a_reader_goes_to_its_largest_file_and_gets_the_rest_from_sellers(void **state) {
    struct starts starts = {0};
    struct testbed *bed = market(state, 4, &starts);
    testbed_start(bed);
    struct scripted_workflow *workflow = merge(10 * (uint64_t)FILE_BYTES, FILE_BYTES);
    workflow->tasks[0].length_us = 50 * SECOND_US;
    assert_succeeds(bed, submit(bed, workflow), 3);
    assert_int_equal(starts.of[2].node, starts.of[0].node);
    assert_float_equal(bed->moved_bytes[TRAFFIC_BETWEEN_SELLERS], FILE_BYTES, 10);
    assert_true(bed->moved_bytes[TRAFFIC_FROM_KEEPER] + bed->moved_bytes[TRAFFIC_OTHER] == 0);
}

static void test_sellers_behind_nat_exchange_files_through_the_keeper(void **state) {
    struct starts starts = {0};
    struct testbed *bed = market(state, 2, &starts);
    bed->nodes[FIRST_SELLER].behind_nat = bed->nodes[FIRST_SELLER + 1].behind_nat = true;
    testbed_start(bed);
    uint64_t bytes = 10 * (uint64_t)FILE_BYTES;
    struct id job = submit(bed, merge(bytes, bytes));
    assert_within(bed, 5 * MINUTE_US, waits_for(bed, &job, WAIT_RELAYING));
    assert_succeeds(bed, job, 3);
    assert_float_equal(bed->moved_bytes[TRAFFIC_OTHER], bytes, 100);
    assert_float_equal(bed->moved_bytes[TRAFFIC_FROM_KEEPER], bytes, 100);
}

/* Task 0 has ended and its holder is switched off, while task 1 still runs. */
static struct id lose_a_holder(struct testbed *bed, const struct starts *starts) {
    testbed_start(bed);
    struct scripted_workflow *workflow = merge(FILE_BYTES, FILE_BYTES);
    workflow->tasks[0].length_us = 55 * SECOND_US;
    struct id job = submit(bed, workflow);
    assert_within(bed, MINUTE_US, testbed_progress(bed, BUYER, &job).succeeded == 1);
    node_stop(&bed->nodes[starts->of[0].node], NODE_CRASHED);
    assert_within(bed, 5 * MINUTE_US, waits_for(bed, &job, WAIT_ABSENT_HOLDER));
    assert_int_equal(testbed_wait_reason(bed, BUYER, &job).code, 0);
    return job;
}

static void test_a_holder_that_restarts_still_gives_its_files(void **state) {
    struct starts starts = {0};
    struct testbed *bed = market(state, 2, &starts);
    struct id job = lose_a_holder(bed, &starts);
    node_start(&bed->nodes[starts.of[0].node]);
    assert_succeeds(bed, job, 3);
    assert_int_equal(starts.of[0].count, 1);
}

static void test_the_files_of_a_holder_that_stays_away_are_made_again(void **state) {
    struct starts starts = {0};
    struct testbed *bed = market(state, 2, &starts);
    struct id job = lose_a_holder(bed, &starts);
    struct node *holder = &bed->nodes[starts.of[0].node];
    assert_ends(bed, HOUR_US, BUYER, job, JOB_SUCCEEDED);
    node_start(holder);
    assert_succeeds(bed, job, 4);
    assert_int_equal(starts.of[0].count, 2);
}

/* Tasks 1 and 3 read task 0, and task 3 also waits for the long task 2. */
static void check_remake(void **state, bool varies, uint32_t runs_of_first_reader) {
    struct starts starts = {0};
    struct testbed *bed = market(state, 2, &starts);
    testbed_start(bed);
    struct graph_writer *writer = graph_writer_new();
    add_step(writer, (struct terms){.task_count = 4}, 0);
    graph_writer_add_need(writer, 1, 0, true);
    graph_writer_add_need(writer, 3, 0, true);
    graph_writer_add_need(writer, 3, 2, false);
    struct scripted_workflow *workflow = scripted_workflow_new(writer, true);
    workflow->tasks[0] = (struct task_script){.temporary_bytes = FILE_BYTES, .varies = varies};
    workflow->tasks[2].length_us = MINUTE_US;
    struct id job = submit(bed, workflow);
    assert_within(bed, MINUTE_US, testbed_progress(bed, BUYER, &job).succeeded == 2);
    holdings_lose(&bed->nodes[starts.of[0].node]);
    assert_succeeds(bed, job, 4 + runs_of_first_reader);
    assert_int_equal(starts.of[0].count, 2);
    assert_int_equal(starts.of[1].count, runs_of_first_reader);
}

static void test_a_file_made_again_with_the_same_bytes_leaves_its_readers_done(void **state) {
    check_remake(state, false, 1);
}

static void test_a_file_made_again_with_other_bytes_runs_its_readers_again(void **state) {
    check_remake(state, true, 2);
}

/* The reader runs where its larger file is. Its result is late because that seller is away, and it
 * arrives while the restarted keeper still awaits the same seller as a holder. */
static void test_a_late_result_does_not_end_a_job_whose_files_have_changed(void **state) {
    struct starts starts = {0};
    struct testbed *bed = market(state, 3, &starts);
    testbed_start(bed);
    struct scripted_workflow *workflow = merge(FILE_BYTES, 1000);
    workflow->tasks[1].length_us = SECOND_US;
    workflow->tasks[1].varies = true;
    struct id job = submit(bed, workflow);
    assert_within(bed, 5 * MINUTE_US, starts.of[2].count == 1);
    struct node *away = &bed->nodes[starts.of[2].node];
    away->island = 1;
    for (uint32_t i = FIRST_SELLER; i < bed->count; i++)
        if (i != away->index)
            testbed_set_presence(bed, i, (struct presence){.paused = true});
    testbed_wait(bed, 2 * MINUTE_US);
    node_stop(away, NODE_CRASHED);
    away->island = 0;

    node_stop(&bed->nodes[KEEPER], NODE_CRASHED);
    node_start(&bed->nodes[KEEPER]);
    holdings_lose(&bed->nodes[starts.of[1].node]);
    for (uint32_t i = FIRST_SELLER; i < bed->count; i++)
        if (i != away->index && i != starts.of[1].node)
            testbed_set_presence(bed, i, (struct presence){0});
    assert_within(bed, MINUTE_US, testbed_progress(bed, KEEPER, &job).paid == 3);
    assert_int_equal(starts.of[1].count, 2);
    assert_true(waits_for(bed, &job, WAIT_ABSENT_HOLDER));
    node_start(away);
    assert_ends(bed, HOUR_US, BUYER, job, JOB_SUCCEEDED);
    assert_int_equal(starts.of[2].count, 2);
    assert_comes_to_rest(bed);
}

static void lose_everything(struct testbed *bed, struct node *node) {
    (void)bed;
    holdings_lose(node);
}

static void test_remakes_end_with_the_budget(void **state) {
    struct starts starts = {0};
    struct testbed *bed = market(state, 2, &starts);
    bed->after_turn = lose_everything;
    testbed_start(bed);
    struct id job = submit(bed, chains(1, 2, FILE_BYTES));
    for (int attempt = 0; attempt < 2; attempt++) {
        assert_ends(bed, HOUR_US, BUYER, job, JOB_FAILED);
        const struct book *book = audit_book(bed->audit, &bed->nodes[BUYER], &job);
        assert_int_equal(book->job.progress.paid, terms_budget(&book->terms) - 1);
        assert_int_equal(audit_task(book, 1).state, TASK_SKIPPED);
        testbed_command(bed, BUYER, &job, COMMAND_RETRY);
        testbed_wait(bed, SECOND_US);
    }
}

/* The other seller lacks the memory to make the file, and the first lacks the CPUs to read it. */
static void test_a_seller_that_withholds_its_files_is_paid_for_few_remakes(void **state) {
    struct starts starts = {0};
    struct testbed *bed = market(state, 2, &starts);
    testbed_set_slots(bed, FIRST_SELLER + 1, 2);
    bed->members[FIRST_SELLER].settings.seller.capacity.ram_bytes = 1;
    bed->members[FIRST_SELLER].serving = SERVES_WRONG;
    bed->nodes[FIRST_SELLER].withholds = true;
    testbed_start(bed);
    struct graph_writer *writer = graph_writer_new();
    add_step(writer, (struct terms){.resources.ram_bytes = 1}, 0);
    add_step(writer, (struct terms){.task_count = 10, .resources.cpus = 2}, 0);
    for (uint32_t task = 1; task <= 10; task++)
        graph_writer_add_need(writer, task, 0, true);
    struct scripted_workflow *workflow = scripted_workflow_new(writer, true);
    workflow->tasks[0].temporary_bytes = FILE_BYTES;
    struct id job = submit(bed, workflow);
    testbed_wait(bed, HOUR_US);
    assert_in_range(testbed_progress(bed, BUYER, &job).paid, 2, 6);
    assert_true(waits_for(bed, &job, WAIT_BAD_REPUTATION));
}

static void test_short_steps_do_not_put_off_a_long_one(void **state) {
    struct starts starts = {0};
    struct testbed *bed = market(state, 2, &starts);
    testbed_start(bed);
    struct graph_writer *writer = graph_writer_new();
    add_step(writer, (struct terms){.estimate_us = 10 * MINUTE_US}, 0);
    add_step(writer, (struct terms){.task_count = 8, .estimate_us = MINUTE_US}, 0);
    struct id job = submit(bed, scripted_workflow_new(writer, false));
    assert_ends(bed, 12 * MINUTE_US, BUYER, job, JOB_SUCCEEDED);
}

static void test_ready_tasks_start_in_order_of_priority(void **state) {
    static const int32_t priorities[] = {0, 5, -1, 2};
    static const uint32_t order[] = {1, 3, 0, 2};
    struct starts starts = {0};
    struct testbed *bed = market(state, 1, &starts);
    testbed_start(bed);
    struct graph_writer *writer = graph_writer_new();
    for (uint32_t i = 0; i < G_N_ELEMENTS(priorities); i++) /* Two of them have other needs. */
        add_step(writer, (struct terms){.retries = i / 2}, priorities[i]);
    assert_succeeds(bed, submit(bed, scripted_workflow_new(writer, false)), 4);
    for (uint32_t i = 1; i < G_N_ELEMENTS(order); i++)
        assert_true(starts.of[order[i - 1]].us < starts.of[order[i]].us);
}

static void test_a_step_that_no_seller_can_run_holds_up_no_other(void **state) {
    struct starts starts = {0};
    struct testbed *bed = market(state, 2, &starts);
    testbed_start(bed);
    struct graph_writer *writer = graph_writer_new();
    add_step(writer, (struct terms){.resources.cpus = 8}, 1);
    add_step(writer, (struct terms){.task_count = 6}, 0);
    struct id job = submit(bed, scripted_workflow_new(writer, false));
    assert_within(bed, 10 * SECOND_US, testbed_progress(bed, BUYER, &job).succeeded == 6);
    assert_within(bed, 5 * MINUTE_US, waits_for(bed, &job, WAIT_DECLINED));
    assert_int_equal(testbed_wait_reason(bed, BUYER, &job).lacks[0].lack.kind, LACK_CPUS);

    testbed_set_slots(bed, FIRST_SELLER, 8);
    peer_on_settings_changed(node_enter(&bed->nodes[FIRST_SELLER]));
    node_leave(&bed->nodes[FIRST_SELLER]);
    assert_succeeds(bed, job, 7);
}

static void test_without_faults_no_task_of_any_graph_is_made_again(void **state) {
    struct testbed *bed = story_started(state, 5);
    struct random random = random_stream(bed->testnet->settings.seed, "graphs");
    for (int i = 0; i < 10; i++) {
        struct scripted_workflow *workflow = scripted_workflow_draw(&random, 0, false);
        for (uint32_t task = 0; task < workflow->graph->task_count; task++)
            workflow->tasks[task].reused = false;
        struct terms terms = testbed_add_workflow(bed, workflow, (struct terms){0});
        struct id job = testbed_submit(bed, BUYER, KEEPER, terms);
        assert_ends(bed, HOUR_US, BUYER, job, JOB_SUCCEEDED);
        for (uint32_t task = 0; task < terms.task_count; task++) {
            struct terms step = scripted_workflow_terms(workflow, task);
            assert_in_range(
                audit_task(audit_book(bed->audit, &bed->nodes[BUYER], &job), task).winners, 1,
                terms_winners_max(&step));
        }
    }
    assert_comes_to_rest(bed);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        STORY(test_one_sample_goes_on_while_another_is_at_its_first_step),
        STORY(test_chains_stay_with_the_sellers_that_hold_their_files),
        STORY(test_a_reader_goes_to_its_largest_file_and_gets_the_rest_from_sellers),
        STORY(test_sellers_behind_nat_exchange_files_through_the_keeper),
        STORY(test_a_holder_that_restarts_still_gives_its_files),
        STORY(test_the_files_of_a_holder_that_stays_away_are_made_again),
        STORY(test_a_file_made_again_with_the_same_bytes_leaves_its_readers_done),
        STORY(test_a_file_made_again_with_other_bytes_runs_its_readers_again),
        STORY(test_a_late_result_does_not_end_a_job_whose_files_have_changed),
        STORY(test_remakes_end_with_the_budget),
        STORY(test_a_seller_that_withholds_its_files_is_paid_for_few_remakes),
        STORY(test_short_steps_do_not_put_off_a_long_one),
        STORY(test_ready_tasks_start_in_order_of_priority),
        STORY(test_a_step_that_no_seller_can_run_holds_up_no_other),
        STORY(test_without_faults_no_task_of_any_graph_is_made_again),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
