#include "files/bind.h"

#include "files/parts.h"
#include "rig.h"

struct bind_run {
    const struct result *results;
    size_t left;
    bool done;
    struct binding binding;
    const struct bind_run *earlier; /* It has to be done before this one reads. May be NULL. */
};

static enum result_page_status next_page(void *owner, struct id *job, GPtrArray *manifests) {
    struct bind_run *run = owner;
    assert_true(!run->earlier || run->earlier->done);
    if (run->left == 0)
        return RESULT_PAGE_NONE_LEFT;
    struct bytes manifest = run->results++->manifest;
    run->left--;
    *job = (struct id){{0xab}};
    g_ptr_array_add(manifests, g_bytes_new(manifest.data, manifest.size));
    return RESULT_PAGE_READ;
}

static void on_done(void *owner, const struct binding *binding) {
    struct bind_run *run = owner;
    run->binding = *binding;
    run->done = true;
}

static struct binding bind_at(struct rig *rig, int node, const struct call *call,
                              const struct result results[static 2]) {
    struct bind_run run = {.results = results, .left = 2};
    files_bind(rig->nodes[node].files, call, &(struct bind_source){next_page, on_done, &run});
    rig_wait(rig, &run.done);
    return run.binding;
}

static struct result collected_result(struct rig *rig, const char *script) {
    const struct call *call = rig_submit(rig, "{'output': ['*']}");
    struct result result = rig_run(rig, SELLER, call, 0, script);
    assert_int_equal(rig_collect(rig, BUYER, SELLER, call, &result, NULL), COLLECTED);
    return result;
}

static void test_a_path_has_one_content(void **state) {
    struct rig *rig = *state;
    static const struct {
        const char *first, *second, *conflict;
    } cases[] = {
        {"echo 1 >a", "echo 1 >a", NULL},
        {"echo 1 >a", "echo 2 >a", "named 'a'"},
        {"seq 900 >b", "seq 900 >a; seq 900 >b", NULL}, /* In the tree, and in a pack. */
        {"seq 9000 >b", "seq 8000 >a; seq 9000 >b", NULL},
        {"seq 9000 >b", "seq 9000 | tr 1 2 >b", "named 'b'"},
        {"seq 90000 >b", "seq 90000 | tr 1 2 >b", "named 'b'"},
        {"mkdir d; touch d/a", "mkdir d; touch d/b", NULL},
        {"mkdir d; touch d/a", "touch d", "named 'd'"},
        {"mkdir d; ln -s a d/l", "mkdir d; ln -s b d/l", "named 'd/l'"},
        {"true", "true", NULL},
        {"true", "echo 1 >in1", NULL},
        {"true", "echo 1 >in2", "its own input 'in2'"},
        {"touch deep", "true", "its own input 'deep'"},
    };
    shell("echo 1 >in1; echo 2 >in2; mkdir deep; touch deep/x");
    const struct call *call = rig_submit(rig, "{'input': ['in{}', 'deep/x'], 'array': '1-2'}");
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        struct result results[] = {collected_result(rig, cases[i].first),
                                   collected_result(rig, cases[i].second)};
        struct binding binding = bind_at(rig, BUYER, call, results);
        if (binding.status != (cases[i].conflict ? BIND_CONFLICT : BOUND) ||
            (cases[i].conflict && !strstr(binding.detail, cases[i].conflict)))
            fail_msg("%s, and %s: status %d, %s", cases[i].first, cases[i].second, binding.status,
                     binding.detail);
    }
}

static void sweep_all_but(struct rig *rig, const struct blob *list) {
    struct files *files = rig->nodes[BUYER].files;
    struct sweep *sweep = sweep_begin(files, -SECOND_US);
    sweep_keep_bound(sweep, &rig->nodes[BUYER].key, list);
    sweep_finish(sweep, NULL, NULL);
    workers_drain(files->env.workers);
}

static void test_a_seller_reads_the_bound_files_and_no_others(void **state) {
    struct rig *rig = *state;
    const struct call *call = rig_submit(rig, "{}");
    struct result results[] = {collected_result(rig, "seq 90000 >a; seq 900 >b"),
                               collected_result(rig, "seq 2 900 >c; chmod +x c"),
                               collected_result(rig, "seq 80000 >secret")};
    struct blob bound = bind_at(rig, BUYER, call, results).bound;
    struct blob other = bind_at(rig, BUYER, call, results + 1).bound;
    assert_memory_equal(bind_at(rig, BUYER, call, results).bound.id.bytes, &bound.id, ID_BYTES);
    rig->nodes[BUYER].bound = bound;
    rig->nodes[RIVAL].bound = other;
    assert_true(rig_fetch(rig, RIVAL, BUYER, call, 0).failed);

    sweep_all_but(rig, &bound);
    rig->nodes[RIVAL].bound = bound;
    assert_int_equal(rig_run(rig, RIVAL, call, 0,
                             "seq 90000 | cmp - a && seq 900 | cmp - b && seq 2 900 | cmp - c && "
                             "test -x c && ! test -e secret")
                         .code,
                     0);
    assert_int_equal(bind_at(rig, BUYER, call, results + 1).status, BIND_LACKS_RESULTS);
}

static void test_a_keepers_list_counts_against_its_quota(void **state) {
    struct rig *rig = *state;
    struct node *keeper = &rig->nodes[KEEPER];
    const struct call *call = rig_submit(rig, "{'output': ['*']}");
    struct result results[] = {rig_run(rig, SELLER, call, 0, "seq 900 >a"),
                               rig_run(rig, SELLER, call, 0, "seq 2 900 >b")};
    assert_int_equal(rig_collect(rig, KEEPER, BUYER, call, NULL, NULL), COLLECTED);
    for (size_t i = 0; i < G_N_ELEMENTS(results); i++)
        assert_int_equal(rig_collect(rig, KEEPER, SELLER, call, &results[i], NULL), COLLECTED);
    uint64_t before = rig_counters(rig, KEEPER).kept_for_others_bytes;
    keeper->settings.keep_bytes = before + 1;
    files_configure(keeper->files, &keeper->settings);
    assert_int_equal(bind_at(rig, KEEPER, call, results).status, BIND_NO_ROOM);

    keeper->settings.keep_bytes = 1 << 20;
    files_configure(keeper->files, &keeper->settings);
    struct binding binding = bind_at(rig, KEEPER, call, results);
    assert_int_equal(binding.status, BOUND);
    assert_true(rig_counters(rig, KEEPER).kept_for_others_bytes > before + binding.bound.size);
}

static void test_a_buyers_jobs_are_bound_one_at_a_time(void **state) {
    struct rig *rig = *state;
    const struct call *call = rig_submit(rig, "{}");
    struct result results[] = {collected_result(rig, "touch a"), collected_result(rig, "touch b")};
    struct bind_run runs[] = {{.results = results, .left = 2}, {.results = results, .left = 2}};
    runs[1].earlier = &runs[0];
    for (size_t i = 0; i < G_N_ELEMENTS(runs); i++)
        files_bind(rig->nodes[BUYER].files, call,
                   &(struct bind_source){next_page, on_done, &runs[i]});
    rig_wait(rig, &runs[1].done);
    assert_int_equal(runs[1].binding.status, BOUND);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        RIG_TEST(test_a_path_has_one_content),
        RIG_TEST(test_a_keepers_list_counts_against_its_quota),
        RIG_TEST(test_a_buyers_jobs_are_bound_one_at_a_time),
        RIG_TEST(test_a_seller_reads_the_bound_files_and_no_others),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
