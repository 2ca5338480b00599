/* A workflow's graph: writing and reading it, cycles, and the terms that follow from it. */
#include "home/identity.h"
#include "market/task_graph.h"

#include <setjmp.h>
#include <sodium.h>
#include <stdarg.h>

#include <cmocka.h>

static const struct terms three = {
    .task_count = 3, .mac = 4, .award = AWARD_QUORUM, .award_count = 2, .resources.cpus = 8};
static const struct terms one = {.task_count = 1, .mac = 1, .award_count = 1, .retries = 5};

/* Tasks 0 to 2 are a step. Task 3 reads them through join 5, and task 4 reads 1 and waits for 3. */
static struct graph_writer *sample_writer(void) {
    struct graph_writer *writer = graph_writer_new();
    uint32_t group = graph_writer_add_group(writer, 2);
    assert_int_equal(graph_writer_add_step(writer, &three, -PRIORITY_MAX, group), 0);
    assert_int_equal(graph_writer_add_step(writer, &one, 0, NO_GROUP), 3);
    assert_int_equal(graph_writer_add_step(writer, &one, PRIORITY_MAX, NO_GROUP), 4);
    uint32_t join = graph_writer_add_join(writer);
    for (uint32_t task = 0; task < 3; task++)
        graph_writer_add_need(writer, join, 2 - task, false);
    graph_writer_add_need(writer, 3, join, true);
    graph_writer_add_need(writer, 3, 1, true);
    graph_writer_add_need(writer, 4, 3, false);
    graph_writer_add_need(writer, 4, 1, false);
    graph_writer_add_need(writer, 4, 1, true);
    return writer;
}

static void assert_tasks(GArray *tasks, const uint32_t *expected, guint count) {
    assert_int_equal(tasks->len, count);
    assert_memory_equal(tasks->data, expected, count * sizeof *expected);
    g_array_unref(tasks);
}

static void test_a_graph_reads_as_it_was_written(void **state) {
    (void)state;
    const struct task_graph *graph = graph_writer_finish(sample_writer(), true, NULL);
    assert_true(graph->task_count == 5 && graph->node_count == 6 && graph->has_temporaries);
    assert_true(graph->terms_count == 2 && graph->group_limits[graph->steps[0].group] == 2);
    assert_true(graph->steps[0].priority == -PRIORITY_MAX && graph->steps[2].group == NO_GROUP);
    for (uint32_t task = 0; task < 5; task++)
        assert_int_equal(task_graph_step_of(graph, task), task < 3 ? 0 : task - 2);
    assert_tasks(task_graph_producers(graph, 3), (uint32_t[]){0, 1, 2}, 3);
    assert_tasks(task_graph_producers(graph, 4), (uint32_t[]){1}, 1);
    assert_int_equal(task_graph_needs(graph, 4).count, 2);
    assert_int_equal(task_graph_dependants(graph, 1).count, 3);
    g_autofree uint32_t *order = task_graph_order(graph);
    assert_memory_equal(order, ((uint32_t[]){0, 1, 2, 5, 3, 4}), 6 * sizeof *order);
    for (size_t size = 0; size < graph->encoded.size; size++)
        assert_null(task_graph_open((struct bytes){graph->encoded.data, size}, NULL));
    task_graph_unref(graph);
}

static void test_faulty_edges_are_refused(void **state) {
    (void)state;
    static const struct {
        uint32_t node, needed, cycle[3], cycle_length;
    } faults[] = {
        {4, 4, {4}, 1}, {0, 3, {0, 3}, 2}, {2, 4, {2, 4, 3}, 3}, {5, 5, {0}, 0}, {4, 6, {0}, 0},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(faults); i++) {
        struct graph_writer *writer = sample_writer();
        GArray *cycle = g_array_sized_new(false, false, sizeof(uint32_t), 1);
        graph_writer_add_need(writer, faults[i].node, faults[i].needed, true);
        assert_null(graph_writer_finish(writer, false, cycle));
        assert_tasks(cycle, faults[i].cycle, faults[i].cycle_length);
    }
    struct graph_writer *writer = sample_writer();
    graph_writer_add_join(writer); /* Of no tasks. */
    assert_null(graph_writer_finish(writer, false, NULL));
}

static void test_only_successes_in_order_are_reused(void **state) {
    (void)state;
    const struct task_graph *graph = graph_writer_finish(sample_writer(), false, NULL);
    struct reused_task reused[] = {{1, {.manifest = {(const uint8_t *)"m", 1}}}, {.task = 4}};
    const struct task_graph *with = task_graph_with_reused(graph, reused, 2);
    assert_true(with->reused_count == 2 && task_graph_reused(with, 1).task == 4);
    assert_true(bytes_equal(task_graph_reused(with, 0).result.manifest, reused[0].result.manifest));
    const struct reused_task faults[] = {{.task = 1}, {.task = 5}, {4, {.code = 1}}};
    for (size_t i = 0; i < G_N_ELEMENTS(faults); i++) {
        reused[1] = faults[i];
        assert_null(task_graph_with_reused(graph, reused, 2));
    }
    task_graph_unref(with);
    task_graph_unref(graph);
}

static void test_calls_must_have_the_terms_of_the_graph(void **state) {
    (void)state;
    struct identity identity;
    struct clock clock = {0};
    struct env env;
    crypto_sign_keypair(identity.key.bytes, identity.secret);
    env_init(&env, &clock, &identity_crypto, &identity, &identity.key);
    const struct task_graph *graph = graph_writer_finish(sample_writer(), true, NULL);
    struct terms terms = {.reward = 10};
    task_graph_fill_terms(graph, &terms);
    assert_true(terms.task_count == 5 && terms.step_count == 3 && terms.mac == 4);
    assert_int_equal(terms_cost(&terms), 10 * (3 * 2 + 2));
    assert_int_equal(terms_budget(&terms), REMAKE_BUDGET_FACTOR * terms_cost(&terms));
    const struct call *call = call_sign(&env, &terms);
    const struct call *seat = call_of_step(&env, call, graph->terms[graph->steps[0].terms]);
    assert_true(task_graph_matches(graph, call) && !task_graph_matches(graph, seat));
    assert_true(seat->terms.resources.cpus == 8 && id_equal(&seat->id, &call->id));
    for (uint32_t task = 0; task <= 5; task++)
        assert_true(task_graph_allows(graph, seat, task) == (task < 3) &&
                    !task_graph_allows(graph, call, task));
    terms.paid_results--;
    const struct call *cheaper = call_sign(&env, &terms);
    assert_false(task_graph_matches(graph, cheaper));
    call_unref(cheaper);
    call_unref(seat);
    call_unref(call);
    task_graph_unref(graph);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_graph_reads_as_it_was_written),
        cmocka_unit_test(test_faulty_edges_are_refused),
        cmocka_unit_test(test_only_successes_in_order_are_reused),
        cmocka_unit_test(test_calls_must_have_the_terms_of_the_graph),
    };
    return sodium_init() < 0 ? 1 : cmocka_run_group_tests(tests, NULL, NULL);
}
